//! A whole governed run with no model and no tool server, for `tollgate demo --agent`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tollgate_activities::model::{Prompt, Reply, ScriptedModel};
use tollgate_engine::{Context, Result, Workflow};

use super::{Agent, GovernedPolicy, Outcome, RunModel, Setup, Tool};

/// The policy of the demonstration.
pub const DEMO_POLICY: &str = r#"task = "Tell the team what the release notes leave open"
plan_first = true
permitted_action_scope = ["notes.read", "mail.send"]
read_only_actions = ["notes.read"]

[budget]
tool_calls = 5

[[approval_gates]]
id = "mail"
description = "A person reads every message before it is sent"
actions = ["mail.send"]
editable = ["body"]
"#;

const NOTES: &str = "Done: the export is twice as fast.\nOpen: the upgrade guide has not been reviewed.";
const TEAM: &str = "team@example.org";

/// The demonstration. Its model is a script and its mail goes nowhere; all else is real.
pub const AGENT_DEMO: Workflow<(), Outcome> = Workflow::new("agent_demo")
    .describe("An illustrative agent run on a scripted model")
    .reaches(|()| Vec::new())
    .starts(|()| GovernedPolicy::from_toml(DEMO_POLICY).map_or_default(|policy| policy.start()));

#[derive(Serialize, Deserialize, JsonSchema)]
struct Read {
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Mail {
    to: String,
    body: String,
}

pub(super) async fn demo(ctx: Context, (): ()) -> Result<Outcome> {
    let tools = vec![
        Tool::read("notes.read", "Reads a note", |_, _: Read| async { Ok(NOTES) }),
        Tool::write("mail.send", "Sends a message", |_, Mail { to, body }| async move {
            Ok(format!("pretended to send {body:?} to {to}"))
        }),
    ];
    let setup =
        Setup { tools, model: Some(RunModel::scripted(ScriptedModel::new(script))), ..Setup::default() };
    let mut agent = Agent::start(&ctx, GovernedPolicy::from_toml(DEMO_POLICY)?, setup).await?;
    let answer = agent.text().await;
    agent.finish(answer).await
}

fn script(prompt: &Prompt) -> Reply {
    let steps = json!([
        {"action": "notes.read", "target": "release", "purpose": "Find what is open"},
        {"action": "mail.send", "target": TEAM, "purpose": "Tell the team"},
    ]);
    match prompt.results().collect::<Vec<_>>()[..] {
        [] if prompt.output.is_some() => Reply::text(json!({"steps": steps}).to_string()),
        [] => Reply::call("notes.read", json!({"name": "release"})),
        [notes] => Reply::call("mail.send", json!({"to": TEAM, "body": notes.text.lines().last()})),
        [.., last] => Reply::text(format!("Illustrative, from a script: {}", last.text)),
    }
}
