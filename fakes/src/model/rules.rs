//! What the hosted APIs refuse.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::request::{Api, Request, call_id, list, result_id};

/// Starts the id of each call that came with thinking, which must then come back with it.
pub(super) const THOUGHT_CALL: &str = "call_thought_";

fn require(holds: bool, fault: &str) -> Result<(), String> {
    holds.ok_or_else(|| fault.to_owned())
}

pub(super) fn check(request: &Request) -> Result<(), String> {
    let body = &request.body;
    require(
        body["model"].is_string() && !request.messages().is_empty(),
        "a model and messages are required",
    )?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let valid = |name: &str| (1..=64).contains(&name.len()) && name.chars().all(allowed);
    require(request.wire_tools().all(valid), "a tool's name is invalid")?;
    require(request.schema().is_none_or(is_strict), "the output schema is not strict")?;
    if request.api == Api::Anthropic {
        require(request.headers.contains_key("anthropic-version"), "anthropic-version is required")?;
        require(body["max_tokens"].as_u64() > Some(0), "max_tokens is required")?;
        require(body.get("temperature").is_none(), "temperature is not supported")?;
        let is_empty = |message: &Value| message["content"] == "" || message["content"] == json!([]);
        require(!request.messages().iter().any(is_empty), "a message is empty")?;
    }
    calls_are_answered(request).and(thinking_is_untouched(request))
}

fn is_strict(schema: &Value) -> bool {
    let named = |key: &str| schema[key].as_object().into_iter().flatten();
    let closed = schema.get("properties").is_none()
        || schema["additionalProperties"] == false
            && named("properties").all(|(name, _)| list(&schema["required"]).contains(&json!(name)));
    let inner = named("properties").chain(named("$defs")).map(|(_, schema)| schema);
    let unsupported = ["minimum", "maximum", "minLength", "maxLength", "oneOf", "default"];
    closed
        && !unsupported.iter().any(|key| schema.get(key).is_some())
        && inner.chain(list(&schema["anyOf"])).chain(schema.get("items")).all(is_strict)
}

fn calls_are_answered(request: &Request) -> Result<(), String> {
    let mut open = Vec::new();
    for part in request.parts() {
        open.extend(call_id(part));
        if let Some(id) = result_id(part) {
            open.remove(open.iter().position(|call| *call == id).ok_or("a tool result answers no call")?);
        }
        let speaks = part["role"] == "user" && part["content"].is_string();
        require(!speaks || open.is_empty(), "text comes before a tool call's result")?;
        let arguments = part.pointer("/function/arguments").or(part.get("arguments")).and_then(Value::as_str);
        require(
            arguments.is_none_or(|text| serde_json::from_str::<Value>(text).is_ok()),
            "arguments are not JSON",
        )?;
    }
    require(open.is_empty(), "a tool call has no result")
}

/// Binds thinking to the system prompt, the tools, and the first `messages` of the history.
pub(super) fn signature(request: &Request, messages: usize) -> String {
    let bound = json!([request.system(), request.body["tools"], request.messages()[..messages]]);
    const_hex::encode(Sha256::digest(bound.to_string()))
}

fn thinking_is_untouched(request: &Request) -> Result<(), String> {
    let seal =
        |part: &Value| part["signature"].as_str().or(part["encrypted_content"].as_str()).map(str::to_owned);
    let mut thought = false;
    for part in request.parts() {
        thought = seal(part).is_some() || thought && part["role"] != "user";
        require(
            thought || !call_id(part).is_some_and(|id| id.starts_with(THOUGHT_CALL)),
            "thinking was dropped",
        )?;
    }
    // The last signature covers all the earlier ones.
    let sealed = |(at, message): (usize, &Value)| Some((at, seal(message).or(seal(&message["content"][0]))?));
    let last = request.messages().iter().enumerate().rev().find_map(sealed);
    require(
        last.is_none_or(|(at, seal)| seal == signature(request, at)),
        "the history before some thinking changed",
    )
}
