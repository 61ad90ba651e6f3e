//! `workflows` and `start`.

use std::time::Duration;

use clap::Args;
use serde::Serialize;

use super::status::{self, Standing};
use crate::activities::config::nearest;
use crate::cli::text::quoted;
use crate::cli::{Failure, Outcome, Session, Table, input, next};
use crate::{ErrorCode, Lane, Payload, Restart, Start, Timestamp, WorkflowInfo, parse_duration};

/// List the workflows that this program can run, or show one's input schema
#[derive(Args)]
pub struct Workflows {
    /// The workflow whose input schema to show
    workflow: Option<String>,
}

impl Workflows {
    pub async fn run(self, session: &Session) -> Outcome {
        let out = &session.out;
        let workflows = match &self.workflow {
            Some(name) => vec![find_workflow(session, name)?],
            None => session.registry()?.workflows(),
        };
        let mut table = Table::new(&["WORKFLOW", "VERSION", "DESCRIPTION"]);
        for WorkflowInfo { name, version, description, .. } in &workflows {
            table.row(&[name, if version.is_empty() { &"-" } else { version }, description]);
        }
        out.answer(&workflows, || out.table(&mut table));
        match &self.workflow {
            Some(_) => out.block("", &format!("\n{:#}", workflows[0].input_schema)),
            None => out.next("To see what one takes", "workflows WORKFLOW"),
        }
        let name = self.workflow.as_deref().map_or("WORKFLOW".into(), quoted);
        out.next("To start a run", format_args!("start {name} --input JSON"));
        Ok(())
    }
}

pub fn find_workflow(session: &Session, name: &str) -> Outcome<WorkflowInfo> {
    let workflows = session.registry()?.workflows();
    workflows.iter().find(|workflow| workflow.name == name).cloned().ok_or_else(|| {
        let near = nearest(name, workflows.iter().map(|workflow| workflow.name));
        let near = near.map_or_default(|near| format!(" (the nearest is {near})"));
        let message = format!("there is no workflow {name:?}{near}; `tollgate workflows` lists them");
        Failure::new(ErrorCode::NotFound, message)
    })
}

/// A workflow's name and its input, checked before any store is made for them.
pub fn workflow_and_input(session: &Session, name: &str, input: &str) -> Outcome<(&'static str, Payload)> {
    let (workflow, input) = (find_workflow(session, name)?.name, input::json(input)?);
    session.registry()?.check_input(workflow, &input).map_err(|error| {
        let message = format!("{error}; `tollgate workflows {}` shows what it takes", quoted(workflow));
        Failure::new(error.code(), message)
    })?;
    Ok((workflow, input))
}

/// Where and when a new run works, for every command that starts one.
#[derive(Args)]
pub struct Placement {
    /// Label the run; repeat it for several
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = input::label)]
    labels: Vec<(String, String)>,
    /// Leave it to the workers that serve this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// `interactive` never queues behind `background`, the default
    #[arg(long, value_parser = lane)]
    lane: Option<Lane>,
    /// Within a lane, higher goes first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Begin after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Begin at this time
    #[arg(long, value_name = "TIME", conflicts_with = "delay")]
    at: Option<Timestamp>,
    /// End it after this much working time; waits for people do not count
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

fn lane(text: &str) -> Result<Lane, &'static str> {
    text.parse().map_err(|_| "the lanes are interactive and background")
}

impl From<Placement> for Start {
    fn from(placement: Placement) -> Self {
        let start =
            placement.labels.into_iter().fold(Self::new(), |start, (key, value)| start.label(key, value));
        let start = placement.queue.into_iter().fold(start, Self::queue);
        let start = placement.lane.into_iter().fold(start, Self::lane);
        let start = placement.priority.into_iter().fold(start, Self::priority);
        let start = placement.delay.into_iter().fold(start, Self::after);
        let start = placement.at.into_iter().fold(start, Self::at);
        placement.timeout.into_iter().fold(start, Self::timeout)
    }
}

/// Start a run
#[derive(Args)]
pub struct StartRun {
    /// The workflow's name
    workflow: String,
    /// Its input: JSON, @FILE, or @- for stdin
    #[arg(long, value_name = "JSON", default_value = "null", allow_negative_numbers = true)]
    input: String,
    /// Within one workflow, the same key gives the same run
    #[arg(long)]
    key: Option<String>,
    /// Start a new run if the one with this key failed, was aborted or timed out
    #[arg(long, requires = "key")]
    retry_failed: bool,
    /// Work on it here, until it ends or waits for someone
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Serialize)]
struct Started {
    /// False if the key belonged to a run already.
    created: bool,
    #[serde(flatten)]
    standing: Standing,
}

impl StartRun {
    pub async fn run(self, session: &Session) -> Outcome {
        let out = &session.out;
        let (workflow, input) = workflow_and_input(session, &self.workflow, &self.input)?;
        let restart = if self.retry_failed { Restart::IfUnsuccessful } else { Restart::Never };
        let start = self.key.into_iter().fold(Start::from(self.placement), Start::key).restart(restart);

        let foreground = if self.wait { Some(session.foreground().await?) } else { None };
        let client = match &foreground {
            Some(foreground) => foreground.client.clone(),
            None => session.client_or_create().await?,
        };
        let run = client.start_by_name(workflow, input, start).await?;
        let (id, created) = (run.id(), run.created());
        let news = match created {
            true => format!("Started run {}.", id.short()),
            false => {
                format!("Run {} has that key already, and keeps the input that it was given.", id.short())
            }
        };
        let Some(foreground) = foreground else {
            let started =
                Started { created, standing: Standing::of(&client, client.status(id).await?).await? };
            out.answer(&started, || out.line(news));
            next::suggest(out, &started.standing.status);
            return Ok(());
        };
        out.note(news);
        let started =
            Started { created, standing: Standing::of(&client, foreground.settle(id).await?).await? };
        out.answer(&started, || status::show_ending(out, &started.standing));
        started.standing.verdict()
    }
}
