//! Exact JSON text, and the limits on it.

use std::borrow::Cow;
use std::sync::Arc;
use std::{fmt, io};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::finite;
use crate::error::shorten;
use crate::{Digest, Error, ErrorCode, Result};

/// The largest payload that is accepted: 32 MiB.
pub const MAX_PAYLOAD_BYTES: usize = 32 << 20;
/// The deepest nesting that is accepted. It leaves room for an envelope below the parser's own limit of 128.
pub const MAX_PAYLOAD_DEPTH: usize = 100;
/// Room for most entries and small payloads, so that their buffers never grow.
const USUAL_BYTES: usize = 320;

/// A JSON value as its exact text: what is stored, hashed, shown to an approver and given to an activity.
///
/// It serialises as that text, so it also serves as the input or output type of code that takes any JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payload(pub(crate) Arc<str>);

impl Payload {
    /// Encodes a value, refusing one that is past a limit or would not be read back the same.
    pub fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let unstorable = |e| Error::invalid(format_args!("the value cannot be stored as JSON: {e}"));
        let mut bytes = Bounded(Vec::with_capacity(USUAL_BYTES));
        serde_json::to_writer(&mut bytes, value)
            .map_err(|e| if e.is_io() { too_large() } else { unstorable(e) })?;
        let text = String::from_utf8(bytes.0).map_err(Error::internal)?;
        check_limits(&text)?;
        if text.contains("null") {
            finite::check(value).map_err(unstorable)?;
        }
        Ok(Self(text.into()))
    }

    /// Takes JSON text as it is, less a byte-order mark and the white space round it.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        check_limits(text)?;
        serde_json::from_str::<IgnoredAny>(text)
            .map_err(|e| Error::invalid(format_args!("not valid JSON: {e}")))?;
        Ok(Self(text.into()))
    }

    /// Encodes one of the engine's own types, whose parts have been checked already.
    pub(crate) fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        Self(to_json(value).into())
    }

    /// Reads the text as a `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(Error::invalid)
    }

    /// The exact text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The SHA-256 of the exact text.
    pub fn digest(&self) -> Digest {
        Digest::of(self.as_str())
    }

    /// Where `other` first differs in meaning, if it does. Key order and fields that are null do not count.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        if self == other {
            return None;
        }
        match (self.decode(), other.decode()) {
            (Ok(ours), Ok(theirs)) => difference("", &ours, &theirs),
            _ => Some("the text differs".into()),
        }
    }
}

/// The JSON text of one of the engine's own types.
pub(crate) fn to_json<T: Serialize + ?Sized>(value: &T) -> String {
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    serde_json::to_writer(&mut bytes, value).expect("the engine's own types serialise");
    String::from_utf8(bytes).expect("JSON is UTF-8")
}

fn difference(path: &str, was: &Value, is: &Value) -> Option<String> {
    match (was, is) {
        (Value::Object(a), Value::Object(b)) => {
            let keys = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key)));
            keys.into_iter().find_map(|key| difference(&format!("{path}/{key}"), &was[key], &is[key]))
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).enumerate().find_map(|(i, (a, b))| difference(&format!("{path}/{i}"), a, b))
        }
        _ if was == is => None,
        _ => {
            let [was, is] = [was, is].map(|value| shorten(&value.to_string(), 80));
            Some(format!("{} was {was} and is now {is}", if path.is_empty() { "it" } else { path }))
        }
    }
}

/// Stops an encoding at the limit, so that refusing a value costs no more than accepting one.
struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_PAYLOAD_BYTES {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn too_large() -> Error {
    Error::new(ErrorCode::LimitExceeded, "a payload is over the limit of 32 MiB")
}

fn check_limits(text: &str) -> Result<()> {
    if text.len() > MAX_PAYLOAD_BYTES {
        return Err(too_large());
    }
    // Counting is several times faster than the scan below, and nearly always enough.
    if text.matches('[').chain(text.matches('{')).nth(MAX_PAYLOAD_DEPTH).is_none() {
        return Ok(());
    }
    let (mut depth, mut in_string, mut bytes) = (0usize, false, text.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_PAYLOAD_DEPTH {
            let fault =
                format_args!("a payload is nested deeper than the limit of {MAX_PAYLOAD_DEPTH} levels");
            return Err(Error::new(ErrorCode::LimitExceeded, fault));
        }
    }
    Ok(())
}

impl Default for Payload {
    fn default() -> Self {
        Self("null".into())
    }
}

impl fmt::Display for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Box::<RawValue>::deserialize(deserializer)?.get().into()))
    }
}

impl JsonSchema for Payload {
    fn schema_name() -> Cow<'static, str> {
        Value::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Value::json_schema(generator)
    }
}
