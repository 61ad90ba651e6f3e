//! Failed model calls, and which of them to try again.

use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Codes that come with status 429 but mean that the money has run out, which waiting does not mend.
const SPENT: [&str; 7] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
];

/// A call that brought no reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    /// What went wrong.
    pub message: String,
    /// The HTTP status, if the server turned the request down.
    pub status: Option<u16>,
    /// Whether the same request may succeed later.
    pub retryable: bool,
    /// The least time to wait, if the server gave one.
    pub retry_after: Option<Duration>,
    /// Whether the model may have done the work, so that a budget must count it.
    pub maybe_billed: bool,
}

impl ModelError {
    /// A reply that may have been paid for, but did not arrive or cannot be read.
    pub fn lost(message: impl Into<String>) -> Self {
        Self { message: message.into(), status: None, retryable: true, retry_after: None, maybe_billed: true }
    }

    pub(super) fn transport(error: reqwest::Error) -> Self {
        let maybe_billed = !error.is_connect();
        Self {
            maybe_billed,
            ..Self::lost(format!("no reply from the model: {}", crate::with_causes(&error)))
        }
    }

    /// Classifies a response that is not a success. `body` is already redacted, since it gets shortened here.
    pub(super) fn refused(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let header = |name| headers.get(name)?.to_str().ok();
        let json = serde_json::from_str(body).unwrap_or(Value::Null);
        let error = &json["error"];
        let codes = [&error["type"], &error["code"], &error["details"]["error_code"]];
        let spent = codes.iter().filter_map(|code| code.as_str()).any(|code| SPENT.contains(&code));
        let retryable = match header("x-should-retry") {
            Some("true") => true,
            Some("false") => false,
            _ => !spent && matches!(status.as_u16(), 408 | 409 | 429 | 500..),
        };
        let said: String = error["message"].as_str().unwrap_or(body).trim().chars().take(500).collect();
        let advice = match status.as_u16() {
            401 | 403 => " (check AGENT_MODEL_KEY)",
            300..=399 | 404 => " (check AGENT_MODEL_URL, AGENT_MODEL_API and AGENT_MODEL_ID)",
            _ => "",
        };
        let request = request_id(headers).map_or_default(|id| format!(" [request {id}]"));
        Self {
            message: format!("the model's server answered {}: {said}{advice}{request}", status.as_u16()),
            status: Some(status.as_u16()),
            retryable,
            retry_after: retry_after(header("retry-after-ms"), header("retry-after")),
            // A gateway that gave up waiting does not stop the model behind it.
            maybe_billed: matches!(status.as_u16(), 502 | 504),
        }
    }
}

pub(super) fn request_id(headers: &HeaderMap) -> Option<String> {
    let id = headers.get("request-id").or(headers.get("x-request-id"))?;
    id.to_str().ok().map(str::to_owned)
}

fn retry_after(millis: Option<&str>, seconds_or_date: Option<&str>) -> Option<Duration> {
    let number = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? / unit).ok();
    let date = |text: &str| {
        let at = DateTimeParser::new().parse_timestamp(text).ok()?;
        Duration::try_from(at.duration_since(Timestamp::now())).ok()
    };
    millis
        .and_then(|text| number(text, 1e3))
        .or(seconds_or_date.and_then(|text| number(text, 1.0).or(date(text))))
}
