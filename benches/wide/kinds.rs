//! The workflows that are timed.

use tollgate::*;

const ECHO: Activity<String, String> = Activity::idempotent("echo");
/// Gives the time at which it began, in microseconds.
const ACT: Gated<u64, u128> = Activity::once("act").gated();
pub const NUMBER: Signal<u64> = Signal::new("number");

/// A number of steps, and the size of their payloads. No two payloads in a row are the same.
pub const STEPS: Workflow<(u64, usize), ()> = Workflow::new("steps").reaches(|_| vec![]);
/// Passes its input through ten steps, each of which changes it, and returns it.
pub const RELAY: Workflow<String, String> = Workflow::new("relay").reaches(|_| vec![]);
pub const CALLS: Workflow<u64, ()> = Workflow::new("calls").reaches(|_| vec![]);
pub const CHILDREN: Workflow<u64, ()> = Workflow::new("children").reaches(|_| vec![]);
pub const SLEEPER: Workflow<(), ()> = Workflow::new("sleeper");
pub const LISTENER: Workflow<u64, ()> = Workflow::new("listener").reaches(|_| vec![]);
pub const LIMITED: Workflow<(), ()> = Workflow::new("limited");
pub const GATED: Workflow<u64, u128> = Workflow::new("gated");

pub fn micros() -> u128 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
}

/// Text that compresses about as well as a log does.
pub fn payload(number: u64, size: usize) -> String {
    let lines =
        (number..).map(|n| format!("item {:016x} is in order; ", n.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
    lines.take(size.div_ceil(35)).collect()
}

pub fn registry() -> Registry {
    crate::agents::register(Registry::new())
        .activity(ECHO, async |_, text| Ok(text))
        .activity(ACT, async |_, _| Ok(micros()))
        .workflow(STEPS, async |ctx, (steps, size)| {
            for step in 0..steps {
                ctx.call(ECHO, &payload(step, size)).await?;
            }
            Ok(())
        })
        .workflow(RELAY, async |ctx, mut text| {
            for _ in 0..10 {
                text = ctx.call(ECHO, &(text + "+")).await?;
            }
            Ok(text)
        })
        .workflow(CALLS, async |ctx, count| {
            try_join_all((0..count).map(|n| ctx.call(ECHO, &payload(n, 200)))).await.map(drop)
        })
        .workflow(CHILDREN, async |ctx, count| {
            try_join_all((0..count).map(|_| ctx.child(STEPS, &(1, 200)))).await.map(drop)
        })
        .workflow(SLEEPER, async |ctx, ()| ctx.sleep(1.days()).await)
        .workflow(LISTENER, async |ctx, count| {
            for _ in 0..count {
                ctx.signal(NUMBER).await?;
            }
            Ok(())
        })
        .workflow(LIMITED, async |ctx, ()| {
            ctx.call(ECHO, &payload(0, 200)).limit(Limit::concurrency("shared", 8)).await.map(drop)
        })
        .workflow(GATED, async |ctx, number| match ctx.propose(ACT, &number).await? {
            Decision::Approved(action) => ctx.execute(action).await,
            Decision::Declined { reason, .. } => Err(Error::failed(reason)),
        })
}
