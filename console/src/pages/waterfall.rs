//! A stretch of a timeline as bars: a row for each step, and a bar for each thing that the step spent time on.

use std::collections::BTreeMap;

use maud::{Html, html};
use tollgate_engine::{Status, TimelineEntry, Timestamp};

use super::parts::{roughly, text};

/// What a step is doing after an entry of this kind, as the class of its bar. `None` if it has ended.
fn phase(kind: &str) -> Option<&'static str> {
    match kind {
        "activity_started" | "activity_progress" => Some("busy"),
        "gate_opened" | "gate_voted" | "gate_edited" | "blocked" => Some("wait"),
        "child_started" | "child_linked" | "run_watched" => Some("child"),
        "activity_completed" | "activity_failed" | "gate_closed" | "timer_fired" | "run_finished"
        | "withdrawn" | "signal_sent" => None,
        _ => Some("plain"),
    }
}

struct Scale {
    from: Timestamp,
    to: Timestamp,
}

impl Scale {
    fn share(&self, from: Timestamp, to: Timestamp) -> f64 {
        100.0 * to.since(from).as_secs_f64() / self.to.since(self.from).as_secs_f64().max(0.001)
    }

    /// SVG, because the content security policy allows no `style` attribute. The briefest bar still shows.
    fn bar(&self, class: &str, from: Timestamp, to: Timestamp, title: &str) -> Html {
        let width = self.share(from, to).max(0.8);
        let x = self.share(self.from, from).min(100.0 - width);
        html! {
            rect class=(class) x=(format!("{x:.1}%")) width=(format!("{width:.1}%")) height="100%" rx="2" {
                title { (text(title)) }
            }
        }
    }
}

pub(super) fn waterfall(entries: &[TimelineEntry], run: &Status, now: Timestamp) -> Html {
    let mut steps = BTreeMap::<u64, Vec<&TimelineEntry>>::new();
    for entry in entries {
        entry.step.into_iter().for_each(|step| steps.entry(step).or_default().push(entry));
    }
    let (Some(first), Some(last), false) = (entries.first(), entries.last(), steps.is_empty()) else {
        return html! { p.muted { "No step has begun in this part of the run." } };
    };
    let is_current = !run.is_terminal && last.seq >= run.last_event_seq;
    let scale = Scale { from: first.ts, to: if is_current { now } else { last.ts } };
    html! {
        div.card.waterfall {
            @for (step, entries) in &steps { (row(*step, entries, &scale, run)) }
        }
        p.row.legend {
            @for (class, name) in [("busy", "Activity"), ("bad", "Failed attempt"), ("wait", "Waiting for a person"), ("child", "Another run"), ("plain", "Timer, back-off or queue")] {
                span.dot.(class) { (name) }
            }
            span { "The full width is " (roughly(scale.to.since(scale.from))) "." }
        }
    }
}

fn row(step: u64, entries: &[&TimelineEntry], scale: &Scale, run: &Status) -> Html {
    let (first, last) = (entries[0], entries[entries.len() - 1]);
    let end = if phase(&last.kind).is_some() { scale.to } else { last.ts };
    let address = match entries.iter().rev().find(|entry| entry.gate.is_some() || entry.other_run.is_some()) {
        Some(TimelineEntry { gate: Some(gate), .. }) => format!("/gates/{gate}"),
        Some(TimelineEntry { other_run: Some(other), .. }) => format!("/runs/{other}"),
        _ => format!("/runs/{}/events?to={}#entry-{}", run.run_id, last.seq, first.seq),
    };
    let name = first.subject.clone().unwrap_or_else(|| format!("step {step}"));
    let news = match (last.gate, last.other_run) {
        (Some(_), _) => "at a gate".to_owned(),
        (_, Some(other)) => other.short(),
        _ => last.message.trim_prefix(&format!("{name} ")).to_owned(),
    };
    html! {
        a id={ "step-" (step) } href=(address) {
            span.clipped title=(text(&last.message)) { strong { (text(&name)) } " " span.muted { (text(news)) } }
            svg aria-hidden="true" {
                @for (index, entry) in entries.iter().enumerate() {
                    @let next = entries.get(index + 1);
                    @let has_failed = next.is_some_and(|next| next.kind.ends_with("_failed"));
                    @if let Some(class) = phase(&entry.kind) {
                        (scale.bar(if has_failed { "bad" } else { class }, entry.ts, next.map_or(end, |next| next.ts), &entry.message))
                    }
                }
            }
            span.muted { (roughly(end.since(first.ts))) }
        }
    }
}
