//! Console threads: one `console_turn` run for each message, in order, with every write behind a gate.

mod canned;
mod thread;
mod writes;

use std::path::PathBuf;
use std::sync::Arc;

pub use canned::CANNED_PROMPTS;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
pub use thread::{Thread, Turn, post, thread, threads, turn};
use tollgate_activities::model::{Reply, ScriptedModel};
use tollgate_engine::{Context, Error, Lane, Payload, Registry, Result, Start, Workflow};
use writes::Write;

use super::item::Quote;
use super::judge::Judge;
use super::study::{self, Details, Study, VERSION};
use super::{Brief, Report, fake, permission};
use crate::agent::{Agent, GovernedPolicy, Setup};

const THREAD_LABEL: &str = "thread";
const NUMBER_LABEL: &str = "turn";

/// Answers one message. [`post`] starts it with the thread's next number.
pub const CONSOLE_TURN: Workflow<Message, Report> = Workflow::new("console_turn")
    .describe("Answers one message in a thread, and proposes writes")
    .version(VERSION)
    .requires(permission::CONSOLE)
    .reaches(|message: &Message| message.brief().reach())
    .starts(Message::start);

/// One message in a thread.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Message {
    /// The thread's name.
    pub thread: String,
    /// Its place in the thread, from 1. The same number gives the same run.
    pub number: u32,
    /// What the person wrote.
    pub text: String,
    /// A folder of text, Markdown and CSV files.
    pub sources: PathBuf,
}

impl Message {
    fn brief(&self) -> Brief {
        Brief::question(&self.text).folder(&self.sources)
    }

    fn policy(&self) -> Result<GovernedPolicy> {
        let mut policy = study::policy(self.text.clone());
        policy.plan_first = true;
        policy.instructions += " Answer the person's message. Create a record only if they ask for one.";
        for write in writes::all() {
            policy.permitted_action_scope.push(write.action.into());
            policy.approval_gates.push(write.rule());
        }
        GovernedPolicy::new(policy)
    }

    fn start(&self) -> Start {
        let start = self.policy().map_or_default(|policy| policy.start());
        let start = start.lane(Lane::Interactive).key(key(&self.thread, self.number));
        start.label(THREAD_LABEL, &self.thread).label(NUMBER_LABEL, self.number.to_string())
    }
}

fn key(thread: &str, number: u32) -> String {
    format!("{thread}#{number}")
}

/// Your answer to the person.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Said {
    text: String,
    /// What it rests on.
    citations: Vec<Quote>,
}

pub(super) fn register(registry: Registry) -> Registry {
    thread::register(registry).workflow(CONSOLE_TURN, take_turn)
}

async fn take_turn(ctx: Context, message: Message) -> Result<Report> {
    let details = Details::publish(&ctx, VERSION, &message, Some(&message.thread))?;
    let place = (message.thread.clone(), message.number);
    for earlier in ctx.call(thread::OPEN_BEFORE, &place).await? {
        // However that turn ends, this one is next.
        _ = ctx.watch::<Payload>(earlier).await;
    }
    let mut study = Study::open(&ctx, details, message.brief()).await?;
    if study.report.skipped.is_some() {
        return study.details.conclude(study.report);
    }
    if let Some(prompt) = canned::Prompt::parse(&study.subject) {
        return prompt.run(&ctx, &message, study).await;
    }
    let history = ctx.call(thread::HISTORY, &place).await?;
    let model = study.model(fake_turn(&study.subject)).await?;
    let (judge, writes) =
        (Arc::new(Judge::new(&study.subject, &study.sources, model.config())), writes::all());
    let mut setup = Setup { history, ..study.setup(model) };
    setup.tools.extend(writes.iter().map(|write| write.tool(&judge)));
    let mut agent = Agent::start(&ctx, message.policy()?, setup).await?;

    let answer = study.ask(&mut agent, |judge, said: Said| judge.answer(said.text, said.citations)).await;
    let work = answer.and_then(|answer| {
        study.report.answer = Some(answer);
        for call in agent.performed() {
            let Some(write) = writes.iter().find(|write| write.action == call.action) else { continue };
            let item = write.item(&judge, &call.arguments).map_err(Error::failed)?;
            study.report.add(super::Item { gate: call.gate, ..item });
        }
        Ok(())
    });
    let report = study.close(agent, work).await?;
    writes.iter().try_for_each(|write| write.file(&ctx, &report))?;
    Ok(report)
}

/// The fake runtime proposes a write if the message names a type of record.
fn fake_turn(message: &str) -> ScriptedModel {
    let wanted = |write: &Write| message.to_lowercase().contains(write.noun());
    let write = writes::all().into_iter().find(wanted);
    fake::model(message, write.as_ref().map(|write| write.action), move |prompt, picked| {
        let citations = picked.into_iter().next().unwrap_or_default();
        let has_only_read = prompt.results().last().is_some_and(|last| last.text.starts_with('{'));
        match write.as_ref().filter(|_| has_only_read) {
            Some(write) => Reply::call(write.action, (write.fake)(citations)),
            None => Reply::text(json!(Said { text: fake::DISCLAIMER.into(), citations }).to_string()),
        }
    })
}
