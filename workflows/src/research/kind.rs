//! A kind of research run that proposes records of one type.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tollgate_activities::model::{Reply, ScriptedModel};
use tollgate_engine::{Context, RecordType, Registry, Result, Start, Workflow};

use super::item::Claim;
use super::judge::Judge;
use super::study::{self, Details, Study};
use super::{Detail, Input, Item, Report, fake};
use crate::agent::{Agent, GovernedPolicy};

/// A kind of research run, which takes an `I` and proposes records whose own fields are a `T`.
pub struct Kind<I, T> {
    /// Start a run with this.
    pub workflow: Workflow<I, Report>,
    pub(super) permission: &'static str,
    record: RecordType<Item<T>>,
    instructions: &'static str,
    version: &'static str,
    most: usize,
}

impl<I, T> Clone for Kind<I, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, T> Copy for Kind<I, T> {}

/// Your proposals.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Claims<T> {
    items: Vec<Claim<T>>,
}

impl<I: Input, T: Detail> Kind<I, T> {
    /// Declares a kind. Whoever starts it needs `permission`. The model's task is `instructions`.
    pub const fn new(
        name: &'static str,
        permission: &'static str,
        record: RecordType<Item<T>>,
        instructions: &'static str,
    ) -> Self {
        let workflow = Workflow::new(name)
            .requires(permission)
            .starts(start::<I>)
            .reaches(|input| input.brief().reach());
        Self { workflow, permission, record, instructions, version: "", most: usize::MAX }
            .version(study::VERSION)
    }

    /// Says in one line what it does, for `tollgate workflows`.
    pub const fn describe(self, description: &'static str) -> Self {
        Self { workflow: self.workflow.describe(description), ..self }
    }

    /// Names a version other than the first. A change to the instructions or to `T` needs one.
    pub const fn version(self, version: &'static str) -> Self {
        Self { workflow: self.workflow.version(version), version, ..self }
    }

    /// A run proposes one record at most.
    pub const fn single(self) -> Self {
        Self { most: 1, ..self }
    }

    /// Adds it to a registry that [`agent::register`](crate::agent::register) has prepared.
    pub fn register(self, registry: Registry) -> Registry {
        study::register(registry).workflow(self.workflow, move |ctx, input| self.run(ctx, input))
    }

    async fn run(self, ctx: Context, input: I) -> Result<Report> {
        let details = Details::publish(&ctx, self.version, &input, None)?;
        let mut study = Study::open(&ctx, details, input.brief()).await?;
        if study.report.skipped.is_some() {
            return study.details.conclude(study.report);
        }
        let model = study.model(self.fake(&study.subject)).await?;
        let mut agent = Agent::start(&ctx, policy(&input)?, study.setup(model)).await?;
        agent.say(self.instructions);
        let items = study.ask(&mut agent, |judge, claims| self.accept(judge, claims)).await;
        let work = items.map(|items| items.into_iter().for_each(|item| study.report.add(item)));
        let report = study.close(agent, work).await?;
        if !input.leaves_filing() || ctx.parent().is_none() {
            self.file(&ctx, &report)?;
        }
        Ok(report)
    }

    pub(super) fn file(&self, ctx: &Context, report: &Report) -> Result<()> {
        report.proposals().try_for_each(|item| item.propose(ctx, self.record))
    }

    fn accept(&self, judge: &Judge, Claims { items: claims }: Claims<T>) -> Result<Vec<Item>, String> {
        if claims.len() > self.most {
            return Err("it may have only one item".into());
        }
        let (mut items, mut faults) = (Vec::new(), Vec::new());
        for (number, claim) in (1..).zip(claims) {
            match judge.item(self.record.name(), claim) {
                Ok(item) => items.push(item),
                Err(fault) => faults.push(format!("in item {number}, {fault}")),
            }
        }
        if faults.is_empty() { Ok(items) } else { Err(faults.join("; ")) }
    }

    fn fake(self, subject: &str) -> ScriptedModel {
        fake::model(subject, None, move |_, picked| {
            let items = picked.into_iter().take(self.most).map(fake::claim::<T>).collect();
            Reply::text(json!(Claims { items }).to_string())
        })
    }
}

fn policy(input: &impl Input) -> Result<GovernedPolicy> {
    GovernedPolicy::new(study::policy(format!("The subject: {}", input.brief().subject)))
}

fn start<I: Input>(input: &I) -> Start {
    policy(input).map_or_default(|policy| policy.start())
}
