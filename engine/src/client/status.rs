//! The short answer about a run.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;

use super::permission::READ;
use crate::journal::Event;
use crate::run::RunRow;
use crate::store::{Value, args};
use crate::worker::Profile;
use crate::{Client, Digest, Error, ErrorCode, Lane, Payload, Result, RunId, RunState, Timestamp, WorkerId};

/// Where a run stands, and what a person can do about it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Status {
    /// The run.
    pub run_id: RunId,
    /// Its workflow.
    pub workflow: String,
    /// The workflow's version, if it names one.
    pub version: Option<String>,
    /// Its state, which for a run that waits on others follows from theirs.
    pub state: RunState,
    /// Whether it has ended.
    pub is_terminal: bool,
    /// Whether it has ended, or can go no further until someone acts on it or on a run that it awaits.
    pub is_settled: bool,
    /// The latest thing that a person can act on, or the reason that it failed.
    pub latest_message: String,
    /// Why it is blocked, stuck or ended badly.
    pub error_code: Option<ErrorCode>,
    /// What it waits for.
    pub waiting_for: Option<String>,
    /// Since when.
    pub waiting_since: Option<Timestamp>,
    /// It has work to do, and no live worker could take it.
    pub needs_worker: bool,
    /// The SHA-256 of its result.
    pub result_digest: Option<Digest>,
    /// The last progress that an activity reported.
    pub progress: Option<Payload>,
    /// What the workflow has [published](crate::Context::set_details) about itself.
    pub details: Option<Payload>,
    /// The queries that it has published.
    pub queries: Vec<String>,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its key, while it holds one.
    pub key: Option<String>,
    /// The run that started it.
    pub parent: Option<RunId>,
    /// Who started it, or its furthest ancestor.
    pub requested_by: Option<String>,
    /// The id of the OpenTelemetry trace that it shares with its ancestors, across restarts.
    pub trace_id: Option<String>,
    /// Its queue.
    pub queue: String,
    /// Its lane.
    pub lane: Lane,
    /// Its priority within that lane.
    pub priority: i32,
    /// The worker that has it now.
    pub worker: Option<WorkerId>,
    /// The number of its last event.
    pub last_event_seq: u64,
    /// When it was started.
    pub started_at: Timestamp,
    /// The time of its last event.
    pub updated_at: Timestamp,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
}

impl Status {
    /// What its latest message says beyond naming its state.
    pub fn beyond_state(&self) -> Option<&str> {
        let message = &self.latest_message;
        match message.strip_prefix(&self.state.to_string().replace('_', " ")) {
            Some("") => None,
            Some(rest) => rest.strip_prefix(": ").or(rest.strip_prefix("; ")).or(Some(message)),
            None => Some(message),
        }
    }
}

impl From<&RunRow> for Status {
    fn from(row: &RunRow) -> Self {
        let (summary, kind) = (row.summary.clone(), &row.route.kind);
        let is_waiting = matches!(row.state, RunState::AwaitingApproval | RunState::AwaitingInput);
        // An answer has come, and only a worker is missing.
        let has_answer = is_waiting && row.mail_count > row.mail_read;
        let state = if has_answer { RunState::InProgress } else { row.state };
        let (waiting_for, since) = summary.waiting.filter(|_| !has_answer).unzip();
        let by_default = || {
            waiting_for
                .as_ref()
                .map_or_else(|| state.to_string().replace('_', " "), |what| format!("waiting for {what}"))
        };
        Self {
            run_id: row.id,
            workflow: kind.workflow.clone(),
            version: Some(kind.version.clone()).filter(|version| !version.is_empty()),
            state,
            is_terminal: state.is_terminal(),
            is_settled: state.is_terminal()
                || (state.needs_attention() && row.owner.is_none() && row.mail_count == row.mail_read),
            latest_message: summary.message.filter(|_| !has_answer).unwrap_or_else(by_default),
            error_code: summary.code,
            waiting_for,
            waiting_since: since.map(Timestamp),
            needs_worker: false,
            result_digest: summary.result_digest,
            progress: summary.progress,
            details: summary.details,
            queries: summary.published.into_keys().collect(),
            labels: BTreeMap::new(),
            key: row.key.clone(),
            parent: row.parent,
            requested_by: None,
            trace_id: None,
            queue: row.route.queue.clone(),
            lane: row.route.lane,
            priority: row.route.priority,
            worker: row.owner,
            last_event_seq: row.last_seq,
            started_at: Timestamp(row.created_at),
            updated_at: Timestamp(row.updated_at),
            finished_at: summary.ended.map(|(_, at)| Timestamp(at)),
        }
    }
}

impl Client {
    /// A run's status.
    pub async fn status(&self, run: RunId) -> Result<Status> {
        let row = self.allowed(READ)?.row(run).await?;
        self.statuses(&[row]).await?.pop().ok_or_else(|| Error::internal("a status went missing"))
    }

    /// Waits until a run has ended, or can go no further until someone acts.
    pub async fn settled(&self, run: RunId) -> Result<Status> {
        let mut changes = self.store().changes();
        loop {
            let began = Instant::now();
            let status = self.status(run).await?;
            if status.is_settled {
                return Ok(status);
            }
            // However busy the store is, watching it takes a small share of the time.
            tokio::time::sleep((began.elapsed() * 5).min(Duration::from_millis(500))).await;
            _ = changes.changed().await;
        }
    }

    pub(crate) async fn statuses(&self, rows: &[RunRow]) -> Result<Vec<Status>> {
        let store = self.store();
        let ids = || vec![Value::list(rows.iter().map(|row| row.id))];
        let mut labels = HashMap::<RunId, BTreeMap<_, _>>::new();
        for (run, key, value) in
            store.read("SELECT run_id, key, value FROM tollgate.labels WHERE run_id = ANY($1)", ids()).await?
        {
            labels.entry(run).or_default().insert(key, value);
        }
        let firsts = store
            .read("SELECT run_id, body FROM tollgate.events WHERE run_id = ANY($1) AND seq = 1", ids())
            .await?;
        let firsts: HashMap<RunId, String> = firsts.into_iter().collect();
        let workers =
            if rows.iter().all(|row| row.state.is_terminal()) { Vec::new() } else { self.profiles().await? };

        let expired = self.with_expired_gates(rows).await?;
        let (mut awaited, mut statuses) = (self.awaited_by(rows).await?, Vec::new());
        for row in rows {
            let mut status =
                Status { labels: labels.remove(&row.id).unwrap_or_default(), ..Status::from(row) };
            if let Some(Ok(Event::Started(origin))) =
                firsts.get(&row.id).map(|body| serde_json::from_str(body))
            {
                status.trace_id = Some(origin.root().0.simple().to_string());
                status.requested_by = Some(origin.by);
                let is_delayed = |at: &i64| row.state == RunState::Initialised && *at > store.now();
                if let Some(at) = origin.start_at.filter(is_delayed).map(Timestamp) {
                    status.latest_message = format!("delayed until {at}");
                    status.waiting_for = Some(format!("its start, until {at}"));
                    status.waiting_since = Some(status.started_at);
                }
            }
            if let Some(groups) = awaited.remove(&row.id) {
                follow_watches(&mut status, groups);
            }
            let has_expired_gate = status.state == RunState::AwaitingApproval && expired.contains(&row.id);
            if has_expired_gate {
                status.latest_message += "; a gate has expired";
            }
            if !status.is_settled || has_expired_gate {
                explain_idleness(&mut status, row, &workers);
            }
            statuses.push(status);
        }
        Ok(statuses)
    }

    /// Those of `rows` with a gate whose expiry no worker has acted on yet.
    async fn with_expired_gates(&self, rows: &[RunRow]) -> Result<Vec<RunId>> {
        let waiting = || rows.iter().filter(|row| row.state == RunState::AwaitingApproval).map(|row| row.id);
        if waiting().next().is_none() {
            return Ok(Vec::new());
        }
        // The `|| ''` keeps a planner off the index of all open gates.
        let sql = "SELECT DISTINCT run_id FROM tollgate.gates WHERE run_id = ANY($1) AND state || '' = 'open' AND expires_at <= $2";
        self.store().read(sql, vec![Value::list(waiting()), self.store().now().into()]).await
    }

    /// For each run that only awaits others: itself and all that it awaits, however indirectly, in groups.
    async fn awaited_by(&self, rows: &[RunRow]) -> Result<HashMap<RunId, Vec<Group>>> {
        let sql = "WITH RECURSIVE awaited (top, id, state, watching, is_busy) AS (
                SELECT id, id, state, watching, owner IS NOT NULL OR coalesce(due <= $2, FALSE)
                FROM tollgate.runs WHERE id = ANY($1)
                UNION SELECT top, r.id, r.state, r.watching, r.owner IS NOT NULL OR coalesce(r.due <= $2, FALSE)
                FROM awaited JOIN tollgate.watches ON watcher = awaited.id JOIN tollgate.runs r ON r.id = target
                WHERE awaited.watching)
            SELECT top, state, watching, is_busy, count(*), min(id) FROM awaited GROUP BY 1, 2, 3, 4";
        let watchers: Vec<_> = rows.iter().filter(|row| row.watching).map(|row| row.id).collect();
        let mut groups = HashMap::<_, Vec<_>>::new();
        if !watchers.is_empty() {
            for (top, state, watching, is_busy, count, run) in
                self.store().read(sql, args![Value::list(watchers), self.store().now()]).await?
            {
                groups.entry(top).or_default().push((state, watching, is_busy, count, run));
            }
        }
        Ok(groups)
    }
}

/// Runs that are alike: their state, whether they only await others, whether they are busy, how many, and the first.
type Group = (RunState, bool, bool, u64, RunId);

/// A run that only awaits others is settled when all of them are. That is derived here, so it is never woken for it.
fn follow_watches(status: &mut Status, groups: Vec<Group>) {
    let is_stuck = |state: RunState| state.needs_attention() && !state.is_terminal();
    if groups.iter().any(|&(state, watching, is_busy, ..)| is_busy || !(watching || is_stuck(state))) {
        return;
    }
    let mut stuck: Vec<_> = groups.into_iter().filter(|(state, ..)| is_stuck(*state)).collect();
    stuck.sort_by_key(|(state, ..)| state.to_string());
    let parts = stuck.iter().map(|(state, _, _, count, run)| match count {
        1 => format!("run {} is {state}", run.short()),
        _ => format!("{count} runs are {state}"),
    });
    status.is_settled = !stuck.is_empty();
    if status.is_settled {
        status.latest_message = parts.collect::<Vec<_>>().join("; ").replace('_', " ");
    }
    if stuck.iter().any(|(state, ..)| *state == RunState::AwaitingApproval) {
        status.state = RunState::AwaitingApproval;
    }
}

/// Says so if no live worker could take the run.
fn explain_idleness(status: &mut Status, row: &RunRow, workers: &[Profile]) {
    let route = &row.route;
    status.needs_worker = !workers.iter().any(|worker| worker.serves(route));
    if !status.needs_worker {
        return;
    }
    let on_queue: Vec<_> = workers.iter().filter(|worker| worker.queues.contains(&route.queue)).collect();
    let reason = match (workers, &on_queue[..], &route.patch) {
        ([], ..) => "no worker is running".to_owned(),
        (_, [], _) => format!("no worker serves the queue {}", route.queue),
        (.., patch) => {
            status.error_code = status.error_code.or(Some(ErrorCode::RuntimeUpdating));
            let patch = patch.as_ref().map_or_default(|patch| format!(" with the patch {patch}"));
            format!("no running worker has the workflow {}{patch}", route.kind)
        }
    };
    status.latest_message = format!("{}; {reason}", status.latest_message);
}
