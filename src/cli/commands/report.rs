//! `report`, and how a triage batch is shown.

use clap::Args;

use crate::cli::output::Output;
use crate::cli::text::counted;
use crate::cli::{Outcome, Session, Table};
use crate::workflows::triage::{self, ActionOutcome, ActionReport, BatchReport, PrReport, PrStatus};

/// Show a triage batch: each review, what was done, who approved it, and how to undo it
#[derive(Args)]
pub struct Report {
    /// The batch
    run: String,
    /// Write it as Markdown
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

impl Report {
    pub async fn run(self, session: &Session) -> Outcome {
        let (out, (client, run)) = (&session.out, session.find_run(&self.run).await?);
        let batch = triage::report(&client, run).await?;
        if self.markdown {
            out.document(&batch.markdown());
            return Ok(());
        }
        out.answer(&batch, || {
            batch.pull_requests.iter().for_each(|pr| print_details(out, pr));
            print_table(out, &batch);
            print_next_steps(out, &batch);
        });
        Ok(())
    }
}

fn print_details(out: &Output, pr: &PrReport) {
    out.heading(format_args!("{}: {}", pr.id, pr.title));
    let mut fields = Table::default();
    let reason = pr.reason.as_ref().map_or_default(|reason| format!(" ({reason})"));
    fields.field("  status", Some(format_args!("{}{reason}", pr.status)));
    let carried_over = if pr.carried_over { ", carried over from an earlier batch" } else { "" };
    fields.field("  run", pr.run_id.map(|run| run.short() + carried_over));
    fields.field("  head", Some(&pr.head));
    fields.field("  diff hash", pr.diff_hash.as_ref());
    if let Some(review) = &pr.review {
        fields.row(&[&"  review", &review.headline()]);
        review.findings.iter().for_each(|finding| fields.row(&[&"", finding]));
    }
    for action in &pr.actions {
        fields.row(&[&format_args!("  {}", action.name), &describe(action)]);
        fields.field(
            "",
            action.undo.as_ref().zip(action.gate_id).map(|(undo, gate)| {
                format!(
                    "to undo: {}, or by hand: {}",
                    out.command(format_args!("undo {}", gate.short())),
                    undo.command
                )
            }),
        );
    }
    out.table(&mut fields);
    out.line("");
}

fn describe(action: &ActionReport) -> String {
    let detail = action.detail.as_ref().map_or_default(|detail| format!(": {detail}"));
    let by = match (action.outcome, &action.declined_by, action.gate_id) {
        (ActionOutcome::AwaitingApproval, _, Some(gate)) => format!(" at gate {}", gate.short()),
        (_, Some(person), _) => format!(" (by {person})"),
        _ if action.approved_by.is_empty() => String::new(),
        _ => format!(" (approved by {})", action.approved_by.join(", ")),
    };
    format!("{}{detail}{by}", action.outcome)
}

/// A line for each pull request, and then the totals.
pub fn print_table(out: &Output, batch: &BatchReport) {
    let (Some(repository), Some(base)) = (&batch.repository, &batch.base) else {
        return out.line(format_args!("Batch {}: {}", batch.run_id.short(), batch.latest_message));
    };
    let mut table = Table::new(&["PR", "STATUS", "RISK", "OPEN GATES", "TITLE"]);
    for pr in &batch.pull_requests {
        let open = pr.actions.iter().filter(|action| action.outcome == ActionOutcome::AwaitingApproval);
        let open = open.map(|action| action.name.as_str()).collect::<Vec<_>>().join(" ");
        let risk = pr.risk.map_or("-".to_owned(), |risk| risk.to_string());
        let title = format!("{}{}", if pr.carried_over { "(carried over) " } else { "" }, pr.title);
        table.row(&[&pr.id, &pr.status, &risk, &if open.is_empty() { "-" } else { &open }, &title]);
    }
    if !batch.pull_requests.is_empty() {
        out.table(&mut table);
        out.line("");
    }
    let total = counted(batch.pull_requests.len(), "pull request");
    let tally: String = batch.tally.iter().map(|(status, count)| format!(", {count} {status}")).collect();
    out.line(format_args!("Batch {} is {}: {total}{tally}.", batch.run_id.short(), batch.state));
    let place = if repository.is_local() { format!(", and the base is {base}") } else { " on GitHub".into() };
    out.line(format_args!("The repository is {repository}{place}."));
    if batch.pull_requests.is_empty() {
        let hint = if repository.is_local() { " For a remote's branches, add `--refs origin`." } else { "" };
        out.line(format_args!("Nothing there is unmerged.{hint}"));
    } else if let Some(model) = batch.pull_requests.iter().find_map(|pr| pr.model.as_ref()) {
        out.line(format_args!("The model {model} did the review, with the built-in rules as a floor."));
    } else if batch.pull_requests.iter().any(|pr| pr.review.is_some()) {
        out.line("The built-in rules did the review. No model was used.");
    }
}

pub fn print_next_steps(out: &Output, batch: &BatchReport) {
    let run = batch.run_id.short();
    let mut actions = batch.pull_requests.iter().flat_map(|pr| &pr.actions);
    let has_gates = actions.any(|action| action.outcome == ActionOutcome::AwaitingApproval);
    if has_gates {
        out.next("To see what is proposed", format_args!("gates --run {run}"));
        out.next("To decide them one by one", format_args!("inbox --run {run}"));
        out.next("To decide (or decline GATE --reason TEXT)", "approve GATE");
    }
    if batch.needs_worker {
        out.next("No worker is running. To carry on", "worker --until-idle");
    } else if has_gates {
        out.next("To carry out what is approved", "worker --until-idle");
    }
    if let Some(failed) = batch.pull_requests.iter().find(|pr| pr.status == PrStatus::Failed) {
        failed.run_id.inspect(|run| out.next("To see a failure", format_args!("status {}", run.short())));
    }
}
