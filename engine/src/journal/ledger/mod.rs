//! What a journal adds up to without the workflow's code: the run's state and its open operations.

mod activities;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) use activities::{Activities, OpenActivity, Phase};

use super::{Call, Entry, Event, Millis, OpId, Origin, Verdict, Wait};
use crate::{Approval, ErrorCode, GateId, OnParentEnd, Payload, Proposal, RunId, RunState, Vote, WorkerId};

/// Why a run must end whatever its code wants.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Stop {
    Aborted { by: String },
    TimedOut,
}

pub(crate) struct OpenGate {
    pub gate: GateId,
    pub name: String,
    pub proposal: Payload,
    pub opened_at: Millis,
    pub expires_at: Option<Millis>,
}

/// A child, or a run that is only watched.
pub(crate) struct OpenRun {
    pub run: RunId,
    /// `None` for a run that this one did not start.
    pub on_end: Option<OnParentEnd>,
    pub withdrawn: bool,
}

pub(crate) struct Ledger {
    pub origin: Origin,
    /// The run's id as workflow code sees it. Within a fork's prefix it is the source's.
    pub identity: RunId,
    pub next_op: OpId,
    pub ts: Millis,
    /// The last worker that wrote to the journal.
    pub worker: Option<WorkerId>,

    pub activities: Activities,
    pub timers: HashMap<OpId, Millis>,
    pub gates: BTreeMap<OpId, OpenGate>,
    pub runs: BTreeMap<OpId, OpenRun>,
    /// When timers fire and gates expire.
    pub alarms: BTreeSet<(Millis, OpId)>,
    /// Approvals that have not been used, with the activity that each is for.
    approvals: HashMap<GateId, (String, Arc<Approval>)>,

    /// Whether a fork has dropped the approvals of its prefix.
    pub is_fork: bool,

    begun: bool,
    pub wait: Option<Wait>,
    /// The last wait, for as long as nothing but pauses and resumes has followed it.
    pub undisturbed: Option<Wait>,
    pub paused: bool,
    pub blocked: Option<(ErrorCode, Option<OpId>)>,
    pub cancelled_by: Option<String>,
    pub stop: Option<Stop>,
    pub ended: Option<RunState>,

    worked: Millis,
    working_since: Option<Millis>,
}

impl Ledger {
    pub fn new(origin: Origin) -> Self {
        Self {
            identity: origin.prefix_of.unwrap_or(origin.run),
            origin,
            next_op: 1,
            ts: 0,
            worker: None,
            activities: Activities::default(),
            timers: HashMap::new(),
            gates: BTreeMap::new(),
            runs: BTreeMap::new(),
            alarms: BTreeSet::new(),
            approvals: HashMap::new(),
            is_fork: false,
            begun: false,
            wait: None,
            undisturbed: None,
            paused: false,
            blocked: None,
            cancelled_by: None,
            stop: None,
            ended: None,
            worked: 0,
            working_since: None,
        }
    }

    pub fn state(&self) -> RunState {
        match (self.ended, &self.wait) {
            (Some(state), _) => state,
            _ if self.blocked.is_some() => RunState::Blocked,
            _ if self.paused => RunState::Paused,
            (_, Some(Wait::Approval)) => RunState::AwaitingApproval,
            (_, Some(Wait::Signals(_))) => RunState::AwaitingInput,
            _ if self.begun => RunState::InProgress,
            _ => RunState::Initialised,
        }
    }

    /// Whether an operator must act before anything new begins.
    pub fn is_held(&self) -> bool {
        self.paused || self.blocked.is_some()
    }

    pub fn is_working(&self) -> bool {
        self.working_since.is_some()
    }

    /// When the run's working time runs out, if it keeps working.
    pub fn deadline(&self) -> Option<Millis> {
        self.stop.is_none().then_some(self.working_since? + self.origin.timeout_ms? - self.worked)
    }

    /// Adds an entry. Returns whether it counts: mail can arrive for an operation that has closed meanwhile.
    pub fn apply(&mut self, entry: &Entry) -> bool {
        let body = &entry.body;
        self.ts = body.ts;
        self.worker = body.worker.or(self.worker);
        if self.ended.is_some() {
            return false;
        }
        if let Some(op) = body.event.command(entry.payload.is_some()) {
            self.next_op = self.next_op.max(op + 1);
            self.open(entry);
        }
        match &body.event {
            Event::Waiting { on } if *on != Wait::Time => self.undisturbed = Some(on.clone()),
            Event::Paused { .. } | Event::Resumed { .. } => {}
            _ => self.undisturbed = None,
        }
        let counts = self.advance(entry);
        if counts {
            self.steer(&body.event);
            self.keep_time(entry);
        }
        counts
    }

    fn open(&mut self, entry: &Entry) {
        let payload = || entry.payload.clone().unwrap_or_default();
        match &entry.body.event {
            Event::ActivityScheduled(call) => self.open_activity(call.clone(), payload()),
            Event::ActivityStarted(begun) => self.open_activity(begun.call(), payload()),
            &Event::TimerStarted { op, at } => {
                self.timers.insert(op, at);
                self.alarms.insert((at, op));
            }
            &Event::GateOpened { op, gate, ref name, expires_at } => {
                let (name, proposal, opened_at) = (name.clone(), payload(), self.ts);
                // In a fork, a gate takes the place of the one that was copied.
                if let Some(old) =
                    self.gates.insert(op, OpenGate { gate, name, proposal, opened_at, expires_at })
                {
                    self.alarms.remove(&(old.expires_at.unwrap_or_default(), op));
                }
                self.alarms.extend(expires_at.map(|at| (at, op)));
            }
            &Event::ChildStarted { op, run, on_end, .. } => {
                self.runs.insert(op, OpenRun { run, on_end: Some(on_end), withdrawn: false });
            }
            &Event::RunWatched { op, run } => {
                _ = self.runs.insert(op, OpenRun { run, on_end: None, withdrawn: false })
            }
            _ => {}
        }
    }

    /// An approval is spent by the first call that names it, and covers it only if name and bytes are the same.
    fn open_activity(&mut self, call: Call, input: Payload) {
        let approval =
            call.gate.and_then(|gate| self.approvals.remove(&gate)).and_then(|(name, approval)| {
                let digest = input.digest();
                let agreed =
                    approval.votes.iter().filter(|vote| vote.approved && vote.digest == digest).count();
                let is_same = name == call.name && approval.proposal.action.arguments == input;
                (is_same && agreed >= approval.proposal.quorum.max(1) as usize).then_some(approval)
            });
        self.activities.open(call, input, approval, self.identity);
    }

    fn advance(&mut self, entry: &Entry) -> bool {
        match entry.body.event {
            Event::TimerFired { op } => self.close_timer(op),
            Event::GateEdited { op, gate, .. } => self.gates.get_mut(&op).is_some_and(|open| {
                (open.gate, open.proposal) = (gate, entry.payload.clone().unwrap_or_default());
                true
            }),
            Event::GateClosed { op, gate, verdict, .. } => {
                if self.gates.get(&op).is_none_or(|open| open.gate != gate) {
                    return false;
                }
                let Some(open) = self.close_gate(op).filter(|_| verdict == Verdict::Approved) else {
                    return true;
                };
                let votes = entry.payload.as_ref().and_then(|votes| votes.decode::<Vec<Vote>>().ok());
                if let (Ok(proposal), Some(votes)) = (open.proposal.decode::<Proposal>(), votes) {
                    self.approvals.insert(gate, (open.name, Arc::new(Approval { gate, proposal, votes })));
                }
                true
            }
            Event::ChildLinked { op, run, created } => self.runs.get_mut(&op).is_some_and(|open| {
                (open.run, open.on_end) = (run, open.on_end.filter(|_| created));
                open.withdrawn &= created;
                true
            }),
            Event::RunFinished { op, .. } => self.runs.remove(&op).is_some(),
            Event::Withdrawn { op } => {
                match self.runs.get_mut(&op) {
                    Some(child) if child.on_end.is_some() => child.withdrawn = true,
                    _ => _ = self.runs.remove(&op),
                }
                self.close_timer(op);
                self.close_gate(op);
                self.activities.apply(entry);
                true
            }
            _ => self.activities.apply(entry),
        }
    }

    fn close_timer(&mut self, op: OpId) -> bool {
        self.timers.remove(&op).map(|at| self.alarms.remove(&(at, op))).is_some()
    }

    fn close_gate(&mut self, op: OpId) -> Option<OpenGate> {
        let open = self.gates.remove(&op)?;
        self.alarms.remove(&(open.expires_at.unwrap_or_default(), op));
        Some(open)
    }

    fn steer(&mut self, event: &Event) {
        match event {
            Event::Paused { .. } => self.paused = true,
            &Event::Blocked { code, op } => self.blocked = Some((code, op)),
            Event::Resumed { by, overriding } => {
                if let (true, Some((_, Some(op)))) = (overriding, self.blocked) {
                    self.activities.accept_override(op, by);
                }
                self.paused = false;
                self.blocked.take_if(|(code, _)| *code != ErrorCode::EffectInDoubt);
            }
            Event::CancelRequested { by } => _ = self.cancelled_by.get_or_insert_with(|| by.clone()),
            Event::AbortRequested { by } if !matches!(self.stop, Some(Stop::Aborted { .. })) => {
                self.stop = Some(Stop::Aborted { by: by.clone() });
            }
            Event::TimeRanOut => _ = self.stop.get_or_insert(Stop::TimedOut),
            &Event::Forked { run, .. } => {
                (self.identity, self.paused, self.blocked) = (run, false, None);
                (self.worked, self.working_since) = (0, None);
                self.is_fork = true;
                self.approvals.clear();
                self.activities.revoke_approvals();
                self.runs.values_mut().for_each(|open| open.on_end = None);
            }
            &Event::Continued { run, next_op, .. } => {
                let origin = Origin { prefix_of: Some(run), ..self.origin.clone() };
                *self = Self { next_op, ts: self.ts, worker: self.worker, begun: true, ..Self::new(origin) };
            }
            &Event::Ended { state, .. } => self.ended = Some(state),
            _ => {}
        }
        let is_in_doubt = |op| self.activities.doubts.contains(&op);
        self.blocked.take_if(|(code, op)| *code == ErrorCode::EffectInDoubt && !op.is_some_and(is_in_doubt));
    }

    /// Tracks what the run waits for, and with it the working time, which leaves out every wait for a person.
    fn keep_time(&mut self, entry: &Entry) {
        let (event, ts) = (&entry.body.event, entry.body.ts);
        let is_work = event.command(true).is_some();
        let ends_wait = match event {
            Event::SignalReceived { name, .. } => {
                matches!(&self.wait, Some(Wait::Signals(names)) if names.contains(name))
            }
            Event::RunFinished { .. } | Event::ChildLinked { .. } => self.wait != Some(Wait::Runs),
            Event::GateClosed { .. } | Event::TimerFired { .. } | Event::Withdrawn { .. } => true,
            Event::Resumed { .. } | Event::CancelRequested { .. } | Event::Forked { .. } => true,
            _ => is_work,
        };
        if ends_wait {
            (self.wait, self.begun) = (None, true);
        }
        if let Event::Waiting { on } = event {
            (self.wait, self.begun) = (Some(on.clone()), true);
        }
        if self.is_held() || self.wait.as_ref().is_some_and(|wait| *wait != Wait::Time) {
            self.worked += self.working_since.take().map_or(0, |since| (ts - since).max(0));
        } else if is_work || matches!(event, Event::Waiting { .. }) {
            self.working_since.get_or_insert(ts.max(self.origin.start_at.unwrap_or(ts)));
        }
    }
}
