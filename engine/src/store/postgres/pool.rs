//! Connections. One is used again only after a clean finish: any that fails, times out or is dropped in mid-call is
//! closed, which also rolls back what it was doing. sqlx's own pool would instead spend a round trip on every
//! return, and wait without end for a server that has vanished.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::TryFutureExt;
use sqlx::postgres::{PgConnectOptions, PgDatabaseError, PgSeverity};
use sqlx::{ConnectOptions, Connection, PgConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::dialect::Parameters;
use crate::error::Fate;
use crate::store::sql::Row;
use crate::store::unavailable;
use crate::{Error, Result};

/// How long a call waits for a server that is restarting.
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// A connection that is silent for longer is taken for dead, as after a failover.
pub(super) const ANSWER_WITHIN: Duration = Duration::from_secs(60);
/// A connection that has been idle for longer is tested before it is used.
const FRESH_FOR: Duration = Duration::from_millis(200);

/// Every statement is written to go by an index. Left to itself, the planner would keep for good a scan that it
/// chose while a table was empty. A nested loop also takes a batch's row locks in the batch's order, which is by id.
/// The timeouts free the locks of a process that froze in the middle of a transaction or of a reply.
const SESSION: &str = "
    SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_bitmapscan = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan; SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s'; SET tcp_user_timeout = '10s'; SET tcp_keepalives_idle = 60;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// Each use has its own share of connections, so that no heartbeat waits behind reads or a blocked transaction.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Read,
    Write,
    Transaction,
}

pub(super) struct Pool {
    pub options: PgConnectOptions,
    shares: [Arc<Semaphore>; 3],
    idle: Mutex<Vec<(PgConnection, Instant)>>,
}

/// A connection in use. Dropping it closes it.
pub(super) struct Held {
    pub connection: PgConnection,
    pool: Arc<Pool>,
    _share: OwnedSemaphorePermit,
}

impl Pool {
    /// Connects once, with no retry, and refuses a server that Tollgate cannot work with.
    pub async fn open(options: PgConnectOptions) -> Result<Arc<Self>> {
        let connecting = async { tokio::try_join!(options.connect(), options.connect()) };
        let (mut first, mut second) = within(CONNECT_WITHIN, connecting).await?;
        if !within(CONNECT_WITHIN, have_own_sessions(&mut first, &mut second)).await? {
            return Err(Error::invalid(
                "it is behind a pooler in transaction or statement mode, and Tollgate needs sessions; \
                 connect directly, or set `pool_mode = session` for this user",
            ));
        }
        let mut idle = Vec::new();
        for connection in [first, second] {
            idle.push((within(CONNECT_WITHIN, prepare(connection)).await?, Instant::now()));
        }
        let shares = [4, 4, 3].map(|size| Arc::new(Semaphore::new(size)));
        Ok(Arc::new(Self { options, shares, idle: idle.into() }))
    }

    pub async fn take(self: &Arc<Self>, purpose: Use) -> Result<Held> {
        let began = Instant::now();
        let _share = self.shares[purpose as usize].clone().acquire_owned().await.map_err(unavailable)?;
        loop {
            match within(CONNECT_WITHIN, self.connection()).await {
                Ok(connection) => return Ok(Held { connection, pool: self.clone(), _share }),
                Err(error) if began.elapsed() >= CONNECT_WITHIN => return Err(error),
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn connection(&self) -> sqlx::Result<PgConnection> {
        let last = self.idle().pop();
        if let Some((mut connection, since)) = last {
            if since.elapsed() < FRESH_FOR || within(Duration::from_secs(2), connection.ping()).await.is_ok()
            {
                return Ok(connection);
            }
            self.idle().clear();
        }
        prepare(self.options.connect().await?).await
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(PgConnection, Instant)>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Held {
    pub async fn run(&mut self, sql: &str, parameters: Parameters) -> Result<Vec<Row>> {
        let mut fate = Fate::Unknown;
        let call = parameters.run(&mut self.connection, sql).inspect_err(|error| fate = fate_after(error));
        let rows = within(ANSWER_WITHIN, call).await.map_err(|error| match fate {
            Fate::Unknown => error.about("no answer came").with_fate(fate),
            _ => error.with_fate(fate),
        });
        // Whatever broke this connection has probably broken the others.
        rows.inspect_err(|_| self.pool.idle().clear())
    }

    pub fn give_back(self) {
        self.pool.idle().push((self.connection, Instant::now()));
    }
}

/// A statement is undone only if the server says so. One that is shutting down may have committed it.
fn fate_after(error: &sqlx::Error) -> Fate {
    match error.as_database_error().and_then(|said| said.try_downcast_ref::<PgDatabaseError>()) {
        Some(said) if said.code() == "40P01" => Fate::Deadlocked,
        Some(said) if said.severity() == PgSeverity::Error => Fate::Undone,
        _ => Fate::Unknown,
    }
}

async fn within<T>(limit: Duration, call: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let silence = |_| unavailable(std::io::Error::other("the server does not answer"));
    timeout(limit, call).await.map_err(silence)?.map_err(unavailable)
}

async fn prepare(mut connection: PgConnection) -> sqlx::Result<PgConnection> {
    sqlx::raw_sql(SESSION).execute(&mut connection).await?;
    Ok(connection)
}

/// Whether each connection keeps a server process to itself. If not, our settings would reach other applications'
/// queries, so this comes before them and leaves nothing behind.
async fn have_own_sessions(first: &mut PgConnection, second: &mut PgConnection) -> sqlx::Result<bool> {
    async fn process(connection: &mut PgConnection) -> sqlx::Result<i32> {
        sqlx::Row::try_get(&sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(connection).await?, 0)
    }
    let own = process(first).await?;
    Ok(process(first).await? == own && process(second).await? != own && process(first).await? == own)
}
