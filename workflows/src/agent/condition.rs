//! The `when` of a gate.

use std::cmp::Ordering;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

/// A test on one of an action's arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// The argument, as a JSON Pointer such as `/amount`.
    pub path: String,
    /// How it is compared.
    pub op: Comparison,
    /// What it is compared with: a number, a string or a boolean.
    pub value: Value,
}

/// How a [`Condition`] compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Comparison {
    /// The argument equals the value.
    Eq,
    /// It differs.
    Ne,
    /// It is a greater number.
    Gt,
    /// It is a greater or an equal number.
    Gte,
    /// It is a smaller number.
    Lt,
    /// It is a smaller or an equal number.
    Lte,
    /// It is a string with the value in it.
    Contains,
    /// It is a string that starts with the value.
    StartsWith,
}

impl Condition {
    /// Whether the gate applies. It does if the argument is missing or cannot be compared with the value.
    pub fn applies(&self, arguments: &Value) -> bool {
        arguments.pointer(&self.path).and_then(|argument| self.evaluate(argument)).unwrap_or(true)
    }

    fn evaluate(&self, argument: &Value) -> Option<bool> {
        let order = || match (argument, &self.value) {
            (Value::Number(a), Value::Number(b)) => compare(a, b),
            (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
            (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
            _ => None,
        };
        // Whether `/tmp/../etc` or `etc` is `/etc` is for the tool to say.
        let is_path = self.op != Comparison::Contains
            && self.value.as_str().is_some_and(|value| value.starts_with('/'));
        if is_path && !is_plain_path(argument.as_str()?) {
            return None;
        }
        // A folder is the same with a slash at its end.
        let is_same_path =
            || Some(argument.as_str()?.trim_end_matches('/') == self.value.as_str()?.trim_end_matches('/'));
        Some(match self.op {
            Comparison::Eq if is_path => is_same_path()?,
            Comparison::StartsWith if is_path && is_same_path()? => true,
            Comparison::Eq => order()?.is_eq(),
            Comparison::Ne => order()?.is_ne(),
            Comparison::Gt => order()?.is_gt(),
            Comparison::Gte => order()?.is_ge(),
            Comparison::Lt => order()?.is_lt(),
            Comparison::Lte => order()?.is_le(),
            Comparison::Contains => argument.as_str()?.contains(self.value.as_str()?),
            Comparison::StartsWith => argument.as_str()?.starts_with(self.value.as_str()?),
        })
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let value = &self.value;
        let (fits, kind) = match self.op {
            Comparison::Eq | Comparison::Ne => (
                value.is_number() || value.is_string() || value.is_boolean(),
                "a number, a string or a boolean",
            ),
            Comparison::Contains | Comparison::StartsWith => (value.is_string(), "a string"),
            _ => (value.is_number(), "a number"),
        };
        if !self.path.starts_with('/') {
            return Err("`when.path` must be a JSON Pointer, such as \"/amount\"".into());
        }
        fits.ok_or_else(|| format!("with that `op`, `when.value` must be {kind}"))
    }
}

fn is_plain_path(path: &str) -> bool {
    path.starts_with('/') && !path.contains("//") && !path.split('/').any(|part| matches!(part, "." | ".."))
}

/// Exact, or nothing: as floats, integers past 2^53 would equal their neighbours.
fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    if let (Some(a), Some(b)) = (a.as_i128(), b.as_i128()) {
        return Some(a.cmp(&b));
    }
    let float =
        |n: &Number| n.as_f64().filter(|_| n.as_i128().is_none_or(|integer| integer.abs() <= 1 << 53));
    float(a)?.partial_cmp(&float(b)?)
}
