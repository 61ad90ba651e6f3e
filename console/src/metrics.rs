//! Metrics for Prometheus. Gauges are read from the store at each scrape; counters and timings are this process's.

use std::sync::LazyLock;
use std::time::Duration;

use metrics::gauge;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tollgate_engine::Lane;

use crate::api::Text;
use crate::caller::Caller;
use crate::problem::Result;

const BUCKETS: [f64; 10] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10.0];

/// `None` in a program that has installed a recorder of its own, which then gets all of these.
static RECORDER: LazyLock<Option<PrometheusHandle>> = LazyLock::new(|| {
    let recorder = PrometheusBuilder::new().set_buckets(&BUCKETS).ok()?.install_recorder().ok()?;
    // Timings pile up until they are sorted into buckets, whether or not anyone scrapes.
    let tidier = recorder.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(Duration::from_secs(5));
            tidier.run_upkeep();
        }
    });
    Some(recorder)
});

/// Starts to keep what the engine and the workflows measure.
pub(crate) fn record() {
    LazyLock::force(&RECORDER);
}

pub(crate) async fn read_metrics(caller: Caller, (): ()) -> Result<Text> {
    for lane in [Lane::Interactive, Lane::Background] {
        let queued = caller.queued(lane).await?;
        gauge!("tollgate_queued_runs", "lane" => lane.to_string()).set(queued.count as f64);
        gauge!("tollgate_oldest_queued_run_seconds", "lane" => lane.to_string()).set(queued.age);
    }
    let gates = caller.undecided().await?;
    gauge!("tollgate_open_gates").set(gates.count as f64);
    gauge!("tollgate_oldest_open_gate_seconds").set(gates.age);
    Ok(Text(RECORDER.as_ref().map_or_default(PrometheusHandle::render)))
}
