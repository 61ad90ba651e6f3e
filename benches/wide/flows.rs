//! Long runs, large payloads, fan-out, timers, signals, limits and decisions.

use std::time::{Duration, Instant};

use serde_json::json;
use tollgate::*;

use crate::doors::{self, Api};
use crate::kinds::{GATED, LIMITED, LISTENER, NUMBER, RELAY, SLEEPER, STEPS, micros, payload, registry};
use crate::place::{Place, many, median, rate};

/// One run alone, and then its replay.
pub async fn steps(place: &Place, steps: u64) -> Result<String> {
    let (times, run) = doors::each(place, STEPS, &(steps, 200)).await?;
    let (client, began) = (Client::new(&place.store().await?).with_registry(registry()), Instant::now());
    assert!(client.replay(run).await?.ok);
    let (replayed, (timeline, mib)) = (began.elapsed(), place.command(&format!("timeline {run}")).await);
    Ok(format!("{times}; replay {replayed:.1?}; `timeline` {timeline:.1?} in {mib} MiB"))
}

/// One run of ten steps.
pub async fn payloads(place: &Place, bytes: u64) -> Result<String> {
    Ok(doors::each(place, RELAY, &payload(0, bytes as usize)).await?.0)
}

pub async fn fan_out(place: &Place, workflow: Workflow<u64, ()>, width: u64) -> Result<String> {
    Ok(doors::each(place, workflow, &width).await?.0)
}

/// Runs of ten steps, started here and worked by one, two and four other processes.
pub async fn workers(place: &Place, runs: u64) -> Result<String> {
    let (client, mut workers, mut rates) = (Client::new(&place.store().await?), Vec::new(), Vec::new());
    for count in [1, 2, 4] {
        workers.resize_with(count, || place.spawn("worker"));
        until_workers(&client, count).await?;
        let time = many(runs, async |_| client.start(STEPS, &(10, 200)).await?.result().await).await?;
        rates.push(format!("{count}: {}", rate(runs * 10, time, "steps")));
    }
    Ok(rates.join("; "))
}

async fn until_workers(client: &Client, count: usize) -> Result<()> {
    while client.workers().await?.len() < count {
        tokio::time::sleep(10.millis()).await;
    }
    Ok(())
}

/// Timers that all come due at once.
pub async fn timers(place: &Place, count: u64) -> Result<String> {
    let worker = place.worker().await?;
    let client = worker.client();
    many(count, async |_| client.start(SLEEPER, &()).await).await?;
    worker.until_idle().await?;
    client.store().advance_clock(2.days());
    let time = many(1, async |_| worker.until_idle().await).await?;
    assert!(client.runs(&RunFilter { open: true, ..Default::default() }).await?.is_empty());
    Ok(rate(count, time, "timers"))
}

/// A flood of signals to one run, until it has read them all.
pub async fn signals(place: &Place, count: u64) -> Result<String> {
    let worker = place.worker().await?;
    let client = worker.client();
    let (began, run) = (Instant::now(), client.start(LISTENER, &count).await?);
    many(count, async |n| client.signal(run.id(), NUMBER, &n).await).await?;
    run.result().await?;
    let library = began.elapsed();
    worker.shutdown().await?;

    let api = Api::serve(place).await?;
    let (began, run) = (Instant::now(), api.start(LISTENER, &(count + 1)).await?);
    let (command, _) = place.command(&format!("signal {run} number 0")).await;
    many(count, async |n| Ok(api.post(&format!("/runs/{run}/signals/number"), n.into()).await)).await?;
    api.finish(run).await;
    Ok(format!("library {library:.1?}; HTTP {:.1?}; CLI {command:.1?} each", began.elapsed() - command))
}

/// Runs that all want one key, which admits eight at a time: on one worker, and then with another process's too.
pub async fn limits(place: &Place, count: u64) -> Result<String> {
    let worker = place.worker().await?;
    let round = async || {
        let began = Instant::now();
        many(count, async |_| worker.client().start(LIMITED, &()).await).await?;
        worker.until_idle().await.map(|()| rate(count, began.elapsed(), "calls"))
    };
    let alone = round().await?;
    let _rival = place.spawn("worker");
    until_workers(&worker.client(), 2).await?;
    Ok(format!("one worker {alone}; two {}", round().await?))
}

/// From a decision until its action starts in another process, a worker that has been idle for a while. Over HTTP
/// that process is the server itself.
pub async fn decisions(place: &Place, count: u64) -> Result<String> {
    let client = Client::new(&place.store().await?).with_registry(registry());
    let worker = place.spawn("worker");
    let library = p50(&client, count, async |gate| client.approve(gate.gate_id).await).await?;
    let typed = async |gate: Gate| Ok(place.command(&format!("approve {}", gate.gate_id)).await);
    let command = p50(&client, count, typed).await?;
    drop(worker);
    let api = Api::serve(place).await?;
    let posted = async |Gate { gate_id, action_digest, .. }| {
        Ok(api.post(&format!("/gates/{gate_id}/approve"), json!({"digest": action_digest})).await)
    };
    let http = p50(&client, count, posted).await?;
    Ok(format!("p50: library {library:.1?}; CLI {command:.1?}; HTTP {http:.1?}"))
}

async fn p50<T>(client: &Client, count: u64, approve: impl AsyncFn(Gate) -> Result<T>) -> Result<Duration> {
    let mut samples = Vec::new();
    for number in 0..count {
        let run = client.start(GATED, &number).await?.id();
        client.settled(run).await?;
        tokio::time::sleep((400 + number % 23).millis()).await;
        samples.push(decide(client, run, &approve).await?);
    }
    Ok(median(samples))
}

/// Approves a run's gate, and gives the time until its action started.
pub async fn decide<T>(
    client: &Client,
    run: RunId,
    approve: impl AsyncFn(Gate) -> Result<T>,
) -> Result<Duration> {
    let gate = client.gates_of(run).await?.remove(0);
    let decided = micros();
    approve(gate).await?;
    Ok(Duration::from_micros((client.result::<u128>(run).await? - decided) as u64))
}
