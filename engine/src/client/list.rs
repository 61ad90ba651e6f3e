//! Listing runs.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::permission::READ;
use crate::journal::check_name;
use crate::run::RunRow;
use crate::start::check_label;
use crate::store::{Value, args, run_columns};
use crate::{Client, Result, RunId, RunState, Status};

const PAGE: u32 = 500;
/// A label that fewer runs have is quick to read through, whatever else is asked for.
const RARE: u64 = 2000;
pub(super) const OPEN_STATES: [RunState; 6] = {
    use RunState::*;
    [Initialised, InProgress, AwaitingApproval, AwaitingInput, Paused, Blocked]
};

/// Which runs to list. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    /// Those in this state.
    pub state: Option<RunState>,
    /// Only those that have not ended.
    pub open: bool,
    /// Those of this workflow.
    pub workflow: Option<String>,
    /// Those on this version of it. The empty string is the version that has no name.
    pub version: Option<String>,
    /// Those that have all these labels.
    pub labels: Vec<(String, String)>,
    /// The children of this run.
    pub parent: Option<RunId>,
    /// Those among these.
    pub among: Option<HashSet<RunId>>,
    /// Those older than this run, for paging.
    pub before: Option<RunId>,
    /// At most this many.
    pub limit: Option<u32>,
}

/// A `WHERE` clause of fixed phrases, each with one parameter in place of its `?`.
#[derive(Clone, Default)]
pub(crate) struct Conditions {
    phrases: Vec<String>,
    args: Vec<Value>,
}

impl Conditions {
    pub fn add(&mut self, phrase: &'static str, value: Option<impl Into<Value>>) {
        if let Some(value) = value {
            let parameter = self.bind(value);
            self.phrases.push(phrase.replace('?', &parameter));
        }
    }

    pub fn add_name(&mut self, phrase: &'static str, name: Option<&str>) -> Result<()> {
        name.iter()
            .filter(|name| !name.is_empty())
            .try_for_each(|name| check_name("name to look for", name))?;
        self.add(phrase, name);
        Ok(())
    }

    /// Checks each row that is found. A planner would turn `EXISTS` or `IN` into a walk of all who have the label.
    pub fn add_labels(&mut self, run: &'static str, labels: &[(String, String)]) -> Result<()> {
        for (key, value) in labels {
            check_label(key, value)?;
            let (key, value) = (self.bind(key.as_str()), self.bind(value.as_str()));
            self.phrases.push(format!(
                "(SELECT l.value FROM tollgate.labels l WHERE l.run_id = {run} AND l.key = {key}) = {value}"
            ));
        }
        Ok(())
    }

    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.args.push(value.into());
        format!("${}", self.args.len())
    }

    pub fn finish(mut self, select: &str, order: &'static str, limit: u32) -> (String, Vec<Value>) {
        let limit = self.bind(limit);
        self.phrases.push("TRUE".into());
        (format!("{select} WHERE {} ORDER BY {order} LIMIT {limit}", self.phrases.join(" AND ")), self.args)
    }
}

impl Client {
    /// The statuses of runs, newest first.
    pub async fn runs(&self, filter: &RunFilter) -> Result<Vec<Status>> {
        let (mut filter, mut found) = (filter.clone(), Vec::new());
        let limit = filter.limit.unwrap_or(u32::MAX) as usize;
        // A status is dear for a run that awaits many, so those that cannot match are left out before that.
        let elsewhere = match filter.state {
            Some(RunState::InProgress) => self.behind_gates().await?,
            _ => HashSet::new(),
        };
        let among = filter.among.take();
        let count = (PAGE as usize).min(limit.saturating_add(elsewhere.len())) as u32;
        let count = if among.is_some() { PAGE } else { count };
        while found.len() < limit {
            let mut rows = self.rows(&filter, count).await?;
            let Some(last) = rows.last() else { break };
            filter.before = Some(last.id);
            let is_last_page = rows.len() < count as usize;
            rows.retain(|row| {
                !elsewhere.contains(&row.id) && among.as_ref().is_none_or(|it| it.contains(&row.id))
            });
            let statuses = self.statuses(&rows).await?;
            found.extend(
                statuses.into_iter().filter(|status| filter.state.is_none_or(|state| state == status.state)),
            );
            if is_last_page {
                break;
            }
        }
        found.truncate(limit);
        Ok(found)
    }

    /// The next rows that may match. This chooses the index to walk, since a planner knows nothing of how rare a
    /// label or a state is. Writing `|| ''` after a column keeps it off that column's index. Naming one
    /// value as a list, and ordering by its column, keeps the walk on that index where all other runs are alike.
    pub(crate) async fn rows(&self, filter: &RunFilter, count: u32) -> Result<Vec<RunRow>> {
        let store = self.allowed(READ)?;
        let states: Vec<_> = (RunState::ALL.iter().copied())
            .filter(|state| filter.state.is_none_or(|wanted| wanted == *state))
            .filter(|state| !filter.open || OPEN_STATES.contains(state))
            .collect();
        let mut shared = Conditions::default();
        shared.add_name("workflow || '' = ?", filter.workflow.as_deref())?;
        shared.add_name("version = ?", filter.version.as_deref())?;
        shared.add_labels("runs.id", &filter.labels)?;
        let is_wide = filter.workflow.is_none() && states.contains(&RunState::Complete);
        let label = self.rarest(&filter.labels).await?.filter(|(_, runs)| *runs < RARE || is_wide);
        let in_states = match filter.state {
            Some(RunState::AwaitingApproval) => "(state || '' = ANY(?) OR watching)",
            Some(RunState::InProgress) => "(state || '' = ANY(?) OR mail_count > mail_read)",
            _ => "state || '' = ANY(?)",
        };

        if let (None, Some(((key, value), _))) = (filter.parent, label) {
            shared.add("label = ?", Some(key.as_str()));
            shared.add("labelled_as = ?", Some(value.as_str()));
            shared.add("id = labelled AND ?", Some(true));
            shared.add("labelled < ?", filter.before);
            shared.add(in_states, Some(Value::list(&states)));
            let select = run_columns!(
                "SELECT",
                "FROM (SELECT run_id AS labelled, key AS label, value AS labelled_as FROM tollgate.labels) AS led
                CROSS JOIN tollgate.runs"
            );
            let (sql, args) = shared.finish(select, "labelled DESC", count);
            return store.read(&sql, args).await;
        }
        shared.add("id < ?", filter.before);
        let sources = if filter.parent.is_some() || (is_wide && states.len() > 1) {
            shared.add("parent = ANY(?)", filter.parent.map(|parent| Value::list([parent])));
            shared.add(in_states, Some(Value::list(&states)));
            vec![(shared, if filter.parent.is_some() { "parent DESC, id DESC" } else { "id DESC" })]
        } else {
            self.by_state(filter, &states, &shared).await?
        };
        let mut rows = Vec::<RunRow>::new();
        for (conditions, order) in sources {
            let (sql, args) = conditions.finish(run_columns!("SELECT", "FROM tollgate.runs"), order, count);
            rows.extend(store.read::<RunRow>(&sql, args).await?);
        }
        rows.sort_by_key(|row| Reverse(row.id));
        rows.dedup_by_key(|row| row.id);
        rows.truncate(count as usize);
        Ok(rows)
    }

    /// One index serves states and workflows alike, so that a start pays for no second one. It is in order within
    /// each pair of them. A state that is derived has a further source. Each comes with its order.
    async fn by_state(
        &self,
        filter: &RunFilter,
        states: &[RunState],
        shared: &Conditions,
    ) -> Result<Vec<(Conditions, &'static str)>> {
        let hops = "WITH RECURSIVE hop (name) AS (SELECT min(workflow) FROM tollgate.runs WHERE state = $1
                UNION ALL SELECT (SELECT min(workflow) FROM tollgate.runs WHERE state = $1 AND workflow > name)
                FROM hop WHERE name IS NOT NULL)
            SELECT name FROM hop WHERE name IS NOT NULL";
        let mut sources = Vec::new();
        for &state in states {
            let workflows = match &filter.workflow {
                Some(workflow) => vec![workflow.clone()],
                None => self.store().read(hops, args![state]).await?,
            };
            for workflow in workflows {
                let (source, _) = sources.push_mut((shared.clone(), "state DESC, id DESC"));
                source.add("state = ANY(?)", Some(Value::list([state])));
                source.add("workflow = ?", Some(workflow));
            }
        }
        let derived = match filter.state {
            Some(RunState::AwaitingApproval) => "watching AND ?",
            Some(RunState::InProgress) => "id IN (SELECT run_id FROM tollgate.inbox) AND ?",
            _ => return Ok(sources),
        };
        sources.push_mut((shared.clone(), "id DESC")).0.add(derived, Some(true));
        Ok(sources)
    }

    /// The label that the fewest runs have, and how many that is, up to [`RARE`].
    async fn rarest<'a>(
        &self,
        labels: &'a [(String, String)],
    ) -> Result<Option<(&'a (String, String), u64)>> {
        let sql = "SELECT count(*) FROM (SELECT 1 FROM tollgate.labels WHERE key = $1 AND value = $2 LIMIT $3) AS counted";
        let mut counted = Vec::new();
        for label in labels {
            counted.push((
                label,
                self.store().read_one(sql, args![&*label.0, &*label.1, RARE]).await?.unwrap_or(0),
            ));
        }
        Ok(counted.into_iter().min_by_key(|(_, runs)| *runs))
    }
}
