//! The one error type. It is serialisable because failures are journaled and replayed like results.

use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Payload;

/// The result of workflow code and of every client call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A stable name for a kind of failure. `docs/errors.md` says what to do about each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// A model or tool server is still unreachable after retries.
    RuntimeUnavailable,
    /// A stateful tool server restarted between a proposal and its approval.
    SessionLost,
    /// A budget of tokens, calls or cost has run out.
    BudgetExhausted,
    /// An attempt or a run took longer than it may.
    TimedOut,
    /// The run or the operation was cancelled or aborted.
    CancelledByUser,
    /// An output credits a model, or gives its id away.
    AttributionLeak,
    /// Workflow code panicked, a journal is damaged, or the engine is at fault.
    InternalError,
    /// Nobody decided a gate in time.
    GateExpired,
    /// An action is outside the run's policy.
    PolicyDenied,
    /// A write matches nothing in the run's published plan.
    PlanViolation,
    /// The worker's configuration is not the one that the run recorded.
    ConfigMismatch,
    /// No live worker has the code that the run needs.
    RuntimeUpdating,
    /// A service still asks us to slow down after retries.
    RateLimited,
    /// Workflow code did not do what its journal records, or awaited something foreign.
    Nondeterminism,
    /// An effect that is unsafe to repeat may or may not have happened.
    EffectInDoubt,
    /// An action is not the one that was approved.
    ApprovalMismatch,
    /// A payload, name or key is past its limit.
    LimitExceeded,
    /// A workflow or activity failed for a reason of its own.
    WorkflowFailed,
    /// A request is malformed.
    InvalidInput,
    /// There is no such store, run, gate or value.
    NotFound,
    /// A request does not fit the present state, such as deciding a gate twice.
    Conflict,
    /// The caller lacks a permission.
    Forbidden,
    /// The database cannot be reached, read or written.
    StoreUnavailable,
    /// A signature was made with a key that is not trusted here.
    UntrustedSigner,
}

/// A failure: a stable code, one line for a person, and optionally a typed value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    code: ErrorCode,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    details: Option<Payload>,
    #[serde(skip)]
    pub(crate) fate: Fate,
}

/// Errors are equal if they would be stored alike.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.code, &self.message, &self.details) == (other.code, &other.message, &other.details)
    }
}

/// What became of a call to the store that failed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Fate {
    #[default]
    Undone,
    /// It was undone to break a deadlock, and may well succeed if it is made again.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Deadlocked,
    /// No answer came, so it may have taken effect.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Unknown,
}

/// Marks an application's own error type, so that `?` carries it out of workflows and activities
/// and [`Error::typed`] gives it back, in any process.
pub trait TypedError: Serialize + DeserializeOwned + fmt::Display {}

/// Messages are for people. The cap also means that an error can always be journaled.
const MAX_MESSAGE_CHARS: usize = 8000;

impl Error {
    /// An error with the given code.
    pub fn new(code: ErrorCode, message: impl fmt::Display) -> Self {
        let message = shorten(&message.to_string(), MAX_MESSAGE_CHARS);
        Self { code, message, details: None, fate: Fate::default() }
    }

    /// A workflow's own failure.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::WorkflowFailed, message)
    }

    /// The stable name of this kind of failure.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The cause, for a person.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The application's error that this was made from, if it is an `E`.
    pub fn typed<E: TypedError>(&self) -> Option<E> {
        self.details.as_ref()?.decode().ok()
    }

    /// Whether the run or the operation was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.code == ErrorCode::CancelledByUser
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::InvalidInput, message)
    }

    pub(crate) fn not_found(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::NotFound, message)
    }

    pub(crate) fn conflict(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::Conflict, message)
    }

    pub(crate) fn internal(message: impl fmt::Display) -> Self {
        Self::new(ErrorCode::InternalError, message)
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorCode::CancelledByUser, "cancelled")
    }

    /// Says what the error concerns.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: shorten(&format!("{subject}: {}", self.message), MAX_MESSAGE_CHARS), ..self }
    }

    pub(crate) fn redact(&mut self, secrets: &dyn crate::Secrets) {
        self.message = secrets.redact(&self.message);
        self.details =
            self.details.take().and_then(|json| Payload::parse(&secrets.redact_json(json.as_str())).ok());
    }

    #[cfg(any(test, feature = "postgres"))]
    pub(crate) fn with_fate(self, fate: Fate) -> Self {
        Self { fate, ..self }
    }

    pub(crate) fn with_code(self, code: ErrorCode) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn to_payload(&self) -> Payload {
        Payload::of(self)
    }

    /// The error that an event's payload holds.
    pub(crate) fn from_payload(payload: Option<&Payload>) -> Self {
        payload.map_or_else(|| Self::failed("the reason was erased"), |p| p.decode().unwrap_or_else(|e| e))
    }

    pub(crate) fn from_panic(panic: &(dyn std::any::Any + Send)) -> Self {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Self::internal(format_args!("panicked: {}", text.unwrap_or("(no message)")))
    }
}

impl<E: TypedError> From<E> for Error {
    fn from(error: E) -> Self {
        match Payload::encode(&error) {
            Ok(details) => Self { details: Some(details), ..Self::failed(error) },
            Err(unstorable) => unstorable.about(error),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// At most `chars` characters of `text`, with an ellipsis where some were cut.
pub(crate) fn shorten(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
