//! Reading the timelines of a run and its descendants as one.

use std::collections::HashMap;

use crate::store::Value;
use crate::{Client, Result, RunId, Timeline, TimelineEntry};

const PAGE: usize = 5000;
const RUNS_AT_ONCE: usize = 200;

/// Reads the timelines of a run's [family](Client::family) a page at a time, and takes in runs as they join it.
pub struct FamilyTimeline {
    client: Client,
    root: RunId,
    readers: HashMap<RunId, Timeline>,
    /// The runs that had unread entries at the last look, oldest last, each with the number of its last entry.
    behind: Vec<(RunId, u64)>,
}

impl FamilyTimeline {
    /// The next entries, each run's in order and each page by time. Empty if there are no more for now.
    pub async fn next_page(&mut self) -> Result<Vec<(RunId, TimelineEntry)>> {
        if self.behind.is_empty() {
            self.behind = self.unread().await?;
        }
        let mut page = Vec::new();
        while page.len() < PAGE
            && let Some(&(oldest, _)) = self.behind.last()
        {
            // Runs that have been read equally far share a statement.
            let after = self.readers[&oldest].after;
            let runs = self.behind.iter().rev().map(|(run, _)| *run).take(RUNS_AT_ONCE);
            let runs: Vec<_> = runs.take_while(|run| self.readers[run].after == after).collect();
            let entries = self.client.entries_after(&runs, after).await?;
            for (run, stored) in &entries {
                page.push((*run, self.reader(*run).take(stored)?));
            }
            let mut group = self.behind.split_off(self.behind.len() - runs.len());
            group.retain(|(run, last_seq)| !entries.is_empty() && self.readers[run].after < *last_seq);
            self.behind.extend(group);
        }
        page.sort_by_key(|(_, entry)| entry.ts);
        Ok(page)
    }

    async fn unread(&mut self) -> Result<Vec<(RunId, u64)>> {
        // A run that was only watched leaves the family as it ends, and its last entries are still wanted.
        for run in self.client.family(self.root).await? {
            self.reader(run);
        }
        let sql = "SELECT id, last_seq FROM tollgate.runs WHERE id = ANY($1) ORDER BY id DESC";
        let mut ends: Vec<(RunId, u64)> =
            self.client.store().read(sql, vec![Value::list(self.readers.keys())]).await?;
        ends.retain(|(run, last_seq)| self.readers[run].after < *last_seq);
        Ok(ends)
    }

    fn reader(&mut self, run: RunId) -> &mut Timeline {
        self.readers.entry(run).or_insert_with(|| Timeline::new(&self.client, run, 0))
    }
}

impl Client {
    /// A reader of the timelines of a run, its descendants and the runs that they watch.
    pub fn family_timeline(&self, run: RunId) -> FamilyTimeline {
        FamilyTimeline { client: self.clone(), root: run, readers: HashMap::new(), behind: Vec::new() }
    }
}
