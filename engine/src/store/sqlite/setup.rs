//! Opening a connection, and bringing a file up to this build's format.

use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use tollgate_migrations::SQLITE;

use super::files::Files;
use crate::store::{check_format, no_store, unavailable};
use crate::{Error, Result};

/// "Toll", in the file's header. It tells our files from other programs'.
const APPLICATION_ID: i64 = 0x546f_6c6c;
/// Larger pages make a full batch cheaper to write, and a lone step dearer.
const LAYOUT: &str = "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL";

/// The writing connection to the store at `path`.
pub(super) fn open(path: &Path, create: bool) -> Result<(Connection, Files)> {
    let at_path = |error: std::io::Error| unavailable(error).about(path.display());
    if create {
        Files::create(path).map_err(at_path)?;
    } else if !path.exists() {
        return Err(no_store(path.display()));
    }
    let files = Files::find(path).map_err(at_path)?;
    let writer =
        connect(&files.database, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(|e| e.about(path.display()))?;
    match format_version(&writer) {
        Ok(version) if version == SQLITE.len() => {}
        Ok(0) if !create => return Err(no_store(path.display())),
        // Another process may be halfway through setting the file up.
        _ => {
            let _turn = files.lock_setup().map_err(at_path)?;
            migrate(&writer).map_err(|error| error.about(path.display()))?;
        }
    }
    let settings = "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA cache_size = -4096;
        PRAGMA journal_size_limit = 67108864";
    writer.execute_batch(settings).map_err(unavailable)?;
    Ok((writer, files))
}

pub(super) fn in_memory() -> Result<Connection> {
    let writer = connect(Path::new(":memory:"), OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    migrate(&writer).map(|()| writer)
}

pub(super) fn connect(path: &Path, access: OpenFlags) -> Result<Connection> {
    let mut connection =
        Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX).map_err(unavailable)?;
    connection.set_prepared_statement_cache_capacity(400);
    connection.busy_handler(Some(wait_for_lock)).map_err(unavailable)?;
    // Or else a statement with a bound `LIMIT` is parsed and planned again each time that it runs.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(unavailable)?;
    connection.execute_batch("PRAGMA temp_store = MEMORY").map_err(unavailable)?;
    Ok(connection)
}

/// SQLite's own handler backs off to a tenth of a second, and so hardly ever finds a busy worker's lock free.
/// This one looks often, for about half a minute.
fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(Duration::from_micros(if tries < 2000 { 100 } else { 1000 }));
    tries < 30_000
}

fn format_version(connection: &Connection) -> Result<usize> {
    let sql =
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    match connection.query_row(sql, [], |row| <(i64, i64, i64)>::try_from(row)).map_err(unavailable)? {
        (APPLICATION_ID, version, _) => check_format(version, SQLITE),
        (0, 0, 0) => Ok(0),
        _ => Err(Error::invalid("that is another program's database, not a Tollgate store")),
    }
}

fn migrate(connection: &Connection) -> Result<()> {
    for (done, migration) in SQLITE.iter().enumerate().skip(format_version(connection)?) {
        let header = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {}", done + 1);
        let script = format!("{LAYOUT}; BEGIN IMMEDIATE; {migration}; {header}; COMMIT");
        connection.execute_batch(&script).map_err(unavailable)?;
    }
    Ok(())
}
