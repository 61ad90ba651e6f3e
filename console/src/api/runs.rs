//! Starting, listing and reading runs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tollgate_engine::{
    Error, ErrorCode, Lane, Payload, Registry, Restart, RunFilter, RunId, RunState, Start, Status, Timestamp,
    WorkerInfo, WorkflowInfo, parse_duration,
};

use super::LONGEST_WAIT;
use super::input::{Body, Filter, Id, Key, Labels, Paging};
use super::output::{Json, Page, Started};
use crate::caller::Caller;
use crate::problem::Result;

pub(super) async fn list_workflows(caller: Caller, (): ()) -> Result<Json<Vec<WorkflowInfo>>> {
    Ok(Json(caller.code().map_or_default(Registry::workflows)))
}

pub(super) async fn list_workers(caller: Caller, (): ()) -> Result<Json<Vec<WorkerInfo>>> {
    Ok(Json(caller.workers().await?))
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Which {
    /// Those in this state.
    state: Option<RunState>,
    /// Only those that have not ended.
    #[serde(default)]
    open: bool,
    /// Those of this workflow.
    workflow: Option<String>,
    /// Those on this version of it.
    version: Option<String>,
    /// The children of this run.
    parent: Option<RunId>,
    /// The open runs that still need the old branch of this patch. It needs the permission to read evidence.
    old_branch: Option<String>,
}

impl Which {
    pub async fn filter(self, caller: &Caller) -> Result<RunFilter> {
        let Self { state, open, workflow, version, parent, old_branch } = self;
        let among = match old_branch {
            Some(patch) => {
                let _place = caller.place()?;
                Some(caller.on_old_branch(&patch).await?)
            }
            None => None,
        };
        Ok(RunFilter {
            state,
            open: open || among.is_some(),
            workflow,
            version,
            parent,
            among,
            ..RunFilter::default()
        })
    }
}

pub(super) async fn list_runs(
    caller: Caller,
    (Filter(which), Labels(labels), page): (Filter<Which>, Labels, Paging<RunId>),
) -> Result<Json<Page<Status>>> {
    let filter = RunFilter {
        labels,
        before: page.cursor,
        limit: Some(page.limit + 1),
        ..which.filter(&caller).await?
    };
    Ok(Page::of(caller.runs(&filter).await?, page.limit, |status| status.run_id))
}

pub(super) async fn list_family(
    caller: Caller,
    (Id(run), page): (Id<RunId>, Paging<RunId>),
) -> Result<Json<Page<RunId>>> {
    Ok(Page::out_of(caller.family(run).await?, &page, |run| *run))
}

/// A run to start.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewRun {
    pub workflow: String,
    /// It must fit the workflow's input schema.
    #[serde(default)]
    pub input: Payload,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    /// The queue whose workers take it.
    queue: Option<String>,
    lane: Option<Lane>,
    /// Within a lane, higher goes first.
    priority: Option<i32>,
    /// Begin no earlier than this.
    at: Option<Timestamp>,
    /// Begin after this long, such as `90s` or `2h30m`.
    delay: Option<String>,
    /// The most working time.
    timeout: Option<String>,
    /// Make a new run if the one that holds the key failed, was aborted or timed out.
    #[serde(default)]
    retry_failed: bool,
}

impl NewRun {
    pub fn options(&self, key: Option<String>) -> Result<Start> {
        let restart = if self.retry_failed { Restart::IfUnsuccessful } else { Restart::Never };
        let start = self
            .labels
            .iter()
            .fold(Start::new().restart(restart), |start, (key, value)| start.label(key, value));
        let start = key.into_iter().fold(start, Start::key);
        let start = self.queue.iter().fold(start, Start::queue);
        let start = self.lane.into_iter().fold(start, Start::lane);
        let start = self.priority.into_iter().fold(start, Start::priority);
        let start = self.at.into_iter().fold(start, Start::at);
        let duration = |text: &Option<String>| text.as_deref().map(parse_duration).transpose();
        let start = duration(&self.delay)?.into_iter().fold(start, Start::after);
        Ok(duration(&self.timeout)?.into_iter().fold(start, Start::timeout))
    }
}

pub(super) async fn start_run(caller: Caller, (Key(key), Body(run)): (Key, Body<NewRun>)) -> Result<Started> {
    let start = run.options(key)?;
    Ok(caller.start_by_name(&run.workflow, run.input, start).await?.into())
}

pub(super) async fn read_run(caller: Caller, Id(run): Id<RunId>) -> Result<Json<Status>> {
    Ok(Json(caller.status(run).await?))
}

/// How a run ended.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ending {
    Result(Payload),
    Error(Error),
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Patience {
    /// Wait up to 30 s for the run to end.
    #[serde(default)]
    wait: bool,
}

pub(super) async fn read_result(
    caller: Caller,
    (Id(run), Filter(Patience { wait })): (Id<RunId>, Filter<Patience>),
) -> Result<Json<Ending>> {
    if wait {
        let _place = caller.place()?;
        _ = tokio::time::timeout(LONGEST_WAIT, caller.result::<IgnoredAny>(run)).await;
    }
    let outcome =
        caller.outcome(run).await?.ok_or_else(|| Error::new(ErrorCode::Conflict, "the run has not ended"))?;
    Ok(Json(outcome.map_or_else(Ending::Error, Ending::Result)))
}
