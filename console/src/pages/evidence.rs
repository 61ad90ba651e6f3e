//! A run's journal: its entries, the exact payload of each, and the check of its audit.

use axum::extract::{Path, Query};
use maud::{Html, html};
use tollgate_activities::text::counted;
use tollgate_engine::permission;

use super::parts::{json, sentence, text, tone};
use super::run::{Window, find, page};
use crate::caller::Caller;
use crate::problem::Result;

const PAGE: u64 = 100;

pub(super) async fn events(
    caller: Caller,
    Path(run): Path<String>,
    Query(window): Query<Window>,
) -> Result<Html> {
    let run = find(&caller, &run).await?;
    let (entries, links) = window.read(&caller, &run, "/events", PAGE).await?;
    let may_read = caller.actor().has(permission::EVIDENCE);
    let content = html! {
        p.muted {
            @if may_read { "Open an entry to see the exact bytes that were recorded with it." }
            @else { "Reading the entries' payloads needs the permission " code { (permission::EVIDENCE) } "." }
        }
        div.card.journal {
            @for entry in &entries {
                a id={ "entry-" (entry.seq) } href=[may_read.then(|| format!("/runs/{}/events/{}", run.run_id, entry.seq))] {
                    span.id.muted { (entry.seq) }
                    span.dot.(tone(&entry.level.to_string())) title=(entry.level) { (text(&entry.message)) }
                    time.id.muted { (entry.ts) }
                }
            }
        }
        (links)
    };
    Ok(page(&caller, &run, "/events", content))
}

pub(super) async fn payload(caller: Caller, Path((run, seq)): Path<(String, u64)>) -> Result<Html> {
    let run = find(&caller, &run).await?;
    let content = html! {
        @match caller.evidence(run.run_id, seq..=seq).await?.pop() {
            Some(found) => {
                h2 { "Entry " (seq) " " code { (found.kind) } }
                (json(&found.payload))
                p.digest { "SHA-256 " (found.payload.digest()) }
            },
            None => p.muted { "Entry " (seq) " has no payload." },
        }
    };
    Ok(page(&caller, &run, "/events", content))
}

pub(super) async fn audit(caller: Caller, Path(run): Path<String>) -> Result<Html> {
    let run = find(&caller, &run).await?;
    let _place = caller.place()?;
    let found = caller.verify(run.run_id).await?;
    let content = html! {
        section.card.padded.stack {
            @if found.ok {
                h2.dot.good { "The audit is intact" }
                p { "Checked just now: " (counted(found.events, "event")) ", their hash chain, their payloads and any signatures." }
            } @else {
                h2.dot.bad { "The audit has a fault" }
                @for fault in &found.faults { p.banner.bad { (sentence(&fault.message)) } }
            }
            p.muted {
                "To check it where this server has no say, run "
                code.command { "tollgate export " (run.run_id.short()) " --out FILE" } " and then "
                code.command { "tollgate verify --bundle FILE" } "."
            }
        }
    };
    Ok(page(&caller, &run, "/audit", content))
}
