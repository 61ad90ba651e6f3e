//! PostgreSQL: everything in the schema `tollgate`, one statement for a batch of steps, and `NOTIFY` for wake-ups.

mod compound;
mod dialect;
mod pool;
pub(super) mod url;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use dialect::Parameters;
use pool::{ANSWER_WITHIN, Held, Pool, Use};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};
use tollgate_migrations::POSTGRES;

use super::backend::{Backend, Bulk, Session, Transaction};
use super::sql::{Row, Value, args, decode};
use super::{check_format, no_store, unavailable};
use crate::run::Commit;
use crate::{Error, Result, RunId};

const CHANNEL: &str = "tollgate";
/// "Tollgate": the advisory lock under which processes take turns to migrate.
const MIGRATION_LOCK: i64 = 0x546f_6c6c_6761_7465;

pub(super) struct Postgres {
    pool: Arc<Pool>,
    listener: Mutex<Option<PgListener>>,
    /// Sent with each notification, so that this process can pass over its own.
    name: String,
}

impl Postgres {
    /// `shown` is the URL without its password.
    pub async fn open(options: PgConnectOptions, shown: &str, create: bool) -> Result<Self> {
        let pool = Pool::open(options).await.map_err(|error| with_tls_advice(error).about(shown))?;
        let mut first = pool.take(Use::Transaction).await?;
        match format_version(&mut first.connection).await? {
            0 if !create => return Err(no_store(shown)),
            version if version < POSTGRES.len() => migrate(&mut first.connection).await?,
            _ => {}
        }
        first.give_back();
        Ok(Self { pool, listener: None.into(), name: uuid::Uuid::new_v4().to_string() })
    }

    async fn run(&self, sql: &str, parameters: Parameters) -> Result<Vec<Row>> {
        self.run_as(Use::Write, sql, parameters).await
    }

    async fn run_as(&self, purpose: Use, sql: &str, parameters: Parameters) -> Result<Vec<Row>> {
        let mut held = self.pool.take(purpose).await?;
        let rows = held.run(sql, parameters).await?;
        held.give_back();
        Ok(rows)
    }

    async fn listen(&self, listener: &mut Option<PgListener>) -> sqlx::Result<()> {
        let Some(connected) = listener else {
            let own = PgPoolOptions::new().max_connections(1).connect_with(self.pool.options.clone()).await?;
            let mut connected = PgListener::connect_with(&own).await?;
            connected.listen(CHANNEL).await?;
            *listener = Some(connected);
            // Whatever was sent while nobody listened is lost, so assume that something was.
            return Ok(());
        };
        while connected.try_recv().await?.is_some_and(|notice| notice.payload() == self.name) {}
        Ok(())
    }
}

fn with_tls_advice(error: Error) -> Error {
    if !["does not support TLS", "invalid peer certificate"].iter().any(|sign| error.message().contains(sign))
    {
        return error;
    }
    let advice = "name the server's authority with sslrootcert=FILE, or on a network that you trust use sslmode=disable";
    Error::new(error.code(), format_args!("{error}; {advice}"))
}

/// A server's refusal in its own words, without what sqlx wraps them in.
pub(super) fn explain(cause: &(dyn std::error::Error + 'static)) -> String {
    let refusal = cause.downcast_ref().and_then(sqlx::Error::as_database_error);
    refusal.map_or_else(|| cause.to_string(), |refusal| refusal.message().to_owned())
}

async fn format_version(connection: &mut PgConnection) -> Result<usize> {
    let sql =
        "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'tollgate' AND tablename = 'migrations')";
    if !sqlx::query_scalar(sql).fetch_one(&mut *connection).await.map_err(unavailable)? {
        return Ok(0);
    }
    let version = sqlx::query_scalar("SELECT count(*) FROM tollgate.migrations").fetch_one(connection).await;
    check_format(version.map_err(unavailable)?, POSTGRES)
}

async fn migrate(connection: &mut PgConnection) -> Result<()> {
    let mut tx = connection.begin().await.map_err(unavailable)?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)")
        .bind(MIGRATION_LOCK)
        .execute(&mut *tx)
        .await
        .map_err(unavailable)?;
    let version = format_version(&mut tx).await?;
    let encoding: String =
        sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut *tx).await.map_err(unavailable)?;
    if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
        return Err(Error::invalid(format_args!("the database's encoding is {encoding}, and must be UTF8")));
    }
    // A role may own the schema without the right to make one, and `IF NOT EXISTS` would ask for that right.
    let mut script =
        "DO $$ BEGIN IF to_regnamespace('tollgate') IS NULL THEN CREATE SCHEMA tollgate; END IF; END $$;
        CREATE TABLE IF NOT EXISTS tollgate.migrations (version BIGINT PRIMARY KEY);"
            .to_owned();
    for (done, migration) in POSTGRES.iter().enumerate().skip(version) {
        script += &format!("{migration}; INSERT INTO tollgate.migrations VALUES ({});", done + 1);
    }
    sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *tx).await.map_err(unavailable)?;
    tx.commit().await.map_err(unavailable)
}

#[async_trait]
impl Backend for Postgres {
    async fn read(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.run_as(Use::Read, sql, Parameters::of(args)).await
    }

    async fn write(&self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.run(sql, Parameters::of(args)).await
    }

    async fn begin(&self) -> Result<Transaction> {
        let mut held = self.pool.take(Use::Transaction).await?;
        held.run("BEGIN", Parameters::default()).await?;
        Ok(Transaction(Box::new(held)))
    }

    async fn append(&self, commits: &[&Commit]) -> Result<Vec<(RunId, u64)>> {
        let (sql, parameters) = compound::append(commits);
        decode(self.run(&sql, parameters).await?)
    }

    fn is_remote(&self) -> bool {
        true
    }

    async fn announce(&self) {
        let sql = "SELECT count(*) FROM (SELECT pg_notify($1, $2)) AS sent";
        if let Err(error) = self.write(sql, args![CHANNEL, self.name.as_str()]).await {
            tracing::debug!(%error, "could not notify other processes, which will poll");
        }
    }

    async fn changed_elsewhere(&self) {
        let mut listener = self.listener.lock().await;
        // A server that has vanished is as silent as one with nothing to say, so a long silence begins it anew too.
        if !matches!(timeout(ANSWER_WITHIN, self.listen(&mut listener)).await, Ok(Ok(()))) {
            *listener = None;
            sleep(Duration::from_millis(100)).await;
        }
    }
}

#[async_trait]
impl Session for Held {
    async fn query(&mut self, sql: &str, args: Vec<Value>) -> Result<Vec<Row>> {
        self.run(sql, Parameters::of(args)).await
    }

    async fn bulk(&mut self, sql: &'static str, rows: Vec<Vec<Value>>) -> Result<Vec<Row>> {
        let mut parameters = Parameters::default();
        let sql = sql.replace("{rows}", &parameters.add_rows(&rows));
        self.run(&sql, parameters).await
    }

    async fn together(&mut self, statements: Vec<Bulk>) -> Result<()> {
        let (sql, parameters) = compound::together(&statements);
        self.run(&sql, parameters).await.map(drop)
    }

    async fn append(&mut self, commits: &[&Commit]) -> Result<Vec<(RunId, u64)>> {
        let (sql, parameters) = compound::append(commits);
        decode(self.run(&sql, parameters).await?)
    }

    async fn commit(mut self: Box<Self>) -> Result<()> {
        self.run("COMMIT", Parameters::default()).await?;
        self.give_back();
        Ok(())
    }

    fn is_exclusive(&self) -> bool {
        false
    }
}
