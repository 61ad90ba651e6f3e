//! `timeline` and `evidence`.

use std::time::Duration;

use clap::Args;
use serde::Serialize;

use crate::cli::listing::Listing;
use crate::cli::outline::outline;
use crate::cli::{Failure, Outcome, Session, next};
use crate::{Client, ErrorCode, FamilyTimeline, RunFilter, RunId, Timeline, TimelineEntry};

/// Payloads can be large, so few are held at once.
const EVIDENCE_PAGE: u64 = 64;

/// Show a run's events, without their payloads
#[derive(Args)]
pub struct ShowTimeline {
    /// The run's id, or any part of it that is unambiguous
    run: String,
    /// Keep printing until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Only the entries that need a person. Without --after it includes descendants, since their waits hold it up
    #[arg(long)]
    attention: bool,
    /// Include its descendants, and the runs that they watch
    #[arg(long)]
    descendants: bool,
    /// Begin after this entry
    #[arg(long, value_name = "SEQ", default_value_t = 0, conflicts_with = "descendants")]
    after: u64,
}

#[derive(Serialize)]
struct Line {
    run_id: RunId,
    #[serde(flatten)]
    entry: TimelineEntry,
}

enum Reader {
    Own(Timeline),
    Family(FamilyTimeline),
}

impl Reader {
    async fn next_page(&mut self, run_id: RunId) -> Outcome<Vec<Line>> {
        Ok(match self {
            Self::Own(own) => {
                own.next_page().await?.into_iter().map(|entry| Line { run_id, entry }).collect()
            }
            Self::Family(family) => {
                family.next_page().await?.into_iter().map(|(run_id, entry)| Line { run_id, entry }).collect()
            }
        })
    }
}

impl ShowTimeline {
    pub async fn run(mut self, session: &Session) -> Outcome {
        self.descendants |= self.attention && self.after == 0;
        let (out, (client, run)) = (&session.out, session.find_run(&self.run).await?);
        let printing = self.print(session, &client, run);
        let count =
            if self.follow { session.wait_on(&client, run, printing).await? } else { printing.await? };
        if count == 0 && self.attention {
            out.line(format_args!(
                "Nothing in {} has needed a person.",
                if self.descendants { "this run or its descendants" } else { "those entries" }
            ));
        }
        let children = RunFilter { parent: Some(run), limit: Some(1), ..RunFilter::default() };
        if !self.descendants && !client.runs(&children).await?.is_empty() {
            let attention = if self.attention { " --attention" } else { "" };
            out.next(
                "To include its descendants",
                format_args!("timeline {} --descendants{attention}", run.short()),
            );
        }
        let status = client.status(run).await?;
        if status.is_terminal || (self.descendants && status.is_settled && !status.state.needs_attention()) {
            out.next("To see exact payloads", format_args!("evidence {}", run.short()));
        } else {
            next::suggest(out, &status);
        }
        Ok(())
    }

    async fn print(&self, session: &Session, client: &Client, run: RunId) -> Outcome<usize> {
        let (out, columns) = (&session.out, usize::from(!self.descendants)..);
        let header = ["RUN", "SEQ", "TIME", "LEVEL", "KIND", "MESSAGE"];
        let mut listing = Listing::new(out, &header[columns.clone()]).endless(self.follow);
        let mut reader = match self.descendants {
            true => Reader::Family(client.family_timeline(run)),
            false => Reader::Own(client.timeline_after(run, self.after).await?),
        };
        let (mut changes, mut is_last_pass) = (self.follow.then(|| client.store().changes()), false);
        while !out.is_closed() {
            let page = reader.next_page(run).await?;
            if !page.is_empty() {
                let kept = page.into_iter().filter(|line| !self.attention || line.entry.attention.is_some());
                listing.page(kept, |Line { run_id, entry }, table| {
                    let row: [&dyn std::fmt::Display; 6] =
                        [&run_id.short(), &entry.seq, &entry.ts, &entry.level, &entry.kind, &entry.message];
                    table.row(&row[columns.clone()]);
                });
                continue;
            }
            let Some(changes) = changes.as_mut().filter(|_| !is_last_pass) else { break };
            is_last_pass = client.status(run).await?.is_terminal;
            if !is_last_pass {
                tokio::time::sleep(Duration::from_millis(50)).await;
                _ = changes.changed().await;
            }
        }
        Ok(listing.finish())
    }
}

/// Show the exact payloads in a run's journal
#[derive(Args)]
pub struct ShowEvidence {
    /// The run's id, or any part of it that is unambiguous
    run: String,
    /// Only this entry's
    #[arg(long, value_name = "N")]
    seq: Option<u64>,
    /// Lay each payload out for reading, in place of its exact text
    #[arg(long, conflicts_with = "json")]
    pretty: bool,
    /// Rebuild the exact request and response of each model call
    #[arg(long, conflicts_with = "pretty")]
    prompts: bool,
}

impl ShowEvidence {
    pub async fn run(self, session: &Session) -> Outcome {
        let (out, (client, run)) = (&session.out, session.find_run(&self.run).await?);
        let last = client.status(run).await?.last_event_seq;
        if self.seq.is_some_and(|seq| !(1..=last).contains(&seq)) {
            return Err(Failure::new(
                ErrorCode::NotFound,
                format_args!("run {} has entries 1 to {last}", run.short()),
            ));
        }
        if self.prompts {
            return super::agent::show_prompts(session, &client, run, self.seq).await;
        }
        let (mut from, to) = self.seq.map_or((1, last), |seq| (seq, seq));
        let mut listing = Listing::new(out, &[]);
        while from <= to && !out.is_closed() {
            listing.page(
                client.evidence(run, from..=to.min(from + EVIDENCE_PAGE - 1)).await?,
                |evidence, _| {
                    let step = evidence.step.map_or_default(|step| format!(", step {step}"));
                    out.heading(format_args!("{} {}{step}", evidence.seq, evidence.kind));
                    match self.pretty {
                        true => out.block("  ", &outline("payload:", &evidence.payload)),
                        false => out.block("  ", evidence.payload.as_str()),
                    }
                },
            );
            from += EVIDENCE_PAGE;
        }
        if listing.finish() == 0 {
            out.line("There is no payload there.");
        }
        Ok(())
    }
}
