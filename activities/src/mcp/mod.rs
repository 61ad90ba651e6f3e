//! Tools from MCP servers, over standard input and output or over HTTP.

mod lines;
mod session;
mod settings;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use session::Session;
pub use settings::ServerConfig;

use crate::config::{Config, Environment};
use crate::tool::{ToolInfo, ToolOutput};

/// How many runs may each hold a session of one stateful server. One more closes the longest unused.
const MAX_SESSIONS: usize = 16;

/// A request that brought no answer from a tool.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum McpError {
    /// The configuration has no such server.
    #[error("this worker's configuration has no [mcp.{0}] section")]
    Unknown(String),
    /// The tool did not run, and asking again is safe.
    #[error("cannot reach the tool server `{0}`: {1}")]
    Unreachable(String, String),
    /// The tool did not run, because the session that it was meant for is gone.
    #[error("the tool server `{0}` has restarted since the action was proposed, so the action was withheld")]
    SessionLost(String),
    /// The request was sent, and the tool may have run.
    #[error("the tool server `{0}` did not answer: {1}")]
    NoAnswer(String, String),
}

/// What a server gave, and in which session if it is stateful.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InSession<T> {
    /// The answer.
    pub value: T,
    /// Names the server's state. It changes whenever the server, or our connection to it, is replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
}

/// The configured servers. Each is started when it is first needed, and again if it has gone away.
#[derive(Default)]
pub struct McpServers {
    servers: BTreeMap<String, Server>,
    folder: PathBuf,
    environment: Environment,
}

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Session>>>>;

struct Server {
    config: ServerConfig,
    /// By run, the last used at the back. All runs share one slot of a server that is not stateful.
    slots: Mutex<VecDeque<(String, Slot)>>,
}

impl Server {
    fn slots(&self) -> MutexGuard<'_, VecDeque<(String, Slot)>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn slot(&self, run: &str) -> Slot {
        let owner = if self.config.stateful { run } else { "" };
        let mut slots = self.slots();
        let known = slots.iter().position(|(run, _)| run == owner).and_then(|at| slots.remove(at));
        let slot = known.map_or_default(|(_, slot)| slot);
        if slots.len() == MAX_SESSIONS {
            slots.pop_front();
        }
        slots.push_back((owner.to_owned(), Arc::clone(&slot)));
        slot
    }

    /// Makes the next request open a new session, unless another request has done so already.
    async fn forget(&self, run: &str, broken: &Session) {
        self.slot(run).lock().await.take_if(|session| session.id == broken.id);
    }

    fn answer<T>(&self, session: &Session, value: T) -> InSession<T> {
        InSession { value, session: self.config.stateful.then(|| session.id.clone()) }
    }
}

impl McpServers {
    /// The servers of `config`, none of them started yet.
    pub fn new(config: &Config) -> Self {
        let server = |config: &ServerConfig| Server { config: config.clone(), slots: Mutex::default() };
        Self {
            servers: config.mcp.iter().map(|(name, config)| (name.clone(), server(config))).collect(),
            folder: config.folder.clone(),
            environment: config.environment.clone(),
        }
    }

    /// The tools of the server `name`, each named `name.tool`.
    pub async fn tools(&self, name: &str, run: &str) -> Result<InSession<Vec<ToolInfo>>, McpError> {
        let (server, session) = self.session(name, run, None).await?;
        match session.tools(name, &server.config).await {
            Ok(tools) => Ok(server.answer(&session, tools)),
            Err(why) => {
                server.forget(run, &session).await;
                Err(McpError::Unreachable(name.to_owned(), why))
            }
        }
    }

    /// Checks that the server `name` answers, in the session `expected` if one is given.
    ///
    /// A dead HTTP session shows only when it is used. Finding out here leaves no doubt about a submission.
    pub async fn probe(&self, name: &str, run: &str, expected: Option<&str>) -> Result<(), McpError> {
        self.session(name, run, expected).await?;
        if self.tools(name, run).await.is_err() {
            self.session(name, run, expected).await?;
        }
        Ok(())
    }

    /// Calls `action`, which is `server.tool`, once. With `expected`, it runs in that session or not at all.
    pub async fn call(
        &self,
        action: &str,
        arguments: Map<String, Value>,
        run: &str,
        expected: Option<&str>,
    ) -> Result<InSession<ToolOutput>, McpError> {
        let (name, tool) = action.split_once('.').unwrap_or((action, ""));
        let (server, session) = self.session(name, run, expected).await?;
        match session.call(tool, arguments).await {
            Ok(output) => Ok(server.answer(&session, output)),
            Err(why) => {
                server.forget(run, &session).await;
                Err(McpError::NoAnswer(name.to_owned(), why))
            }
        }
    }

    /// Closes the sessions that `run` holds of stateful servers.
    pub fn release(&self, run: &str) {
        for server in self.servers.values() {
            server.slots().retain(|(owner, _)| owner != run);
        }
    }

    async fn session(
        &self,
        name: &str,
        run: &str,
        expected: Option<&str>,
    ) -> Result<(&Server, Arc<Session>), McpError> {
        let server = self.servers.get(name).ok_or_else(|| McpError::Unknown(name.to_owned()))?;
        let slot = server.slot(run);
        let mut slot = slot.lock().await;
        let live = slot.clone().filter(|session| !session.is_closed());
        let session = match (live, expected) {
            (Some(session), None) => session,
            (Some(session), Some(id)) if session.id == id => session,
            (_, Some(_)) => return Err(McpError::SessionLost(name.to_owned())),
            (None, None) => {
                let opened = Session::open(&server.config, &self.folder, &self.environment).await;
                Arc::new(opened.map_err(|why| McpError::Unreachable(name.to_owned(), why))?)
            }
        };
        *slot = Some(Arc::clone(&session));
        Ok((server, session))
    }
}
