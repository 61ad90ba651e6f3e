//! `runs`: listing runs, and steering all that match.

use std::io::IsTerminal;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use crate::cli::listing::Listing;
use crate::cli::output::Output;
use crate::cli::text::counted;
use crate::cli::{Failure, Outcome, Session, input, next};
use crate::{Client, Error, Order, RunFilter, RunState, Steered};

const PAGE: u32 = 500;
const SCREENFUL: u32 = 40;

/// List runs, newest first, or steer all that match
#[derive(Args)]
pub struct Runs {
    /// Those in this state
    #[arg(long, value_parser = states(), ignore_case = true)]
    state: Option<RunState>,
    /// Those that have not ended
    #[arg(long)]
    open: bool,
    /// Those of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Those on this version of it; '' is the version that has no name
    #[arg(long, value_name = "NAME")]
    version: Option<String>,
    /// Those with this label; repeat it for several
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = input::label)]
    labels: Vec<(String, String)>,
    /// The children of this run
    #[arg(long, value_name = "RUN")]
    parent: Option<String>,
    /// The open runs that still need the old branch of this patch
    #[arg(long, value_name = "PATCH")]
    old_branch: Option<String>,
    /// Those older than this run, for paging
    #[arg(long, value_name = "RUN")]
    before: Option<String>,
    /// At most this many [default: 40 in a table on a terminal, and otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// Pause all that match, after showing how many they are
    #[arg(long, group = "order")]
    pause: bool,
    /// Resume all that match
    #[arg(long, group = "order")]
    resume: bool,
    /// Abort all that match
    #[arg(long, group = "order")]
    abort: bool,
    /// Do not ask
    #[arg(long, short, requires = "order")]
    yes: bool,
}

fn states() -> impl TypedValueParser<Value = RunState> {
    PossibleValuesParser::new(RunState::ALL.iter().map(<&str>::from)).try_map(|name| name.parse::<RunState>())
}

impl Runs {
    pub async fn run(self, session: &Session) -> Outcome {
        let orders = [(self.pause, Order::Pause), (self.resume, Order::Resume), (self.abort, Order::Abort)];
        let order = orders.into_iter().find_map(|(is_given, order)| is_given.then_some(order));
        let is_on_screen = order.is_none() && !session.out.is_json() && std::io::stdout().is_terminal();
        let client = session.client().await?;
        let find = async |part: Option<String>| match part {
            Some(part) => client.find_run(&part).await.map(Some),
            None => Ok(None),
        };
        let among = match &self.old_branch {
            Some(patch) => Some(client.on_old_branch(patch).await?),
            None => None,
        };
        let filter = RunFilter {
            state: self.state,
            open: self.open || among.is_some(),
            workflow: self.workflow,
            version: self.version,
            labels: self.labels,
            parent: find(self.parent).await?,
            among,
            before: find(self.before).await?,
            limit: self.limit.or(is_on_screen.then_some(SCREENFUL)),
        };
        match order {
            Some(order) => steer(&session.out, &client, order, &filter, self.yes).await,
            None => list(&session.out, &client, filter).await,
        }
    }
}

async fn list(out: &Output, client: &Client, mut filter: RunFilter) -> Outcome {
    let mut listing = Listing::new(out, &["RUN", "WORKFLOW", "STATE", "STARTED", "MESSAGE"]).fitted();
    let (mut last, mut unserved, mut has_gates) = (None, None, false);
    let mut left = filter.limit.unwrap_or(u32::MAX);
    while !out.is_closed() {
        filter.limit = Some(left.min(PAGE));
        let page = client.runs(&filter).await?;
        let Some(oldest) = page.last() else { break };
        (filter.before, left) = (Some(oldest.run_id), left - page.len() as u32);
        listing.page(page, |status, table| {
            let version = status.version.as_ref().map_or_default(|version| format!("@{version}"));
            let (run, message) = (status.run_id.short(), out.message(status).unwrap_or_default());
            table.row(&[
                &run,
                &format_args!("{}{version}", status.workflow),
                &status.state,
                &status.started_at,
                &message,
            ]);
            last = Some(run);
            has_gates |= status.state == RunState::AwaitingApproval;
            if status.needs_worker && unserved.is_none() {
                unserved = Some(next::worker_for(status));
            }
        });
    }
    listing.finish();
    let Some(last) = last else {
        out.line("No runs match.");
        return Ok(());
    };
    if left == 0 && !client.runs(&RunFilter { limit: Some(1), ..filter }).await?.is_empty() {
        out.line(format_args!("There are more: add --before {last} for the next page."));
    }
    if let Some(worker) = unserved {
        out.next("Some have no worker running. To start one", worker);
    }
    if has_gates {
        out.next("To see what awaits approval", "gates");
    }
    out.next("To look at one", "status RUN");
    Ok(())
}

async fn steer(
    out: &Output,
    client: &Client,
    order: Order,
    filter: &RunFilter,
    is_confirmed: bool,
) -> Outcome {
    let (ask, did) = match order {
        Order::Pause => ("Pause", "Paused"),
        Order::Resume => ("Resume", "Resumed"),
        Order::Abort => ("Abort", "Aborted"),
    };
    let selection = client.select(order, filter).await?;
    let (matched, runs) = (selection.matched, counted(selection.matched, "run"));
    if matched > 0 {
        let states: Vec<_> =
            selection.states.iter().map(|(state, count)| format!("{count} {state}")).collect();
        out.note(format_args!("This concerns {runs} ({}), and any descendants.", states.join(", ")));
        if !is_confirmed {
            input::confirm(&format!("{ask} {runs}?"))?;
        }
    }
    let Steered { overtaken, refused, .. } = client.steer_all(order, selection.runs).await?;
    refused.iter().for_each(|fault| out.error(&Error::new(fault.code, &fault.message)));
    let changed = matched - overtaken - refused.len() as u64;
    out.answer(&json!({ "matched": matched, "changed": changed, "refused": refused.len() }), || {
        out.line(format_args!("{did} {}.", counted(changed, "run")));
        out.next("To see where they stand", "runs");
    });
    refused.is_empty().ok_or(Failure::Reported)
}
