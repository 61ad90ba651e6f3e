//! Driving one run: take a turn, commit it, and only then start what it started.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::attempt;
use super::lease::Lease;
use super::node::{Node, Resident, Seat};
use crate::activity::Attempt;
use crate::journal::{Millis, OpId, Origin};
use crate::run::{Commit, Facts, Guard, Machine, Next, Report, Route, RunRow};
use crate::store::{Bell, Histories, MAIL_PAGE, Receipt};
use crate::workflow::Fault;
use crate::{Lane, Payload, Restart, Result, RunId, Store};

/// An attempt's task. It ends with its driver.
struct Running {
    task: Option<AbortHandle>,
    cancellation: CancellationToken,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

pub(super) struct Driver {
    node: Arc<Node>,
    lease: Arc<Lease>,
    run: RunId,
    epoch: u64,
    seat: Seat,
    /// The run is a suspect, and sits apart until it makes progress.
    is_suspect: bool,
    /// The last owner died, and no commit has said so yet.
    is_takeover: bool,
    lane: Lane,
    slots: Arc<Semaphore>,
    /// Slots for the attempts that the next commit starts.
    taken: Vec<OwnedSemaphorePermit>,
    running: HashMap<OpId, Running>,
    reporter: mpsc::UnboundedSender<Report>,
    reported: mpsc::UnboundedReceiver<Report>,
    /// Reports that are not committed yet. They are all that a refused turn cannot get back from the store.
    reports: Vec<Report>,
    bell: Bell,
    has_mail: bool,
    /// For a run that began here: its starter, who waits for the first commit and perhaps for the result.
    first_commit: Option<oneshot::Sender<Result<Receipt>>>,
    outcome: Option<oneshot::Sender<Result<Payload>>>,
    _resident: Resident,
}

/// A run that is beginning on this worker.
pub(crate) struct Beginning {
    pub first_commit: oneshot::Receiver<Result<Receipt>>,
    /// Closed without a value if the run parks before it ends.
    pub outcome: oneshot::Receiver<Result<Payload>>,
}

impl Node {
    /// Begins a new run here, if this worker serves it, has room, and has no backlog that should go first.
    pub fn begin(self: &Arc<Self>, origin: &Origin, restart: Restart, input: &Payload) -> Option<Beginning> {
        let (lease, room) = (self.lease(), &self.pool(origin.lane).room);
        let is_willing = origin.start_at.is_none() && !self.is_leaving() && !room.is_wanted.load(SeqCst);
        let seat =
            (is_willing && lease.is_good() && !lease.lost.is_cancelled() && self.serves(&Route::of(origin)))
                .then(|| self.seat(room))??;
        let ((first, first_commit), (last, outcome)) = (oneshot::channel(), oneshot::channel());
        let mut driver = Driver::new(self, &lease, seat, origin.run, origin.lane);
        (driver.first_commit, driver.outcome) = (Some(first), Some(last));
        let (origin, input, owner, now) =
            (origin.clone(), input.clone(), self.owner(&lease), self.store.now());
        spawn(&lease, origin.run, async move {
            driver.drive(Box::new(Machine::begin(origin, restart, input, Some(owner), now))).await;
        });
        Some(Beginning { first_commit, outcome })
    }
}

fn spawn(lease: &Lease, run: RunId, work: impl Future<Output = ()> + Send + 'static) {
    let span = tracing::info_span!(parent: None, "run", id = %run);
    tokio::spawn(lease.lost.child_token().run_until_cancelled_owned(Box::pin(work)).instrument(span));
}

impl Driver {
    fn new(node: &Arc<Node>, lease: &Arc<Lease>, seat: Seat, run: RunId, lane: Lane) -> Self {
        let (reporter, reported) = mpsc::unbounded_channel();
        Self {
            node: node.clone(),
            lease: lease.clone(),
            run,
            epoch: 0,
            seat,
            is_suspect: false,
            is_takeover: false,
            lane,
            slots: node.pool(lane).slots.clone(),
            taken: Vec::new(),
            running: HashMap::new(),
            reporter,
            reported,
            reports: Vec::new(),
            bell: node.store.hub().mail.listen(run),
            has_mail: false,
            first_commit: None,
            outcome: None,
            _resident: node.admit(run),
        }
    }

    /// Drives a run that has just been claimed.
    pub fn resume(node: &Arc<Node>, lease: &Arc<Lease>, seat: Seat, row: RunRow, claimed: Arc<Histories>) {
        let mut driver = Self::new(node, lease, seat, row.id, row.route.lane);
        (driver.epoch, driver.is_suspect, driver.is_takeover) =
            (row.epoch, row.route.suspect, row.crashes > 0);
        spawn(lease, row.id, async move {
            driver.has_mail = row.mail_count > row.mail_read;
            let cached = driver.node.cached(row.id).filter(|_| row.crashes == 0);
            let machine =
                match cached.and_then(|machine| machine.reclaim(&row, driver.node.owner(&driver.lease))) {
                    Some(machine) => Box::new(machine),
                    None => driver.load(row, &claimed).await,
                };
            drop(claimed);
            driver.drive(machine).await;
        });
    }

    async fn load(&mut self, row: RunRow, among: &Histories) -> Box<Machine> {
        let node = self.node.clone();
        // It may be the code itself that kills workers, so a run that is set aside is not replayed.
        let registry = (row.crashes < node.options.max_crashes).then_some(&*node.registry);
        let history = Store::persist(|| among.take(&node.store, row.clone())).await;
        let mut machine =
            Box::new(Machine::load(history, registry, Some(node.owner(&self.lease)), node.store.now()));
        self.reports.retain(|report| !matches!(report, Report::Lost { .. }));
        self.reports.extend(machine.adopt(self.running.keys().copied()));
        if self.is_takeover {
            machine.take_over(node.options.max_crashes);
        }
        if let Some(Fault::Lacks(patch)) = machine.fault()
            && node.lack(patch)
        {
            tracing::info!(patch, "leaving runs that took this patch to newer workers");
            _ = self.lease.renew(&node).await;
        }
        machine
    }

    async fn drive(mut self, mut machine: Box<Machine>) {
        let store = self.node.store.clone();
        loop {
            let (run, read) = (self.run, machine.mail_read);
            let mail =
                if self.has_mail { Store::persist(|| store.mail(run, read)).await } else { Vec::new() };
            // With a backlog of mail, parking would only lead to another claim.
            let is_behind = mail.len() as u64 >= MAIL_PAGE;
            let (leaving, mut used) = (self.node.is_leaving(), 0);
            let mut take_slot = || {
                if !leaving && used == self.taken.len() {
                    self.taken.extend(self.slots.clone().try_acquire_owned());
                }
                let is_free = !leaving && used < self.taken.len();
                used += usize::from(is_free);
                is_free
            };
            let turn = machine.turn(Facts {
                now: store.now(),
                reports: &self.reports,
                mail,
                take_slot: &mut take_slot,
                leaving,
                is_behind,
            });
            self.has_mail = false;
            if let Some(commit) = turn.commit {
                let is_ending = commit.guard >= Guard::Drained;
                match self.commit(commit).await {
                    Some(Receipt::Accepted { mail_count }) => self.has_mail = mail_count > machine.mail_read,
                    Some(Receipt::Refused) => {
                        let Some(reloaded) = self.reload(is_ending).await else { return };
                        machine = reloaded;
                        continue;
                    }
                    None => return,
                }
            }
            self.follow_up(turn.starts, &turn.cancels, machine.crashes);
            match turn.next {
                Next::Stay { until, wants_slot } => self.wait(until, wants_slot).await,
                Next::Parked if machine.has_code() => return self.node.cache(machine),
                Next::Parked => return,
                Next::Ended(outcome) => {
                    _ = self.outcome.take().map(|starter| starter.send(outcome));
                    return;
                }
            }
        }
    }

    /// `None` if this was the run's first commit and it did not make the run.
    async fn commit(&mut self, commit: Commit) -> Option<Receipt> {
        let Some(starter) = self.first_commit.take() else {
            return self.node.store.commit(commit, u32::MAX).await.ok();
        };
        let receipt = self.node.store.commit(commit, 3).await;
        _ = starter.send(receipt.clone());
        receipt.ok().filter(|receipt| *receipt != Receipt::Refused)
    }

    /// Goes back to what the store holds, after a refusal. `None` if the run is no longer this driver's.
    async fn reload(&mut self, was_ending: bool) -> Option<Box<Machine>> {
        let (store, run, epoch) = (self.node.store.clone(), self.run, self.epoch);
        self.taken.clear();
        self.lease.confirm().await;
        if was_ending {
            Store::persist(|| store.close_mailbox(run, epoch)).await;
        }
        let row = Store::persist(|| async { store.find_row(run).await }).await?;
        if row.epoch != epoch || row.owner != Some(self.lease.id) {
            return None;
        }
        self.has_mail = row.mail_count > row.mail_read;
        Some(self.load(row, &Histories::default()).await)
    }

    /// Acts on a turn that is now durable.
    fn follow_up(&mut self, starts: Vec<Attempt>, cancels: &[OpId], crashes: u32) {
        self.is_takeover = false;
        for op in self.reports.drain(..).filter_map(|report| report.ends()) {
            self.running.remove(&op);
        }
        let is_alone = starts.len() == 1 && self.running.is_empty();
        for (attempt, slot) in starts.into_iter().zip(self.taken.drain(..)) {
            let (op, cancellation) = (attempt.call.op, CancellationToken::new());
            if cancels.contains(&op) {
                cancellation.cancel();
            }
            let (node, lease, reporter, token) =
                (self.node.clone(), self.lease.clone(), self.reporter.clone(), cancellation.clone());
            let mut work = Box::pin(async move {
                let report = attempt::execute(&node, &lease, attempt, token, &reporter).await;
                drop(slot);
                _ = reporter.send(report);
            });
            // A lone attempt holds up nothing else, so it gets a task of its own only if it has to wait.
            let is_done = is_alone && work.as_mut().now_or_never().is_some();
            let task = (!is_done).then(|| tokio::spawn(work.in_current_span()).abort_handle());
            self.running.insert(op, Running { task, cancellation });
        }
        cancels
            .iter()
            .filter_map(|op| self.running.get(op))
            .for_each(|running| running.cancellation.cancel());
        if self.is_suspect
            && crashes == 0
            && let Some(seat) = self.node.seat(&self.node.pool(self.lane).room)
        {
            (self.seat, self.is_suspect) = (seat, false);
        }
    }

    async fn wait(&mut self, until: Option<Millis>, wants_slot: bool) {
        let left = until.map(|until| until - self.node.store.now());
        if !self.has_mail && left.is_none_or(|left| left > 0) {
            let alarm =
                async { tokio::time::sleep(Duration::from_millis(left.unwrap_or(0).unsigned_abs())).await };
            tokio::select! {
                biased;
                () = self.bell.rung() => self.has_mail = true,
                report = self.reported.recv() => self.reports.extend(report),
                slot = self.slots.clone().acquire_owned(), if wants_slot => self.taken.extend(slot),
                () = alarm, if left.is_some() => {}
            }
        }
        self.reports.extend(std::iter::from_fn(|| self.reported.try_recv().ok()));
    }
}
