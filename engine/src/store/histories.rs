//! Reading what replay needs: a long run's entries a page at a time, and many short runs' in one statement.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use tokio::sync::OnceCell;

use super::Store;
use super::sql::{Value, args};
use crate::audit::standing;
use crate::journal::StoredEntry;
use crate::run::{History, RunRow};
use crate::{Result, RunId};

const PAGE: u64 = 512;
/// The most entries of a run that shares a statement with others.
const SHORT: u64 = 16;

type Journals = HashMap<RunId, Vec<StoredEntry>>;

/// Runs that are about to be replayed. Whoever first asks for a short one reads all the short ones.
#[derive(Default)]
pub(crate) struct Histories {
    short: Vec<RunId>,
    journals: OnceCell<Mutex<Journals>>,
}

impl Histories {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a RunRow>) -> Self {
        let short = rows.into_iter().filter(|row| row.last_seq <= SHORT && row.replay_from == 1);
        Self { short: short.map(|row| row.id).collect(), journals: OnceCell::new() }
    }

    /// The same as [`Store::history`].
    pub async fn take(&self, store: &Store, row: RunRow) -> Result<History> {
        let Some(mut entries) = self.entries(store, row.id).await else { return store.history(row).await };
        entries.retain(|entry| entry.seq <= row.last_seq);
        let entries = store.with_large_payloads(row.id, entries, &mut HashMap::new()).await?;
        let signed = last_signed(&entries);
        Ok(store.judged(History::new(row, entries), signed))
    }

    /// If the shared read fails, each run reads its own, so that a damaged one holds up no other.
    async fn entries(&self, store: &Store, run: RunId) -> Option<Vec<StoredEntry>> {
        if self.short.len() < 2 || !self.short.contains(&run) {
            return None;
        }
        let journals = self.journals.get_or_init(async || self.read(store).await.unwrap_or_default()).await;
        journals.lock().unwrap_or_else(PoisonError::into_inner).remove(&run)
    }

    async fn read(&self, store: &Store) -> Result<Mutex<Journals>> {
        let sql = "SELECT run_id, seq, body, entry_hash, payload, evidence, signature FROM tollgate.events
            WHERE run_id = ANY($1) AND seq >= 1 AND seq <= $2 ORDER BY run_id, seq";
        let mut journals = Journals::new();
        for (run, entry) in store.read(sql, args![Value::list(&self.short), SHORT]).await? {
            journals.entry(run).or_default().push(entry);
        }
        Ok(journals.into())
    }
}

impl Store {
    /// All that replay needs, as of `row`. Each page is checked while the database reads the next.
    pub(crate) async fn history(&self, row: RunRow) -> Result<History> {
        let (run, from, last) = (row.id, row.replay_from.saturating_sub(1).max(1), row.last_seq);
        let (mut history, mut large, mut signed) = (History::new(row, []), HashMap::new(), None);
        let spans = (from..=last).step_by(PAGE as usize).map(|at| (at, last.min(at + PAGE - 1)));
        let mut page = Vec::new();
        for (from, to) in (from > 1).then_some((1, 1)).into_iter().chain(spans) {
            let next = self.page(run, from, to, &mut large);
            page = futures::join!(next, async { history.extend(page) }).0?;
            signed = last_signed(&page).or(signed);
            if page.is_empty() {
                break;
            }
        }
        history.extend(page);
        Ok(self.judged(history, signed))
    }

    fn judged(&self, mut history: History, last_signed: Option<StoredEntry>) -> History {
        history.signed =
            last_signed.and_then(|entry| standing(self.keys(), self.id(), history.row.id, &entry));
        history
    }
}

fn last_signed(entries: &[StoredEntry]) -> Option<StoredEntry> {
    entries.iter().rfind(|entry| entry.signature.is_some()).cloned()
}
