//! What came of a gate that has closed.

use maud::{Html, html};
use serde_json::Value;
use tollgate_engine::{Client, Error, Execution, Gate, GateState, RunFilter, RunState, Status, permission};
use tollgate_workflows::research::console::CONSOLE_TURN;
use tollgate_workflows::triage::{self, ActionOutcome};

use super::parts::{badge, sentence};
use crate::problem::Result;

/// An outcome's name, and what there is to add.
type Outcome = (String, Option<String>);

pub(super) async fn outcome(client: &Client, gate: &Gate, run: &Status) -> Result<Html> {
    let (name, detail) = match gate.state {
        GateState::Approved => {
            match of_triage(client, gate, run).await?.or(of_canned_prompt(client, gate, run).await?) {
                Some(outcome) => outcome,
                None => of_execution(client, gate, run).await?,
            }
        }
        GateState::Expired => said("expired", "Nobody decided in time, so nothing was done."),
        GateState::Withdrawn => said("withdrawn", "Its run no longer wants this, so nothing was done."),
        GateState::Edited => said("edited", "The edit has a gate of its own."),
        GateState::Declined | GateState::Open => (gate.state.to_string(), None),
    };
    let is_elsewhere = !gate.votes.is_empty()
        && gate.votes.iter().all(|vote| vote.by != client.actor().name())
        && !matches!(gate.state, GateState::Expired | GateState::Withdrawn);
    Ok(html! {
        p.row.outcome role="status" {
            (badge(name))
            @if is_elsewhere { (badge("decided_by_someone_else")) }
            @if let Some(detail) = detail { span { (sentence(&detail)) } }
            @if gate.state == GateState::Edited { a href={ "/runs/" (gate.run_id) } { "See the run" } }
        }
    })
}

fn said(name: &str, detail: &str) -> Outcome {
    (name.to_owned(), Some(detail.to_owned()))
}

/// Triage knows more than the journal does: that a write was void, and what it did.
async fn of_triage(client: &Client, gate: &Gate, run: &Status) -> Result<Option<Outcome>> {
    let action = triage::action_at(client, run, gate.gate_id).await?;
    let settled = action.filter(|action| action.outcome != ActionOutcome::Approved);
    Ok(settled.map(|action| (action.outcome.to_string(), action.detail)))
}

/// What a canned prompt's gate passes is the start of a child, whose workflow the action names.
async fn of_canned_prompt(client: &Client, gate: &Gate, run: &Status) -> Result<Option<Outcome>> {
    if run.workflow != CONSOLE_TURN.name() {
        return Ok(None);
    }
    let workflow = Some(gate.proposal.action.name.clone());
    let child = RunFilter { parent: Some(run.run_id), workflow, limit: Some(1), ..RunFilter::default() };
    Ok(client.runs(&child).await?.pop().map(|child| match child.state {
        RunState::Complete => ("done".to_owned(), None),
        _ if child.needs_worker => no_worker(),
        RunState::Initialised | RunState::InProgress => ("running".to_owned(), None),
        state => said(&state.to_string(), &child.latest_message),
    }))
}

fn no_worker() -> Outcome {
    said("no_worker_running", "The approval is saved, and waits for a worker.")
}

async fn of_execution(client: &Client, gate: &Gate, run: &Status) -> Result<Outcome> {
    let payload = async |seq| match client.actor().has(permission::EVIDENCE) {
        true => {
            client.evidence(run.run_id, seq..=seq).await.map(|mut found| found.pop().map(|it| it.payload))
        }
        false => Ok(None),
    };
    Ok(match client.execution(gate).await? {
        Execution::Completed { seq } => match payload(seq).await?.and_then(|it| it.decode::<Value>().ok()) {
            // An agent's tool gives its own failure as a result, for the model to read.
            Some(result) if result["is_error"] == true => {
                said("failed", "The tool ran and reported an error.")
            }
            Some(_) => ("done".to_owned(), None),
            None => said("ran", "Its result is in the run's evidence."),
        },
        Execution::Failed { seq, code } => {
            let error = payload(seq).await?.and_then(|error| error.decode::<Error>().ok());
            said("failed", &error.map_or(code.to_string(), |error| error.to_string()))
        }
        _ if run.needs_worker => no_worker(),
        _ if matches!(run.state, RunState::Blocked | RunState::Paused) => {
            said(&run.state.to_string(), &run.latest_message)
        }
        Execution::Begun if run.is_terminal => said("in_doubt", "The run ended before this gave a result."),
        Execution::Begun => ("running".to_owned(), None),
        Execution::NotBegun if run.is_terminal => said("run_ended", "It called no activity under this gate."),
        Execution::NotBegun => said("not_yet_run", &format!("The run: {}", run.latest_message)),
    })
}
