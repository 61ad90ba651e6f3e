//! A batch's report, put together from what its runs have published and what their gates record.

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use tollgate_activities::forge::{Repository, Written};
use tollgate_engine::{
    Actor, Client, Error, ErrorCode, Gate, GateId, GateState, Result, RunId, RunState, Status, permission,
};

use super::batch::{PLAN, Planned};
use super::progress::{PROGRESS, Progress};
use super::undo::undone;
use super::{ActionOutcome, ActionReport, PrStatus, Review, Risk, TRIAGE, TRIAGE_PR, Tally};

/// Where a batch and each of its pull requests stand.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct BatchReport {
    /// The batch's run.
    pub run_id: RunId,
    /// That run's state.
    pub state: RunState,
    /// What it waits for, or why it failed.
    pub latest_message: String,
    /// It has work to do, and no live worker could take it.
    pub needs_worker: bool,
    /// The repository, once it has been listed.
    pub repository: Option<Repository>,
    /// The branch that the pull requests would merge into.
    pub base: Option<String>,
    /// How many pull requests have each status.
    pub tally: Tally,
    /// In the order in which they were listed.
    pub pull_requests: Vec<PrReport>,
}

/// Where one pull request stands.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct PrReport {
    /// Its number, or the name of its branch.
    pub id: String,
    /// Its title.
    pub title: String,
    /// The commit under review.
    pub head: String,
    /// Its status.
    pub status: PrStatus,
    /// Why, where the status needs a reason.
    pub reason: Option<String>,
    /// The review's risk.
    pub risk: Option<Risk>,
    /// The run that triages it.
    pub run_id: Option<RunId>,
    /// Whether its review is an earlier batch's.
    pub carried_over: bool,
    /// The SHA-256 of the diff that was reviewed.
    pub diff_hash: Option<String>,
    /// The model that wrote the review. Null if the built-in rules did, alone.
    pub model: Option<String>,
    /// The review.
    pub review: Option<Review>,
    /// What was proposed, and what became of each.
    pub actions: Vec<ActionReport>,
}

/// Reports on a batch, at any time and with no worker running.
pub async fn report(client: &Client, batch: RunId) -> Result<BatchReport> {
    report_part(client, batch, 0, usize::MAX).await
}

/// The same for at most `count` pull requests, after the first `skip`. The tally is of those alone.
pub async fn report_part(client: &Client, batch: RunId, skip: usize, count: usize) -> Result<BatchReport> {
    let status = client.status(batch).await?;
    if status.workflow != TRIAGE.name() {
        let hint = status.parent.map_or_default(|parent| format!("; its parent is {}", parent.short()));
        let message = format!("run {} is a {} run, not a triage batch{hint}", batch.short(), status.workflow);
        return Err(Error::new(ErrorCode::InvalidInput, message));
    }
    let (repository, base, planned) = match client.query(batch, PLAN).await? {
        Some(plan) => (Some(plan.repository), Some(plan.base), plan.pull_requests),
        None => (None, None, Vec::new()),
    };
    let reports = stream::iter(planned.into_iter().skip(skip).take(count))
        .map(|planned| report_on(client, planned, status.is_terminal));
    let pull_requests: Vec<_> = reports.buffered(8).try_collect().await?;
    let mut tally = Tally::new();
    pull_requests.iter().for_each(|pr| *tally.entry(pr.status).or_default() += 1);
    let Status { state, latest_message, needs_worker, .. } = status;
    Ok(BatchReport {
        run_id: batch,
        state,
        latest_message,
        needs_worker,
        repository,
        base,
        tally,
        pull_requests,
    })
}

async fn report_on(client: &Client, planned: Planned, batch_has_ended: bool) -> Result<PrReport> {
    let Planned { id, title, head, run_id, carried_over } = planned;
    let (status, reason, progress) = match run_id {
        Some(run) => standing(client, run).await?,
        None if batch_has_ended => (PrStatus::Aborted, None, Progress::default()),
        None => (PrStatus::Queued, None, Progress::default()),
    };
    let Progress { diff_hash, review, model, actions, .. } = progress;
    let risk = review.as_ref().map(|review| review.risk);
    Ok(PrReport {
        id,
        title,
        head,
        status,
        reason,
        risk,
        run_id,
        carried_over,
        diff_hash,
        model,
        review,
        actions,
    })
}

async fn standing(client: &Client, run: RunId) -> Result<(PrStatus, Option<String>, Progress)> {
    let run = client.status(run).await?;
    let progress = progress_of(client, &run).await?;
    let (status, reason) = match run.state {
        _ if progress.held.is_some() => progress.status(),
        RunState::AbortedByUser => (PrStatus::Aborted, None),
        RunState::Failed | RunState::TimedOut => (PrStatus::Failed, None),
        RunState::Initialised => (PrStatus::Queued, None),
        _ if progress.review.is_none() => (PrStatus::Reviewing, None),
        _ => progress.status(),
    };
    let is_in_trouble = run.error_code.is_some() || run.state == RunState::Paused;
    let reason = if is_in_trouble { Some(run.latest_message) } else { reason };
    Ok((status, reason, progress))
}

/// What became of the action at a gate of `run`, if that is a triage action's latest gate.
pub async fn action_at(client: &Client, run: &Status, gate: GateId) -> Result<Option<ActionReport>> {
    if run.workflow != TRIAGE_PR.name() {
        return Ok(None);
    }
    Ok(progress_of(client, run).await?.actions.into_iter().find(|action| action.gate_id == Some(gate)))
}

/// What a run has published, with what only its gates, its journal and any undo can add.
pub(super) async fn progress_of(client: &Client, run: &Status) -> Result<Progress> {
    let mut progress = client.query(run.run_id, PROGRESS).await?.unwrap_or_default();
    let gates = client.gates_of(run.run_id).await?;
    for action in &mut progress.actions {
        // After an edit or a second offer an action has had several gates, and the last one counts.
        if let Some(gate) = gates.iter().rfind(|gate| gate.proposal.action.name == action.name) {
            add_decision(action, gate);
        }
        if run.is_terminal && action.outcome == ActionOutcome::Approved {
            add_last_words(client, run, action).await?;
        }
        if let (Some(gate), Some(_)) = (action.gate_id, &action.undo)
            && let Some(what) = undone(client, gate).await?
        {
            (action.outcome, action.detail, action.undo) = (ActionOutcome::Undone, Some(what), None);
        }
    }
    Ok(progress)
}

/// The gate knows of a decision before any worker does.
fn add_decision(action: &mut ActionReport, gate: &Gate) {
    action.gate_id = Some(gate.gate_id);
    let (yes, no): (Vec<_>, Vec<_>) = gate.votes.iter().partition(|vote| vote.approved);
    action.approved_by = yes.iter().map(|vote| vote.by.clone()).collect();
    action.declined_by = no.first().map(|vote| vote.by.clone());
    if action.outcome == ActionOutcome::AwaitingApproval {
        action.detail = no.first().and_then(|vote| vote.note.clone());
        action.outcome = match gate.state {
            GateState::Open | GateState::Edited => ActionOutcome::AwaitingApproval,
            GateState::Approved => ActionOutcome::Approved,
            GateState::Declined => ActionOutcome::Declined,
            GateState::Expired => ActionOutcome::Expired,
            GateState::Withdrawn => ActionOutcome::Withdrawn,
        };
    }
}

/// An abort lets a write that has begun finish, and runs no more workflow code. Only the journal then has its receipt.
async fn add_last_words(client: &Client, run: &Status, action: &mut ActionReport) -> Result<()> {
    let timeline = client.timeline(run.run_id).await?;
    let is_receipt =
        |kind: &str, subject: Option<&str>| kind == "activity_completed" && subject == Some(&action.name);
    // The receipt is part of the report, for whoever may read that.
    let reader = client.acting_as(Actor::person(client.actor().name(), [permission::EVIDENCE]));
    let receipt = match timeline.iter().find(|entry| is_receipt(&entry.kind, entry.subject.as_deref())) {
        Some(entry) => reader.evidence(run.run_id, entry.seq..=entry.seq).await?.pop(),
        None => None,
    };
    match receipt {
        Some(receipt) => action.record(receipt.payload.decode::<Written>()?),
        None => {
            (action.outcome, action.detail) = (ActionOutcome::Withdrawn, Some(run.latest_message.clone()))
        }
    }
    Ok(())
}
