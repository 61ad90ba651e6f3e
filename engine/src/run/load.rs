//! Making a machine: for a new run, or by replaying a stored one.

use std::collections::BTreeSet;

use super::history::Opened;
use super::{Birth, Commit, Draft, Effect, History, Machine, Owner, Report, Route, RunRow, Summary};
use crate::audit::{Doubt, Standing};
use crate::journal::{Chain, Entry, Event, Ledger, Millis, OpId, Origin, Phase};
use crate::registry::WorkflowFn;
use crate::start::Kind;
use crate::workflow::{Executor, Fault};
use crate::{Error, ErrorCode, Payload, Registry, Restart, Result, RunState};

impl Machine {
    fn blank(origin: Origin, chain: Chain, owner: Option<Owner>, now: Millis) -> Self {
        Self {
            ledger: Ledger::new(origin),
            committed_seq: chain.seq,
            chain,
            executor: None,
            fault: None,
            owner,
            now,
            draft: Draft::default(),
            in_flight: BTreeSet::new(),
            ending_by: None,
            is_unserved: false,
            epoch: 0,
            replay_from: 1,
            mail_read: 0,
            watched: false,
            crashes: 0,
            summary: Summary::default(),
            kept: None,
        }
    }

    /// A run that is not stored yet. With an owner, its first commit also claims it and holds its first step.
    pub fn begin(
        origin: Origin,
        restart: Restart,
        input: Payload,
        owner: Option<Owner>,
        now: Millis,
    ) -> Self {
        let mut machine = Self::blank(origin.clone(), Chain::new(), owner, now);
        let kind = Kind::new(&origin.workflow, &origin.version);
        let code = machine.owner.as_ref().and_then(|owner| owner.registry.workflows.get(&kind)).cloned();
        let (key, parent, salt) = (origin.key.clone(), origin.parent, machine.chain.salt.clone());
        machine.draft.birth = Some(Birth { kind, key, restart, parent, salt });
        machine
            .draft
            .effects
            .extend(origin.labels.clone().into_iter().map(|(key, value)| Effect::Label { key, value }));
        let worker = machine.owner.as_ref().map(|owner| owner.worker);
        let (entry, stored) = machine.chain.seal(now, worker, Event::Started(Box::new(origin)), Some(input));
        machine.draft.entries.push(stored);
        machine.replay(&[entry], code);
        machine
    }

    /// The commit of a new run that some worker will claim.
    pub fn enqueue(origin: Origin, restart: Restart, input: Payload, now: Millis) -> Commit {
        let due = origin.start_at.unwrap_or(now).max(now);
        Self::begin(origin, restart, input, None, now).commit(false, Some(due))
    }

    /// Replays a stored run, with its code if `registry` has it. A damaged journal gives a machine that can only
    /// block, or be aborted.
    pub fn load(history: History, registry: Option<&Registry>, owner: Option<Owner>, now: Millis) -> Self {
        let (row, opened) = history.open();
        let chain = Chain { seq: row.last_seq, head: row.head.clone(), salt: row.salt.clone() };
        let mut machine = match opened {
            Ok(Opened { origin, entries, doubt }) => {
                let code =
                    registry.and_then(|registry| registry.workflows.get(&Route::of(&origin).kind)).cloned();
                let mut machine = Self::blank(origin, chain, owner, now);
                machine.replay(&entries, code);
                machine.note_doubt(&entries, doubt);
                machine
            }
            Err(damage) => {
                let Route { lane, priority, queue, kind, .. } = &row.route;
                let start = crate::Start::new().lane(*lane).priority(*priority).queue(queue);
                let origin = Origin { run: row.id, ..start.origin(kind, "", None, now) };
                let mut machine = Self::blank(origin, chain, owner, now);
                machine.ledger.blocked =
                    (row.state == RunState::Blocked).then_some((ErrorCode::InternalError, None));
                machine.ledger.ended = row.state.is_terminal().then_some(row.state);
                machine.fault = Some(Fault::Blocked(damage));
                machine
            }
        };
        (machine.replay_from, machine.mail_read, machine.summary) =
            (row.replay_from, row.mail_read, row.summary);
        (machine.epoch, machine.crashes, machine.watched) = (row.epoch, row.crashes, row.watched);
        machine
    }

    /// Journals, once, that the history is not vouched for. A signature that is wrong also blocks the run.
    fn note_doubt(&mut self, entries: &[Entry], doubt: Option<Doubt>) {
        let Some(doubt) = doubt else { return };
        if doubt.signature == Standing::Bad {
            (self.executor, self.fault) = (None, Some(Fault::Blocked(doubt.error())));
        }
        let event = Event::Unvouched(doubt);
        if !entries.iter().any(|entry| entry.body.event == event) {
            self.append(event, None);
        }
    }

    fn replay(&mut self, entries: &[Entry], code: Option<WorkflowFn>) {
        let start = entries
            .iter()
            .rposition(|entry| matches!(entry.body.event, Event::Continued { .. }))
            .unwrap_or(0);
        let (earlier, [first, recorded @ ..]) = entries.split_at(start) else { return };
        self.ledger.apply(first);
        self.executor = code.map(|code| Executor::new(code, &self.ledger, first, recorded));
        if let (Event::Continued { unread, .. }, Some(executor)) = (&first.body.event, &mut self.executor) {
            let is_unread = |entry: &&Entry| match &entry.body.event {
                Event::SignalReceived { name, .. } => {
                    unread.get(name).is_some_and(|from| entry.body.seq >= *from)
                }
                _ => false,
            };
            earlier.iter().filter(is_unread).for_each(|signal| executor.carry(signal));
        }
        self.deliver(first);
        for entry in recorded {
            if self.ledger.apply(entry) {
                self.executor.iter_mut().for_each(|executor| executor.check(entry));
                self.deliver(entry);
            }
        }
        self.ledger.activities.freed.clear();
    }

    /// Takes up a new claim on a run that stayed in memory, if the journal has not moved on meanwhile.
    pub fn reclaim(mut self, row: &RunRow, owner: Owner) -> Option<Self> {
        (self.epoch, self.crashes, self.watched, self.owner) =
            (row.epoch, row.crashes, row.watched, Some(owner));
        (self.chain.head == row.head).then_some(self)
    }

    /// Records that the last owner died. Past `max_crashes` deaths without progress, the run is set aside.
    pub fn take_over(&mut self, max_crashes: u32) {
        self.append(Event::TakenOver { from: self.ledger.worker, crashes: self.crashes }, None);
        if self.crashes >= max_crashes && self.ledger.blocked.is_none() {
            let message = format!(
                "{} workers in a row died before this run made progress, so it is set aside; `resume` tries again",
                self.crashes
            );
            self.block(Error::internal(message), None);
        }
    }

    /// Tells a freshly loaded machine which attempts this process is running. Gives a report for each other
    /// attempt that the journal shows as started: those were lost with their worker.
    pub fn adopt(&mut self, running: impl IntoIterator<Item = OpId>) -> Vec<Report> {
        self.in_flight = running.into_iter().collect();
        let started = self.ledger.activities.matching(|call| matches!(call.phase, Phase::Running { .. }));
        started.into_iter().filter(|op| !self.in_flight.contains(op)).map(|op| Report::Lost { op }).collect()
    }

    /// Why this build cannot take the run further, if it cannot.
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    pub fn old_branches(&self) -> Vec<String> {
        self.executor.as_ref().map_or_default(Executor::old_branches)
    }

    pub fn has_code(&self) -> bool {
        self.executor.is_some()
    }

    /// A new run whose journal is a copy of `source`'s entries up to `at`.
    pub fn fork(source: History, at: u64, by: &str, confined: bool, now: Millis) -> Result<Commit> {
        let (source, opened) = source.open();
        let Opened { origin, mut entries, doubt } = opened?;
        if let Some(doubt) = doubt {
            return Err(doubt.error().about("a fork would vouch for its source"));
        }
        entries.truncate(usize::try_from(at).unwrap_or(usize::MAX));
        let (from, run) = (origin.run, crate::RunId::new());
        let prefix_of = origin.prefix_of.or(Some(from));
        let origin = Origin { run, key: None, parent: None, root: None, prefix_of, confined, ..origin };
        let mut entries = entries.into_iter();
        let Some(first) = entries.next() else { return Err(Error::invalid("a fork keeps at least entry 1")) };
        let mut fork =
            Self::begin(origin, Restart::Never, first.payload.unwrap_or_default(), None, first.body.ts);
        for Entry { body, payload } in entries {
            if matches!(
                body.event,
                Event::Ended { .. }
                    | Event::RecordFiled { .. }
                    | Event::AbortRequested { .. }
                    | Event::TimeRanOut
            ) {
                let seq = body.seq;
                return Err(Error::invalid(format_args!(
                    "the run ends at entry {seq}; fork from an earlier one"
                )));
            }
            fork.now = body.ts;
            fork.append(body.event, payload);
        }
        fork.now = now;
        fork.append(Event::Forked { run, from, head: source.head, by: by.to_owned() }, None);
        fork.draft.effects.retain(|effect| matches!(effect, Effect::Label { .. }));
        fork.reopen();
        Ok(fork.commit(false, Some(now)))
    }
}
