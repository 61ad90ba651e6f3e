//! Full load for a long time: throughput should stay level, and memory and the write-ahead log bounded.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use tokio::task::JoinSet;
use tollgate::*;

use crate::kinds::STEPS;
use crate::place::{Place, memory};

const WINDOWS: u64 = 6;

pub async fn full_load(place: &Place, seconds: u64) -> Result<String> {
    let (worker, steps, mut lanes) =
        (place.worker().await?, Arc::new(AtomicU64::new(0)), JoinSet::<Result<()>>::new());
    for _ in 0..256 {
        let (client, steps) = (worker.client(), steps.clone());
        lanes.spawn(async move {
            loop {
                client.start(STEPS, &(10, 200)).await?.result().await?;
                steps.fetch_add(10, Relaxed);
            }
        });
    }
    let mut report = String::new();
    for window in 1..=WINDOWS {
        let length = seconds / WINDOWS;
        let (began, mut log) = (Instant::now(), 0);
        while began.elapsed() < length.seconds() {
            tokio::time::sleep(if place.cluster.is_some() { 5.seconds() } else { 50.millis() }).await;
            log = log.max(log_bytes(place) >> 20);
        }
        let rate = steps.swap(0, Relaxed) as f64 / began.elapsed().as_secs_f64();
        let (end, peak) = (window * length, memory(Some(std::process::id()), "VmHWM:"));
        report +=
            &format!("\n  to {end} s: {rate:.0} steps/s, peak so far {peak} MiB, log at most {log} MiB");
    }
    lanes.try_join_next().and_then(|lane| lane.ok()).transpose()?;
    lanes.shutdown().await;
    worker.shutdown().await.map(|()| report)
}

fn log_bytes(place: &Place) -> u64 {
    match &place.cluster {
        Some(cluster) => {
            cluster.sql("SELECT sum(size) FROM pg_ls_waldir()").trim().parse().unwrap_or_default()
        }
        None => std::fs::metadata(format!("{}-wal", place.location)).map_or(0, |log| log.len()),
    }
}
