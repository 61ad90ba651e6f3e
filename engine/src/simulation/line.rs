//! A process, and its line to the database: a backend that is slow, fails, stalls, and dies round a commit.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::sync::{Notify, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::world::World;
use super::{LEASE_MS, clock, watch};
use crate::error::Fate;
use crate::run::Commit;
use crate::store::{Backend, Row, Session, Transaction, Value};
use crate::{DurationExt, Error, ErrorCode, Result, RunId, Store, WorkerId};

#[derive(Clone)]
pub(super) struct Process {
    pub world: Arc<World>,
    pub number: usize,
    pub is_worker: bool,
    pub dead: CancellationToken,
    bell: Arc<Notify>,
    /// Until then nothing gets to or from the database. Its activities and timers carry on.
    stalled_until: Arc<Mutex<Instant>>,
}

fn failure(fault: &str) -> Error {
    Error::new(ErrorCode::StoreUnavailable, fault)
}

impl Process {
    pub fn new(world: &Arc<World>, is_worker: bool) -> Self {
        let (bell, bells) = (Arc::<Notify>::default(), &mut world.notes().bells);
        bells.push(bell.clone());
        let (dead, stalled_until) = (CancellationToken::new(), Arc::new(Instant::now().into()));
        Self { world: world.clone(), number: bells.len(), is_worker, dead, bell, stalled_until }
    }

    pub async fn open(&self) -> Result<Store> {
        Ok(Store::on(Box::new(self.clone()), "simulated".into()).await?.with_keys(self.world.keys.clone()))
    }

    /// A random number that does not depend on who drew before it in this millisecond, because the runtime wakes
    /// those who wait on one channel in an order that no seed controls.
    fn roll(&self, what: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.world.seed, self.number, clock::now(), what).hash(&mut hasher);
        hasher.finish()
    }

    fn strikes(&self, fault: &str) -> bool {
        self.world.strikes_on(fault, self.roll(fault))
    }

    /// A request or a reply on its way.
    async fn travel(&self, message: &str) -> Result<()> {
        let now = Instant::now();
        if self.is_worker && self.strikes("stall") {
            *self.stalled_until.lock().unwrap() = now + (self.roll("length") % (3 * LEASE_MS)).millis();
        }
        let stalled_until = *self.stalled_until.lock().unwrap();
        sleep_until(stalled_until.max(now) + (1 + self.roll(message) % 5).millis()).await;
        self.check_alive()
    }

    fn check_alive(&self) -> Result<()> {
        if self.dead.is_cancelled() { Err(failure("dead")) } else { Ok(()) }
    }

    async fn take_turn(&self, sql: &str) -> Result<OwnedMutexGuard<()>> {
        self.travel(sql).await?;
        Ok(self.world.turn.clone().lock_owned().await)
    }

    fn risk(&self, crash: &str, fault: &str) -> Result<()> {
        if self.is_worker && !self.dead.is_cancelled() && self.strikes(crash) {
            self.dead.cancel();
        }
        self.check_alive()?;
        if self.strikes(fault) { Err(failure(fault)) } else { Ok(()) }
    }

    /// Does `commit`, with all that can go wrong on either side of it.
    async fn commit<T>(
        &self,
        turn: OwnedMutexGuard<()>,
        commit: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.risk("crash_before", "failed_write")?;
        let outcome = commit.await;
        if let Err(error) = &outcome {
            self.world.notes().breaches.push(format!("the database refused a write: {error}"));
        }
        watch::after_commit(self);
        drop(turn);
        self.risk("crash_after", "lost_acknowledgement").map_err(|error| error.with_fate(Fate::Unknown))?;
        self.travel("reply").await.and(outcome)
    }
}

#[async_trait]
impl Backend for Process {
    async fn read(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let turn = self.take_turn(sql).await?;
        let rows = self.world.database.read(sql, args).await;
        drop(turn);
        if self.strikes("failed_read") { Err(failure("failed_read")) } else { rows }
    }

    async fn write(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.commit(self.take_turn(sql).await?, self.world.database.write(sql, args)).await
    }

    async fn begin(&self) -> Result<Transaction> {
        let turn = self.take_turn("BEGIN").await?;
        let session = self.world.database.begin().await?.0;
        Ok(Transaction(Box::new(Open { session, turn, process: self.clone() })))
    }

    async fn announce(&self) {
        let bells = self.world.notes().bells.clone();
        if !self.strikes("lost_wake_up") {
            bells.iter().filter(|bell| !Arc::ptr_eq(bell, &self.bell)).for_each(|bell| bell.notify_one());
        }
    }

    async fn changed_elsewhere(&self) {
        self.bell.notified().await;
    }

    fn mark_alive(&self, worker: WorkerId) -> Result<Box<dyn Send + Sync>> {
        self.world.notes().workers.insert(worker.to_string(), (self.number, self.dead.clone()));
        Ok(Box::new(()))
    }

    fn is_dead(&self, worker: WorkerId) -> bool {
        self.world.has_file_locks && self.world.notes().workers[&worker.to_string()].1.is_cancelled()
    }
}

/// A transaction.
struct Open {
    session: Box<dyn Session>,
    turn: OwnedMutexGuard<()>,
    process: Process,
}

#[async_trait]
impl Session for Open {
    async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.session.query(sql, args).await
    }

    async fn bulk(&mut self, sql: &'static str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>> {
        self.session.bulk(sql, rows).await
    }

    async fn append(&mut self, commits: &[&Commit]) -> Result<Vec<(RunId, u64)>> {
        self.session.append(commits).await
    }

    async fn commit(self: Box<Self>) -> Result<()> {
        let Self { session, turn, process } = *self;
        process.commit(turn, session.commit()).await
    }

    fn is_exclusive(&self) -> bool {
        true
    }
}
