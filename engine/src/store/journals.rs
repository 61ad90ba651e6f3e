//! Reading many whole journals in few statements and bounded memory.

use std::collections::HashMap;

use super::Store;
use super::reads::{LARGE_PAYLOADS, run_columns};
use super::sql::{Value, args};
use crate::audit::{Head, Listed, Part, Records};
use crate::journal::StoredEntry;
use crate::run::RunRow;
use crate::{Digest, Payload, RecordId, Result, RunId};

/// About how many entries are in memory at once. Short runs share a statement, and a long one takes several.
const PAGE: u64 = 2000;

/// With each entry, its run's last sequence number as it is now.
const ENTRIES: &str = "SELECT r.id, r.last_seq, seq, body, entry_hash, payload, evidence, signature
    FROM tollgate.runs r JOIN tollgate.events ON run_id = r.id
    WHERE r.id = ANY($1) AND seq >= $2 AND seq < $3 ORDER BY r.id, seq";

impl Store {
    /// Gives `take` each run's head, and then its entries. `rows` are in order of id. An entry that was added after
    /// its row was read is left out, and one that lies past even the run's present end is not.
    pub(crate) async fn journals(
        &self,
        mut rows: &[RunRow],
        mut take: impl FnMut(Part) -> Result<()>,
    ) -> Result<()> {
        while let [first, ..] = rows {
            let mut total = 0u64;
            let fits = |row: &&RunRow| {
                total = total.saturating_add(row.last_seq);
                total <= PAGE
            };
            let group;
            (group, rows) = rows.split_at(rows.iter().take_while(fits).count().max(1));
            let (mut from, mut is_more) = (0, true);
            while is_more {
                let to = if from + PAGE >= first.last_seq { u64::MAX } else { from + PAGE };
                let ids = Value::list(group.iter().map(|row| row.id));
                let page: Vec<(RunId, u64, StoredEntry)> = self.read(ENTRIES, args![ids, from, to]).await?;
                is_more = to < u64::MAX && !page.is_empty();
                let mut page = page.into_iter().peekable();
                for row in group {
                    if from == 0 {
                        take(Part::Run(Head::of(row)))?;
                    }
                    let mut large = None;
                    while let Some((_, end, mut entry)) = page.next_if(|(run, ..)| *run == row.id) {
                        if entry.seq <= row.last_seq || entry.seq > end {
                            self.fill_in(row.id, &mut entry, &mut large).await?;
                            take(Part::Entry(entry))?;
                        }
                    }
                }
                from = to;
            }
        }
        Ok(())
    }

    /// Fetches an entry's large payload. Only the `last` one is kept, for the entries that share it.
    async fn fill_in(
        &self,
        run: RunId,
        entry: &mut StoredEntry,
        last: &mut Option<(Digest, Payload)>,
    ) -> Result<()> {
        let Some(digest) = entry.evidence.as_ref().filter(|_| entry.payload.is_none()) else { return Ok(()) };
        if last.as_ref().is_none_or(|(last, _)| last != digest) {
            *last = self.read_one(LARGE_PAYLOADS, args![run, Value::list([digest])]).await?;
        }
        entry.payload = last.as_ref().map(|(_, payload)| payload.clone());
        Ok(())
    }

    /// How the records of some runs are listed.
    pub(crate) async fn listed_records(&self, rows: &[RunRow]) -> Result<HashMap<RunId, Records>> {
        let sql = "SELECT run_id, id, kind, status, r.seq, d.seq FROM tollgate.records r
            LEFT JOIN tollgate.decisions d ON record_id = id WHERE run_id = ANY($1) ORDER BY d.seq";
        let found: Vec<(RunId, RecordId, String, String, u64, Option<u64>)> =
            self.read(sql, args![Value::list(rows.iter().map(|row| row.id))]).await?;
        let mut runs = HashMap::<RunId, Records>::new();
        for (run, record, kind, status, filed, decided) in found {
            let listed = Listed { kind, status, entries: vec![filed] };
            runs.entry(run).or_default().entry(record).or_insert(listed).entries.extend(decided);
        }
        Ok(runs)
    }

    /// The next thousand runs, in order of id.
    pub(crate) async fn rows_after(&self, after: Option<RunId>) -> Result<Vec<RunRow>> {
        let sql = run_columns!("SELECT", "FROM tollgate.runs WHERE id > $1 ORDER BY id LIMIT 1000");
        self.read(sql, args![after.map_or_default(|run| run.to_string())]).await
    }

    /// These runs and all their descendants, in order of id.
    pub(crate) async fn families(&self, roots: impl IntoIterator<Item = RunId>) -> Result<Vec<RunRow>> {
        let sql = run_columns!(
            "WITH RECURSIVE family (member) AS (SELECT id FROM tollgate.runs WHERE id = ANY($1)
                UNION SELECT r.id FROM family JOIN tollgate.runs r ON r.parent = member) SELECT",
            "FROM tollgate.runs WHERE id IN (SELECT member FROM family) ORDER BY id"
        );
        self.read(sql, args![Value::list(roots)]).await
    }
}
