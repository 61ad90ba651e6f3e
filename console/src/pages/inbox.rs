//! The inbox, a gate's own page, and deciding.

use std::collections::BTreeSet;

use axum::Form;
use axum::extract::{Path, Query};
use axum::response::Redirect;
use futures::future::try_join_all;
use maud::{Html, html};
use serde::{Deserialize, Serialize};
use tollgate_engine::{Ballot, Client, Gate, GateFilter, GateId, GateState};

use super::editor::Posted;
use super::frame::Page;
use super::gate::{editor, group};
use super::parts::{cut, empty, heading, pager, run_link, typed, url, words};
use super::runs::labels_in;
use crate::caller::Caller;
use crate::problem::{Problem, Result};

const PAGE: u32 = 20;
/// The most gates that one request may name.
const MOST_NAMED: usize = 60;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Filters {
    action: String,
    risk: String,
    label: String,
    run: String,
    /// `all` takes in the gates that only others can decide.
    whose: String,
    after: Option<GateId>,
    /// The gates on the person's screen, which stay there once they close, to show what came of them.
    #[serde(skip_serializing)]
    shown: String,
}

impl Filters {
    async fn parse(&self, client: &Client) -> Result<GateFilter> {
        let mut labels = labels_in(&self.label)?;
        labels.extend(typed(&self.risk).map(|risk| ("risk".to_owned(), risk)));
        let run = match typed(&self.run) {
            Some(part) => Some(client.find_run(&part).await?),
            None => None,
        };
        Ok(GateFilter { run, action: typed(&self.action), labels, after: self.after, limit: Some(PAGE + 1) })
    }

    fn at(&self, after: Option<GateId>) -> String {
        url("/", &Self { after, ..self.clone() })
    }

    fn form(&self, gates: &[Gate]) -> Html {
        let actions: BTreeSet<_> = gates.iter().map(|gate| &gate.proposal.action.name).collect();
        html! {
            form #filters .filters action="/" role="search" {
                input type="hidden" name="run" value=(self.run);
                label { "Action" input name="action" value=(self.action) list="actions" placeholder="Any" data-key="/"; }
                datalist #actions { @for action in actions { option value=(action) {} } }
                label { "Label" input name="label" value=(self.label) placeholder="key=value"; }
                label { "Risk" select name="risk" {
                    option value="" { "Any" }
                    @for risk in ["low", "medium", "high"] { option value=(risk) selected[self.risk == risk] { (words(risk)) } }
                } }
                label { "Decider" select name="whose" {
                    option value="" { "Me" }
                    option value="all" selected[self.whose == "all"] { "Anyone" }
                } }
                button { "Filter" }
            }
        }
    }
}

pub(super) async fn list(caller: Caller, Query(filters): Query<Filters>) -> Result<Html> {
    let filter = filters.parse(&caller).await?;
    let mut gates =
        if filters.whose == "all" { caller.gates(&filter).await? } else { caller.my_gates(&filter).await? };
    let next = cut(&mut gates, PAGE).map(|last| filters.at(Some(last.gate_id)));
    let is_clear = gates.is_empty();
    gates.extend(still_shown(&caller, &filters.shown, &gates).await?);
    gates.sort_by_key(|gate| (gate.run_id, gate.step, gate.gate_id));
    let by_run = gates.chunk_by(|a, b| a.run_id == b.run_id);
    let groups = try_join_all(by_run.map(|gates| group(&caller, gates, true))).await?;
    let content = html! {
        (heading("Inbox", "Nothing here runs until a person approves it."))
        (filters.form(&gates))
        @if let Some(run) = filter.run {
            p #scope .muted { "Only run " (run_link(run)) " and those under it. " a href="/" { "Show all" } }
        }
        div #gates .stack.wide data-keeps { @for group in groups { (group) } }
        @if !is_clear {
            (several())
        } @else if filters.after.is_some() {
            (empty("No more on this page", "Earlier gates are on the first page."))
        } @else if filters.at(None) == "/" {
            (empty("Nothing waits for you", html! {
                "New gates appear here as they open. To make some, run " code { "tollgate demo" } "."
            }))
        } @else {
            (empty("No open gate matches", html! { a href="/" { "Clear the filters" } " to see all that you can decide." }))
        }
        (pager([("First page", filters.after.map(|_| filters.at(None))), ("Next page", next)]))
    };
    Ok(Page::of("Inbox").show(&caller, content))
}

/// The gates on screen that are not among `listed`. One that the person edited gives way to their edit.
async fn still_shown(client: &Client, shown: &str, listed: &[Gate]) -> Result<Vec<Gate>> {
    let mut ids: BTreeSet<GateId> =
        shown.rsplit(',').take(MOST_NAMED).filter_map(|id| id.parse().ok()).collect();
    ids.retain(|id| listed.iter().all(|gate| gate.gate_id != *id));
    let mut gates = try_join_all(ids.into_iter().map(|id| client.gate(id))).await?;
    let is_last_voter = |gate: &Gate| gate.votes.last().is_some_and(|vote| vote.by == client.actor().name());
    gates.retain(|gate| !(gate.state == GateState::Edited && is_last_voter(gate)));
    Ok(gates)
}

/// The bar that decides the selected gates, and the keys.
fn several() -> Html {
    const KEYS: [(&str, &str); 7] = [
        ("J", "next"),
        ("K", "previous"),
        ("A", "approve"),
        ("E", "edit"),
        ("D", "decline"),
        ("X", "select"),
        ("O", "open"),
    ];
    html! {
        p #keys .keys { @for (key, does) in KEYS { span { kbd { (key) } (does) } } }
        form #several method="post" action="/gates" aria-label="The selected gates" {
            // Enter in a field presses a form's first button, and must not approve.
            button hidden name="verdict" value="decline" {}
            strong.count { " selected" }
            button type="button" data-select-all data-key="shift+x" { "Select all" }
            button.primary name="verdict" value="approve" formnovalidate data-key="shift+a" { "Approve selected" }
            input name="note" required placeholder="Reason" aria-label="Reason for the selected gates" autocomplete="off" data-key="shift+d";
            button.danger name="verdict" value="decline" { "Decline selected" }
        }
    }
}

pub(super) async fn one(caller: Caller, Path(gate): Path<String>) -> Result<Html> {
    let gate = caller.gate(caller.find_gate(&gate).await?).await?;
    let content = html! {
        header.title { div { p.meta { span { a href="/" { "Inbox" } } } h1 { "Gate " span.id { (gate.gate_id.short()) } } } }
        (group(&caller, std::slice::from_ref(&gate), false).await?)
    };
    Ok(Page { title: &gate.proposal.title, ..Page::of("Inbox") }.show(&caller, content))
}

/// Casts one verdict on each gate that the form names. A refusal of one does not stop the others.
pub(super) async fn decide(caller: Caller, Form(posted): Form<Posted>) -> Result<Redirect> {
    let named: Vec<_> = posted.all("gate").collect();
    if !(1..=MOST_NAMED).contains(&named.len()) {
        return Err(Problem::invalid(format_args!("select from 1 to {MOST_NAMED} gates")));
    }
    let (mut decided, mut refusals) = (Vec::new(), Vec::new());
    for seen in &named {
        match cast(&caller, seen, &posted).await {
            Ok(gate) => decided.push(gate.gate_id.to_string()),
            Err(refusal) => refusals.push(refusal),
        }
    }
    let reasons = refusals.iter().map(|refusal| refusal.detail.as_str()).collect::<Vec<_>>().join("; ");
    match (refusals.pop(), &decided[..]) {
        (None, [only]) => Ok(Redirect::to(&format!("/gates/{only}"))),
        (None, _) => Ok(Redirect::to(&format!("/?shown={}", decided.join(",")))),
        (Some(refusal), []) => Err(Problem { detail: reasons, ..refusal }),
        (Some(refusal), _) => Err(Problem {
            detail: format!("{} of {} were decided; {reasons}", decided.len(), named.len()),
            ..refusal
        }),
    }
}

async fn cast(client: &Client, seen: &str, posted: &Posted) -> Result<Gate> {
    let (id, digest) = seen.split_once(':').unwrap_or((seen, ""));
    let (id, digest, note) = (id.parse()?, digest.parse()?, posted.get("note").as_deref().and_then(typed));
    let ballot = match posted.get("verdict").as_deref() {
        Some("approve") => Ballot::approve(),
        Some("edit") => Ballot::edit(editor(&client.gate(id).await?).read(posted)?),
        Some("decline") => Ballot::decline(""),
        _ => return Err(Problem::invalid("the verdict must be approve, edit or decline")),
    };
    Ok(client.decide(id, note.into_iter().fold(ballot, Ballot::note).on_digest(digest)).await?)
}
