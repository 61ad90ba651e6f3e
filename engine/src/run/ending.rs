//! Ending a run, or one generation of it, without dropping an attempt that may have taken effect.

use super::{Effect, Guard, Letter, Machine};
use crate::journal::{Event, OpenActivity, Stop};
use crate::workflow::{Finish, Proposed};
use crate::{Error, ErrorCode, OnParentEnd, Payload, RecordId, Result, RunState, format_duration};

impl Machine {
    fn finish(&self) -> Option<&Finish> {
        self.executor.as_ref()?.finish().filter(|_| !self.ledger.is_held())
    }

    pub(super) fn is_ending(&self) -> bool {
        self.ledger.stop.is_some() || self.finish().is_some()
    }

    /// Ends the run once its attempts have settled or their time is up. Returns its outcome if it has now ended.
    pub(super) fn end_if_ready(&mut self, has_more_mail: bool) -> Option<Result<Payload>> {
        if !self.is_ending() || self.ledger.ended.is_some() {
            return None;
        }
        if self.ending_by.is_none() {
            self.draft.cancels.extend(&self.in_flight);
        }
        let grace = self.owner.as_ref().map_or(0, |owner| owner.ending_grace);
        let limit = *self.ending_by.get_or_insert(self.now + grace);
        let is_settling = !self.in_flight.is_empty() || !self.last_checks(limit).is_empty();
        if is_settling && self.now < limit {
            return None;
        }
        let ending = self.outcome();
        // The store refuses an ending that leaves mail unread. Continuing as new keeps the mailbox.
        if has_more_mail && ending.is_ok() {
            return None;
        }
        let in_doubt = self.ledger.activities.matching(OpenActivity::is_unsettled);
        self.let_go();
        let (state, outcome) = match ending {
            Ok(ending) => ending,
            Err(input) => {
                let unread = self.executor.as_ref().map_or_default(|executor| executor.unread_signals());
                let (run, next_op) = (self.ledger.identity, self.ledger.next_op);
                self.ending_by = None;
                self.append(Event::Continued { run, next_op, unread, in_doubt }, Some(input));
                return None;
            }
        };
        if state == RunState::Complete {
            self.file_records();
        }
        let payload = outcome.clone().unwrap_or_else(|error| error.to_payload());
        self.append(
            Event::Ended { state, code: outcome.as_ref().err().map(Error::code), in_doubt },
            Some(payload.clone()),
        );
        self.require(if self.watched { Guard::Drained } else { Guard::DrainedAndUnwatched });
        self.draft.effects.extend(self.watched.then_some(Effect::Finish { payload }));
        Some(outcome)
    }

    fn file_records(&mut self) {
        let records = self.executor.as_mut().map_or_default(|executor| executor.take_records());
        for Proposed { kind, status, filing } in records {
            let record = RecordId::new();
            self.append(
                Event::RecordFiled { record, name: kind.into(), status: status.into() },
                Some(filing),
            );
            self.draft.effects.push(Effect::FileRecord { record, kind, status, seq: self.chain.seq });
        }
    }

    /// The final state and result, or else the input that the run continues with.
    fn outcome(&self) -> Result<(RunState, Result<Payload>), Payload> {
        let stopped = |verb, by: &str| {
            (RunState::AbortedByUser, Err(Error::new(ErrorCode::CancelledByUser, format!("{verb} by {by}"))))
        };
        Ok(match (&self.ledger.stop, self.finish(), &self.ledger.cancelled_by) {
            (Some(Stop::Aborted { by }), ..) => stopped("aborted", by),
            (Some(Stop::TimedOut), ..) | (None, None, _) => {
                let limit = std::time::Duration::from_millis(
                    self.ledger.origin.timeout_ms.unwrap_or(0).unsigned_abs(),
                );
                let message = format!("it used up its working time of {}", format_duration(limit));
                (RunState::TimedOut, Err(Error::new(ErrorCode::TimedOut, message)))
            }
            (None, Some(Finish::Returned(Err(error))), _) => (RunState::Failed, Err(error.clone())),
            (None, Some(Finish::Returned(result)), _) => (RunState::Complete, result.clone()),
            (None, Some(Finish::Continue(input)), None) => return Err(input.clone()),
            (None, Some(Finish::Cancelled | Finish::Continue(_)), by) => {
                stopped("cancelled", by.as_deref().unwrap_or_default())
            }
        })
    }

    /// Closes all that the run still has open outside its own journal.
    fn let_go(&mut self) {
        let (ledger, effects) = (&self.ledger, &mut self.draft.effects);
        let before = self.chain.seq + 1;
        // A damaged journal does not say which gates are open.
        effects.extend((!ledger.gates.is_empty() || self.fault.is_some()).then_some(Effect::WithdrawGates));
        effects.extend(
            ledger
                .activities
                .matching(OpenActivity::has_permits)
                .into_iter()
                .map(|op| Effect::Release { op, before }),
        );
        for (&op, open) in &ledger.runs {
            let by = format!("run:{}", ledger.origin.run);
            let order = match open.on_end {
                Some(OnParentEnd::Abort) => Some(Event::AbortRequested { by }),
                Some(OnParentEnd::Cancel) => Some(Event::CancelRequested { by }),
                Some(OnParentEnd::Abandon) | None => None,
            };
            effects.extend(order.map(|order| Effect::Send(Letter::new(open.run, order, None))));
            effects.push(Effect::Unwatch { op });
        }
        self.in_flight.clear();
    }
}
