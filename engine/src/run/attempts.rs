//! An activity call from its first attempt to its last: permits, dispatch, retries and doubt.

use std::time::Duration;

use super::{Effect, Guard, Machine};
use crate::activity::{Attempt, Declaration, Disposition, LimitKind};
use crate::journal::{Begun, Call, Event, OpId, OpenActivity, Phase, millis};
use crate::workflow::CallOptions;
use crate::{ActivityError, EffectClass, Error, ErrorCode, Lane, Payload, Retry};

/// What became of an attempt.
#[derive(Clone, Debug)]
pub(crate) enum Report {
    Progress {
        op: OpId,
        progress: Payload,
    },
    Done {
        op: OpId,
        result: Payload,
    },
    /// With `absent`, its check had found that no earlier attempt took effect.
    Failed {
        op: OpId,
        error: ActivityError,
        absent: bool,
    },
    /// It only checked, and found no effect.
    Absent {
        op: OpId,
    },
    /// Its worker died.
    Lost {
        op: OpId,
    },
}

impl Report {
    /// The call whose attempt this report ends.
    pub fn ends(&self) -> Option<OpId> {
        match *self {
            Self::Progress { .. } => None,
            Self::Done { op, .. } | Self::Failed { op, .. } | Self::Absent { op } | Self::Lost { op } => {
                Some(op)
            }
        }
    }
}

/// Why an attempt that was [lost](Report::Lost) failed.
pub(crate) const LOST: &str = "its worker stopped";

/// How many times the last check of a reconciled call may fail before its effect counts as in doubt.
const LAST_CHECKS: u32 = 3;

impl Machine {
    fn declaration(&self, call: &Call) -> Option<Declaration> {
        Some(self.owner.as_ref()?.registry.code_for(call)?.declaration)
    }

    fn options(&self, op: OpId) -> CallOptions {
        self.executor.as_ref().map_or_default(|executor| executor.options(op))
    }

    fn retry(&self, call: &Call) -> Retry {
        self.options(call.op)
            .retry
            .or(self.declaration(call).map(|declared| declared.retry))
            .unwrap_or(Retry::DEFAULT)
    }

    /// Records a new call. If nothing stands in its way, the same event starts it.
    pub(super) fn schedule(&mut self, mut call: Call, input: Payload, take_slot: &mut dyn FnMut() -> bool) {
        let declared = self.declaration(&call);
        call.class = declared.map_or(call.class, |declared| declared.class);
        let options = self.options(call.op);
        let is_first_in_line = self.ledger.activities.due.first().is_none_or(|(at, _)| *at > self.now);
        let is_plain =
            call.gate.is_none() && options.limits.is_empty() && is_first_in_line && !self.is_ending();
        match declared {
            Some(declared) if is_plain && !declared.gated && take_slot() => {
                self.begin_attempt(call, Some(input), options.timeout.unwrap_or(declared.timeout), false);
            }
            _ => self.append(Event::ActivityScheduled(call), Some(input)),
        }
    }

    /// Moves on each call whose time has come, for as long as there are slots.
    pub(super) fn start_due(&mut self, take_slot: &mut dyn FnMut() -> bool) {
        if self.is_ending() {
            for op in self.last_checks(self.now) {
                self.dispatch(op, take_slot);
            }
            return;
        }
        while let Some(&(at, op)) = self.ledger.activities.due.first() {
            if at > self.now || !self.can_work() || !self.dispatch(op, take_slot) {
                return;
            }
        }
    }

    pub(super) fn can_work(&self) -> bool {
        self.executor.is_some() && !self.ledger.is_held() && !self.is_ending()
    }

    /// The calls whose effect an ending run can still look for by `time`.
    pub(super) fn last_checks(&self, time: i64) -> Vec<OpId> {
        self.ledger.activities.matching(|open| {
            open.uncertain
                && matches!(open.phase, Phase::Due { at } if at <= time)
                && self.declaration(&open.call).is_some()
        })
    }

    /// Takes a due call one step on. Returns false if it needs a slot and there is none.
    fn dispatch(&mut self, op: OpId, take_slot: &mut dyn FnMut() -> bool) -> bool {
        let open = &self.ledger.activities.open[&op];
        let (call, options) = (open.call.clone(), self.options(op));
        let Some(declared) = self.declaration(&call) else {
            let message =
                format!("this worker has no activity {}; register it, then resume the run", call.name);
            self.block(Error::new(ErrorCode::RuntimeUpdating, message), None);
            return true;
        };
        let is_authorised = open.approval.is_some() || !(declared.gated || call.gate.is_some());
        let may_run = is_authorised && !open.withdrawn && !self.is_ending();
        let check_only = open.uncertain && (!may_run || self.retry(&call).is_spent(open.failures));
        let has_lapsed = open.permit_until.is_some_and(|until| until < self.now);
        let spent = open.permit_until.map(|_| Effect::Spend { op, before: self.chain.seq + 1, has_lapsed });
        let next_limit = open.permits - usize::from(has_lapsed);
        if !may_run && !check_only {
            self.fail_call(op, &self.reason_to_give_up(open));
        } else if let Some(limit) = options.limits.get(next_limit).filter(|_| !check_only) {
            // Interactive runs go first. Within a lane it is a call whose permit lapsed, then whoever asked first.
            let rank = if self.ledger.origin.lane == Lane::Interactive { 2 } else { 4 };
            let place = self.now * (rank - i64::from(has_lapsed));
            self.append(Event::PermitRequested { op, index: next_limit, key: limit.key.clone() }, None);
            self.draft.effects.push(Effect::Acquire {
                op,
                ticket: self.chain.seq,
                limit: limit.clone(),
                place,
            });
            self.draft.again = true;
        } else if take_slot() {
            self.begin_attempt(call, None, options.timeout.unwrap_or(declared.timeout), check_only);
        } else {
            return false;
        }
        self.draft.effects.extend(spent);
        true
    }

    fn reason_to_give_up(&self, open: &OpenActivity) -> Error {
        let Call { op, name, gate, .. } = &open.call;
        let needs_approval =
            gate.is_some() || self.declaration(&open.call).is_some_and(|declared| declared.gated);
        if open.withdrawn || self.is_ending() {
            Error::cancelled()
        } else if needs_approval && open.approval.is_none() {
            let why = match self.ledger.is_fork {
                true => "a fork inherits no approval; to be asked again, fork from before the decision",
                false => "this run has no approval for those exact arguments",
            };
            let message = format!("step {op} ({name}) was not run: {why}");
            Error::new(ErrorCode::ApprovalMismatch, message)
        } else {
            Error::from_payload(open.last_error.as_ref())
        }
    }

    fn begin_attempt(&mut self, call: Call, input: Option<Payload>, timeout: Duration, check_only: bool) {
        let Call { op, name, class, gate } = call;
        let attempt = self.ledger.activities.open.get(&op).map_or(0, |open| open.attempts) + 1;
        let deadline = self.now + millis(timeout);
        self.append(
            Event::ActivityStarted(Begun { op, name, class, gate, attempt, deadline, check_only }),
            input,
        );
        self.require(Guard::NotStopped);
        self.in_flight.insert(op);
        let open = &self.ledger.activities.open[&op];
        self.draft.starts.push(Attempt {
            run: self.id(),
            root: self.ledger.origin.root(),
            confined: self.ledger.origin.confined,
            call: open.call.clone(),
            number: attempt,
            input: open.input.clone(),
            scheduled_by: open.scheduled_by,
            salt: self.chain.salt.clone(),
            timeout,
            deadline,
            check: open.uncertain,
            check_only,
            approval: open.approval.clone(),
            progress: open.progress.clone(),
            overridden_by: open.overridden_by.clone(),
            attachment: self.options(op).attachment,
        });
    }

    pub(super) fn absorb(&mut self, report: &Report) {
        if let Some(op) = report.ends() {
            self.in_flight.remove(&op);
        }
        if !matches!(report, Report::Lost { .. } | Report::Progress { .. }) {
            self.crashes = 0;
        }
        let (Report::Progress { op, .. }
        | Report::Done { op, .. }
        | Report::Failed { op, .. }
        | Report::Absent { op }
        | Report::Lost { op }) = *report;
        // A result from outside may have closed the call first.
        let Some(open) = self.ledger.activities.open.get(&op) else { return };
        let Phase::Running { deadline } = open.phase else { return };
        match report {
            Report::Progress { progress, .. } => {
                self.append(Event::ActivityProgress { op }, Some(progress.clone()))
            }
            Report::Done { result, .. } => {
                self.append(Event::ActivityCompleted { op, by: None }, Some(result.clone()))
            }
            Report::Absent { .. } => self.fail_call(op, &self.reason_to_give_up(open)),
            Report::Failed { error, .. } if error.disposition == Disposition::Detach => {
                self.append(Event::ActivityDetached { op, deadline }, None);
            }
            Report::Failed { error, absent, .. } => self.fail_attempt(op, error, *absent),
            Report::Lost { .. } => {
                // The lost attempt's request may still land, unless its target would refuse a second one.
                let is_exclusive =
                    self.declaration(&open.call).is_some_and(|declared| declared.compare_and_set);
                let must_wait = open.call.class == EffectClass::Reconciled && !is_exclusive;
                let wait = Duration::from_millis(if must_wait {
                    (deadline - self.now).max(0).unsigned_abs()
                } else {
                    0
                });
                let lost = ActivityError::postponed(wait, LOST).code(ErrorCode::InternalError);
                self.fail_attempt(op, &ActivityError { not_applied: false, ..lost }, false);
            }
        }
    }

    pub(super) fn expire_detached(&mut self) {
        while let Some(&(_, op)) =
            self.ledger.activities.detached.first().filter(|(deadline, _)| *deadline <= self.now)
        {
            let late =
                ActivityError::retryable("no result came from outside in time").code(ErrorCode::TimedOut);
            self.fail_attempt(op, &late, false);
        }
    }

    /// Decides between another attempt, failure and doubt.
    fn fail_attempt(&mut self, op: OpId, failure: &ActivityError, absent: bool) {
        let open = &self.ledger.activities.open[&op];
        let (class, attempt, retry) = (open.call.class, open.attempts, self.retry(&open.call));
        let uncertain =
            class != EffectClass::Idempotent && (!failure.not_applied || (open.uncertain && !absent));
        let counted = failure.disposition == Disposition::Retry;
        let failures = open.failures + u32::from(counted);
        let is_final = failure.disposition == Disposition::Fail || (counted && retry.is_spent(failures));
        if !uncertain && (is_final || open.withdrawn) {
            let error = if open.withdrawn { Error::cancelled() } else { failure.error.clone() };
            return self.fail_call(op, &error);
        }
        let cannot_check =
            failure.disposition == Disposition::Fail || retry.is_spent(failures.saturating_sub(LAST_CHECKS));
        let (code, blocks) = (failure.error.code(), failure.disposition == Disposition::Block);
        let in_doubt = (uncertain && (class == EffectClass::Once || cannot_check))
            || (blocks && code == ErrorCode::EffectInDoubt);
        let backoff = if counted { retry.delay(failures) } else { Duration::ZERO };
        let retry_at =
            (!in_doubt).then(|| self.now + millis(backoff.max(failure.retry_after.unwrap_or_default())));
        if let (Some(delay), true) = (failure.retry_after, failure.not_applied || counted) {
            let rates = self
                .options(op)
                .limits
                .into_iter()
                .filter(|limit| matches!(limit.kind, LimitKind::Rate { .. }));
            let until = self.now + millis(delay);
            self.draft.effects.extend(rates.map(|limit| Effect::Throttle { key: limit.key, until }));
        }
        self.append(
            Event::AttemptFailed { op, attempt, code, retry_at, uncertain, counted },
            Some(failure.error.to_payload()),
        );
        if blocks && !in_doubt && self.ledger.blocked.is_none() && !self.is_ending() {
            self.block(failure.error.clone(), Some(op));
        }
    }

    pub(super) fn fail_call(&mut self, op: OpId, error: &Error) {
        self.append(Event::ActivityFailed { op, code: error.code(), by: None }, Some(error.to_payload()));
    }

    pub(super) fn doubt(&self, op: OpId) -> Error {
        let open = &self.ledger.activities.open[&op];
        let (name, cause) = (Call::split(&open.call.name).1, Error::from_payload(open.last_error.as_ref()));
        let message = format!(
            "step {op} ({name}) may or may not have taken effect: {cause}; find out, then `tollgate resolve {}`",
            self.id().short()
        );
        Error::new(ErrorCode::EffectInDoubt, message)
    }
}
