//! A run's page: its short status, what can be done about it, and its waterfall.

use axum::Form;
use axum::extract::{Path, Query};
use axum::response::Redirect;
use maud::{Html, html};
use serde::Deserialize;
use tollgate_activities::text::counted;
use tollgate_engine::{
    Client, ErrorCode, Payload, Resolution, RunId, RunState, Status, TimelineEntry, permission,
};
use tollgate_workflows::agent::Usage;
use tollgate_workflows::triage::TRIAGE;

use super::frame::Page;
use super::parts::{badge, fact, json, pager, roughly, run_link, sentence, text, tone, typed, url, when};
use super::waterfall::waterfall;
use crate::caller::Caller;
use crate::problem::{Problem, Result};

/// How many of a journal's entries one waterfall covers.
const WINDOW: u64 = 400;
/// A larger result is a click away, so that a live page stays small.
const LARGEST_RESULT: usize = 16 << 10;

/// Which part of a journal a page shows.
#[derive(Deserialize)]
pub(super) struct Window {
    /// Its last entry. The default is the journal's.
    to: Option<u64>,
}

impl Window {
    /// Up to `size` entries, and links to those on either side of them.
    pub async fn read(
        &self,
        client: &Client,
        run: &Status,
        path: &str,
        size: u64,
    ) -> Result<(Vec<TimelineEntry>, Html)> {
        let last = run.last_event_seq;
        let to = self.to.unwrap_or(last).clamp(1, last.max(1));
        let after = to.saturating_sub(size);
        let mut entries = client.timeline_after(run.run_id, after).await?.next_page().await?;
        entries.retain(|entry| entry.seq <= to);
        let ending_at =
            |to: u64| url(&format!("/runs/{}{path}", run.run_id), &[("to", (to < last).then_some(to))]);
        let links = html! {
            @if after > 0 || to < last { p.muted { "Entries " (after + 1) " to " (to) " of " (last) "." } }
            (pager([("Earlier", (after > 0).then(|| ending_at(after))), ("Later", (to < last).then(|| ending_at(to + size)))]))
        };
        Ok((entries, links))
    }
}

pub(super) async fn find(client: &Client, part: &str) -> Result<Status> {
    Ok(client.status(client.find_run(part).await?).await?)
}

/// One of a run's tabs, under its short status. `tab` is the end of its path.
pub(super) fn page(client: &Client, run: &Status, tab: &str, content: Html) -> Html {
    let board = (run.workflow == TRIAGE.name()).then_some(("/board", "Board"));
    let tabs =
        [Some(("", "Overview")), board, Some(("/events", "Evidence")), Some(("/audit", "Audit check"))];
    let content = html! {
        header.title {
            div {
                p.meta { span { a href="/runs" { "Runs" } } span.id { (run.run_id.short()) } }
                h1.row {
                    (text(&run.workflow))
                    @if let Some(pr) = run.labels.get("pr") { span.muted { (text(pr)) } }
                    span #state { (badge(run.state)) }
                }
            }
            @if !run.is_terminal && client.actor().has(permission::MANAGE) { (controls(run)) }
        }
        @if let Some(message) = run.beyond_state() {
            p #message .banner.(tone(run.state.into())) {
                span { @if let Some(code) = run.error_code { code { (code) } " " } (sentence(message)) }
                @if run.state == RunState::AwaitingApproval { a href={ "/?whose=all&run=" (run.run_id) } { "See the gates" } }
            }
        }
        nav #tabs .tabs aria-label="This run" {
            @for (path, name) in tabs.into_iter().flatten() {
                a href={ "/runs/" (run.run_id) (path) } aria-current=[(path == tab).then_some("page")] { (name) }
            }
        }
        (content)
    };
    let title = format!("{} {}", run.workflow, run.run_id.short());
    Page { section: "Runs", title: &title, is_live: matches!(tab, "" | "/board") }.show(client, content)
}

pub(super) async fn show(
    caller: Caller,
    Path(run): Path<String>,
    Query(window): Query<Window>,
) -> Result<Html> {
    let run = find(&caller, &run).await?;
    let (entries, links) = window.read(&caller, &run, "", WINDOW).await?;
    // An erased run has no result to show.
    let result = caller.outcome(run.run_id).await.ok().flatten().and_then(Result::ok);
    let is_in_doubt = run.state == RunState::Blocked && run.error_code == Some(ErrorCode::EffectInDoubt);
    let content = html! {
        @if is_in_doubt && caller.actor().has(permission::MANAGE) { (doubt(&run)) }
        (facts(&caller, &run))
        section #steps .stack { h2 { "Steps" } (waterfall(&entries, &run, caller.now())) (links) }
        @if let Some(result) = result {
            section #result .stack {
                h2 { "Result" }
                @if result.as_str().len() <= LARGEST_RESULT { (json(&result)) } @else {
                    p.muted { "It is too large to show here. It is the evidence of the run's end." }
                }
            }
        }
        @for (name, payload) in [("Progress", &run.progress), ("Details", &run.details)] {
            @if let Some(payload) = payload { details.more id=(name) { summary { (name) } (json(payload)) } }
        }
    };
    Ok(page(&caller, &run, "", content))
}

/// What a workflow's details say that it has used: an agent's whole account, or a review's tokens.
fn usage(run: &Status) -> Option<String> {
    #[derive(Deserialize)]
    struct Details {
        usage: Option<Usage>,
        tokens: Option<u64>,
    }
    let Details { usage, tokens } = run.details.as_ref()?.decode().ok()?;
    usage.map(|usage| usage.to_string()).or(tokens.map(|tokens| counted(tokens, "token")))
}

fn facts(client: &Client, run: &Status) -> Html {
    let (id, now) = (run.run_id, client.now());
    html! {
        section #facts .card.padded.stack {
            dl.facts {
                (fact("Started", Some(when(run.started_at, now))))
                (fact("By", run.requested_by.as_ref().map(text)))
                (fact("Took", run.finished_at.map(|end| roughly(end.since(run.started_at)))))
                (fact("Waits for", run.waiting_for.as_ref().map(text)))
                (fact("Usage", usage(run)))
                (fact("Parent", run.parent.map(run_link)))
                (fact("Version", run.version.as_ref().map(text)))
                (fact("Queue", Some(text(format_args!("{}, {}", run.queue, run.lane)))))
                (fact("Worker", run.worker.map(|worker| worker.short())))
                (fact("Related", Some(html! {
                    a href={ "/runs?parent=" (id) } { "Children" } ", " a href={ "/records?run=" (id) } { "records" }
                })))
            }
            @if !run.labels.is_empty() {
                details.more { summary { "Labels" } p.row {
                    @for (key, value) in &run.labels {
                        a.chip.clipped href=(url("/runs", &[("q", format!("{key}={value}"))])) title=(text(value)) {
                            span.muted { (text(key)) } " " (text(value))
                        }
                    }
                } }
            }
        }
    }
}

fn order(run: &Status, order: &str, content: Html) -> Html {
    html! {
        form.stack id=(order) method="post" action={ "/runs/" (run.run_id) } {
            input type="hidden" name="order" value=(order);
            (content)
        }
    }
}

fn controls(run: &Status) -> Html {
    let button = |name, label| order(run, name, html! { button { (label) } });
    html! {
        div.actions {
            @match (run.state, run.error_code) {
                (RunState::Blocked, Some(ErrorCode::EffectInDoubt)) => {},
                (RunState::Blocked, Some(ErrorCode::ConfigMismatch)) => {
                    (button("resume", "Resume")) (button("accept", "Accept the change"))
                },
                (RunState::Paused | RunState::Blocked, _) => (button("resume", "Resume")),
                _ => (button("pause", "Pause")),
            }
            details #aborting .panel {
                summary.button { "Abort" }
                (order(run, "abort", html! {
                    p { "This ends the run and all under it, for good." }
                    button.danger { "Abort the run" }
                }))
            }
        }
    }
}

fn doubt(run: &Status) -> Html {
    let step = html! { label { span { "Step" span.muted { ", if several are in doubt" } } input name="step" inputmode="numeric"; } };
    let panel =
        |label: &str, form: Html| html! { details.panel name="doubt" { summary.button { (label) } (form) } };
    html! {
        // Its id changes with the journal, so that an answer is never left standing for another attempt.
        section.card.padded.stack id={ "doubt-" (run.last_event_seq) } {
            h2 { "Did it happen?" }
            p.muted { "This step is not safe to repeat, and its outcome was lost. Look at the system that it acts on, then say what you found." }
            div.actions {
                (panel("It happened", order(run, "completed", html! {
                    label { "Its result, as JSON" textarea.code name="text" required {} }
                    (step) button.primary { "Record the result" }
                })))
                (panel("It did not happen", order(run, "retry", html! { (step) button.primary { "Try it again" } })))
                (panel("Give it up", order(run, "fail", html! {
                    label { "Reason" input name="text" required; }
                    (step) button.danger { "Fail the step" }
                })))
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Steering {
    order: Order,
    #[serde(default)]
    text: String,
    #[serde(default)]
    step: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    Pause,
    Resume,
    Accept,
    Abort,
    Completed,
    Retry,
    Fail,
}

pub(super) async fn steer(
    caller: Caller,
    Path(run): Path<RunId>,
    Form(form): Form<Steering>,
) -> Result<Redirect> {
    let step = typed(&form.step).map(|step| step.parse()).transpose();
    let step = step.map_err(|_| Problem::invalid("a step is a number"))?;
    let resolve = async |resolution| caller.resolve(run, step, resolution).await.map(drop);
    match form.order {
        Order::Pause => caller.pause(run).await,
        Order::Resume => caller.resume(run).await,
        Order::Accept => caller.resume_accepting(run).await,
        Order::Abort => caller.abort(run).await,
        Order::Completed => resolve(Resolution::Completed(Payload::parse(&form.text)?)).await,
        Order::Retry => resolve(Resolution::Retry).await,
        Order::Fail => resolve(Resolution::Failed(form.text)).await,
    }?;
    Ok(Redirect::to(&format!("/runs/{run}")))
}
