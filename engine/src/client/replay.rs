//! Replaying runs on this build, with no effects and no writes.

use std::collections::HashSet;
use std::future::ready;

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;

use super::permission::EVIDENCE;
use super::sweep::sweep;
use crate::run::{History, Machine, RunRow};
use crate::store::Histories;
use crate::{Client, Error, ErrorCode, Fault, Registry, Result, RunFilter, RunId, workflow};

const RUNS_AT_ONCE: usize = 100;

/// Whether this build could carry some runs on.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ReplayReport {
    /// Whether all of them replay.
    pub ok: bool,
    /// How many were replayed.
    pub runs: u64,
    /// Those that do not replay, each with the step and the line where it diverges.
    pub faults: Vec<Fault>,
    /// Those that took the old side of a patch, and so still need it.
    pub old_branches: Vec<OldBranch>,
}

/// A run that needs the old side of a patch.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct OldBranch {
    /// The run.
    pub run_id: RunId,
    /// The patch.
    pub patch: String,
}

impl ReplayReport {
    pub(crate) fn empty() -> Self {
        Self { ok: true, runs: 0, faults: Vec::new(), old_branches: Vec::new() }
    }

    fn and(mut self, other: Self) -> Self {
        self.faults.extend(other.faults);
        self.old_branches.extend(other.old_branches);
        Self { ok: self.ok && other.ok, runs: self.runs + other.runs, ..self }
    }

    /// Replays one more run.
    pub(crate) fn with(mut self, history: History, registry: &Registry) -> Self {
        let (run_id, kind, is_erased) =
            (history.row.id, history.row.route.kind.clone(), history.row.salt.is_empty());
        let missing = |what| {
            Some(Error::new(ErrorCode::RuntimeUpdating, format_args!("this build does not have {what}")))
        };
        let machine = Machine::load(history, (!is_erased).then_some(registry), None, 0);
        let fault = match machine.fault() {
            Some(workflow::Fault::Blocked(error)) => Some(error.clone()),
            Some(workflow::Fault::Lacks(patch)) => missing(format!("the patch {patch}")),
            None if is_erased => Some(Error::not_found("its payloads have been erased")),
            None if !machine.has_code() => missing(format!("the workflow {kind}")),
            None => None,
        };
        self.faults.extend(fault.map(|error| Fault::new(run_id, None, &error)));
        self.old_branches.extend(machine.old_branches().into_iter().map(|patch| OldBranch { run_id, patch }));
        Self { ok: self.faults.is_empty(), runs: self.runs + 1, ..self }
    }
}

impl Client {
    /// Replays a run on this client's [registry](Self::with_registry).
    pub async fn replay(&self, run: RunId) -> Result<ReplayReport> {
        self.clone().replay_rows(vec![self.allowed(EVIDENCE)?.row(run).await?]).await
    }

    /// Replays every open run, so that a deploy that would strand one can be stopped.
    pub async fn replay_open(&self) -> Result<ReplayReport> {
        self.actor().require(EVIDENCE)?;
        let page = |before| async move {
            self.rows(&RunFilter { open: true, before, ..RunFilter::default() }, 1000).await
        };
        let pages = sweep(page, |rows| self.clone().replay_rows(rows));
        pages.try_fold(ReplayReport::empty(), |all, page| ready(Ok(all.and(page)))).await
    }

    /// The open runs that still need the old branch of a patch. An empty answer is a licence to delete code, so it
    /// is given only if every open run replays.
    pub async fn on_old_branch(&self, patch: &str) -> Result<HashSet<RunId>> {
        let ReplayReport { faults, old_branches, .. } = self.replay_open().await?;
        if let Some(fault) = faults.first() {
            let count = faults.len();
            return Err(Error::new(
                fault.code,
                format_args!(
                    "this build cannot replay {count} of the open runs, so it cannot tell; `tollgate replay --open` says why"
                ),
            ));
        }
        Ok(old_branches.iter().filter(|old| old.patch == patch).map(|old| old.run_id).collect())
    }

    async fn replay_rows(self, rows: Vec<RunRow>) -> Result<ReplayReport> {
        let registry = self
            .0
            .registry
            .as_ref()
            .ok_or_else(|| Error::invalid("replay needs code: use `Client::with_registry`"))?;
        let mut report = ReplayReport::empty();
        for rows in rows.chunks(RUNS_AT_ONCE) {
            let some = Histories::of(rows);
            let histories = stream::iter(rows.to_vec()).map(|row| some.take(self.store(), row)).buffered(4);
            report = histories
                .try_fold(report, |report, history| ready(Ok(report.with(history, registry))))
                .await?;
        }
        Ok(report)
    }
}
