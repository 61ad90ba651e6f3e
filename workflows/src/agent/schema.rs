//! Holds what a model writes to a JSON Schema.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tollgate_engine::{Error, ErrorCode, Result};

/// How many of a value's faults a model is told.
const MAX_FAULTS: usize = 5;

pub(super) struct Schema {
    value: Value,
    validator: jsonschema::Validator,
}

/// The schema of `T`. Its doc comments are part of it, and so part of the prompt.
pub(super) fn schema_of<T: JsonSchema>() -> Value {
    let mut schema = schemars::schema_for!(T);
    for key in ["$schema", "title"] {
        schema.remove(key);
    }
    in_key_order(schema.to_value())
}

/// JSON that goes into a prompt's text must not change when another crate turns on `serde_json`'s `preserve_order`.
pub(super) fn in_key_order(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}

/// A model that was not constrained may put its JSON in a Markdown fence.
pub(crate) fn unfenced(text: &str) -> &str {
    let fenced = text.trim().strip_circumfix("```", "```");
    fenced.map_or(text, |inside| inside.trim_start_matches("json")).trim()
}

impl Schema {
    /// A `$ref` to anything outside `value` is an error, and is never fetched.
    pub fn new(value: Value) -> Result<Self> {
        match jsonschema::options().offline().build(&value) {
            Ok(validator) => Ok(Self { value, validator }),
            Err(fault) => {
                Err(Error::new(ErrorCode::InvalidInput, format_args!("the schema is invalid: {fault}")))
            }
        }
    }

    pub fn as_value(&self) -> &Value {
        &self.value
    }

    /// Words that ask for an answer of this form.
    pub fn request(&self) -> String {
        format!(
            "Give your answer as one JSON value, with no other text, that follows this schema:\n{}",
            self.value
        )
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        let describe = |fault: jsonschema::ValidationError| match fault.instance_path().as_str() {
            "" => fault.masked().to_string(),
            path => format!("at {path}, {}", fault.masked()),
        };
        // Sorted, since this text goes into a prompt, which replay compares.
        let mut faults: Vec<_> = self.validator.iter_errors(value).map(describe).collect();
        faults.sort();
        faults.truncate(MAX_FAULTS);
        faults.is_empty().ok_or_else(|| faults.join("; "))
    }

    pub fn read<T: DeserializeOwned>(&self, text: &str) -> Result<T, String> {
        let json = unfenced(text);
        if json.is_empty() {
            return Err("the reply is empty".into());
        }
        let value = serde_json::from_str(json).map_err(|fault| format!("it is not JSON ({fault})"))?;
        self.check(&value)?;
        serde_json::from_value(value).map_err(|fault| fault.to_string())
    }
}
