//! `status` and `result`.

use std::fmt::Display;

use clap::Args;
use serde::Serialize;

use crate::cli::outline::{outline, readable};
use crate::cli::output::Output;
use crate::cli::{Failure, Outcome, Session, Table, next};
use crate::{Client, DEFAULT_QUEUE, ErrorCode, Lane, Payload, RunId, RunState, Status, Tenure};

/// Show where a run stands, and what to do about it
#[derive(Args)]
pub struct ShowStatus {
    /// The run's id, or any part of it that is unambiguous
    run: String,
    /// Also list the workers that have held it
    #[arg(long)]
    owners: bool,
}

#[derive(Serialize)]
struct WithOwners {
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    owners: Option<Vec<Tenure>>,
}

impl ShowStatus {
    pub async fn run(self, session: &Session) -> Outcome {
        let (out, (client, run)) = (&session.out, session.find_run(&self.run).await?);
        let owners = if self.owners { Some(client.owners(run).await?) } else { None };
        let found = WithOwners { status: client.status(run).await?, owners };
        out.answer(&found, || {
            show(out, &found.status);
            found.owners.iter().for_each(|owners| show_owners(out, owners));
            next::suggest(out, &found.status);
        });
        Ok(())
    }
}

fn show(out: &Output, status: &Status) {
    let listed = |items: Vec<String>| Some(items.join(", ")).filter(|list| !list.is_empty());
    let mut table = Table::default();
    table.row(&[&"Run", &status.run_id]);
    table.row(&[&"Workflow", &status.workflow]);
    table.field("Version", status.version.as_ref());
    table.row(&[&"State", &status.state]);
    table.field("Message", out.message(status));
    table.field("Error code", status.error_code);
    let waiting = status.waiting_for.as_ref().zip(status.waiting_since);
    table.field("Waits for", waiting.map(|(what, since)| format!("{what}, since {since}")));
    table.field("Progress", status.progress.as_ref());
    table.field("Result digest", status.result_digest.as_ref());
    table.field("Key", status.key.as_ref());
    table
        .field("Labels", listed(status.labels.iter().map(|(key, value)| format!("{key}={value}")).collect()));
    table.field("Queries", listed(status.queries.clone()));
    table.field("Parent", status.parent.map(|parent| parent.short()));
    table.field("Queue", Some(&status.queue).filter(|queue| *queue != DEFAULT_QUEUE));
    table.field("Lane", Some(status.lane).filter(|lane| *lane != Lane::default()));
    table.field("Priority", Some(status.priority).filter(|priority| *priority != 0));
    table.field("Worker", status.worker.map(|worker| worker.short()));
    table.field("Trace", status.trace_id.as_ref());
    table.field("Started by", status.requested_by.as_ref());
    table.row(&[&"Started", &status.started_at]);
    table.field("Ended", status.finished_at);
    table.row(&[&"Last event", &format_args!("{}, at {}", status.last_event_seq, status.updated_at)]);
    out.table(&mut table);
    if let Some(details) = &status.details {
        out.block("", &outline("Details", details));
    }
}

fn show_owners(out: &Output, owners: &[Tenure]) {
    let mut table = Table::new(&["WORKER", "FROM", "SINCE", "HOW"]);
    for owner in owners {
        let how = if owner.takeover { "took it over from a dead worker" } else { "claimed it" };
        table.row(&[&owner.worker_id.short(), &owner.from_seq, &owner.since, &how]);
    }
    out.line(if owners.is_empty() { "No worker has held it." } else { "" });
    out.table(&mut table);
}

/// Says what was done to a run, and what to type next. With `--json` it prints the run's status.
pub async fn report(session: &Session, client: &Client, run: RunId, done: impl Display) -> Outcome {
    let (out, status) = (&session.out, client.status(run).await?);
    out.answer(&status, || out.line(done));
    next::suggest(out, &status);
    Ok(())
}

/// The same for a run that has been started and left to a worker.
pub async fn report_start(session: &Session, client: &Client, run: RunId) -> Outcome {
    report(session, client, run, format_args!("Started run {}.", run.short())).await
}

/// What a foreground command reports: a run's status and, if it is complete, its result.
#[derive(Serialize)]
pub struct Standing {
    #[serde(flatten)]
    pub status: Status,
    pub result: Option<Payload>,
}

impl Standing {
    pub async fn of(client: &Client, status: Status) -> Outcome<Self> {
        let result = match status.state {
            RunState::Complete => Some(client.result(status.run_id).await?),
            _ => None,
        };
        Ok(Self { status, result })
    }

    /// Fails if the run ended badly or is blocked. Waiting for a person is no failure.
    pub fn verdict(&self) -> Outcome {
        let Status { state, is_terminal, .. } = self.status;
        match state == RunState::Blocked || (is_terminal && state != RunState::Complete) {
            true => Err(Failure::new(
                self.status.error_code.unwrap_or(ErrorCode::WorkflowFailed),
                summary(&self.status),
            )),
            false => Ok(()),
        }
    }
}

/// Prints the result, or else what the run waits for. [`Standing::verdict`] reports a failure.
pub fn show_ending(out: &Output, standing: &Standing) {
    if let Some(result) = &standing.result {
        return out.block("", &readable(result));
    }
    if standing.verdict().is_ok() {
        out.line(format_args!("Run {}: {}", standing.status.run_id.short(), standing.status.latest_message));
    }
    next::suggest(out, &standing.status);
}

fn summary(status: &Status) -> String {
    let code = status.error_code.map_or_default(|code| format!(" ({code})"));
    let why = status.beyond_state().map_or_default(|why| format!(": {why}"));
    format!("run {} is {}{code}{why}", status.run_id.short(), status.state)
}

/// Print a run's result, or why it failed
#[derive(Args)]
pub struct ShowResult {
    /// The run's id, or any part of it that is unambiguous
    run: String,
    /// Wait for the run to end
    #[arg(long)]
    wait: bool,
}

impl ShowResult {
    pub async fn run(self, session: &Session) -> Outcome {
        let (out, (client, run)) = (&session.out, session.find_run(&self.run).await?);
        let status = client.status(run).await?;
        if !status.is_terminal && !self.wait {
            let message = format!(
                "no result yet: {}; `tollgate result {} --wait` waits for it",
                summary(&status),
                run.short()
            );
            return Err(Failure::new(ErrorCode::Conflict, message));
        }
        let result: Payload = session.wait_on(&client, run, async { Ok(client.result(run).await?) }).await?;
        out.answer(&result, || out.block("", &readable(&result)));
        Ok(())
    }
}
