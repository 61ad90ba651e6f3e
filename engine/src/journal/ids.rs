//! Identifiers, digests, and the rule for names.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use crate::{Error, ErrorCode, Result};

/// An operation's number within its run, given when workflow code creates it. People see it as a "step".
pub(crate) type OpId = u64;

const MAX_NAME_BYTES: usize = 256;

/// Refuses a name or key that is empty, too long, or holds control characters.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let fault = match name {
        "" => return Err(Error::invalid(format_args!("the {what} is empty"))),
        _ if name.len() > MAX_NAME_BYTES => {
            format!("is {} bytes long; the limit is {MAX_NAME_BYTES}", name.len())
        }
        _ if name.contains(char::is_control) => format!("{name:?} holds a control character"),
        _ => return Ok(()),
    };
    Err(Error::new(ErrorCode::LimitExceeded, format_args!("the {what} {fault}")))
}

/// A version 7 UUID whose last digit follows the clock, four times a second. Short ids are found by an index on that
/// digit, and runs that start together then share one page of it, not sixteen.
fn fresh_uuid() -> Uuid {
    let mut bytes = Uuid::now_v7().into_bytes();
    bytes[15] = bytes[15] & 0xf0 | bytes[4] & 0x0f;
    Uuid::from_bytes(bytes)
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $noun:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub(crate) Uuid);

        impl $name {
            pub(crate) fn new() -> Self {
                Self(fresh_uuid())
            }

            /// The id's last group, which differs between ids made in the same millisecond.
            pub fn short(&self) -> String {
                const_hex::encode(&self.0.as_bytes()[10..])
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                text.parse().map(Self).map_err(|_| Error::invalid(format_args!("{text:?} is not a {} id", $noun)))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "format": "uuid"})
            }
        }
    };
}

id!(
    /// Identifies a run. Ids sort by the time that they were made.
    RunId,
    "run"
);
id!(
    /// Identifies one approval gate, and so one exact action.
    GateId,
    "gate"
);
id!(
    /// Identifies a record, in all its versions.
    RecordId,
    "record"
);
id!(
    /// Identifies a worker for as long as it holds one lease.
    WorkerId,
    "worker"
);

/// A SHA-256 digest in lower-case hexadecimal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Digest(pub(crate) String);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self::prefixed("", bytes)
    }

    pub(crate) fn prefixed(prefix: &str, bytes: impl AsRef<[u8]>) -> Self {
        Self(const_hex::encode(Sha256::new().chain_update(prefix).chain_update(bytes).finalize()))
    }

    /// The 64 hexadecimal digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const_hex::decode_to_array::<_, 32>(text)
            .map(|bytes| Self(const_hex::encode(bytes)))
            .map_err(|_| Error::invalid("a digest is 64 hexadecimal digits"))
    }
}
