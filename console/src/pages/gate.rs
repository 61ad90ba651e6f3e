//! A run's gates as the person who must judge them sees them.

use futures::future::try_join_all;
use maud::{Html, html};
use tollgate_engine::{Client, Gate, GateState, Status};

use super::editor::Editor;
use super::outcome::outcome;
use super::parts::{risk, sentence, text, when};
use super::preview::{Briefing, preview};
use crate::problem::Result;

pub(super) fn editor(gate: &Gate) -> Editor {
    let proposal = &gate.proposal;
    Editor::new(&proposal.action.arguments, &proposal.editable, proposal.schema.as_ref())
}

/// Gates of one run, under a line that says what the run is about.
pub(super) async fn group(client: &Client, gates: &[Gate], is_in_list: bool) -> Result<Html> {
    let Some(first) = gates.first() else { return Ok(html! {}) };
    let run = client.status(first.run_id).await?;
    let cards = try_join_all(gates.iter().map(|gate| card(client, gate, &run, is_in_list))).await?;
    let briefing = Briefing::of(first, &run);
    Ok(html! {
        section.card.group id={ "run-" (run.run_id) } {
            header {
                div {
                    h2 { a href={ "/runs/" (run.run_id) } {
                        (text(briefing.as_ref().map_or(&run.workflow, |briefing| &briefing.title)))
                    } }
                    p.meta {
                        @if let Some(pr) = run.labels.get("pr") { span { (text(pr)) } }
                        @if let Some(briefing) = &briefing {
                            span { "by " (text(&briefing.author)) }
                            @if let Some(name) = run.labels.get("repository") {
                                span title=(text(name)) { (text(short_name(name))) }
                            }
                            @if let Some(batch) = run.parent { span { a href={ "/runs/" (batch) "/board" } { "Board" } } }
                        } @else {
                            span.id { (run.run_id.short()) }
                            @if let Some(person) = &run.requested_by { span { "started by " (text(person)) } }
                        }
                    }
                }
                @if let Some(level) = run.labels.get("risk") { (risk(level)) }
            }
            @for card in cards { (card) }
        }
    })
}

/// A local repository by its folder's name.
fn short_name(repository: &str) -> &str {
    repository.strip_prefix('/').and_then(|path| path.rsplit('/').next()).unwrap_or(repository)
}

async fn card(client: &Client, gate: &Gate, run: &Status, is_in_list: bool) -> Result<Html> {
    let (id, proposal, now) = (gate.gate_id, &gate.proposal, client.now());
    let is_open = gate.state == GateState::Open;
    let may_decide = is_open && client.actor().has(gate.permission());
    let foot = match (is_open, may_decide) {
        (false, _) => outcome(client, gate, run).await?,
        (true, true) => actions(client, gate),
        (true, false) => {
            html! { p.muted { "Deciding this needs the permission " code { (text(gate.permission())) } "." } }
        }
    };
    Ok(html! {
        article.gate.closed[!is_open] id={ "gate-" (id) } data-gate=(id) tabindex="-1" aria-label=(text(&proposal.title)) {
            @if may_decide && is_in_list {
                input id={ "select-" (id) } type="checkbox" form="several" name="gate" value=(seen(gate)) data-key="x"
                    aria-label={ "Select: " (text(&proposal.title)) };
            }
            div.stack id={ "body-" (id) } {
                header {
                    h3 { a href={ "/gates/" (id) } data-key="o" { (text(&proposal.title)) } }
                    p.meta {
                        @if proposal.title != proposal.action.name { span { code { (text(&proposal.action.name)) } } }
                        span { (when(gate.opened_at, now)) }
                        @if is_open {
                            @match gate.expires_at {
                                Some(at) => span.expiry { "expires " (when(at, now)) },
                                None => span { "no expiry" },
                            }
                        }
                    }
                }
                @if let Some(notice) = &proposal.notice { p.banner.wait { (sentence(notice)) } }
                (preview(gate, run))
                (grounds(client, gate))
                (foot)
            }
        }
    })
}

/// What a form sends to name a gate: its id, and the digest of the action that the page showed.
fn seen(gate: &Gate) -> String {
    format!("{}:{}", gate.gate_id, gate.action_digest)
}

/// Why there is a gate, and the votes so far.
fn grounds(client: &Client, gate: &Gate) -> Html {
    let proposal = &gate.proposal;
    let yeses = gate.votes.iter().filter(|vote| vote.approved).count();
    html! {
        ul.grounds {
            @for rule in &proposal.rules { li { "Rule " code { (text(&rule.id)) } ": " (text(&rule.description)) } }
            @if proposal.rules.is_empty() { li { "The workflow always asks before this action." } }
            @if proposal.quorum > 1 { li { strong { (yeses) " of " (proposal.quorum) " approvals" } } }
            @for vote in &gate.votes {
                li {
                    @if vote.digest != gate.action_digest { "Edited" } @else if vote.approved { "Approved" } @else { "Declined" }
                    " by " strong { (text(&vote.by)) } " " (when(vote.at, client.now()))
                    @if let Some(note) = &vote.note { ": " q { (text(note)) } }
                }
            }
        }
    }
}

fn actions(client: &Client, gate: &Gate) -> Html {
    let me = client.actor().name();
    let is_excluded = gate.proposal.excluded.as_deref() == Some(me);
    let has_voted = gate.votes.iter().any(|vote| vote.by == me);
    let form = |verdict: &str, content: Html| {
        html! {
            form.stack method="post" action="/gates" {
                input type="hidden" name="gate" value=(seen(gate));
                input type="hidden" name="verdict" value=(verdict);
                (content)
            }
        }
    };
    let panel = |label: &str, key: &str, content: Html| {
        html! {
            details.panel id={ (key) "-" (gate.gate_id) } name={ "panel-" (gate.gate_id) } {
                summary.button data-key=(key) { (label) }
                (content)
            }
        }
    };
    html! {
        div.actions {
            @if is_excluded {
                p.muted { "You started this run, so someone else must approve." }
            } @else if has_voted {
                p.muted { "You have approved. It waits for others." }
            } @else {
                (form("approve", html! { button.primary data-key="a" { "Approve" } }))
            }
            @if !is_excluded && !gate.proposal.editable.is_empty() {
                (panel("Edit", "e", form("edit", html! {
                    (editor(gate).controls())
                    label { span { "Note" span.muted { ", if any" } } input name="note" autocomplete="off"; }
                    button.primary { "Approve as edited" }
                })))
            }
            (panel("Decline", "d", form("decline", html! {
                label { "Reason" input name="note" required autocomplete="off"; }
                button.danger { "Decline with this reason" }
            })))
        }
    }
}
