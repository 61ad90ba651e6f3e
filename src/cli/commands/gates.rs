//! `gates`, and how a gate is shown to the person who must judge it.

use clap::Args;

use crate::cli::listing::Listing;
use crate::cli::outline::outline;
use crate::cli::output::Output;
use crate::cli::text::{counted, quoted};
use crate::cli::{Outcome, Session, Table, input, next};
use crate::{Client, Gate, GateFilter, GateState};

const PAGE: u32 = 1000;
/// How much of a gate's context a list shows. Its arguments are never cut.
const CONTEXT_LINES: usize = 30;

/// Which open gates a command concerns.
#[derive(Args)]
#[group(id = "selection", multiple = true)]
pub struct Selection {
    /// Those of this run, its descendants and the runs that they watch
    #[arg(long)]
    run: Option<String>,
    /// Those on this action
    #[arg(long, value_name = "NAME")]
    action: Option<String>,
    /// Those whose run has this label; repeat it for several
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = input::label)]
    labels: Vec<(String, String)>,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        self.run.is_none() && self.action.is_none() && self.labels.is_empty()
    }

    pub async fn filter(&self, client: &Client) -> Outcome<GateFilter> {
        let run = match &self.run {
            Some(part) => Some(client.find_run(part).await?),
            None => None,
        };
        Ok(GateFilter {
            run,
            action: self.action.clone(),
            labels: self.labels.clone(),
            ..GateFilter::default()
        })
    }

    /// The options that select the same gates again.
    fn arguments(&self) -> String {
        let run = self.run.iter().map(|run| format!("--run {}", quoted(run)));
        let action = self.action.iter().map(|action| format!("--action {}", quoted(action)));
        let labels =
            self.labels.iter().map(|(key, value)| format!("--label {}", quoted(&format!("{key}={value}"))));
        let all: Vec<_> = run.chain(action).chain(labels).collect();
        if all.is_empty() { "--all".into() } else { all.join(" ") }
    }
}

/// Show the open gates, oldest first, each with its exact action
#[derive(Args)]
pub struct Gates {
    /// Show this gate in full, whether or not it is open
    #[arg(conflicts_with = "selection")]
    gate: Option<String>,
    #[command(flatten)]
    selection: Selection,
    /// One line for each gate
    #[arg(long)]
    brief: bool,
    /// Print only the gate's exact arguments, to be edited for `approve --edit`
    #[arg(long, requires = "gate", conflicts_with = "brief")]
    arguments: bool,
}

impl Gates {
    pub async fn run(self, session: &Session) -> Outcome {
        let (out, client) = (&session.out, session.client().await?);
        let Some(part) = &self.gate else { return self.list(out, &client).await };
        let gate = client.gate(client.find_gate(part).await?).await?;
        if self.arguments {
            out.json_text(&format!("{}\n", gate.proposal.action.arguments));
            return Ok(());
        }
        out.answer(&[&gate], || show(out, &gate, usize::MAX));
        if gate.state == GateState::Open {
            suggest_deciding(out, &gate);
        }
        Ok(())
    }

    async fn list(&self, out: &Output, client: &Client) -> Outcome {
        let mut filter = GateFilter { limit: Some(PAGE), ..self.selection.filter(client).await? };
        let (mut listing, mut first) = (Listing::new(out, &["GATE", "RUN", "ACTION", "TITLE"]), None);
        while !out.is_closed() {
            let page = client.gates(&filter).await?;
            let Some(last) = page.last() else { break };
            filter.after = Some(last.gate_id);
            first = first.or_else(|| page.first().cloned());
            listing.page(page, |gate, table| {
                let Gate { gate_id, run_id, proposal, .. } = gate;
                match self.brief {
                    true => table.row(&[
                        &gate_id.short(),
                        &run_id.short(),
                        &proposal.action.name,
                        &proposal.title,
                    ]),
                    false => show_in_list(out, gate),
                }
            });
        }
        match (listing.finish(), first, filter.run) {
            (1, Some(only), _) => suggest_deciding(out, &only),
            (count @ 2.., ..) => {
                out.next("To see one in full", "gates GATE");
                out.next("To approve some", "approve GATE...");
                out.next("To decline some", "decline GATE... --reason TEXT");
                let all = format!("To approve all {}", counted(count, "gate"));
                out.next(&all, format_args!("approve {}", self.selection.arguments()));
            }
            (.., Some(run)) => {
                out.line("No open gate matches.");
                next::suggest(out, &client.status(run).await?);
            }
            _ => {
                out.line("No open gate matches.");
                out.next("To see where the runs stand", "runs");
            }
        }
        Ok(())
    }
}

pub fn suggest_deciding(out: &Output, gate: &Gate) {
    let id = gate.gate_id.short();
    out.next("To approve it", format_args!("approve {id}"));
    out.next("To decline it", format_args!("decline {id} --reason TEXT"));
    if !gate.proposal.editable.is_empty() {
        out.next("To edit it, first", format_args!("gates {id} --arguments > action.json"));
        out.next("and then", format_args!("approve {id} --edit action.json"));
    }
}

/// Shows a gate that the person is about to be asked about. With `--json` that is on stderr.
pub fn show_before_asking(out: &Output, gate: &Gate, is_whole: bool) {
    let action = &gate.proposal.action;
    if out.is_json() {
        return out.note(format_args!("gate {}: {} {}", gate.gate_id.short(), action.name, action.arguments));
    }
    show(out, gate, if is_whole { usize::MAX } else { CONTEXT_LINES });
}

pub fn show_in_list(out: &Output, gate: &Gate) {
    show(out, gate, CONTEXT_LINES);
}

fn show(out: &Output, gate: &Gate, context_lines: usize) {
    if !out.is_untouched() {
        out.line("");
    }
    let (id, proposal) = (gate.gate_id.short(), &gate.proposal);
    out.heading(format_args!("Gate {id}: {}", proposal.title));
    out.table(&mut facts(gate));
    if let Some(context) = &proposal.context {
        let text = outline("Context", context);
        let lines: Vec<_> = text.lines().collect();
        let (shown, cut) = lines.split_at(lines.len().min(context_lines));
        out.block("  ", &shown.join("\n"));
        if !cut.is_empty() {
            let rest = out.command(format_args!("gates {id}"));
            out.line(format_args!("    and {}: {rest}", counted(cut.len(), "more line")));
        }
    }
    out.block("  ", &outline("Arguments", &proposal.action.arguments));
}

fn facts(gate: &Gate) -> Table {
    let (proposal, mut table) = (&gate.proposal, Table::default());
    table.row(&[&"  Action", &proposal.action.name]);
    table.row(&[&"  Run", &gate.run_id.short()]);
    table.field("  State", Some(gate.state).filter(|state| *state != GateState::Open));
    table.field("  Notice", proposal.notice.as_ref());
    for rule in &proposal.rules {
        table.row(&[&"  Rule", &format_args!("{}: {}", rule.id, rule.description)]);
    }
    table.field("  Expires", gate.expires_at);
    table.field("  Permission", proposal.permission.as_ref());
    table.field("  Quorum", Some(proposal.quorum).filter(|quorum| *quorum > 1));
    table.field("  Not by", proposal.excluded.as_ref());
    table.field("  Editable", Some(proposal.editable.join(", ")).filter(|fields| !fields.is_empty()));
    for vote in &gate.votes {
        let note = vote.note.as_ref().map_or_default(|note| format!(": {note}"));
        table.row(&[
            if vote.approved { &"  Yes" } else { &"  No" },
            &format_args!("{} at {}{note}", vote.by, vote.at),
        ]);
    }
    table
}
