//! Requests and replies as plain data, so that they can be kept and checked afterwards.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::http::HeaderMap;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Request {
    /// `GET`, `POST` and so on.
    pub method: String,
    /// The path, still percent-encoded.
    pub path: String,
    /// The query's parameters.
    pub query: BTreeMap<String, String>,
    /// The headers.
    pub headers: HeaderMap,
    /// The JSON body, or null.
    pub body: Value,
    /// When it arrived.
    pub at: Instant,
}

impl Request {
    pub(super) async fn read(request: axum::extract::Request) -> Self {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
        Self {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: axum::extract::Query::try_from_uri(&head.uri).map_or_default(|query| query.0),
            headers: head.headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
            at: Instant::now(),
        }
    }

    /// Whether it has this method, and a path with this ending.
    pub fn is(&self, method: &str, suffix: &str) -> bool {
        self.method == method && self.path.ends_with(suffix)
    }

    /// Whether it asks for a change.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.body["query"].as_str().is_some_and(|query| query.starts_with("query"))
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub(super) fn param(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    /// A string in the body; empty if there is none.
    pub(super) fn text(&self, field: &str) -> &str {
        self.body[field].as_str().unwrap_or_default()
    }

    /// The decoded parts of the path after `/api/v3/`.
    pub(super) fn segments(&self) -> Vec<String> {
        let path = self.path.strip_prefix("/api/v3/").unwrap_or_default();
        path.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()).collect()
    }
}

/// A reply as it is sent.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(super) status: u16,
    pub(super) headers: Vec<(&'static str, String)>,
    pub(super) body: Vec<u8>,
}

impl Reply {
    /// A reply with a JSON body.
    pub fn json(status: u16, body: Value) -> Self {
        Self::bytes(status, body.to_string().into()).header("content-type", "application/json; charset=utf-8")
    }

    /// A reply in the shape of GitHub's errors.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"message": message, "documentation_url": "https://docs.github.com/rest"}))
    }

    /// A reply with exactly this body.
    pub fn bytes(status: u16, body: Vec<u8>) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    /// Adds a header.
    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

impl From<Reply> for axum::response::Response {
    fn from(reply: Reply) -> Self {
        let start = axum::http::Response::builder().status(reply.status);
        let head = reply.headers.into_iter().fold(start, |head, (name, value)| head.header(name, value));
        head.body(reply.body.into()).expect("valid headers")
    }
}
