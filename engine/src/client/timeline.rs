//! Reading a journal: as a timeline for people, and as exact evidence.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::permission::{EVIDENCE, READ};
use crate::journal::{Body, Event, OpId, StoredEntry};
use crate::store::{Value, args};
use crate::{Client, Error, GateId, Level, Payload, Result, RunId, RunState, Timestamp, WorkerId};

const PAGE: u64 = 1000;

/// One event, in words and without its payload.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TimelineEntry {
    /// Its number in the run's journal, from 1.
    pub seq: u64,
    /// When it was recorded.
    pub ts: Timestamp,
    /// What kind of event it is, or the kind that the workflow gave its note.
    pub kind: String,
    /// How much it matters.
    pub level: Level,
    /// One line.
    pub message: String,
    /// The step that it concerns.
    pub step: Option<u64>,
    /// That step's activity, action or workflow.
    pub subject: Option<String>,
    /// The gate that it opens.
    pub gate: Option<GateId>,
    /// The child or the watched run that it names.
    pub other_run: Option<RunId>,
    /// The state that it enters, if a person should hear of that.
    pub attention: Option<RunState>,
    /// The worker that took the run up with this event.
    pub worker: Option<WorkerId>,
}

/// An event's exact payload.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Evidence {
    /// The event's number.
    pub seq: u64,
    /// Its kind.
    pub kind: &'static str,
    /// The step that it concerns.
    pub step: Option<u64>,
    /// The bytes that were recorded.
    pub payload: Payload,
}

/// Reads a timeline a page at a time.
pub struct Timeline {
    client: Client,
    run: RunId,
    pub(super) after: u64,
    has_ended: bool,
    subjects: HashMap<OpId, String>,
}

impl Timeline {
    pub(super) fn new(client: &Client, run: RunId, after: u64) -> Self {
        Self { client: client.clone(), run, after, has_ended: false, subjects: HashMap::new() }
    }

    /// The next entries. Empty if there are no more for now.
    pub async fn next_page(&mut self) -> Result<Vec<TimelineEntry>> {
        let stored = self.client.entries_after(&[self.run], self.after).await?;
        stored.iter().map(|(_, stored)| self.take(stored)).collect()
    }

    /// The next entries, once there are some. `None` when the run has ended and all have been read.
    pub async fn follow(&mut self) -> Result<Option<Vec<TimelineEntry>>> {
        let mut changes = self.client.store().changes();
        loop {
            let page = self.next_page().await?;
            if !page.is_empty() || self.has_ended {
                return Ok(Some(page).filter(|page| !page.is_empty()));
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            _ = changes.changed().await;
        }
    }

    pub(super) fn take(&mut self, stored: &StoredEntry) -> Result<TimelineEntry> {
        Ok(self.describe(stored.parse()?, stored.payload.as_ref()))
    }

    fn describe(&mut self, body: Body, payload: Option<&Payload>) -> TimelineEntry {
        let (event, step) = (&body.event, body.event.op());
        self.subjects.extend(step.zip(event.subject()));
        let subject = step.and_then(|op| self.subjects.get(&op)).cloned();
        let message =
            event.message(&subject.clone().unwrap_or_else(|| format!("step {}", step.unwrap_or_default())));
        let (kind, message) = match event {
            Event::Note { topic, .. } => {
                (topic.as_str(), payload.and_then(|text| text.decode().ok()).unwrap_or(message))
            }
            _ => (event.into(), message),
        };
        if matches!(
            event,
            Event::ActivityCompleted { .. } | Event::TimerFired { .. } | Event::RunFinished { .. }
        ) {
            self.subjects.remove(&step.unwrap_or_default());
        }
        let (gate, other_run) = match *event {
            Event::GateOpened { gate, .. } | Event::GateEdited { gate, .. } => (Some(gate), None),
            Event::ChildStarted { run, keyed: false, .. }
            | Event::ChildLinked { run, .. }
            | Event::RunWatched { run, .. } => (None, Some(run)),
            _ => (None, None),
        };
        self.after = body.seq;
        self.has_ended |= matches!(event, Event::Ended { .. });
        let (seq, ts, level, attention) = (body.seq, Timestamp(body.ts), event.level(), event.attention());
        TimelineEntry {
            seq,
            ts,
            kind: kind.to_owned(),
            level,
            message,
            step,
            subject,
            gate,
            other_run,
            attention,
            worker: body.worker,
        }
    }
}

impl Client {
    /// A page of the entries that follow `seq` in each of `runs`. Only a note has its payload, since that is its text.
    pub(super) async fn entries_after(&self, runs: &[RunId], seq: u64) -> Result<Vec<(RunId, StoredEntry)>> {
        let sql = r#"SELECT run_id, seq, body, entry_hash, CASE WHEN body LIKE '%"kind":"note"%' THEN payload END,
                evidence, signature
            FROM tollgate.events WHERE run_id = ANY($1) AND seq > $2 ORDER BY run_id, seq LIMIT $3"#;
        self.store().read(sql, args![Value::list(runs), seq, PAGE]).await
    }

    /// A run's whole timeline.
    pub async fn timeline(&self, run: RunId) -> Result<Vec<TimelineEntry>> {
        let (mut timeline, mut entries) = (self.timeline_after(run, 0).await?, Vec::new());
        loop {
            let page = timeline.next_page().await?;
            if page.is_empty() {
                return Ok(entries);
            }
            entries.extend(page);
        }
    }

    /// A reader of a run's timeline that starts after entry `seq`.
    pub async fn timeline_after(&self, run: RunId, seq: u64) -> Result<Timeline> {
        let has_ended = self.allowed(READ)?.row(run).await?.state.is_terminal();
        Ok(Timeline { has_ended, ..Timeline::new(self, run, seq) })
    }

    /// The exact payloads of a run's entries in a range of numbers. `..` gives them all. One that is not
    /// what its entry recorded is an error.
    pub async fn evidence(&self, run: RunId, seqs: impl std::ops::RangeBounds<u64>) -> Result<Vec<Evidence>> {
        use std::ops::Bound::{Excluded, Included, Unbounded};
        let from = match seqs.start_bound() {
            Included(seq) => *seq,
            Excluded(seq) => seq.saturating_add(1),
            Unbounded => 1,
        };
        let to = match seqs.end_bound() {
            Included(seq) => *seq,
            Excluded(seq) => seq.saturating_sub(1),
            Unbounded => u64::MAX,
        };
        let store = self.allowed(EVIDENCE)?;
        let salt = store.row(run).await?.salt;
        if salt.is_empty() {
            return Err(Error::not_found(format_args!(
                "the payloads of run {} have been erased",
                run.short()
            )));
        }
        let mut evidence = Vec::new();
        for entry in store.entries(run, from, to).await? {
            let body = entry.parse()?;
            body.check_payload(&salt, entry.payload.as_ref())?;
            evidence.extend(entry.payload.map(|payload| Evidence {
                seq: entry.seq,
                kind: (&body.event).into(),
                step: body.event.op(),
                payload,
            }));
        }
        Ok(evidence)
    }
}
