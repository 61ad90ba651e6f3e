//! The list of workers.

use maud::{Html, html};

use super::frame::Page;
use super::parts::{badge, empty, fact, heading, run_link, text, when};
use crate::caller::Caller;
use crate::problem::Result;

/// How many of a worker's runs are named.
const NAMED: usize = 5;

pub(super) async fn list(caller: Caller) -> Result<Html> {
    let workers = caller.workers().await?;
    let content = html! {
        (heading("Workers", "The processes that are running workflows now."))
        @for worker in &workers {
            section.card.padded.stack id={ "worker-" (worker.worker_id) } {
                h2.row { (text(&worker.host)) span.id.muted { (worker.worker_id.short()) } (badge("active")) }
                dl.facts {
                    (fact("Started", Some(when(worker.started_at, caller.now()))))
                    (fact("Process", Some(worker.pid)))
                    (fact("Queues", Some(text(worker.queues.join(", ")))))
                    (fact("Runs in hand", Some(html! {
                        (worker.runs.len())
                        @for run in worker.runs.iter().take(NAMED) { " " (run_link(*run)) }
                    })))
                }
                p.row { @for workflow in &worker.workflows { span.chip { (text(workflow)) } } }
            }
        }
        @if workers.is_empty() {
            (empty("No worker is running", html! {
                "Decisions are saved, and nothing is carried out until you start one with " code { "tollgate worker" } "."
            }))
        }
    };
    Ok(Page::of("Workers").show(&caller, content))
}
