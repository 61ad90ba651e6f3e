//! The list of runs.

use axum::extract::Query;
use maud::{Html, html};
use serde::{Deserialize, Serialize};
use tollgate_engine::{Client, ErrorCode, MAX_COUNT, RunFilter, RunId, RunState, Status};

use super::frame::Page;
use super::parts::{badge, cut, empty, heading, pager, run_link, text, tone, typed, url, when, words};
use crate::caller::Caller;
use crate::problem::{Problem, Result};

const PAGE: u32 = 30;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Filters {
    /// A workflow's name, labels, or a run's id.
    q: String,
    state: Option<RunState>,
    parent: Option<RunId>,
    before: Option<RunId>,
}

/// One label, whose value may hold spaces, or several that commas part.
pub(super) fn labels_in(typed_in: &str) -> Result<Vec<(String, String)>> {
    let label = |label: String| match label.split_once('=') {
        Some((key, value)) => Ok((key.trim().to_owned(), value.trim().to_owned())),
        None => Err(Problem::invalid(format_args!("{label:?} is not a label; write it as key=value"))),
    };
    typed_in.split(',').filter_map(typed).map(label).collect()
}

/// A whole id, or the short form that pages show. Looking for any other part would read every id.
fn is_id(text: &str) -> bool {
    text.parse::<RunId>().is_ok() || const_hex::decode_to_array::<_, 6>(text).is_ok()
}

impl Filters {
    async fn search(&self, client: &Client) -> Result<Vec<Status>> {
        let Self { state, parent, before, .. } = *self;
        let mut filter = RunFilter { state, parent, before, limit: Some(PAGE + 1), ..RunFilter::default() };
        match typed(&self.q) {
            Some(labels) if labels.contains('=') => filter.labels = labels_in(&labels)?,
            Some(part) if is_id(&part) => {
                match async { client.status(client.find_run(&part).await?).await }.await {
                    Err(error) if error.code() == ErrorCode::NotFound => filter.workflow = Some(part),
                    found => return Ok(vec![found?]),
                }
            }
            workflow => filter.workflow = workflow,
        }
        Ok(client.runs(&filter).await?)
    }

    fn at(&self, state: Option<RunState>, before: Option<RunId>) -> String {
        url("/runs", &Self { state, before, ..self.clone() })
    }
}

pub(super) async fn list(caller: Caller, Query(filters): Query<Filters>) -> Result<Html> {
    let (mut runs, counts) = (filters.search(&caller).await?, caller.run_counts().await?);
    let older = cut(&mut runs, PAGE).map(|last| filters.at(filters.state, Some(last.run_id)));
    let is_narrowed = typed(&filters.q).is_some() || filters.parent.is_some();
    let current = |state| (filters.state == state).then_some("true");
    let content = html! {
        (heading("Runs", "Every run in this store, newest first."))
        form #filters .filters action="/runs" role="search" {
            @if let Some(parent) = filters.parent { input type="hidden" name="parent" value=(parent); }
            @if let Some(state) = filters.state { input type="hidden" name="state" value=(state); }
            label.whole { "Workflow, key=value or id" input type="search" name="q" value=(filters.q) data-key="/"; }
            button { "Search" }
        }
        @if let Some(parent) = filters.parent {
            p #scope .muted { "Only the children of run " (run_link(parent)) ". " a href="/runs" { "Show all" } }
        }
        nav #states .row aria-label="States" {
            a.chip href=(filters.at(None, None)) aria-current=[current(None)] { "All" }
            @for (state, count) in counts {
                @if count > 0 || filters.state == Some(state) {
                    a.chip.dot.(tone(state.into())) href=(filters.at(Some(state), None)) aria-current=[current(Some(state))] {
                        (words(state))
                        // The counts are of the whole store.
                        @if !is_narrowed { " " b { (count) @if count == MAX_COUNT { "+" } } }
                    }
                }
            }
        }
        @if !runs.is_empty() {
            div.card.list { @for run in &runs { (row(&caller, run)) } }
        } @else if filters.at(filters.state, filters.before) == "/runs" {
            (empty("No runs yet", html! { "Start one with " code { "tollgate start WORKFLOW" } ", or try " code { "tollgate demo" } "." }))
        } @else {
            (empty("No run matches", html! { "A workflow's name must be whole. " a href="/runs" { "Show all runs" } }))
        }
        (pager([("Newest", filters.before.map(|_| filters.at(filters.state, None))), ("Older", older)]))
    };
    Ok(Page::of("Runs").show(&caller, content))
}

fn row(client: &Client, run: &Status) -> Html {
    html! {
        a.item id={ "run-" (run.run_id) } href={ "/runs/" (run.run_id) } {
            div {
                strong { (text(&run.workflow)) }
                @if let Some(pr) = run.labels.get("pr") { " " (text(pr)) }
                " " span.id.muted { (run.run_id.short()) }
                @if let Some(message) = run.beyond_state() { p.muted.clipped { (text(message)) } }
            }
            (badge(run.state))
            span.muted { (when(run.started_at, client.now())) }
        }
    }
}
