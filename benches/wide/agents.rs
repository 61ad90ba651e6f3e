//! The shipped workflows: a long conversation, a large output to redact, and a large batch of pull requests.

use std::process::Stdio;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tollgate::activities::model::{Message, Reply, ScriptedModel};
use tollgate::activities::redact::Redactor;
use tollgate::workflows::agent::{self, Agent, GovernedPolicy, Outcome, Policy, Runtime, Setup, Tool};
use tollgate::{Client, Context, Registry, Result, Workflow};
use tollgate_fakes::github::{FakeGitHub, REPO, TOKEN};
use tollgate_fakes::model::{Answer, Api, FakeModel};

use crate::doors;
use crate::kinds::registry;
use crate::place::Place;

const READER: Workflow<GovernedPolicy, Outcome> =
    Workflow::new("reader").starts(GovernedPolicy::start).reaches(|_| vec![]);
const REVIEWS_AT_ONCE: u32 = 16;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Page {
    number: u64,
}

async fn reader(ctx: Context, policy: GovernedPolicy) -> Result<Outcome> {
    let read =
        Tool::read("read", "Gives 5 KB", |_, Page { number }| async move { Ok(format!("{number:>5000}")) });
    let mut agent = Agent::start(&ctx, policy, Setup { tools: vec![read], ..Setup::default() }).await?;
    let answer = agent.text().await;
    agent.finish(answer).await
}

/// Adds an agent whose model answers at once, and takes as many turns as its task names.
pub fn register(registry: Registry) -> Registry {
    let model = ScriptedModel::new(|prompt| {
        let Message::User(task) = &prompt.messages[0] else { panic!("the task comes first") };
        let turns: u64 = task.split_whitespace().find_map(|word| word.parse().ok()).expect("a number");
        match prompt.messages.len() as u64 / 2 + 1 {
            number if number < turns => Reply::call("read", json!({"number": number})),
            _ => Reply::text("Done"),
        }
    });
    agent::register(registry.workflow(READER, reader), Runtime::default().with_model(model))
}

/// The agent's run, its replay, and the size of its bundle.
pub async fn conversation(place: &Place, turns: u64) -> Result<String> {
    let policy = GovernedPolicy::new(Policy {
        task: format!("Read {turns} pages"),
        max_turns: turns,
        permitted_action_scope: vec!["read".into()],
        read_only_actions: vec!["read".into()],
        ..Policy::default()
    })?;
    let (times, id) = doors::each(place, READER, &policy).await?;
    let client = Client::new(&place.store().await?).with_registry(registry());
    assert_eq!(client.result::<Outcome>(id).await?.usage.turns, turns);
    let began = Instant::now();
    assert!(client.replay(id).await?.ok);
    let replayed = began.elapsed();
    place.command(&format!("export {id} --out run.bundle")).await;
    let bytes = place.folder.path().join("run.bundle").metadata().expect("the bundle exists").len();
    Ok(format!("{times}; replay {replayed:.1?}; bundle {:.1} MB", bytes as f64 / 1e6))
}

/// A log with a secret on one line in a thousand, as text and as a string in JSON. It uses no store.
pub async fn redaction(_: &Place, bytes: u64) -> Result<String> {
    const SECRET: &str = "a-configured-secret";
    let line = |n: u64| {
        let note = if n.is_multiple_of(1000) { SECRET } else { "nothing of note here" };
        format!(
            "{n:08} GET /orders/{:016x}?key=name \"200 OK\" token count 12, {note}\n",
            n.wrapping_mul(n << 20)
        )
    };
    let text: String = (0..bytes / line(1).len() as u64).map(line).collect();
    let (redactor, json) = (Redactor::new([SECRET]), json!({"output": text}).to_string());
    let began = Instant::now();
    assert!(!redactor.text(&text).contains(SECRET));
    let (as_text, began) = (began.elapsed(), Instant::now());
    assert!(!redactor.json(&json).contains(SECRET));
    Ok(format!("text {as_text:.1?}; JSON {:.1?}", began.elapsed()))
}

/// The real binary triages pull requests on a GitHub that answers at once, with a model that takes `call` for each.
/// The clock runs from the start of the process to its exit, with every gate open and synced.
pub async fn triage(place: &Place, count: u64, call: Duration) -> Result<String> {
    let github = FakeGitHub::start();
    for number in 1..=count {
        let (name, text) = (format!("{number}.txt"), "A line of text.\n".repeat(50));
        github.with(|repo| repo.open("A change", &[(&name, text)]));
    }
    let review = json!({"verdict": "approve", "risk": "low", "summary": "Fine.", "findings": [], "labels": [], "fix": null});
    let model = FakeModel::in_order([Answer::text(review).after(call)]);
    let settings = format!("model_calls_at_once = {REVIEWS_AT_ONCE}");
    std::fs::write(place.folder.path().join("triage.toml"), settings).expect("a settings file");
    let words = format!("triage --repo {REPO} --settings triage.toml --json");
    let mut command = place.program(env!("CARGO_BIN_EXE_tollgate").as_ref(), &words);
    command.env("GITHUB_API_URL", github.url()).env("GITHUB_TOKEN", TOKEN).envs(model.env(Api::Chat));

    let began = Instant::now();
    let output = command.stderr(Stdio::null()).output().await.expect("tollgate runs");
    let took = began.elapsed();
    let report: Value = serde_json::from_slice(&output.stdout).expect("a report");
    assert_eq!(report["tally"], json!({"awaiting_approval": count}), "{}", report["tally"]);
    assert_eq!(model.requests().len() as u64, count);
    Ok(format!("{took:.2?}, of which the model takes {:.2?}", call * count as u32 / REVIEWS_AT_ONCE))
}
