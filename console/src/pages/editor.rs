//! A form for the fields that a person may edit, built from their schema, and the JSON that it gives back.

use std::collections::BTreeMap;

use maud::{Html, html};
use serde_json::Value;
use tollgate_activities::text::outline::indented;
use tollgate_activities::text::visible;
use tollgate_engine::Payload;

use super::parts::{text, words};
use crate::problem::{Problem, Result};

/// A posted form. A name may come more than once.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub(super) struct Posted(Vec<(String, String)>);

impl Posted {
    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// A browser sends every line break as CRLF, whatever was typed.
    pub fn get(&self, name: &str) -> Option<String> {
        self.all(name).next().map(|value| value.replace("\r\n", "\n"))
    }
}

/// The editable part of an action's arguments or a record's content.
pub(super) struct Editor {
    original: BTreeMap<String, Payload>,
    fields: Vec<Field>,
}

struct Field {
    name: String,
    help: Option<String>,
    control: Control,
    /// What the control holds at first.
    initial: String,
}

#[derive(PartialEq)]
enum Control {
    Text,
    /// A list of strings, one a line.
    Lines,
    Number,
    /// One of these values.
    Choice(Vec<Value>),
    Json,
}

impl Editor {
    pub fn new(original: &Payload, editable: &[String], schema: Option<&Payload>) -> Self {
        let original: BTreeMap<String, Payload> = original.decode().unwrap_or_default();
        let schema: Value = schema.and_then(|schema| schema.decode().ok()).unwrap_or_default();
        let field = |name: &String| {
            let own = &schema["properties"][name];
            let referred = own["$ref"].as_str().and_then(|to| schema.pointer(to.strip_prefix('#')?));
            let (control, initial) =
                Control::suiting(referred.unwrap_or(own), &original.get(name).cloned().unwrap_or_default());
            Field { name: name.clone(), help: own["description"].as_str().map(text), control, initial }
        };
        Self { fields: editable.iter().map(field).collect(), original }
    }

    pub fn controls(&self) -> Html {
        html! { @for field in &self.fields { (field.show()) } }
    }

    /// The whole object, with the fields that were changed. The others keep their bytes.
    pub fn read(mut self, posted: &Posted) -> Result<Payload> {
        for field in &self.fields {
            if let Some(typed) = posted.get(&field.key()).filter(|typed| *typed != field.initial) {
                let value = field.control.parse(&typed);
                let refuse = |error| Problem::invalid(format_args!("{}: {error}", words(&field.name)));
                self.original.insert(field.name.clone(), value.map_err(refuse)?);
            }
        }
        Ok(Payload::encode(&self.original)?)
    }
}

impl Control {
    /// The simplest control that can hold the value without loss, and the value as that control holds it.
    fn suiting(schema: &Value, payload: &Payload) -> (Self, String) {
        let value: Value = payload.decode().unwrap_or_default();
        let is = |kind: &str| schema["type"] == kind || schema["type"][0] == kind;
        let options = match (schema["enum"].as_array(), schema["oneOf"].as_array()) {
            (Some(options), _) => options.clone(),
            (_, Some(variants)) => {
                variants.iter().filter_map(|variant| variant.get("const").cloned()).collect()
            }
            _ if is("boolean") => vec![true.into(), false.into()],
            _ => Vec::new(),
        };
        let is_line = |line: &String| !line.is_empty() && *line == visible(line.trim());
        let lines = payload.decode::<Vec<String>>().ok().filter(|lines| lines.iter().all(is_line));
        match (&value, lines) {
            _ if options.contains(&value) => (Self::Choice(options), value.to_string()),
            (Value::String(string), _) if *string == text(string) => (Self::Text, string.clone()),
            (Value::Null, _) if is("string") => (Self::Text, String::new()),
            (Value::Number(_), _) => (Self::Number, payload.as_str().to_owned()),
            (Value::Null, _) if is("integer") || is("number") => (Self::Number, String::new()),
            (_, Some(lines)) if schema["items"]["type"] == "string" => (Self::Lines, lines.join("\n")),
            _ => (Self::Json, indented(payload)),
        }
    }

    fn parse(&self, typed: &str) -> tollgate_engine::Result<Payload> {
        match self {
            Self::Text => Payload::encode(typed),
            Self::Lines => Payload::encode(
                &typed.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>(),
            ),
            _ if typed.trim().is_empty() => Ok(Payload::default()),
            _ => Payload::parse(typed),
        }
    }
}

impl Field {
    fn key(&self) -> String {
        format!("field.{}", self.name)
    }

    fn show(&self) -> Html {
        let Self { name, help, control, initial } = self;
        html! {
            label {
                span {
                    (words(name))
                    @if *control == Control::Lines { span.muted { ", one a line" } }
                    @if *control == Control::Json { span.muted { ", as JSON" } }
                }
                @match control {
                    Control::Number => { input name=(self.key()) inputmode="decimal" value=(initial); }
                    Control::Choice(options) => select name=(self.key()) {
                        @for option in options {
                            option value=(option) selected[option.to_string().as_str() == initial] {
                                (option.as_str().map_or_else(|| text(option), text))
                            }
                        }
                    },
                    // A parser drops the first line break in a `textarea`, so it gets one to drop.
                    _ => textarea.code[*control == Control::Json] name=(self.key()) { "\n" (initial) },
                }
                @if let Some(help) = help { small.muted { (help) } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORIGINAL: &str =
        r#"{"big":1.10,"crlf":"a\r\nb","note":"x\ny","size":"s","tags":["a"],"urgent":false}"#;

    fn editor() -> Editor {
        let schema = r##"{"properties": {"size": {"$ref": "#/$defs/Size"}, "urgent": {"type": "boolean"},
            "tags": {"items": {"type": "string"}}, "limit": {"type": ["integer", "null"]}},
            "$defs": {"Size": {"enum": ["s", "m"]}}}"##;
        let fields = ["big", "crlf", "limit", "note", "size", "tags", "urgent"].map(String::from);
        Editor::new(&Payload::parse(ORIGINAL).unwrap(), &fields, Some(&Payload::parse(schema).unwrap()))
    }

    #[test]
    fn a_form_that_is_sent_back_untouched_changes_no_byte() {
        let sent =
            editor().fields.iter().map(|field| (field.key(), field.initial.replace('\n', "\r\n"))).collect();
        assert_eq!(editor().read(&Posted(sent)).unwrap().as_str(), ORIGINAL);
    }

    #[test]
    fn each_control_gives_the_type_that_the_schema_names() {
        let sent = [
            ("limit", "7"),
            ("note", "1\r\n2"),
            ("size", "\"m\""),
            ("tags", " a\r\n\r\nb"),
            ("urgent", "true"),
        ];
        let sent = Posted(sent.map(|(name, typed)| (format!("field.{name}"), typed.to_owned())).into());
        let expected = r#"{"big":1.10,"crlf":"a\r\nb","limit":7,"note":"1\n2","size":"m","tags":["a","b"],"urgent":true}"#;
        assert_eq!(editor().read(&sent).unwrap().as_str(), expected);
        assert_eq!(editor().controls().into_string().matches("<select").count(), 2);
    }
}
