//! A batch's report as Markdown, safe to post: whatever a model or a pull request wrote stays text.

use tollgate_activities::forge::github::inert;

use super::{ActionReport, BatchReport, PrReport};

impl BatchReport {
    /// The report as a GitHub-flavoured Markdown page.
    pub fn markdown(&self) -> String {
        let repository = self.repository.as_ref().map_or_default(|it| format!(" of {}", text(it)));
        let tally: String =
            self.tally.iter().map(|(status, count)| format!(", {count} `{status}`")).collect();
        let mut page =
            format!("# Triage{repository}\n\nBatch `{}` is `{}`{tally}.\n", self.run_id, self.state);
        if self.pull_requests.is_empty() {
            return format!("{page}\n{}\n", text(&self.latest_message));
        }
        page += "\n| PR | Status | Risk | Title |\n|---|---|---|---|\n";
        for pr in &self.pull_requests {
            let risk = pr.risk.map_or_default(|risk| risk.to_string());
            page += &format!("| {} | `{}` | {risk} | {} |\n", text(&pr.id), pr.status, text(&pr.title));
        }
        page + &self.pull_requests.iter().map(section).collect::<String>()
    }
}

fn section(pr: &PrReport) -> String {
    let reason = pr.reason.as_ref().map_or_default(|reason| format!(": {}", text(reason)));
    let carried_over = if pr.carried_over { ", carried over from an earlier batch" } else { "" };
    let mut lines = vec![
        format!("- Status: `{}`{reason}", pr.status),
        format!("- Head: {}{carried_over}", text(&pr.head)),
    ];
    lines.extend(pr.diff_hash.as_ref().map(|hash| format!("- Diff hash: {}", text(hash))));
    if let Some(review) = &pr.review {
        let by = pr.model.as_ref().map_or("the built-in rules, with no model".into(), text);
        lines.push(format!(
            "- Review by {by}: `{}`, {} risk. {}",
            review.verdict,
            review.risk,
            text(&review.summary)
        ));
        lines.extend(review.findings.iter().map(|finding| format!("  - {}", text(finding))));
    }
    lines.extend(pr.actions.iter().map(action));
    format!("\n## {}: {}\n\n{}\n", text(&pr.id), text(&pr.title), lines.join("\n"))
}

fn action(action: &ActionReport) -> String {
    let mut line = format!("- `{}`: `{}`", action.name, action.outcome);
    line.extend(action.detail.as_ref().map(|detail| format!(", {}", text(detail))));
    line.extend(action.approved_by.iter().map(|person| format!(", approved by {}", text(person))));
    line.extend(action.declined_by.iter().map(|person| format!(", declined by {}", text(person))));
    line.extend(action.gate_id.map(|gate| match action.undo {
        Some(_) => format!("; to undo it, `tollgate undo {}`", gate.short()),
        None => format!("; gate `{}`", gate.short()),
    }));
    line
}

fn text(text: impl ToString) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => format!("\\{c}"),
        c if c.is_control() => " ".into(),
        c => c.into(),
    };
    inert(&text.to_string().chars().map(escape).collect::<String>())
}
