//! Generated workflows, the one workflow that interprets them, and activities that act on the world.

use std::mem::DropGuard;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::line::Process;
use super::world::{self, World};
use crate::*;

pub(super) const PLAN: Workflow<Plan, Vec<String>> = Workflow::new("plan");
/// Sent once for each [`Step::Await`].
pub(super) const GO: Signal<u64> = Signal::new("go");
/// May or may not come.
pub(super) const MAYBE: Signal<u64> = Signal::new("maybe");

const TIMEOUT_MS: u64 = 2500;
/// So short that the random part of a back-off rounds away. Longer waits come from the seed.
const RETRY: Retry = Retry::attempts(3).backoff(Duration::from_millis(4), Duration::from_millis(4));

const fn tuned(activity: Activity<Job, String>) -> Activity<Job, String> {
    activity.retry(RETRY).timeout(Duration::from_millis(TIMEOUT_MS))
}

const PLAIN: [Activity<Job, String>; 3] = [
    tuned(Activity::idempotent("read")),
    tuned(Activity::reconciled("merge")),
    tuned(Activity::once("send")),
];
const GATED: [Gated<Job, String>; 2] =
    [tuned(Activity::reconciled("gated_merge")).gated(), tuned(Activity::once("gated_send")).gated()];

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct Plan {
    steps: Vec<Step>,
    /// What earlier steps gave.
    trail: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
enum Step {
    Call { activity: usize, is_limited: bool },
    Gate { activity: usize, quorum: u32, expires_ms: Option<u64> },
    Sleep(u64),
    Await,
    AwaitFor(u64),
    TellParent,
    Race(Box<[Step; 2]>),
    Both(Box<[Step; 2]>),
    Child { plan: Plan, on_end: usize },
    ContinueAsNew,
}

/// An activity's input. It depends on all that the workflow has seen, so a replay that sees anything else diverges.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Job {
    pub seen: String,
    pub nonce: u64,
    pub quorum: u32,
    pub amount: u64,
}

impl Plan {
    /// Adds to `awaits` the number of [`GO`] signals that it needs. A child needs none.
    pub fn generate(world: &World, depth: u32, mut awaits: Option<&mut u64>) -> Self {
        let mut steps = Vec::new();
        for _ in 0..world.pick(1..if depth == 0 { 7 } else { 3 }) {
            steps.push(Step::generate(world, depth, &mut awaits));
            steps.extend(world.one_in(8).then_some(Step::ContinueAsNew));
        }
        Self { steps, trail: Vec::new() }
    }
}

impl Step {
    fn generate(world: &World, depth: u32, awaits: &mut Option<&mut u64>) -> Self {
        let mut pair = || Box::new([(); 2].map(|()| Self::generate(world, depth + 1, awaits)));
        match world.pick(0..if depth < 2 { 16 } else { 11 }) {
            0..5 => Self::Call { activity: world.index(3), is_limited: world.one_in(4) },
            5..7 => Self::Gate {
                activity: world.index(2),
                quorum: 1 + u32::from(world.one_in(3)),
                expires_ms: world.one_in(3).then(|| world.pick(1..600)),
            },
            7 => Self::Sleep(world.pick(0..400)),
            8 => Self::AwaitFor(world.pick(0..400)),
            9..11 => awaits.as_deref_mut().map_or(Self::TellParent, |awaits| {
                *awaits += 1;
                Self::Await
            }),
            11..13 => Self::Race(pair()),
            13 => Self::Both(pair()),
            _ => Self::Child { plan: Plan::generate(world, depth + 1, None), on_end: world.index(3) },
        }
    }
}

async fn interpret(ctx: Context, Plan { steps, mut trail }: Plan) -> Result<Vec<String>> {
    for (index, step) in steps.iter().enumerate() {
        if let Step::ContinueAsNew = step {
            return ctx.continue_as_new(PLAN, &Plan { steps: steps[index + 1..].to_vec(), trail }).await;
        }
        match take(&ctx, step, Digest::of(trail.concat()).as_str()).await {
            Ok(outputs) => trail.extend(outputs),
            Err(error) if ctx.is_cancelled() => return Err(error),
            Err(error) => trail.push(error.code().to_string()),
        }
    }
    Ok(trail)
}

fn take<'a>(ctx: &'a Context, step: &'a Step, seen: &'a str) -> BoxFuture<'a, Result<Vec<String>>> {
    let job = move |quorum| Job { seen: seen.to_owned(), nonce: ctx.random(), quorum, amount: 1 };
    let work = async move {
        let output = match *step {
            Step::Call { activity, is_limited } => {
                let call = ctx.call(PLAIN[activity], &job(0));
                if is_limited { call.limit(Limit::concurrency("key", 1)) } else { call }.await?
            }
            Step::Gate { activity, quorum, expires_ms } => {
                let mut gate = ctx.propose(GATED[activity], &job(quorum)).quorum(quorum).editable(["amount"]);
                if let Some(wait) = expires_ms {
                    gate = gate.expires_in(wait.millis());
                }
                match gate.await? {
                    Decision::Approved(action) => ctx.execute(action).await?,
                    Decision::Declined { reason, .. } => reason,
                }
            }
            Step::Sleep(wait) => ctx.sleep(wait.millis()).await.map(|()| ctx.now().to_string())?,
            Step::Await => format!("go {}", ctx.signal(GO).await?),
            Step::AwaitFor(wait) => format!("{:?}", ctx.signal_within(MAYBE, wait.millis()).await?),
            Step::TellParent => format!("{:?}", ctx.parent().map(|parent| ctx.send(parent, MAYBE, &0))),
            Step::Race(ref pair) => {
                return race(take(ctx, &pair[0], seen), take(ctx, &pair[1], seen)).await.into_inner();
            }
            Step::Both(ref pair) => {
                let (first, second) = try_join(take(ctx, &pair[0], seen), take(ctx, &pair[1], seen)).await?;
                return Ok([first, second].concat());
            }
            Step::Child { ref plan, on_end } => {
                let on_end = [OnParentEnd::Abort, OnParentEnd::Cancel, OnParentEnd::Abandon][on_end];
                return ctx.child_with(PLAN, plan, Start::new().on_parent_end(on_end)).await;
            }
            Step::ContinueAsNew => unreachable!("it is never nested"),
        };
        Ok(vec![output])
    };
    work.boxed()
}

pub(super) fn registry(process: &Process) -> Registry {
    Registry::new()
        .state(process.clone())
        .workflow(PLAN, interpret)
        .activity(PLAIN[0], perform)
        .reconciled(PLAIN[1], perform, look)
        .activity(PLAIN[2], perform)
        .reconciled(GATED[0], perform, look)
        .activity(GATED[1], perform)
}

/// The call that an attempt belongs to, as its idempotency key gives it.
fn step_of(ctx: &ActivityContext) -> world::Step {
    let key = ctx.idempotency_key();
    key.rsplit_once('-').map(|(run, op)| (run.to_owned(), op.parse().unwrap())).unwrap()
}

/// Takes effect at any moment before it is dropped, and may fail on either side of that.
async fn perform(ctx: ActivityContext, _: Job) -> ActivityResult<String> {
    let (process, step) = (ctx.state::<Process>()?, step_of(&ctx));
    let world = &*process.world;
    let work = async {
        // The attempt counts as running until it is dropped.
        let _running = {
            let mut notes = world.notes();
            let durable = notes.rows.get(&step.0).map_or(0, |row| row.entries);
            let (number, input) = (ctx.attempt(), ctx.raw_input().to_string());
            notes.attempts.push(world::Attempt { step: step.clone(), number, input, durable });
            *notes.running.entry(step.clone()).or_default() += 1;
            DropGuard::new(step.clone(), |step| _ = world.notes().running.entry(step).and_modify(|n| *n -= 1))
        };
        let longest = || if world.strikes("slow_activity") { TIMEOUT_MS + 300 } else { 30 };
        sleep(world.pick(0..longest()).millis()).await;
        if process.dead.is_cancelled() || world.strikes("failed_activity") {
            return Err(match world.pick(0..4) {
                0 => ActivityError::permanent("refused"),
                1 => ActivityError::postponed(world.pick(0..300).millis(), "busy"),
                2 => ActivityError::retryable("not sent").not_applied(),
                _ => ActivityError::retryable("the request was lost"),
            });
        }
        *world.notes().effects.entry(step.clone()).or_default() += 1;
        sleep(world.pick(0..longest()).millis()).await;
        if world.strikes("failed_activity") {
            return Err(
                ActivityError::retryable("the reply was lost").retry_after(world.pick(0..300).millis())
            );
        }
        Ok(format!("done by attempt {}", ctx.attempt()))
    };
    process.dead.run_until_cancelled(work).await.unwrap_or_else(|| Err(ActivityError::retryable("dead")))
}

async fn look(ctx: ActivityContext, _: Job) -> ActivityResult<Option<String>> {
    let world = &ctx.state::<Process>()?.world;
    let is_there = world.notes().effects.contains_key(&step_of(&ctx));
    sleep(world.pick(0..30).millis()).await;
    if world.strikes("failed_activity") {
        return Err(ActivityError::retryable("cannot look"));
    }
    Ok(is_there.then(|| "found".to_owned()))
}
