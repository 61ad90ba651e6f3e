//! Console threads: the list of them, and one conversation with the gates and records that it has led to.

use std::collections::BTreeSet;
use std::path::PathBuf;

use axum::Form;
use axum::extract::Query;
use axum::response::Redirect;
use futures::future::try_join_all;
use maud::{Html, html};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tollgate_activities::text::counted;
use tollgate_engine::{Client, GateState, RecordFilter, RunFilter, RunId, Status};
use tollgate_workflows::research::console::{self, CONSOLE_TURN, Turn};
use tollgate_workflows::research::permission::CONSOLE;

use super::editor::Posted;
use super::frame::Page;
use super::gate::group;
use super::parts::{badge, cut, empty, heading, pager, prose, run_link, sentence, text, typed, url, when};
use super::records::{cited, row};
use crate::caller::Caller;
use crate::problem::{Problem, Result};

/// How many of the latest messages one page of the list is made from.
const LISTED: u32 = 100;
const TURNS: u32 = 10;
/// How many of a turn's records are shown with it.
const RECORDS: u32 = 10;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    /// The thread to show. A name is any text, so it is not part of the path.
    name: String,
    before: Option<RunId>,
}

fn address(name: &str, before: Option<RunId>) -> String {
    url("/threads", &Place { name: name.to_owned(), before })
}

pub(super) async fn show(caller: Caller, Query(Place { name, before }): Query<Place>) -> Result<Html> {
    let size = if name.is_empty() { LISTED } else { TURNS };
    let labels = (!name.is_empty()).then(|| ("thread".to_owned(), name.clone())).into_iter().collect();
    let workflow = Some(CONSOLE_TURN.name().to_owned());
    let filter = RunFilter { workflow, labels, before, limit: Some(size + 1), ..RunFilter::default() };
    let mut turns = caller.runs(&filter).await?;
    let older = cut(&mut turns, size).map(|last| address(&name, Some(last.run_id)));
    let links = pager([("Older", older), ("Newest", before.map(|_| address(&name, None)))]);
    if name.is_empty() {
        return Ok(Page::of("Threads").show(&caller, html! { (list(&caller, &turns)) (links) }));
    }
    let turns = try_join_all(turns.into_iter().rev().map(|run| exchange(&caller, run))).await?;
    let content = html! {
        header.title { div { p.meta { span { a href="/threads" { "Threads" } } } h1 { (text(&name)) } } }
        (links)
        @for turn in turns { (turn) }
        (composer(&caller, html! { input type="hidden" name="thread" value=(name); }))
    };
    Ok(Page { title: &name, ..Page::of("Threads") }.show(&caller, content))
}

fn list(client: &Client, turns: &[Status]) -> Html {
    let mut seen = BTreeSet::new();
    let latest = turns
        .iter()
        .filter_map(|run| Some((run.labels.get("thread").filter(|name| seen.insert(*name))?, run)));
    html! {
        (heading("Threads", "Conversations about a folder of sources. Every write waits for approval."))
        @if turns.is_empty() {
            (empty("No threads yet", html! { "Begin one below, or with " code { "tollgate chat" } "." }))
        } @else {
            div.card.list {
                @for (name, run) in latest {
                    a.item href=(address(name, None)) {
                        div {
                            strong { (text(name)) }
                            @if let Some(number) = run.labels.get("turn") { p.meta { (text(counted(number, "message"))) } }
                        }
                        (badge(run.state))
                        span.muted { (when(run.updated_at, client.now())) }
                    }
                }
            }
        }
        (composer(client, html! {
            h2 { "Begin a thread" }
            div.columns {
                label { "Name" input name="thread" required autocomplete="off"; }
                label { "Folder of sources" input name="sources" required placeholder="A path that the server allows"; }
            }
        }))
    }
}

fn composer(client: &Client, thread: Html) -> Html {
    html! {
        @if client.actor().has(CONSOLE) {
            form #composer .card.padded.stack method="post" action="/threads" {
                (thread)
                label { "Message" textarea name="text" required {} }
                button.primary { "Send" }
            }
        } @else {
            p.muted { "Posting needs the permission " code { (CONSOLE) } "." }
        }
    }
}

async fn exchange(client: &Client, run: Status) -> Result<Html> {
    let Turn { message, status: run, report } = console::turn(client, run).await?;
    let mut gates = client.gates_of(run.run_id).await?;
    gates.retain(|gate| gate.state != GateState::Edited && !run.is_terminal);
    let filter = RecordFilter { run: Some(run.run_id), limit: Some(RECORDS + 1), ..RecordFilter::default() };
    let mut records = client.records(&filter).await?;
    let has_more = cut(&mut records, RECORDS).is_some();
    let gates = group(client, &gates, false).await?;
    Ok(html! {
        section.stack id={ "turn-" (run.run_id) } {
            p.said { (message.map_or("This message has been erased.".to_owned(), |message| text(message.text))) }
            div.card.padded.stack {
                @match report.as_ref().map(|report| (report, &report.answer)) {
                    Some((_, Some(answer))) => {
                        (prose(&answer.text))
                        @for citation in &answer.citations { (cited(&json!(citation))) }
                    },
                    Some((report, None)) => p { "This turn " (text(report.summary())) "." },
                    None => p.row { (badge(run.state)) span.muted { (sentence(run.beyond_state().unwrap_or_default())) } },
                }
                p.meta { span { (when(run.updated_at, client.now())) } span { (run_link(run.run_id)) } }
            }
            (gates)
            @if !records.is_empty() { div.card.list { @for record in &records { (row(client, record)) } } }
            @if has_more { p { a href={ "/records?run=" (run.run_id) } { "All of this turn's records" } } }
        }
    })
}

pub(super) async fn post(caller: Caller, Form(posted): Form<Posted>) -> Result<Redirect> {
    let [thread, message, sources] =
        ["thread", "text", "sources"].map(|name| posted.get(name).unwrap_or_default());
    if thread.trim().is_empty() {
        return Err(Problem::invalid("a thread needs a name"));
    }
    console::post(&caller, &thread, &message, typed(&sources).map(PathBuf::from).as_deref()).await?;
    Ok(Redirect::to(&address(&thread, None)))
}
