//! The deterministic executor: deliver one event, poll until idle, repeat.
//!
//! Live running is replay with the journal still growing. The only difference is that a recorded command is
//! [checked](Executor::check) against the one that the code issues, where a new one is taken and journaled.

mod poll;

use std::collections::{BTreeMap, BTreeSet};
use std::task::{Poll, Waker};

use futures::FutureExt;
use poll::{Sandbox, foreign, guarded};

use super::command::{CallOptions, Command, Signature};
use super::scope::{Letter, Outcome, Scope, Shared};
use crate::journal::{Entry, Event, Ledger, OpId};
use crate::registry::WorkflowFn;
use crate::{Context, Error, ErrorCode, Payload, Result, RunState, Timestamp};

/// Why this build cannot take a run further.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Blocked(Error),
    /// The run took a patch that this code does not have. A newer worker may.
    Lacks(String),
}

/// How the code ended.
#[derive(Clone, Debug)]
pub(crate) enum Finish {
    Returned(Result<Payload>),
    /// It knew of a cancellation, and returned no failure of its own.
    Cancelled,
    Continue(Payload),
}

/// What the code has asked for since it was last asked.
#[derive(Default)]
pub(crate) struct Output {
    pub remarks: Vec<(Event, Option<Payload>)>,
    pub commands: Vec<(OpId, Command)>,
    pub withdrawals: BTreeSet<OpId>,
}

pub(crate) struct Executor {
    code: WorkflowFn,
    shared: Shared,
    sandbox: Sandbox,
    /// The last entry that records a reaction of the code. Everything before it is replay.
    watermark: u64,
    /// The last entry that the code is known to have seen, and so to have logged about, even if it asked for nothing.
    seen: u64,
    finish: Option<Finish>,
}

impl Executor {
    /// Prepares to run the code from `first`, which starts or continues the run. `recorded` is all that follows it.
    pub fn new(code: WorkflowFn, ledger: &Ledger, first: &Entry, recorded: &[Entry]) -> Self {
        let mut scope = Scope::new(ledger.origin.clone(), ledger.identity, first.body.seq, ledger.next_op);
        let mut watermark = 0;
        for entry in recorded.iter().filter(|entry| entry.body.event.is_reaction(entry.payload.is_some())) {
            watermark = entry.body.seq;
            match &entry.body.event {
                Event::Patched { name, .. } => _ = scope.recorded_patches.insert(name.clone()),
                Event::SignalRejected { of } => _ = scope.rejected_signals.insert(*of),
                _ => {}
            }
        }
        let is_from_worker =
            |entry: &&Entry| matches!(entry.body.event, Event::ActivityCompleted { by: None, .. });
        let seen = recorded.iter().rfind(is_from_worker).map_or(0, |entry| entry.body.seq);
        let shared = Shared::new(scope);
        let ctx = Context { shared: shared.clone(), shielded: false };
        let start_at = ledger.origin.start_at.filter(|_| first.body.seq == 1);
        let delay = start_at.map(|at| ctx.sleep_until(Timestamp(at)));
        let future = match guarded(true, || code(ctx, &first.payload.clone().unwrap_or_default())).flatten() {
            Ok(future) => Some(tokio::task::unconstrained(async move {
                if let Some(delay) = delay {
                    delay.await?;
                }
                future.await
            })),
            Err(error) => {
                let code = if watermark > 0 { ErrorCode::Nondeterminism } else { error.code() };
                shared.lock().block(error.about("the run's stored input does not decode").with_code(code));
                None
            }
        };
        Self {
            code,
            shared,
            sandbox: Sandbox::new(future.map(FutureExt::boxed)),
            watermark,
            seen,
            finish: None,
        }
    }

    /// The executor for the code that `first` continues as, holding the signals that this one has not read.
    pub fn successor(&self, ledger: &Ledger, first: &Entry) -> Self {
        let next = Self::new(self.code.clone(), ledger, first, &[]);
        let mut mailboxes = std::mem::take(&mut self.shared.lock().mailboxes);
        mailboxes.values_mut().for_each(|mailbox| mailbox.waiters.clear());
        next.shared.lock().mailboxes = mailboxes;
        next
    }

    /// Buffers a signal from before the run continued.
    pub fn carry(&mut self, signal: &Entry) {
        post(&mut self.shared.lock(), signal);
    }

    /// Compares a recorded entry with what the code has done by this point.
    pub fn check(&mut self, entry: &Entry) {
        let mut scope = self.shared.lock();
        let event = &entry.body.event;
        if let Some((op, recorded)) = Signature::recorded(entry) {
            // A fork records the gates and watches of its prefix again, under its own ids.
            if scope.commands.front().map_or(scope.next_op, |(first, ..)| *first) > op {
                return;
            }
            let issued = scope.commands.pop_front();
            let departure = match (&issued, &self.finish) {
                (Some((_, command, _)), _) => recorded.departure(&command.signature()),
                (None, Some(_)) => Some(format!("the journal has {recorded}, but the code has finished")),
                (None, None) => {
                    Some(format!("the journal has {recorded}, but the code is waiting for something else"))
                }
            };
            if let Some(departure) = departure {
                scope.diverge(format_args!("step {op}"), issued.map(|(.., source)| source), departure);
            }
        } else if let Event::Patched { name, retired: false } = event
            && !scope.patches.contains_key(name)
        {
            scope.fault.get_or_insert(Fault::Lacks(name.clone()));
        } else if matches!(event, Event::Waiting { .. } | Event::Ended { .. }) && event.is_reaction(true) {
            if let Some((op, command, source)) = scope.commands.pop_front() {
                let departure =
                    format!("the code asks for {}, which the journal does not have", command.signature());
                scope.diverge(format_args!("step {op}"), Some(source), departure);
            } else if let Some(departure) = self.departure_at_rest(entry) {
                scope.diverge(format_args!("entry {}", entry.body.seq), None, departure);
            }
        }
    }

    fn departure_at_rest(&self, entry: &Entry) -> Option<String> {
        use RunState::{Complete, Failed};
        match (&entry.body.event, &self.finish) {
            (Event::Waiting { .. }, None)
            | (Event::Ended { state: Failed, .. }, Some(Finish::Returned(Err(_)))) => None,
            (Event::Ended { state: Complete, .. }, Some(Finish::Returned(Ok(result)))) => entry
                .payload
                .as_ref()?
                .difference(result)
                .map(|difference| format!("the result has changed: {difference}")),
            (Event::Ended { state, .. }, _) => {
                Some(format!("the run ended {state} here, but the code does not"))
            }
            _ => Some("the run was waiting here, but the code has finished".into()),
        }
    }

    /// Gives the code an entry that the ledger has just applied, and lets it run until it is idle.
    pub fn deliver(&mut self, entry: &Entry, ledger: &Ledger) {
        let replaying = entry.body.seq < self.watermark;
        let is_silent = replaying || entry.body.seq <= self.seen;
        let stepped = self.sandbox.step(is_silent, || {
            let mut scope = self.shared.lock();
            (scope.now, scope.replaying, scope.refusals) = (entry.body.ts, replaying, 0);
            route(&mut scope, entry, ledger);
        });
        if !self.sandbox.is_running() {
            return;
        }
        let mut scope = self.shared.lock();
        match stepped {
            Err(error) => scope.block(error),
            Ok(Poll::Ready(result))
                if scope.cancelled && result.as_ref().err().is_none_or(Error::is_cancelled) =>
            {
                self.finish = Some(Finish::Cancelled);
            }
            Ok(Poll::Ready(result)) => self.finish = Some(Finish::Returned(result)),
            Ok(Poll::Pending) => self.finish = scope.continuation.take().map(Finish::Continue),
        }
        if self.finish.is_none() && scope.unresolved == 0 && scope.awaited_signals().next().is_none() {
            scope.block(foreign("is waiting for something other than the engine"));
        }
        let is_over = self.finish.is_some() || scope.fault.is_some();
        drop(scope);
        if is_over && let Err(error) = self.sandbox.stop(is_silent) {
            self.shared.lock().block(error);
        }
    }

    pub fn take_output(&mut self) -> Output {
        let mut scope = self.shared.lock();
        Output {
            remarks: std::mem::take(&mut scope.remarks),
            commands: scope.commands.drain(..).map(|(op, command, _)| (op, command)).collect(),
            withdrawals: std::mem::take(&mut scope.withdrawals),
        }
    }

    pub fn take_records(&mut self) -> Vec<super::Proposed> {
        std::mem::take(&mut self.shared.lock().records)
    }

    pub fn fault(&self) -> Option<Fault> {
        self.shared.lock().fault.clone()
    }

    pub fn finish(&self) -> Option<&Finish> {
        self.finish.as_ref()
    }

    pub fn options(&self, op: OpId) -> CallOptions {
        self.shared.lock().slots.get(&op).map_or_default(|slot| slot.options.clone())
    }

    /// Whether the code still holds the operation's future.
    pub fn awaits(&self, op: OpId) -> bool {
        self.shared.lock().slots.contains_key(&op)
    }

    pub fn awaited_signals(&self) -> Vec<String> {
        self.shared.lock().awaited_signals().cloned().collect()
    }

    /// The entry of the first unread signal of each name.
    pub fn unread_signals(&self) -> BTreeMap<String, u64> {
        let scope = self.shared.lock();
        scope
            .mailboxes
            .iter()
            .filter_map(|(name, mailbox)| Some((name.clone(), mailbox.letters.front()?.seq)))
            .collect()
    }

    /// The patches whose old side this run has taken.
    pub fn old_branches(&self) -> Vec<String> {
        self.shared
            .lock()
            .patches
            .iter()
            .filter(|(_, is_new)| !**is_new)
            .map(|(name, _)| name.clone())
            .collect()
    }
}

/// Hands an entry to whichever future it concerns.
fn route(scope: &mut Scope, entry: &Entry, ledger: &Ledger) {
    let payload = || entry.payload.clone().unwrap_or_default();
    match entry.body.event {
        Event::ActivityCompleted { op, .. } | Event::RunFinished { op, state: RunState::Complete } => {
            scope.resolve(op, Outcome::Value(payload()));
        }
        Event::TimerFired { op } => scope.resolve(op, Outcome::Value(payload())),
        Event::ActivityFailed { op, .. } | Event::RunFinished { op, .. } => {
            scope.resolve(op, Outcome::Failed(Error::from_payload(entry.payload.as_ref())));
        }
        // An activity or a child stays open until it is known what became of it.
        Event::Withdrawn { op }
            if !ledger.activities.open.contains_key(&op) && !ledger.runs.contains_key(&op) =>
        {
            scope.resolve(op, Outcome::Failed(Error::cancelled()));
        }
        Event::Withdrawn { op } => _ = scope.slots.entry(op).and_modify(|slot| slot.withdrawn = true),
        Event::GateOpened { op, .. } | Event::GateEdited { op, .. } => {
            scope.slots.entry(op).and_modify(|slot| slot.proposal = Some(payload()));
        }
        Event::GateClosed { op, gate, verdict, .. } => {
            let proposal = scope.slots.get_mut(&op).and_then(|slot| slot.proposal.take()).unwrap_or_default();
            scope.resolve(op, Outcome::Gate { gate, verdict, proposal, votes: payload() });
        }
        Event::ChildStarted { op, run, keyed: false, .. } => link(scope, op, (run, true)),
        Event::ChildLinked { op, run, created } => link(scope, op, (run, created)),
        Event::RunWatched { op, run } => link(scope, op, (run, false)),
        Event::SignalReceived { .. } => post(scope, entry),
        Event::CancelRequested { .. } if !scope.cancelled => {
            scope.cancelled = true;
            scope.withdrawals.extend(scope.slots.iter().filter(|(_, slot)| !slot.shielded).map(|(op, _)| op));
            scope
                .mailboxes
                .values()
                .flat_map(|mailbox| mailbox.waiters.values())
                .for_each(Waker::wake_by_ref);
        }
        Event::Forked { run, .. } => (scope.identity, scope.seed) = (run, Scope::seed(run, entry.body.seq)),
        _ => {}
    }
}

fn link(scope: &mut Scope, op: OpId, link: (crate::RunId, bool)) {
    if let Some(slot) = scope.slots.get_mut(&op) {
        slot.link.get_or_insert(link);
        // The run turns out to be someone else's, so the cancel did not reach it and only the wait can end.
        if slot.withdrawn && !link.1 {
            scope.withdrawals.insert(op);
        }
        slot.waker.take().into_iter().for_each(Waker::wake);
    }
}

fn post(scope: &mut Scope, entry: &Entry) {
    if let Event::SignalReceived { name, request, .. } = &entry.body.event {
        let letter = Letter {
            seq: entry.body.seq,
            request: request.clone(),
            payload: entry.payload.clone().unwrap_or_default(),
        };
        let mailbox = scope.mailboxes.entry(name.clone()).or_default();
        mailbox.letters.push_back(letter);
        mailbox.waiters.values().for_each(Waker::wake_by_ref);
    }
}
