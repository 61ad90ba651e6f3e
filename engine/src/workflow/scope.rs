//! The state that a workflow's futures share with their executor.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Waker;

use uuid::Uuid;

use super::command::{CallOptions, Command, Source};
use super::executor::Fault;
use crate::journal::{Event, Millis, OpId, Origin, Verdict};
use crate::{Error, ErrorCode, GateId, Payload, RunId};

/// How an operation ended.
pub(super) enum Outcome {
    Value(Payload),
    Failed(Error),
    Gate { gate: GateId, verdict: Verdict, proposal: Payload, votes: Payload },
}

/// An operation whose future still exists.
pub(super) struct Slot {
    pub shielded: bool,
    pub options: CallOptions,
    pub waker: Option<Waker>,
    pub outcome: Option<Outcome>,
    /// For a gate, the proposal as the journal has it.
    pub proposal: Option<Payload>,
    /// For a child, its run and whether this operation made it.
    pub link: Option<(RunId, bool)>,
    /// The journal has its withdrawal, and it is not yet known what became of it.
    pub withdrawn: bool,
}

pub(super) struct Letter {
    pub seq: u64,
    pub request: Option<String>,
    pub payload: Payload,
}

/// The signals of one name. They stay here until a future is polled for one, so a dropped wait takes none with it.
#[derive(Default)]
pub(super) struct Mailbox {
    pub letters: VecDeque<Letter>,
    pub waiters: BTreeMap<u64, Waker>,
}

pub(super) struct Scope {
    pub origin: Origin,
    pub identity: RunId,
    pub seed: Uuid,
    pub draws: u64,
    pub now: Millis,
    /// The journal shows that code has already reacted to the event that is being delivered.
    pub replaying: bool,
    pub cancelled: bool,

    pub next_op: OpId,
    pub slots: HashMap<OpId, Slot>,
    /// How many slots have no outcome yet.
    pub unresolved: usize,
    pub mailboxes: BTreeMap<String, Mailbox>,
    pub next_waiter: u64,

    /// Commands that are not in the journal yet. Replay matches them in order.
    pub commands: VecDeque<(OpId, Command, Source)>,
    /// Operations that are no longer wanted. Unordered, because the order of drops is not always fixed.
    pub withdrawals: BTreeSet<OpId>,
    /// Events that replay does not compare, so that adding a note to a workflow breaks no run.
    pub remarks: Vec<(Event, Option<Payload>)>,

    pub recorded_patches: HashSet<String>,
    /// The patches that the code has asked about, with the answers.
    pub patches: BTreeMap<String, bool>,
    pub rejected_signals: HashSet<u64>,

    /// Replay makes these again, so they reach the journal only when the run completes.
    pub records: Vec<super::Proposed>,
    pub continuation: Option<Payload>,
    pub fault: Option<Fault>,
    /// Operations refused in this poll. They fail without waiting, so a loop that ignores errors would never yield.
    pub refusals: u32,
}

const MAX_REFUSALS: u32 = 1_000_000;

#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<Scope>>);

impl Shared {
    pub fn new(scope: Scope) -> Self {
        Self(Arc::new(Mutex::new(scope)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Scope> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Scope {
    pub fn new(origin: Origin, identity: RunId, seq: u64, next_op: OpId) -> Self {
        Self {
            origin,
            identity,
            seed: Self::seed(identity, seq),
            draws: 0,
            now: 0,
            replaying: false,
            cancelled: false,
            next_op,
            slots: HashMap::new(),
            unresolved: 0,
            mailboxes: BTreeMap::new(),
            next_waiter: 0,
            commands: VecDeque::new(),
            withdrawals: BTreeSet::new(),
            remarks: Vec::new(),
            recorded_patches: HashSet::new(),
            patches: BTreeMap::new(),
            rejected_signals: HashSet::new(),
            records: Vec::new(),
            continuation: None,
            fault: None,
            refusals: 0,
        }
    }

    /// Random numbers follow from the run and the entry at which its code began.
    pub fn seed(identity: RunId, seq: u64) -> Uuid {
        Uuid::new_v5(&identity.0, &seq.to_be_bytes())
    }

    pub fn issue(&mut self, command: Command, source: Source, shielded: bool) -> OpId {
        let op = self.next_op;
        self.next_op += 1;
        self.commands.push_back((op, command, source));
        let options = CallOptions::default();
        self.slots.insert(
            op,
            Slot {
                shielded,
                options,
                waker: None,
                outcome: None,
                proposal: None,
                link: None,
                withdrawn: false,
            },
        );
        self.unresolved += 1;
        op
    }

    pub fn resolve(&mut self, op: OpId, outcome: Outcome) {
        if let Some(slot) = self.slots.get_mut(&op).filter(|slot| slot.outcome.is_none()) {
            slot.outcome = Some(outcome);
            self.unresolved -= 1;
            slot.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    pub fn remark(&mut self, event: Event, payload: Option<Payload>) {
        if !self.replaying {
            self.remarks.push((event, payload));
        }
    }

    /// Counts an operation that fails at once. Returns false when the code must be stopped instead.
    pub fn allow_refusal(&mut self, source: Source) -> bool {
        self.refusals += 1;
        if self.refusals > MAX_REFUSALS {
            self.block(Error::internal(format_args!(
                "the code at {source} ignores an error and loops for ever"
            )));
        }
        self.fault.is_none()
    }

    pub fn block(&mut self, error: Error) {
        self.fault.get_or_insert(Fault::Blocked(error));
    }

    pub fn diverge(&mut self, place: impl fmt::Display, source: Option<Source>, what: impl fmt::Display) {
        let line = source.map_or_default(|source| format!(" ({source})"));
        self.block(Error::new(
            ErrorCode::Nondeterminism,
            format_args!("replay diverged at {place}{line}: {what}"),
        ));
    }

    /// The names of the signals that the code is waiting for.
    pub fn awaited_signals(&self) -> impl Iterator<Item = &String> {
        self.mailboxes.iter().filter(|(_, mailbox)| !mailbox.waiters.is_empty()).map(|(name, _)| name)
    }
}
