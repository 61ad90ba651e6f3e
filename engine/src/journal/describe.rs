//! Events in words, for the timeline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Begun, Call, Event, OpId, Verdict, Wait};
use crate::{RunState, Timestamp};

/// How much an event matters to a reader.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Level {
    /// The engine's own bookkeeping.
    Debug,
    /// Ordinary progress.
    Info,
    /// Something went wrong and was handled, or a person is needed.
    Warning,
    /// The run cannot go on.
    Error,
}

impl Event {
    /// The state that a person should hear of, if this event enters one.
    pub(crate) fn attention(&self) -> Option<RunState> {
        match self {
            Self::Waiting { on: Wait::Approval } => Some(RunState::AwaitingApproval),
            Self::Waiting { on: Wait::Signals(_) } => Some(RunState::AwaitingInput),
            Self::Paused { .. } => Some(RunState::Paused),
            Self::Blocked { .. } => Some(RunState::Blocked),
            Self::Ended { state, .. } => state.needs_attention().then_some(*state),
            _ => None,
        }
    }

    pub(crate) fn level(&self) -> Level {
        match self {
            Self::Note { level, .. } => *level,
            Self::Blocked { .. } | Self::Ended { state: RunState::Failed | RunState::TimedOut, .. } => {
                Level::Error
            }
            _ if self.attention().is_some() => Level::Warning,
            Self::AttemptFailed { .. }
            | Self::ActivityFailed { .. }
            | Self::SignalRejected { .. }
            | Self::GateClosed { verdict: Verdict::Expired, .. }
            | Self::TakenOver { .. }
            | Self::Unvouched(_)
            | Self::TimeRanOut => Level::Warning,
            Self::ActivityProgress { .. }
            | Self::PermitRequested { .. }
            | Self::PermitGranted { .. }
            | Self::Published { .. }
            | Self::Labelled { .. }
            | Self::Patched { .. }
            | Self::Waiting { .. } => Level::Debug,
            _ => Level::Info,
        }
    }

    /// The operation that this event concerns.
    pub(crate) fn op(&self) -> Option<OpId> {
        match *self {
            Self::ActivityProgress { op }
            | Self::ActivityDetached { op, .. }
            | Self::AttemptFailed { op, .. }
            | Self::RetryOrdered { op, .. }
            | Self::ActivityCompleted { op, .. }
            | Self::ActivityFailed { op, .. }
            | Self::PermitRequested { op, .. }
            | Self::PermitGranted { op, .. }
            | Self::TimerFired { op }
            | Self::GateEdited { op, .. }
            | Self::GateVoted { op, .. }
            | Self::GateClosed { op, .. }
            | Self::ChildLinked { op, .. }
            | Self::RunFinished { op, .. }
            | Self::Withdrawn { op } => Some(op),
            Self::Blocked { op, .. } => op,
            _ => self.command(true),
        }
    }

    /// What people call the operation that this event names.
    pub(crate) fn subject(&self) -> Option<String> {
        match self {
            Self::ActivityScheduled(Call { name, .. })
            | Self::ActivityStarted(Begun { name, .. })
            | Self::GateOpened { name, .. } => Some(Call::split(name).1.to_owned()),
            Self::ChildStarted { workflow, .. } => Some(workflow.clone()),
            Self::RunWatched { run, .. } => Some(format!("run {}", run.short())),
            Self::TimerStarted { .. } => Some("timer".into()),
            _ => None,
        }
    }

    /// One line that holds nothing from a payload. `it` is the operation's subject.
    pub(crate) fn message(&self, it: &str) -> String {
        let from = |by: &Option<String>| by.as_ref().map_or_default(|by| format!(", as {by} reported"));
        match self {
            Self::Started(origin) => format!("{} started by {}", origin.workflow, origin.by),
            Self::ActivityScheduled(_) => format!("{it} scheduled"),
            Self::ActivityStarted(Begun { check_only: true, .. }) => {
                format!("looking for the effect of {it}")
            }
            Self::ActivityStarted(Begun { attempt: 1, .. }) => format!("{it} started"),
            Self::ActivityStarted(Begun { attempt, .. }) => format!("{it} started, attempt {attempt}"),
            Self::ActivityProgress { .. } => format!("{it} reported progress"),
            Self::ActivityDetached { .. } => format!("{it} will be completed from outside"),
            Self::AttemptFailed { attempt, code, retry_at: Some(at), .. } => {
                format!("attempt {attempt} of {it} failed ({code}); the next is due at {}", Timestamp(*at))
            }
            Self::AttemptFailed { attempt, .. } => {
                format!("attempt {attempt} of {it} may or may not have taken effect")
            }
            Self::RetryOrdered { by, .. } => format!("{by} ordered a retry of {it}"),
            Self::ActivityCompleted { by, .. } => format!("{it} completed{}", from(by)),
            Self::ActivityFailed { code, by, .. } => format!("{it} failed ({code}){}", from(by)),
            Self::PermitRequested { key, .. } => format!("{it} asked for a permit under {key}"),
            Self::PermitGranted { .. } => format!("{it} got its permit"),
            Self::TimerStarted { at, .. } => format!("timer set for {}", Timestamp(*at)),
            Self::TimerFired { .. } => "timer fired".into(),
            Self::SignalReceived { name, by, request: None } => format!("signal {name} from {by}"),
            Self::SignalReceived { name, by, .. } => format!("update {name} from {by}"),
            Self::SignalRejected { of } => {
                format!("the signal in entry {of} has the wrong shape and was passed over")
            }
            Self::SignalSent { to, name, .. } => format!("signal {name} sent to run {}", to.short()),
            Self::UpdateAnswered { accepted: true, .. } => "update answered".into(),
            Self::UpdateAnswered { .. } => "update rejected".into(),
            Self::GateOpened { gate, .. } => format!("gate {} opened for {it}", gate.short()),
            Self::GateEdited { gate, by, .. } => {
                format!("{by} edited {it}, which is now gate {}", gate.short())
            }
            Self::GateVoted { by, .. } => format!("{by} voted for {it}"),
            Self::GateClosed { gate, verdict: Verdict::Expired, .. } => {
                format!("gate {} for {it} expired", gate.short())
            }
            Self::GateClosed { verdict, by, .. } => format!("{it} {verdict} by {}", by.join(", ")),
            Self::ChildStarted { keyed: true, .. } => format!("child {it} requested by key"),
            Self::ChildStarted { run, .. } | Self::ChildLinked { run, created: true, .. } => {
                format!("child {it} started as run {}", run.short())
            }
            Self::ChildLinked { run, .. } => format!("{it} exists already as run {}", run.short()),
            Self::RunWatched { .. } => format!("watching {it}"),
            Self::RunFinished { state, .. } => format!("{it} ended: {state}"),
            Self::Withdrawn { .. } => format!("{it} cancelled"),
            Self::Note { topic, .. } => topic.clone(),
            Self::Published { name } => format!("published {name}"),
            Self::Labelled { key, value } => format!("labelled {key}={value}"),
            Self::Patched { name, .. } => format!("took patch {name}"),
            Self::Waiting { on: Wait::Approval } => "awaiting approval".into(),
            Self::Waiting { on: Wait::Signals(names) } => format!("awaiting signal {}", names.join(" or ")),
            Self::Waiting { on: Wait::Runs } => "waiting for other runs".into(),
            Self::Waiting { on: Wait::Time } => "waiting".into(),
            Self::Paused { by } => format!("paused by {by}"),
            Self::Resumed { by, overriding: false } => format!("resumed by {by}"),
            Self::Resumed { by, .. } => format!("resumed by {by}, who accepted the change"),
            Self::CancelRequested { by } => format!("cancelled by {by}"),
            Self::AbortRequested { by } => format!("aborted by {by}"),
            Self::TimeRanOut => "its working time ran out".into(),
            Self::Blocked { code, .. } => format!("blocked ({code})"),
            Self::TakenOver { from: Some(worker), .. } => {
                format!("taken over from worker {}", worker.short())
            }
            Self::TakenOver { .. } => "taken over from a worker that died".into(),
            Self::Unvouched(doubt) => doubt.error().to_string(),
            Self::RecordFiled { record, name, status } => {
                format!("{name} {} filed as {status}", record.short())
            }
            Self::RecordDecided { record, status, version, by, .. } => {
                format!("{by} set record {} to {status}, at version {version}", record.short())
            }
            Self::Erased { by } => format!("payloads erased by {by}"),
            Self::Forked { from, by, .. } => format!("forked from run {} by {by}", from.short()),
            Self::ForkTaken { run, at, by } => format!("{by} forked run {} from entry {at}", run.short()),
            Self::Continued { in_doubt, .. } => format!("continued as new{}", doubts(in_doubt)),
            Self::Ended { state, code: Some(code), in_doubt } => {
                format!("{state} ({code}){}", doubts(in_doubt))
            }
            Self::Ended { state, in_doubt, .. } => format!("{state}{}", doubts(in_doubt)),
        }
    }
}

pub(crate) fn doubts(ops: &[OpId]) -> String {
    ops.iter().map(|op| format!("; the effect of step {op} is in doubt")).collect()
}
