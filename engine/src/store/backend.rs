//! All that a database must provide. Everything above this trait is shared.
//!
//! Shared SQL is written for PostgreSQL, in the subset that SQLite understands once its backend has replaced a few
//! fixed phrases. A bulk statement reads its input from `{rows}`, which each backend fills in its own fastest way.

use std::path::Path;

use async_trait::async_trait;

use super::sql::{FromRow, Row, Value, decode};
use crate::run::Commit;
use crate::{Error, Result, RunId, WorkerId};

#[async_trait]
pub(crate) trait Backend: Send + Sync {
    /// One statement that writes nothing.
    async fn read(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>>;

    /// A [`read`](Self::read) of a few rows, by an index.
    async fn glance(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.read(sql, args).await
    }

    /// One statement that is a transaction by itself.
    async fn write(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>>;

    /// A [`write`](Self::write) that may be lost, with all that follows it, by a fault that also ends this process.
    async fn jot(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.write(sql, args).await
    }

    /// A transaction. It is synced before its commit returns, and rolled back if it is dropped.
    async fn begin(&self) -> Result<Transaction>;

    /// Writes commits that have no effects, atomically. Gives the runs that were accepted, with their mail counts.
    async fn append(&self, commits: &[&Commit]) -> Result<Vec<(RunId, u64)>> {
        let mut tx = self.begin().await?;
        let accepted = tx.append(commits).await?;
        tx.commit().await?;
        Ok(accepted)
    }

    /// Whether it is a server, whose calls block no thread and can overlap.
    fn is_remote(&self) -> bool {
        false
    }

    /// Writes a consistent copy of the whole store to a new file.
    async fn backup(&self, _to: &Path) -> Result<()> {
        Err(Error::invalid("back a PostgreSQL store up with `pg_dump --schema tollgate`"))
    }

    /// Fails if the store's files are damaged, where that can be told from here.
    async fn check_files(&self) -> Result<()> {
        Ok(())
    }

    /// Gets deleted bytes out of the store's files, and returns whether it could.
    async fn scrub(&self) -> Result<bool> {
        Ok(false)
    }

    /// Tells other processes that something has changed. Best effort: they also poll.
    async fn announce(&self) {}

    /// Resolves when another process may have changed something.
    async fn changed_elsewhere(&self);

    /// Marks a worker as alive for as long as the returned value, or its process, exists.
    fn mark_alive(&self, _worker: WorkerId) -> Result<Box<dyn Send + Sync>> {
        Ok(Box::new(()))
    }

    /// Whether a worker is known to be dead, though its lease has not run out.
    fn is_dead(&self, _worker: WorkerId) -> bool {
        false
    }
}

/// A bulk statement with its rows.
pub(crate) type Bulk = (&'static str, Vec<Vec<Value>>);

#[async_trait]
pub(crate) trait Session: Send {
    async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>>;

    /// Runs `sql` with `rows` in place of `{rows}`. It may be run on them in parts. A server is never given none.
    async fn bulk(&mut self, sql: &'static str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>>;

    /// Runs bulk statements that change different tables, and of which none reads what another writes.
    async fn together(&mut self, statements: Vec<Bulk>) -> Result<()> {
        for (sql, rows) in statements {
            self.bulk(sql, rows).await?;
        }
        Ok(())
    }

    /// Writes the rows and entries of those commits that are accepted, and gives their runs with their mail counts.
    async fn append(&mut self, commits: &[&Commit]) -> Result<Vec<(RunId, u64)>>;

    async fn commit(self: Box<Self>) -> Result<()>;

    /// Whether this is the store's only writer, so that no row needs a lock.
    fn is_exclusive(&self) -> bool;
}

/// A write transaction. To avoid deadlock, lock limits first, then runs in order of id, then gates.
pub(crate) struct Transaction(pub Box<dyn Session>);

impl Transaction {
    pub async fn query<T: FromRow>(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<T>> {
        decode(self.0.query(sql, args).await?)
    }

    pub async fn execute(&mut self, sql: &str, args: Vec<Value>) -> Result<()> {
        self.0.query(sql, args).await.map(drop)
    }

    pub async fn bulk_query<T: FromRow>(
        &mut self,
        sql: &'static str,
        rows: Vec<Vec<Value>>,
    ) -> Result<Vec<T>> {
        if rows.is_empty() { Ok(Vec::new()) } else { decode(self.0.bulk(sql, rows).await?) }
    }

    pub async fn bulk(&mut self, sql: &'static str, rows: Vec<Vec<Value>>) -> Result<()> {
        self.bulk_query::<i64>(sql, rows).await.map(drop)
    }

    pub async fn together(&mut self, statements: impl IntoIterator<Item = Bulk>) -> Result<()> {
        let statements: Vec<_> = statements.into_iter().filter(|(_, rows)| !rows.is_empty()).collect();
        if statements.is_empty() { Ok(()) } else { self.0.together(statements).await }
    }

    pub async fn append(&mut self, commits: &[&Commit]) -> Result<Vec<(RunId, u64)>> {
        if commits.is_empty() { Ok(Vec::new()) } else { self.0.append(commits).await }
    }

    pub async fn lock_runs(&mut self, runs: impl IntoIterator<Item = RunId>) -> Result<()> {
        if self.is_exclusive() {
            return Ok(());
        }
        let sql = "SELECT count(*) FROM (SELECT 1 FROM tollgate.runs WHERE id = ANY($1) ORDER BY id FOR UPDATE) AS locked";
        self.execute(sql, vec![Value::list(runs)]).await
    }

    pub fn is_exclusive(&self) -> bool {
        self.0.is_exclusive()
    }

    pub async fn commit(self) -> Result<()> {
        self.0.commit().await
    }
}
