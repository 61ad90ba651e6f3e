//! JSON laid out for people. Keys keep their order and numbers their digits, and a repeated key shows twice, so
//! that what is read is what was recorded.

use std::fmt::{self, Write};

use serde::de::{MapAccess, Visitor};
use serde::{Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use tollgate_engine::Payload;

use super::{visible, visible_json, with_visible_end};

enum Node<'a> {
    Object(Vec<(String, Node<'a>)>),
    Array(Vec<Node<'a>>),
    Leaf(&'a RawValue),
}

impl<'a> Node<'a> {
    fn of(raw: &'a RawValue) -> Self {
        let mut parser = serde_json::Deserializer::from_str(raw.get());
        let node = match raw.get().as_bytes() {
            [b'{', ..] => parser.deserialize_map(Members).map(Self::Object).ok(),
            [b'[', ..] => serde_json::from_str::<Vec<_>>(raw.get())
                .map(|items| Self::Array(items.into_iter().map(Self::of).collect()))
                .ok(),
            _ => None,
        };
        node.unwrap_or(Self::Leaf(raw))
    }

    /// Writes `lead`, which holds its own margin, and then the value. Anything below it is indented past `depth`.
    fn write(&self, lead: &str, depth: usize, text: &mut String) -> fmt::Result {
        let margin = "  ".repeat(depth + 1);
        match self {
            Self::Object(members) if members.is_empty() => writeln!(text, "{lead} {{}}"),
            Self::Array(items) if items.is_empty() => writeln!(text, "{lead} []"),
            Self::Object(members) => {
                // An item's first field goes beside its dash.
                let mut dash = (lead.trim_start() == "-").then(|| format!("{lead} "));
                if dash.is_none() {
                    writeln!(text, "{lead}")?;
                }
                members.iter().try_for_each(|(key, value)| {
                    value.write(
                        &(dash.take().unwrap_or_else(|| margin.clone()) + &label(key)),
                        depth + 1,
                        text,
                    )
                })
            }
            Self::Array(items) => {
                writeln!(text, "{lead}")?;
                items.iter().try_for_each(|item| item.write(&format!("{margin}-"), depth + 1, text))
            }
            Self::Leaf(raw) => match serde_json::from_str::<String>(raw.get()) {
                Ok(lines) if lines.contains('\n') => {
                    writeln!(text, "{lead}")?;
                    lines
                        .split('\n')
                        .try_for_each(|line| writeln!(text, "{margin}| {}", with_visible_end(line)))
                }
                _ => writeln!(text, "{lead} {}", visible_json(raw.get())),
            },
        }
    }
}

/// A key, in quotes if it could be read as anything else.
fn label(key: &str) -> String {
    let is_plain = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c));
    if is_plain { format!("{key}:") } else { format!("{key:?}:") }
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, Node<'a>)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let members = std::iter::from_fn(|| map.next_entry().transpose());
        members.map(|member| member.map(|(key, value)| (key, Node::of(value)))).collect()
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Object(members) => serializer.collect_map(members.iter().map(|(key, value)| (key, value))),
            Self::Array(items) => items.serialize(serializer),
            Self::Leaf(raw) => raw.serialize(serializer),
        }
    }
}

fn parse(payload: &Payload) -> Option<Node<'_>> {
    serde_json::from_str(payload.as_str()).ok().map(Node::of)
}

/// `name` and under it the value, a field a line. Text of several lines is shown as those lines.
pub fn outline(name: &str, payload: &Payload) -> String {
    let mut text = String::new();
    let written = parse(payload).and_then(|node| node.write(name, 0, &mut text).ok());
    written.map_or_else(|| format!("{name} {}", visible(payload)), |()| text)
}

/// The same JSON, indented.
pub fn indented(payload: &Payload) -> String {
    let indented = parse(payload).and_then(|node| serde_json::to_string_pretty(&node).ok());
    visible_json(indented.as_deref().unwrap_or(payload.as_str()))
}

/// A string as its text, and anything else as indented JSON.
pub fn readable(payload: &Payload) -> String {
    payload.decode().unwrap_or_else(|_| indented(payload))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outline_hides_nothing_that_the_bytes_hold() {
        let json = r#"{"z":1.10,"z":123456789012345678901234567890,"a: b":"1","edits":[{"find":"x \t\ny","to":{}},[]]}"#;
        let expected = r#"Arguments
  z: 1.10
  z: 123456789012345678901234567890
  "a: b": "1"
  edits:
    - find:
        | x·\t
        | y
      to: {}
    - []
"#;
        assert_eq!(outline("Arguments", &Payload::parse(json).unwrap()), expected);
    }
}
