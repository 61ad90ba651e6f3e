//! Confining a client, so that whoever is behind it cannot point a worker at things of their own choosing.
//!
//! The client refuses by its own bounds, and marks each run that it starts. A worker judges a marked run again by
//! its own bounds and its own files, before it executes any activity for it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use hashlink::LruCache;
use serde::Deserialize;

use crate::run::RunRow;
use crate::{ActivityError, ActivityResult, Client, Error, ErrorCode, Payload, Result, RunId, Store};

/// Something that a workflow's input makes a worker open. See [`Workflow::reaches`](crate::Workflow::reaches).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// A file or a folder on the worker's machine.
    Path(PathBuf),
    /// A repository: the absolute path of a local one, or the name of a hosted one.
    Repository(String),
    /// A tool server, by its name in the worker's configuration.
    ToolServer(String),
}

/// What a [confined](Client::confined_to) client may make a worker reach. The default is nothing.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bounds {
    /// These folders, and whatever is in them once links are followed.
    pub folders: Vec<PathBuf>,
    /// Exactly these repositories.
    pub repositories: Vec<String>,
    /// These tool servers, with all of their tools.
    pub tool_servers: Vec<String>,
    /// Workflows that do not say what their input reaches, and may be given any input all the same.
    pub workflows: Vec<String>,
}

/// A relative path has no one meaning, since each worker has its own current folder.
fn real(path: impl AsRef<Path>) -> Option<PathBuf> {
    Some(path.as_ref()).filter(|path| path.is_absolute())?.canonicalize().ok()
}

impl Bounds {
    /// The refusal is the same whether or not a path exists, so it tells nothing of the machine.
    fn check(&self, reach: &Reach) -> Result<()> {
        match reach {
            Reach::Path(path) => {
                let mut folders = self.folders.iter().filter_map(real);
                let is_inside = real(path).is_some_and(|path| folders.any(|folder| path.starts_with(folder)));
                allow(is_inside, format_args!("{path:?} is not the absolute path of something in `folders`"))
            }
            Reach::Repository(name) => {
                let is_same = |allowed: &String| match Path::new(name).is_absolute() {
                    true => real(name).is_some_and(|path| real(allowed) == Some(path)),
                    false => allowed.eq_ignore_ascii_case(name),
                };
                allow(
                    self.repositories.iter().any(is_same),
                    format_args!("{name:?} is not in `repositories`"),
                )
            }
            Reach::ToolServer(name) => {
                allow(self.tool_servers.contains(name), format_args!("{name:?} is not in `tool_servers`"))
            }
        }
    }
}

fn allow(is_allowed: bool, fault: impl std::fmt::Display) -> Result<()> {
    let refusal = || format!("{fault}, under [serve.allow] in the worker's configuration");
    is_allowed.ok_or_else(|| Error::new(ErrorCode::Forbidden, refusal()))
}

impl Client {
    /// The same client, for a caller who is not at this machine. Unless a run's input stays within `bounds`, it
    /// will not start, schedule or fork the run, nor send it a signal, an update or an activity's result. Each
    /// worker holds the runs that it starts to the [worker's own](crate::WorkerOptions::bounds) bounds as well.
    pub fn confined_to(&self, bounds: Bounds) -> Self {
        self.with(|parts| parts.bounds = Some(Arc::new(bounds)))
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.0.bounds.is_some()
    }

    pub(crate) fn check_reach(&self, workflow: &str, input: &Payload) -> Result<()> {
        let Some(bounds) = &self.0.bounds else { return Ok(()) };
        match self.code().and_then(|code| code.reach(workflow)) {
            Some(reach) => reach(input)?.iter().try_for_each(|reach| bounds.check(reach)),
            None => self.check_is_known(workflow),
        }
    }

    /// Judges a run by its input.
    pub(crate) async fn check_reach_of(&self, run: RunId) -> Result<()> {
        let Some(row) = self.answering_for(run).await? else { return Ok(()) };
        self.check_reach(&row.route.kind.workflow, &self.store().payload(&row, 1).await?.unwrap_or_default())
    }

    /// A workflow that declares its reach vouches that an edit names nothing more, so its input does not matter.
    pub(crate) async fn check_may_edit(&self, run: RunId) -> Result<()> {
        self.answering_for(run).await?.map_or(Ok(()), |row| self.check_is_known(&row.route.kind.workflow))
    }

    fn check_is_known(&self, workflow: &str) -> Result<()> {
        let is_listed = |bounds: &Arc<Bounds>| bounds.workflows.iter().any(|listed| listed == workflow);
        let is_declared = self.code().is_some_and(|code| code.reach(workflow).is_some());
        allow(
            is_declared || self.0.bounds.as_ref().is_none_or(is_listed),
            format_args!("{workflow} does not declare what it `reaches`, and is not in `workflows`"),
        )
    }

    /// The run by which a confined client judges `run`. A child that declares nothing got its input from code, so
    /// its parent answers for it.
    async fn answering_for(&self, mut run: RunId) -> Result<Option<RunRow>> {
        if !self.is_confined() {
            return Ok(None);
        }
        loop {
            let row = self.store().row(run).await?;
            match row.parent {
                Some(parent) if self.check_is_known(&row.route.kind.workflow).is_err() => run = parent,
                _ => return Ok(Some(row)),
            }
        }
    }
}

/// A worker's own check of the runs that a confined client started.
pub(crate) struct Warden {
    client: Client,
    /// Runs that passed lately. It only saves reading their input at each step.
    cleared: Mutex<LruCache<RunId, ()>>,
}

impl Warden {
    pub fn new(client: &Client, bounds: Bounds) -> Self {
        Self { client: client.confined_to(bounds), cleared: LruCache::new(4096).into() }
    }

    /// Blocks a run that is out of bounds, so that it can be resumed once the configuration allows it.
    pub async fn clear(&self, run: RunId) -> ActivityResult<()> {
        let cleared = || self.cleared.lock().unwrap_or_else(PoisonError::into_inner);
        if cleared().get(&run).is_none() {
            Store::persist(|| async {
                match self.client.check_reach_of(run).await {
                    Err(error) if error.code() == ErrorCode::StoreUnavailable => Err(error),
                    verdict => Ok(verdict),
                }
            })
            .await
            .map_err(|error| ActivityError::blocked(error.code(), error).not_applied())?;
            cleared().insert(run, ());
        }
        Ok(())
    }
}
