//! A triage batch as a board.

use axum::extract::{Path, Query};
use maud::{Html, html};
use serde::Deserialize;
use tollgate_workflows::triage::{self, PrReport, PrStatus};

use super::parts::{badge, cut, empty, pager, risk, sentence, text, tone, words};
use super::run::{find, page};
use crate::caller::Caller;
use crate::problem::Result;

const PAGE: u32 = 40;
const COLUMNS: [&str; 4] = ["In review", "Awaiting approval", "Held back", "Finished"];

fn column(status: PrStatus) -> &'static str {
    use PrStatus::*;
    COLUMNS[match status {
        Queued | Reviewing => 0,
        AwaitingApproval => 1,
        BlockedHighRisk | BlockedInvalidOutput | BlockedIncompleteDiff | Failed => 2,
        Completed | Rejected | Skipped | Aborted => 3,
    }]
}

#[derive(Deserialize)]
pub(super) struct Place {
    /// How many pull requests come before this page.
    #[serde(default)]
    skip: u32,
}

pub(super) async fn show(
    caller: Caller,
    Path(run): Path<String>,
    Query(Place { skip }): Query<Place>,
) -> Result<Html> {
    let run = find(&caller, &run).await?;
    let mut batch = triage::report_part(&caller, run.run_id, skip as usize, PAGE as usize + 1).await?;
    let from = |skip: u32| format!("/runs/{}/board?skip={skip}", run.run_id);
    let next = cut(&mut batch.pull_requests, PAGE).map(|_| from(skip + PAGE));
    let content = html! {
        @if let (Some(repository), Some(base)) = (&batch.repository, &batch.base) {
            p.meta {
                span { (text(repository)) }
                span { "into " (text(base)) }
                @if skip > 0 || next.is_some() {
                    span { "pull requests " (u64::from(skip) + 1) " to " (skip as usize + batch.pull_requests.len()) }
                }
            }
        }
        @if batch.pull_requests.is_empty() {
            (empty("No pull requests", "They appear here once the batch has listed any that are open."))
        } @else {
            div #board .board {
                @for name in COLUMNS {
                    @let cards: Vec<_> = batch.pull_requests.iter().filter(|pr| column(pr.status) == name).collect();
                    section.stack {
                        h2 { (name) " " span.muted { (cards.len()) } }
                        @for pr in cards { (card(pr)) }
                    }
                }
            }
        }
        (pager([("Previous", (skip > 0).then(|| from(skip.saturating_sub(PAGE)))), ("Next", next)]))
    };
    Ok(page(&caller, &run, "/board", content))
}

fn card(pr: &PrReport) -> Html {
    html! {
        article.card.stack {
            div {
                h3 { a href=[pr.run_id.map(|run| format!("/runs/{run}"))] { (text(&pr.title)) } }
                p.meta { span { (text(&pr.id)) } @if pr.carried_over { span { "carried over" } } }
            }
            p.row {
                @if let Some(level) = pr.risk.filter(|_| pr.status != PrStatus::BlockedHighRisk) { (risk(level)) }
                @if pr.status != PrStatus::AwaitingApproval { (badge(pr.status)) }
            }
            @if let Some(why) = pr.reason.as_ref().or(pr.review.as_ref().map(|review| &review.summary)) {
                p.muted { (sentence(why)) }
            }
            ul.plan {
                @for action in &pr.actions {
                    li.dot.(tone(&action.outcome.to_string())) title=[action.detail.as_ref().map(text)] {
                        a href=[action.gate_id.map(|gate| format!("/gates/{gate}"))] { (words(&action.name)) }
                        " " span.muted { (words(action.outcome).replace("Awaiting approval", "open").to_lowercase()) }
                    }
                }
            }
        }
    }
}
