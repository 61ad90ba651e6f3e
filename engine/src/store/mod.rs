//! The database: one file, or PostgreSQL. [`backend`] is all that differs between them.

mod append;
mod backend;
mod claims;
mod clock;
mod committer;
mod effects;
mod histories;
mod hub;
mod journals;
#[cfg(feature = "postgres")]
mod postgres;
mod reads;
mod sql;
mod sqlite;
mod tap;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Once};
use std::time::Duration;

pub(crate) use backend::{Backend, Transaction};
pub(crate) use committer::Receipt;
pub(crate) use effects::{Delivery, deliver, write as write_in};
pub(crate) use histories::Histories;
pub(crate) use hub::{Bell, Wakes};
pub(crate) use reads::{MAIL_PAGE, run_columns};
pub(crate) use sql::{FromRow, Row, Value, args};
pub(crate) use sqlite::{private_file, private_folder};
pub(crate) use tap::Cut;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
#[cfg(test)]
pub(crate) use {backend::Session, committer::adopt_this_thread, sqlite::Sqlite};

use crate::error::Fate;
use crate::journal::Millis;
use crate::{Error, ErrorCode, Keys, Result};

/// An open store. Clones share its connections and its committer.
#[derive(Clone)]
pub struct Store(Arc<Handle>, Keys);

/// What the last clone takes with it when it is dropped.
struct Handle {
    core: Arc<Core>,
    jobs: mpsc::UnboundedSender<committer::Job>,
    listening: Once,
    name: String,
    id: String,
    closed: CancellationToken,
    _close: DropGuard,
}

/// What the store's own tasks share.
struct Core {
    backend: Box<dyn Backend>,
    hub: hub::Hub,
    clock: clock::Clock,
}

impl Store {
    /// Opens the store at a file's path or a `postgres://` URL, and makes it if there is none.
    pub async fn open(location: &str) -> Result<Self> {
        Self::connect(location, true).await
    }

    /// Opens a store that must exist already.
    pub async fn open_existing(location: &str) -> Result<Self> {
        Self::connect(location, false).await
    }

    /// A store that lives in this process's memory, for tests.
    pub async fn in_memory() -> Result<Self> {
        let store = Self::on(Box::new(sqlite::Sqlite::in_memory().await?), "memory".into()).await?;
        Ok(store.with_keys(Keys::ephemeral()))
    }

    /// The same store, which signs with these keys and trusts only what they trust.
    pub fn with_keys(&self, keys: Keys) -> Self {
        Self(self.0.clone(), keys)
    }

    /// The keys that it signs and verifies with.
    pub fn keys(&self) -> &Keys {
        &self.1
    }

    /// The random name that it was given when it was made. Every signature covers it.
    pub(crate) fn id(&self) -> &str {
        &self.0.id
    }

    async fn connect(location: &str, create: bool) -> Result<Self> {
        let (backend, name) = Self::backend(location, create).await?;
        Self::on(backend, name).await
    }

    pub(crate) async fn backend(location: &str, create: bool) -> Result<(Box<dyn Backend>, String)> {
        let lower = location.to_lowercase();
        if !["://", "postgres:", "postgresql:", "password="].iter().any(|sign| lower.contains(sign)) {
            return Ok((
                Box::new(sqlite::Sqlite::open(Path::new(location), create).await?),
                location.to_owned(),
            ));
        }
        #[cfg(feature = "postgres")]
        {
            let (options, name) = postgres::url::parse(location)?;
            Ok((Box::new(postgres::Postgres::open(options, &name, create).await?), name))
        }
        #[cfg(not(feature = "postgres"))]
        Err(Error::invalid(
            "the store must be a file's path: this build lacks the engine's `postgres` feature",
        ))
    }

    pub(crate) async fn on(backend: Box<dyn Backend>, name: String) -> Result<Self> {
        let id = sql::decode(backend.glance("SELECT id FROM tollgate.store", args![]).await?)?.pop();
        let id = id.ok_or_else(|| Error::internal("the store is damaged: it has no id"))?;
        let core = Arc::new(Core { backend, hub: hub::Hub::default(), clock: clock::Clock::default() });
        let (closed, (jobs, queue)) = (CancellationToken::new(), mpsc::unbounded_channel());
        committer::spawn(&core, queue)?;
        tokio::spawn(closed.clone().run_until_cancelled_owned(hub::announce(core.clone())));
        let _close = closed.clone().drop_guard();
        let store = Self(
            Arc::new(Handle { core, jobs, listening: Once::new(), name, id, closed, _close }),
            Keys::default(),
        );
        store.sync_clock().await?;
        Ok(store)
    }

    /// Copies a SQLite store, as of one instant, to a new file that is itself a store. Workers may keep running.
    pub async fn backup(&self, to: impl AsRef<Path>) -> Result<()> {
        self.0.core.backend.backup(to.as_ref()).await
    }

    /// Moves this process's view of the store's clock forward, so that timers, back-offs and expiries come due.
    /// It is for tests; leases keep to real time.
    pub fn advance_clock(&self, by: Duration) {
        self.0.core.clock.skip(by);
        self.0.core.hub.ring_all();
    }

    /// Gets deleted bytes out of the store's files. Returns whether that can be done from here.
    pub(crate) async fn scrub(&self) -> Result<bool> {
        let unfinished =
            |error: Error| error.about("the payloads have left the tables but not the files; erase again");
        self.0.core.backend.scrub().await.map_err(unfinished)
    }

    pub(crate) async fn check_files(&self) -> Result<()> {
        self.0.core.backend.check_files().await
    }

    pub(crate) fn now(&self) -> Millis {
        self.0.core.clock.now()
    }

    pub(crate) async fn sync_clock(&self) -> Result<()> {
        self.0
            .core
            .clock
            .sync(async { Ok(self.glance("SELECT tollgate.now_ms()", args![]).await?.pop()) })
            .await
    }

    pub(crate) async fn read<T: FromRow>(&self, sql: &str, args: Vec<Value>) -> Result<Vec<T>> {
        sql::decode(self.0.core.backend.read(sql, args).await?)
    }

    pub(crate) async fn read_one<T: FromRow>(&self, sql: &str, args: Vec<Value>) -> Result<Option<T>> {
        Ok(self.read(sql, args).await?.pop())
    }

    /// Reads a few rows, by an index.
    pub(crate) async fn glance<T: FromRow>(&self, sql: &str, args: Vec<Value>) -> Result<Vec<T>> {
        sql::decode(self.0.core.backend.glance(sql, args).await?)
    }

    /// Runs one statement as its own transaction.
    pub(crate) async fn write<T: FromRow>(&self, sql: &str, args: Vec<Value>) -> Result<Vec<T>> {
        sql::decode(self.0.core.backend.write(sql, args).await?)
    }

    pub(crate) async fn begin(&self) -> Result<Transaction> {
        self.0.core.backend.begin().await
    }

    /// Commits, then wakes whoever the transaction concerns, here and in other processes.
    pub(crate) async fn finish(&self, tx: Transaction, wakes: Wakes) -> Result<()> {
        tx.commit().await?;
        self.wake(wakes).await;
        Ok(())
    }

    pub(crate) async fn wake(&self, wakes: Wakes) {
        self.0.core.hub.ring(&wakes);
        self.0.core.backend.announce().await;
    }

    /// The wake-ups of this process, which from now on include those from other processes.
    pub(crate) fn hub(&self) -> &hub::Hub {
        let Handle { core, closed, listening, .. } = &*self.0;
        listening.call_once(|| {
            _ = tokio::spawn(closed.clone().run_until_cancelled_owned(hub::listen(core.clone())))
        });
        &core.hub
    }

    /// Marked whenever anything may have changed, in any process, and at least once a second.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.hub().changed.subscribe()
    }
}

/// The store's path, or its URL without credentials.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.name)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({self})")
    }
}

/// Runs a transaction again if PostgreSQL rolled it back to break a deadlock.
pub(crate) async fn retry_deadlocks<T, F: Future<Output = Result<T>>>(
    transaction: impl Fn() -> F,
) -> Result<T> {
    for _ in 0..5 {
        match transaction().await {
            Err(error) if error.fate == Fate::Deadlocked => {}
            outcome => return outcome,
        }
    }
    transaction().await
}

fn unavailable(cause: impl std::error::Error + 'static) -> Error {
    #[cfg(feature = "postgres")]
    let cause = postgres::explain(&cause);
    Error::new(ErrorCode::StoreUnavailable, format_args!("the store failed: {cause}"))
}

fn no_store(location: impl fmt::Display) -> Error {
    Error::not_found(format_args!("there is no store at {location}"))
}

/// Refuses a store that a newer build has migrated.
fn check_format(version: i64, migrations: &[&str]) -> Result<usize> {
    let known = migrations.len();
    usize::try_from(version).ok().filter(|version| *version <= known).ok_or_else(|| {
        let message = format!(
            "the store has format version {version}, and this build reads up to {known}; upgrade Tollgate"
        );
        Error::new(ErrorCode::RuntimeUpdating, message)
    })
}
