//! A store that is full of runs waiting at gates: what they cost a worker, and what they cost each command.

use std::fmt::Write;
use std::time::{Duration, Instant};

use tollgate::*;

use crate::flows::decide;
use crate::kinds::{GATED, STEPS};
use crate::place::{Place, many, median, memory, rate};

const SAMPLES: u64 = 50;

pub async fn waiting(place: &Place, count: u64) -> Result<String> {
    // The first round only warms the store up, so that a cold start does not flatter the full one.
    wake(place, &park(place, SAMPLES).await?.0).await?;
    let wake_empty = wake(place, &park(place, SAMPLES).await?.0).await?;
    let (runs, filling) = park(place, count).await?;
    let mut report = format!("filled in {}", rate(count, filling, "runs"));

    let (start_up, _) = place.command("worker --until-idle").await;
    let worker = place.spawn("worker");
    tokio::time::sleep(2.seconds()).await;
    let before = cpu(worker.id());
    tokio::time::sleep(10.seconds()).await;
    let (idle, mib) = ((cpu(worker.id()) - before).as_secs_f64() * 10.0, memory(worker.id(), "VmRSS:"));
    drop(worker);
    let wake_full = wake(place, &runs).await?;
    _ = write!(
        report,
        "\n  worker: {mib} MiB, {idle:.2}% of a core when idle, starts and stops in {start_up:.1?}"
    );
    _ = write!(report, "\n  waking one: {wake_full:.1?}, against {wake_empty:.1?} in an empty store");

    let run = runs[0].short();
    let (status, timeline, export) =
        (format!("status {run}"), format!("timeline {run}"), format!("export {run} --out run.bundle"));
    let lists = ["runs", "runs --state complete", "runs --workflow steps", "gates", "gates --json"];
    let scans = ["verify --all", "replay --open"];
    for words in lists.into_iter().chain([&*status, &timeline, &export]).chain(scans) {
        let (time, mib) = place.command(words).await;
        _ = write!(report, "\n  `{words}`: {time:.1?} in {mib} MiB");
    }
    Ok(report)
}

/// A store of runs of one step that have all ended, which are moved to an archive.
pub async fn finished(place: &Place, count: u64) -> Result<String> {
    let worker = place.worker().await?;
    many(count, async |_| worker.client().start(STEPS, &(1, 200)).await?.result().await).await?;
    worker.shutdown().await?;
    let (time, mib) = place.command("prune --older-than 0s --out archive.bundle").await;
    assert!(Client::new(&place.store().await?).runs(&RunFilter::default()).await?.is_empty());
    Ok(format!("`prune`: {time:.1?} in {mib} MiB"))
}

/// Brings runs to their gates. Gives an even sample of them, and the time that it took.
async fn park(place: &Place, count: u64) -> Result<(Vec<RunId>, Duration)> {
    let worker = place.worker().await?;
    let (began, client, sample) = (Instant::now(), worker.client(), std::cell::RefCell::new(Vec::new()));
    many(count, async |number| {
        let run = client.start(GATED, &number).await?.id();
        sample.borrow_mut().extend((number % (count / SAMPLES) == 0).then_some(run));
        Ok(())
    })
    .await?;
    worker.until_idle().await?;
    worker.shutdown().await?;
    Ok((sample.into_inner(), began.elapsed()))
}

/// The median time to wake each run, on a worker that has none of them in memory.
async fn wake(place: &Place, runs: &[RunId]) -> Result<Duration> {
    let (worker, mut samples) = (place.worker().await?, Vec::new());
    let client = worker.client();
    for run in runs {
        samples.push(decide(&client, *run, async |gate| client.approve(gate.gate_id).await).await?);
    }
    worker.shutdown().await.map(|()| median(samples))
}

/// The time that a process has spent on a core, which Linux counts in hundredths of a second.
fn cpu(pid: Option<u32>) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.unwrap_or_default())).unwrap_or_default();
    let ticks = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    Duration::from_millis(10 * ticks.filter_map(|ticks| ticks.parse::<u64>().ok()).sum::<u64>())
}
