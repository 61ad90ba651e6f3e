//! A review, whoever wrote it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_activities::forge::Fix;

/// What a reviewer thinks of one pull request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// The recommendation.
    pub verdict: Verdict,
    /// How much harm merging it could do.
    pub risk: Risk,
    /// A sentence or two.
    pub summary: String,
    /// Particular problems, worst first.
    pub findings: Vec<Finding>,
    /// Labels that suit it.
    pub labels: Vec<String>,
    /// A commit that would mend it.
    pub fix: Option<Fix>,
}

/// A reviewer's recommendation, from best to worst.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    /// It can be merged.
    Approve,
    /// A person should look.
    Comment,
    /// It should not be merged as it is.
    RequestChanges,
}

/// How much harm a change could do.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Risk {
    /// It may be offered for merging.
    Low,
    /// It may be offered a fix, but not a merge.
    Medium,
    /// It is offered neither.
    High,
}

impl Risk {
    pub(super) fn label(self) -> String {
        format!("risk:{self}")
    }
}

/// One problem.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// A file in the diff.
    pub path: String,
    /// A line of the file as the pull request leaves it.
    pub line: Option<usize>,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
}

/// How much a finding matters.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    /// Worth knowing.
    Info,
    /// Worth a look.
    Warning,
    /// Must be mended.
    Error,
}

impl Review {
    /// The verdict, the risk and the summary.
    pub fn headline(&self) -> String {
        format!("{}, {} risk. {}", self.verdict, self.risk, self.summary)
    }
}

/// The headline, and under it a list of the findings.
impl std::fmt::Display for Review {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.headline())?;
        self.findings.iter().try_for_each(|finding| write!(f, "\n- {finding}"))
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = self.line.map_or_default(|line| format!(":{line}"));
        // A file's name can hold a line break, and must not pass for a finding of its own.
        write!(f, "{}: {}{line}: {}", self.severity, self.path.replace(char::is_control, "?"), self.message)
    }
}
