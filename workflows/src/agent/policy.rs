//! The envelope that an agent cannot leave.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_activities::config::{nearest, parse_toml, read_toml};
use tollgate_engine::{Digest, Error, ErrorCode, Payload, Result, Start, parse_duration};

use super::{Budget, Condition};

/// A year. Longer is a slip, and would overflow the arithmetic of deadlines.
const MAX_TIMEOUT_SECONDS: u64 = 365 * 86_400;

/// A policy as it is written. [`GovernedPolicy::new`] checks it and makes it immutable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// What the agent is to do.
    pub task: String,
    /// How it is to go about it.
    pub instructions: String,
    /// The most replies that the model may give.
    pub max_turns: u64,
    /// The most working time. Waiting for a person does not count.
    pub timeout_seconds: u64,
    /// Every action that the agent may take.
    pub permitted_action_scope: Vec<String>,
    /// Those that change nothing. Any other is a submission, and needs a gate without `when`.
    pub read_only_actions: Vec<String>,
    /// Where a person must approve.
    pub approval_gates: Vec<GateRule>,
    /// How often to note progress in the timeline.
    pub heartbeat_every_n_turns: Option<u64>,
    /// Whether the run begins with a plan, to which its submissions are then held.
    pub plan_first: bool,
    /// By action, the JSON Pointer of the argument that is its target. The default is its first required one.
    pub plan_targets: BTreeMap<String, String>,
    /// What the run and its children may use.
    pub budget: Budget,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            task: String::new(),
            instructions: String::new(),
            max_turns: 20,
            timeout_seconds: 600,
            permitted_action_scope: Vec::new(),
            read_only_actions: Vec::new(),
            approval_gates: Vec::new(),
            heartbeat_every_n_turns: None,
            plan_first: false,
            plan_targets: BTreeMap::new(),
            budget: Budget::default(),
        }
    }
}

/// A rule that calls for a person's approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateRule {
    /// Its name in the audit.
    pub id: String,
    /// Why it asks for a person.
    pub description: String,
    /// The actions that it covers.
    pub actions: Vec<String>,
    /// Narrows it to some arguments.
    pub when: Option<Condition>,
    /// How many distinct people must approve.
    pub quorum: u32,
    /// The permission that they need.
    pub permission: Option<String>,
    /// Whether the person who started the run is barred from approving.
    pub exclude_requester: bool,
    /// How long they have, such as `3d`. After that the run ends with `gate_expired`.
    pub expires_in: Option<String>,
    /// The top-level arguments that they may change.
    pub editable: Vec<String>,
}

impl Default for GateRule {
    fn default() -> Self {
        Self {
            id: String::new(),
            description: String::new(),
            actions: Vec::new(),
            when: None,
            quorum: 1,
            permission: None,
            exclude_requester: false,
            expires_in: None,
            editable: Vec::new(),
        }
    }
}

impl GateRule {
    /// A rule by which one person approves each use of `action`.
    pub fn on(action: &str, description: &str) -> Self {
        Self {
            id: action.into(),
            description: description.into(),
            actions: vec![action.into()],
            ..Self::default()
        }
    }

    pub(super) fn covers(&self, action: &str) -> bool {
        self.actions.iter().any(|covered| covered == action)
    }

    pub(super) fn expiry(&self) -> Option<Duration> {
        parse_duration(self.expires_in.as_deref()?).ok()
    }

    fn check(&self) -> Result<(), String> {
        if self.actions.is_empty() {
            return Err("`actions` is empty".into());
        }
        if self.quorum == 0 {
            return Err("`quorum` must be at least 1".into());
        }
        if self.permission.as_ref().is_some_and(|permission| permission.trim().is_empty()) {
            return Err("`permission` is empty".into());
        }
        if let Some(text) = &self.expires_in {
            parse_duration(text).map_err(|error| format!("`expires_in`: {error}"))?;
        }
        self.when.iter().try_for_each(Condition::check)
    }
}

/// A checked, immutable [`Policy`]. None exists that permits a submission without a gate.
///
/// ```
/// use tollgate_workflows::agent::GovernedPolicy;
///
/// let ungated = "task = 'Tidy up'\npermitted_action_scope = ['files.move_file']";
/// assert!(GovernedPolicy::from_toml(ungated).is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Policy")]
pub struct GovernedPolicy(Arc<Policy>);

impl GovernedPolicy {
    /// Checks `policy`.
    pub fn new(policy: Policy) -> Result<Self> {
        policy.check().map_err(invalid)?;
        Payload::encode(&policy)?;
        Ok(Self(Arc::new(policy)))
    }

    /// Parses and checks a policy written in TOML.
    pub fn from_toml(text: &str) -> Result<Self> {
        parse_toml(text).map_err(invalid)
    }

    /// Reads and checks a policy file.
    pub fn read(path: &Path) -> Result<Self> {
        read_toml(path).map_err(invalid)
    }

    /// What a run's first event commits to: the SHA-256 of the policy as JSON.
    pub fn digest(&self) -> Digest {
        Payload::encode(self).unwrap_or_default().digest()
    }

    /// The options of a run that this policy governs: its digest and its timeout.
    pub fn start(&self) -> Start {
        Start::new().policy(self.digest()).timeout(Duration::from_secs(self.timeout_seconds))
    }

    /// Whether `action` is in the scope.
    pub fn permits(&self, action: &str) -> bool {
        self.permitted_action_scope.iter().any(|permitted| permitted == action)
    }
}

fn invalid(fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::InvalidInput, fault)
}

impl Deref for GovernedPolicy {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        &self.0
    }
}

impl TryFrom<Policy> for GovernedPolicy {
    type Error = Error;

    fn try_from(policy: Policy) -> Result<Self> {
        Self::new(policy)
    }
}

impl Policy {
    /// Whether `action` counts as a submission.
    pub fn is_submission(&self, action: &str) -> bool {
        !self.read_only_actions.iter().any(|read_only| read_only == action)
    }

    fn check(&self) -> Result<(), String> {
        if self.task.trim().is_empty() {
            return Err("the policy has no `task`".into());
        }
        if self.max_turns == 0 || self.heartbeat_every_n_turns == Some(0) {
            return Err("`max_turns` and `heartbeat_every_n_turns` must be at least 1".into());
        }
        if !(1..=MAX_TIMEOUT_SECONDS).contains(&self.timeout_seconds) {
            return Err(format!("`timeout_seconds` must be from 1 to {MAX_TIMEOUT_SECONDS}"));
        }
        if self.budget.cost.is_some_and(|cost| !cost.is_finite() || cost < 0.0) {
            return Err("`budget.cost` must be a number, zero or more".into());
        }
        if let Some((action, _)) = self.plan_targets.iter().find(|(_, pointer)| !pointer.starts_with('/')) {
            return Err(format!("the plan target of `{action}` must be a JSON Pointer, such as \"/path\""));
        }
        let scope = self.permitted_action_scope.iter().collect();
        check_in_scope(&scope, "`read_only_actions`", &self.read_only_actions)?;
        check_in_scope(&scope, "`plan_targets`", self.plan_targets.keys())?;
        self.check_gates(&scope)
    }

    fn check_gates(&self, scope: &BTreeSet<&String>) -> Result<(), String> {
        let (mut ids, mut accounted_for) = (BTreeSet::new(), BTreeSet::from_iter(&self.read_only_actions));
        for gate in &self.approval_gates {
            if gate.id.trim().is_empty() || !ids.insert(&gate.id) {
                return Err("each of `approval_gates` needs an `id` of its own".into());
            }
            gate.check().map_err(|fault| format!("gate `{}`: {fault}", gate.id))?;
            check_in_scope(scope, &format!("gate `{}`", gate.id), &gate.actions)?;
            accounted_for.extend(gate.actions.iter().filter(|_| gate.when.is_none()));
        }
        let ungated = |action: &&String| !accounted_for.contains(action);
        self.permitted_action_scope.iter().find(ungated).map_or(Ok(()), |action| {
            Err(format!(
                "`{action}` is a submission with no unconditional gate: cover it by one of `approval_gates` that \
                 has no `when`, or list it in `read_only_actions` if it changes nothing"
            ))
        })
    }
}

fn check_in_scope<'a>(
    scope: &BTreeSet<&String>,
    place: &str,
    actions: impl IntoIterator<Item = &'a String>,
) -> Result<(), String> {
    actions.into_iter().find(|action| !scope.contains(action)).map_or(Ok(()), |action| {
        let hint = suggest(action, scope.iter().map(|action| action.as_str()));
        Err(format!("{place} names `{action}`, which is not in `permitted_action_scope`{hint}"))
    })
}

/// The end of a message about an unknown name.
pub(super) fn suggest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, known).map_or_default(|nearest| format!("; the nearest is `{nearest}`"))
}
