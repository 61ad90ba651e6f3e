//! SQLite: one file in WAL mode with synced commits, one writing connection, and a few that read.
//!
//! It is called directly, not through sqlx, whose thread for each connection costs more than the statements do.

mod backup;
mod dialect;
mod doorbell;
mod files;
mod scrub;
mod setup;
mod steps;

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError};

use async_trait::async_trait;
use doorbell::Doorbell;
use files::Files;
pub(crate) use files::{private_file, private_folder};
use rusqlite::{Connection, OpenFlags};
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};

use super::append::{ADVANCE, CREATE, SEQUELS, advance_rows, create_rows};
use super::backend::{Backend, Session, Transaction};
use super::sql::{Row, Value, decode};
use super::{committer, unavailable};
use crate::run::Commit;
use crate::{Error, Result, RunId, WorkerId};

const READERS: usize = 4;

pub(crate) struct Sqlite {
    /// `None` for a store in memory, which has only its one connection. Readers close first, so that the writer,
    /// as the last connection, can fold the log into the file.
    disk: Option<Arc<Disk>>,
    writer: Arc<Mutex<Connection>>,
    data_version: AtomicI64,
}

struct Disk {
    files: Files,
    doorbell: Doorbell,
    idle_readers: std::sync::Mutex<Vec<Connection>>,
    turns: Arc<Semaphore>,
}

/// Runs a call that blocks: on the committer's own thread at once, and for anyone else on a thread made for that.
async fn blocking<T: Send + 'static>(call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    if committer::is_this_thread() {
        call()
    } else {
        tokio::task::spawn_blocking(call).await.map_err(unavailable)?
    }
}

impl Sqlite {
    pub async fn open(path: &Path, create: bool) -> Result<Self> {
        let path = path.to_owned();
        let (writer, files) = blocking(move || setup::open(&path, create)).await?;
        let (doorbell, turns) = (Doorbell::new(files.locks.clone()), Semaphore::new(READERS).into());
        let disk = Disk { files, doorbell, idle_readers: Vec::new().into(), turns };
        Ok(Self::new(writer, Some(disk.into())))
    }

    pub async fn in_memory() -> Result<Self> {
        Ok(Self::new(setup::in_memory()?, None))
    }

    fn new(writer: Connection, disk: Option<Arc<Disk>>) -> Self {
        Self { writer: Arc::new(writer.into()), disk, data_version: 0.into() }
    }

    /// The writing connection, which must be idle.
    #[cfg(test)]
    pub fn connection(&self) -> tokio::sync::MutexGuard<'_, Connection> {
        self.writer.try_lock().expect("the connection is idle")
    }

    async fn hold_writer(&self) -> Write {
        Write(Some(Held(self.writer.clone().lock_owned().await)))
    }
}

impl Disk {
    fn read(&self, sql: &str, args: &[Value]) -> Result<Vec<Row>> {
        let idle = || self.idle_readers.lock().unwrap_or_else(PoisonError::into_inner);
        let reader = idle().pop();
        let reader = reader
            .map_or_else(|| setup::connect(&self.files.database, OpenFlags::SQLITE_OPEN_READ_ONLY), Ok)?;
        let rows = dialect::query(&reader, sql, args).map_err(unavailable)?;
        idle().push(reader);
        Ok(rows)
    }
}

#[async_trait]
impl Backend for Sqlite {
    async fn read(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let Some(disk) = self.disk.clone() else { return self.write(sql, args).await };
        let (turn, sql) = (disk.turns.clone().acquire_owned().await, sql.to_owned());
        blocking(move || (disk.read(&sql, &args), turn).0).await
    }

    /// A reader waits for no lock, and this takes less time than handing it to another thread would.
    async fn glance(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let Some(disk) = &self.disk else { return self.write(sql, args).await };
        tokio::task::consume_budget().await;
        disk.read(sql, &args)
    }

    async fn write(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.hold_writer().await.query(sql, args).await
    }

    /// The log is synced in order, so the next commit takes this write to the disk with it.
    async fn jot(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let sql = sql.to_owned();
        let unsynced = move |connection: &Connection| {
            connection.execute_batch("PRAGMA synchronous = NORMAL")?;
            let rows = dialect::query(connection, &sql, &args);
            connection.execute_batch("PRAGMA synchronous = FULL").and(rows)
        };
        self.hold_writer().await.run(unsynced).await
    }

    async fn begin(&self) -> Result<Transaction> {
        let mut write = self.hold_writer().await;
        write.query("BEGIN IMMEDIATE", Vec::new()).await?;
        Ok(Transaction(Box::new(write)))
    }

    async fn backup(&self, to: &Path) -> Result<()> {
        let disk = self.disk.clone().ok_or_else(|| Error::invalid("a store in memory has no backup"))?;
        let to = to.to_owned();
        blocking(move || backup::write(&disk.files.database, &to).map_err(|error| error.about(to.display())))
            .await
    }

    async fn check_files(&self) -> Result<()> {
        match decode::<String>(self.read("PRAGMA quick_check(1)", Vec::new()).await?)?.concat() {
            finding if finding == "ok" => Ok(()),
            finding => {
                let finding = finding.lines().last().unwrap_or_default();
                Err(Error::internal(format_args!(
                    "the store's file is damaged ({finding}); restore a backup"
                )))
            }
        }
    }

    async fn scrub(&self) -> Result<bool> {
        let writer = self.writer.clone().lock_owned().await;
        blocking(move || scrub::rewrite(&writer).map(|()| true)).await
    }

    async fn announce(&self) {
        self.disk.iter().for_each(|disk| disk.doorbell.ring());
    }

    /// `data_version` moves only when another connection commits, and all of this process's writes share one.
    async fn changed_elsewhere(&self) {
        let Some(disk) = &self.disk else { return std::future::pending().await };
        loop {
            disk.doorbell.rung().await;
            let writer = self.writer.lock().await;
            let version = writer
                .prepare_cached("PRAGMA data_version")
                .and_then(|mut s| s.query_row([], |row| row.get(0)));
            if version.is_ok_and(|version| self.data_version.swap(version, Relaxed) != version) {
                return;
            }
        }
    }

    fn mark_alive(&self, worker: WorkerId) -> Result<Box<dyn Send + Sync>> {
        self.disk.as_ref().map_or(Ok(Box::new(())), |disk| disk.files.mark_alive(worker).map_err(unavailable))
    }

    fn is_dead(&self, worker: WorkerId) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.files.is_dead(worker))
    }
}

/// The writing connection, which is never given back in the middle of a transaction.
struct Held(OwnedMutexGuard<Connection>);

impl Drop for Held {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            _ = self.0.execute_batch("ROLLBACK");
        }
    }
}

/// A transaction. A call that is dropped halfway takes the connection with it, and so rolls back.
struct Write(Option<Held>);

impl Write {
    async fn run<T: Send + 'static>(
        &mut self,
        call: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let held = self.0.take().ok_or_else(|| Error::internal("the transaction is over"))?;
        let (rows, held) = blocking(move || Ok((call(&held.0).map_err(unavailable)?, held))).await?;
        self.0 = Some(held);
        Ok(rows)
    }
}

#[async_trait]
impl Session for Write {
    async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        let sql = sql.to_owned();
        self.run(move |connection| dialect::query(connection, &sql, &args)).await
    }

    async fn bulk(&mut self, sql: &'static str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        self.run(move |connection| dialect::bulk(connection, sql, &rows)).await
    }

    async fn append(&mut self, commits: &[&Commit]) -> Result<Vec<(RunId, u64)>> {
        let steps: Vec<_> = commits.iter().filter_map(|commit| steps::Step::of(commit)).collect();
        let mut accepted = self.run(move |connection| steps::advance(connection, steps)).await?;
        let among = |accepted: &[(RunId, u64)], is_wanted| {
            let runs: HashSet<_> = accepted.iter().map(|(run, _)| *run).collect();
            commits
                .iter()
                .copied()
                .filter(|commit| runs.contains(&commit.run) == is_wanted)
                .collect::<Vec<_>>()
        };
        let rest = among(&accepted, false);
        for (sql, rows) in [(ADVANCE, advance_rows(&rest)), (CREATE, create_rows(&rest))] {
            accepted.extend(decode::<(RunId, u64)>(self.bulk(sql, rows).await?)?);
        }
        let commits = among(&accepted, true);
        self.together(SEQUELS.map(|(sql, rows)| (sql, rows(&commits))).into()).await?;
        Ok(accepted)
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.query("COMMIT", Vec::new()).await.map(drop)
    }

    fn is_exclusive(&self) -> bool {
        true
    }
}
