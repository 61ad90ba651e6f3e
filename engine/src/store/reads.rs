//! Reading a run's row, journal and mail.

use std::collections::{BTreeSet, HashMap};

use super::Store;
use super::sql::{FromRow, Row, Value, args};
use crate::audit::{Doubt, head_text};
use crate::journal::StoredEntry;
use crate::run::{Mail, RunRow, Summary};
use crate::{Digest, Error, Payload, Result, RunId};

/// How much mail one turn takes, unless steering lies further on.
pub(crate) const MAIL_PAGE: u64 = 1000;

const FEW_ENTRIES: u64 = 64;
const FEW_LETTERS: usize = 8;

/// The columns of a [`RunRow`], between two pieces of SQL.
macro_rules! run_columns {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " id, key, parent, state, route, owner, epoch, crashes, last_seq, head, replay_from, mail_count, ",
            "mail_read, watched, watching, created_at, updated_at, salt, summary ",
            $after
        )
    };
}
pub(crate) use run_columns;

impl FromRow for RunRow {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self {
            id: row.take()?,
            key: row.take()?,
            parent: row.take()?,
            state: row.take()?,
            route: row.take()?,
            owner: row.take()?,
            epoch: row.take()?,
            crashes: row.take()?,
            last_seq: row.take()?,
            head: row.take()?,
            replay_from: row.take()?,
            mail_count: row.take()?,
            mail_read: row.take()?,
            watched: row.take()?,
            watching: row.take()?,
            created_at: row.take()?,
            updated_at: row.take()?,
            salt: row.take()?,
            summary: row.take::<Option<Summary>>()?.unwrap_or_default(),
        })
    }
}

impl FromRow for StoredEntry {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (seq, body, hash, payload, evidence, signature) = row.take()?;
        Ok(Self { seq, body, hash, payload, evidence, signature })
    }
}

pub(super) const ENTRIES: &str =
    "SELECT seq, body, entry_hash, payload, evidence, signature FROM tollgate.events
    WHERE run_id = $1 AND seq >= $2 AND seq <= $3 ORDER BY seq";
pub(super) const LARGE_PAYLOADS: &str =
    "SELECT digest, payload FROM tollgate.evidence WHERE run_id = $1 AND digest = ANY($2)";

impl Store {
    pub(crate) async fn row(&self, run: RunId) -> Result<RunRow> {
        if let Some(row) = self.find_row(run).await? {
            return Ok(row);
        }
        let sql = "SELECT last_seq FROM tollgate.pruned WHERE run_id = $1";
        let why = self.read_one::<u64>(sql, args![run]).await?.map_or("", |_| ": it has been pruned");
        Err(Error::not_found(format_args!("there is no run {run}{why}")))
    }

    pub(crate) async fn find_row(&self, run: RunId) -> Result<Option<RunRow>> {
        Ok(self.glance(run_columns!("SELECT", "FROM tollgate.runs WHERE id = $1"), args![run]).await?.pop())
    }

    pub(crate) async fn row_by_key(&self, workflow: &str, key: &str) -> Result<Option<RunRow>> {
        let sql = run_columns!("SELECT", "FROM tollgate.runs WHERE workflow = $1 AND key = $2");
        Ok(self.glance(sql, args![workflow, key]).await?.pop())
    }

    /// The entries numbered `from` to `to`, with their payloads. A large one is held once however many share it.
    pub(crate) async fn entries(&self, run: RunId, from: u64, to: u64) -> Result<Vec<StoredEntry>> {
        self.page(run, from, to, &mut HashMap::new()).await
    }

    /// The same, adding to the `large` payloads that earlier pages had.
    pub(super) async fn page(
        &self,
        run: RunId,
        from: u64,
        to: u64,
        large: &mut HashMap<Digest, Payload>,
    ) -> Result<Vec<StoredEntry>> {
        let args = args![run, from, to];
        let entries = if to.saturating_sub(from) < FEW_ENTRIES {
            self.glance(ENTRIES, args).await?
        } else {
            self.read(ENTRIES, args).await?
        };
        self.with_large_payloads(run, entries, large).await
    }

    pub(super) async fn with_large_payloads(
        &self,
        run: RunId,
        mut entries: Vec<StoredEntry>,
        large: &mut HashMap<Digest, Payload>,
    ) -> Result<Vec<StoredEntry>> {
        let digests = entries.iter().filter_map(|entry| entry.evidence.as_ref());
        let missing: BTreeSet<_> =
            digests.filter(|digest| !large.contains_key(digest)).map(Digest::as_str).collect();
        if !missing.is_empty() {
            large.extend(
                self.read::<(Digest, Payload)>(LARGE_PAYLOADS, args![run, Value::list(missing)]).await?,
            );
        }
        for entry in entries.iter_mut().filter(|entry| entry.payload.is_none()) {
            entry.payload = entry.evidence.as_ref().and_then(|digest| large.get(digest)).cloned();
        }
        Ok(entries)
    }

    /// The payload of one entry, unless it has none or has been erased. One that has been changed is an error.
    pub(crate) async fn payload(&self, row: &RunRow, seq: u64) -> Result<Option<Payload>> {
        self.entries(row.id, seq, seq).await?.pop().map_or(Ok(None), |entry| entry.checked_payload(&row.salt))
    }

    /// The doubt, if any, about the head of a run that has ended, which is always signed.
    pub(crate) async fn doubt_after_end(&self, row: &RunRow) -> Result<Option<Doubt>> {
        let sql = "SELECT signature FROM tollgate.events WHERE run_id = $1 AND seq = $2";
        let signature: Option<String> = self.read_one(sql, args![row.id, row.last_seq]).await?.flatten();
        let text = head_text(self.id(), row.id, row.last_seq, &row.head);
        Ok(Doubt::new(
            row.last_seq,
            signature.map(|signature| (row.last_seq, self.keys().check(&text, &signature))),
        ))
    }

    /// The next page of unread mail, which always reaches the last pause, cancel or abort.
    pub(crate) async fn mail(&self, run: RunId, read: u64) -> Result<Vec<Mail>> {
        let sql = "SELECT event, payload FROM tollgate.inbox WHERE run_id = $1 AND position > $2
            AND position <= (SELECT CASE WHEN stop_at > $3 THEN stop_at ELSE $3 END FROM tollgate.runs WHERE id = $1)
            ORDER BY position";
        let after = |taken: usize| args![run, read + taken as u64, read + MAIL_PAGE];
        let mut mail = self.glance(&format!("{sql} LIMIT {FEW_LETTERS}"), after(0)).await?;
        if mail.len() == FEW_LETTERS {
            mail.extend(self.read(sql, after(FEW_LETTERS)).await?);
        }
        Ok(mail.into_iter().map(|(event, payload)| Mail { event, payload }).collect())
    }
}
