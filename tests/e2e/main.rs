//! End-to-end tests: real processes of the real binaries, on real stores.

mod agent;
mod audit;
mod browser;
mod cli;
mod fleet;
mod formats;
mod github;
mod guide;
#[cfg(target_os = "linux")]
mod limits;
mod research;
#[cfg(unix)]
mod runner;
mod saved;
mod schedules;
mod serve;
mod support;
#[cfg(feature = "opentelemetry")]
mod traces;
mod triage;
