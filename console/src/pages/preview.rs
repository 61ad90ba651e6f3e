//! What will happen if a gate is approved, in the form that suits its action.

use maud::{Html, html};
use serde::Deserialize;
use tollgate_activities::forge::{AddLabels, ApplyFix, Edit, MergePr, PostComment};
use tollgate_activities::text::outline::outline;
use tollgate_activities::text::with_visible_end;
use tollgate_engine::{Gate, Status};
use tollgate_workflows::triage::TRIAGE_PR;

use super::parts::{badge_saying, json, prose, text, words};

/// The context of a triage gate.
#[derive(Deserialize)]
pub(super) struct Briefing {
    pub title: String,
    pub author: String,
    ci: Option<String>,
    review: String,
    #[serde(default)]
    diff: String,
}

impl Briefing {
    /// Another workflow's action may have a triage action's name, and mean something else by it.
    pub fn of(gate: &Gate, run: &Status) -> Option<Self> {
        gate.proposal.context.as_ref().filter(|_| run.workflow == TRIAGE_PR.name())?.decode().ok()
    }
}

pub(super) fn preview(gate: &Gate, run: &Status) -> Html {
    let arguments = &gate.proposal.action.arguments;
    let digest = html! { p.digest { "SHA-256 " (gate.action_digest) } };
    match Briefing::of(gate, run).and_then(|briefing| Some((triage(gate, &briefing)?, briefing.diff))) {
        Some((preview, diff)) => html! {
            (preview)
            div.extras {
                // A merge's preview is those changes.
                @if !diff.is_empty() && gate.proposal.action.name != "merge_pr" {
                    details.more { summary { "The pull request's changes" } (patch(&diff)) }
                }
                details.more { summary { "Exact arguments" } (json(arguments)) (digest) }
            }
        },
        None => html! {
            (json(arguments))
            div.extras {
                @if let Some(context) = &gate.proposal.context {
                    details.more { summary { "Context" } pre.code { (outline("", context).trim_start_matches('\n')) } }
                }
                details.more { summary { "Digest" } (digest) }
            }
        },
    }
}

fn triage(gate: &Gate, briefing: &Briefing) -> Option<Html> {
    let (name, arguments) = (&gate.proposal.action.name, &gate.proposal.action.arguments);
    Some(match name.as_str() {
        "post_comment" => html! { div.quote { (prose(&arguments.decode::<PostComment>().ok()?.body)) } },
        "add_labels" => html! {
            p.row { @for label in arguments.decode::<AddLabels>().ok()?.labels { span.chip { (text(label)) } } }
        },
        "apply_fix" => {
            let fix = arguments.decode::<ApplyFix>().ok()?.fix;
            html! { div.diff { @for edit in &fix.edits { (replacement(edit)) } } (message(&fix.message)) }
        }
        "merge_pr" => {
            let merge: MergePr = arguments.decode().ok()?;
            html! {
                p.row {
                    @match &briefing.ci {
                        Some(ci) if ci != "none" => (badge_saying(ci, &format!("CI {}", text(ci)))),
                        _ => (badge_saying("none", "No CI")),
                    }
                    (badge_saying("method", &format!("Method: {:?}", merge.method)))
                    span { span.muted { "Review " } (words(first_line(&briefing.review))) }
                }
                @if let Some((_, findings)) = briefing.review.split_once('\n') { (prose(findings)) }
                @if !briefing.diff.is_empty() { (patch(&briefing.diff)) }
                (message(&merge.message))
            }
        }
        _ => return None,
    })
}

fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

fn message(message: &str) -> Html {
    html! { p.commit { span.muted { "Commit message" } span { (text(message)) } } }
}

/// A unified diff. A line that is not part of a hunk names a file.
fn patch(patch: &str) -> Html {
    html! {
        div.diff.long tabindex="0" {
            @for line in patch.split_terminator('\n') {
                @match line.split_at_checked(1) {
                    Some(("+", rest)) => ins { (with_visible_end(rest)) },
                    Some(("-", rest)) => del { (with_visible_end(rest)) },
                    Some((" ", rest)) => span { (text(rest)) },
                    Some(("@" | "\\", _)) | None => span.hunk { (text(line)) },
                    Some(_) => b { (text(line)) },
                }
            }
        }
    }
}

/// An edit as a diff: the lines at either end that it leaves alone are its context.
fn replacement(Edit { path, find, replace }: &Edit) -> Html {
    let [old, new] = [find, replace].map(|text| text.split('\n').collect::<Vec<_>>());
    let same = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let (before, old, new) = (&old[..same], &old[same..], &new[same..]);
    let same = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let (old, after) = old.split_at(old.len() - same);
    html! {
        b { (text(path)) }
        @for line in before { span { (text(line)) } }
        @for line in old { del { (with_visible_end(line)) } }
        @for line in &new[..new.len() - same] { ins { (with_visible_end(line)) } }
        @for line in after.trim_suffix(&[""]) { span { (text(line)) } }
    }
}
