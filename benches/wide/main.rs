//! Times the engine at usual sizes and at ten times those, on both stores.
//!
//! `cargo bench --bench wide [-- WORD...]` runs the scenarios, stores and sizes that the words name, or else all
//! of them. For instance: `-- timers sqlite usual`.

mod agents;
mod doors;
mod flows;
mod kinds;
mod large;
mod place;
mod soak;

use std::process::ExitCode;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use place::Place;
use tollgate::{DurationExt, Result};

/// As in the `tollgate` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Scenario = fn(&Place, u64) -> LocalBoxFuture<'_, Result<String>>;

/// Each scenario with its sizes. The last size is the large one.
const SCENARIOS: &[(&str, &[u64], Scenario)] = &[
    ("steps", &[1, 400, 10_000, 100_000], |place, size| flows::steps(place, size).boxed_local()),
    ("payloads", &[20_000, 2_000_000], |place, size| flows::payloads(place, size).boxed_local()),
    ("activities", &[1000, 10_000], |place, size| flows::fan_out(place, kinds::CALLS, size).boxed_local()),
    ("children", &[1000, 10_000], |place, size| flows::fan_out(place, kinds::CHILDREN, size).boxed_local()),
    ("workers", &[1000, 10_000], |place, size| flows::workers(place, size).boxed_local()),
    ("timers", &[10_000, 100_000], |place, size| flows::timers(place, size).boxed_local()),
    ("signals", &[5000, 50_000], |place, size| flows::signals(place, size).boxed_local()),
    ("limits", &[500, 5000], |place, size| flows::limits(place, size).boxed_local()),
    ("decisions", &[31], |place, size| flows::decisions(place, size).boxed_local()),
    ("agent", &[100, 1000], |place, size| agents::conversation(place, size).boxed_local()),
    ("redaction", &[2_000_000, 20_000_000], |place, size| agents::redaction(place, size).boxed_local()),
    ("triage", &[200, 2000], |place, size| agents::triage(place, size, 0.millis()).boxed_local()),
    ("reviews", &[300], |place, size| agents::triage(place, size, 200.millis()).boxed_local()),
    ("waiting", &[100_000, 1_000_000], |place, size| large::waiting(place, size).boxed_local()),
    ("finished", &[100_000, 1_000_000], |place, size| large::finished(place, size).boxed_local()),
    ("soak", &[60, 600], |place, size| soak::full_load(place, size).boxed_local()),
];

#[tokio::main]
async fn main() -> Result<ExitCode> {
    if std::env::var_os(place::AS_CLI).is_some() {
        return Ok(tollgate::cli::run(kinds::registry()).await);
    }
    let words: Vec<_> = std::env::args().skip(1).collect();
    let is_named = |word: &str| words.iter().any(|named| named == word);
    let is_wanted = |word: &str, among: &[&str]| is_named(word) || !among.iter().any(|other| is_named(other));
    let (names, stores) =
        (SCENARIOS.iter().map(|(name, ..)| *name).collect::<Vec<_>>(), ["sqlite", "postgres"]);
    for (name, sizes, scenario) in SCENARIOS.iter().filter(|(name, ..)| is_wanted(name, &names)) {
        for store in stores.into_iter().filter(|store| is_wanted(store, &stores)) {
            for (index, &size) in sizes.iter().enumerate() {
                let scale = if index > 0 && index + 1 == sizes.len() { "large" } else { "usual" };
                let Some(place) = is_wanted(scale, &["usual", "large"]).then(|| Place::new(store)).flatten()
                else {
                    continue;
                };
                println!("{name:<10} {store:<8} {size:>9}  {}", scenario(&place, size).await?);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
