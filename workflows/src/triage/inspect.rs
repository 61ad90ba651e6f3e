//! Reading a pull request and applying the built-in rules, in one step so that a secret in the diff is found
//! without ever reaching the journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tollgate_activities::forge::{Diff, FileChange, Fix, Forge, ForgeError};
use tollgate_activities::model::Model;
use tollgate_activities::redact::Redactor;
use tollgate_engine::{Activity, ActivityContext, ActivityResult};

use super::actions::{failure, forge};
use super::reviewer::{self, Reading};
use super::rules::{self, holds_secret, whitespace};
use super::{Review, Risk, TriagePr};

/// The most text of a diff that is kept to show at gates.
const LARGEST_EXCERPT: usize = 64 << 10;

pub(super) const INSPECT: Activity<TriagePr, Inspection> = Activity::idempotent("inspect_pr");

/// What a worker brings to a review.
pub(super) struct Reviewer {
    pub model: Option<Arc<dyn Model>>,
    pub redactor: Redactor,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inspection {
    pub diff_hash: String,
    pub merge_base: String,
    pub incomplete: Option<String>,
    pub review: Review,
    /// Each file's path and its part of the diff, for the person who decides.
    pub excerpts: Vec<(String, String)>,
    pub had_model: bool,
    /// For the model, if there is one and the diff is whole.
    pub reading: Option<Reading>,
}

pub(super) async fn inspect(ctx: ActivityContext, input: TriagePr) -> ActivityResult<Inspection> {
    let (Reviewer { model, redactor }, size) = (ctx.state()?, input.settings.size);
    let forge = forge(&ctx, &input.repository)?;
    let mut diff = forge.diff(&input.pr).await.map_err(failure)?;
    let paths = diff.files.iter_mut().flat_map(|file| file.previous_path.iter_mut().chain([&mut file.path]));
    for text in paths.chain(&mut diff.conflicts).chain(&mut diff.incomplete) {
        *text = without_secrets(text, redactor);
    }
    let files: Vec<_> = diff
        .files
        .iter()
        .map(|file| FileChange { patch: without_secrets(&file.patch, redactor), ..file.clone() })
        .collect();
    let mut reading =
        model.as_ref().filter(|_| diff.incomplete.is_none() && !files.is_empty()).map(|model| Reading {
            model: model.config().id.clone(),
            max_output_tokens: model.config().options.max_output_tokens,
            paths: files.iter().map(|file| file.path.clone()).collect(),
            parts: reviewer::parts(&files, size.part_bytes)
                .iter()
                .map(|part| redactor.text(part).into())
                .collect(),
        });
    if let Some(Reading { parts, .. }) = reading.take_if(|reading| reading.parts.len() > size.parts) {
        diff.incomplete =
            Some(format!("it needs {} prompts, and the settings allow {}", parts.len(), size.parts));
    }
    let mut review = rules::review(&diff, &input.settings, redactor);
    if review.risk < Risk::High && diff.incomplete.is_none() {
        let fix = whitespace_fix(&*forge, &input.pr.head, &diff).await.map_err(failure)?;
        // An edit quotes the lines round it, which the rules have not looked at.
        review.fix = fix.filter(|fix| !fix.edits.iter().any(|edit| holds_secret(&edit.find, redactor)));
    }
    let Diff { hash: diff_hash, merge_base, incomplete, .. } = diff;
    Ok(Inspection {
        diff_hash,
        merge_base,
        incomplete,
        review,
        excerpts: excerpts(&files),
        had_model: model.is_some(),
        reading,
    })
}

/// The rules know more shapes of secret than the redactor does, though only by the line.
pub(super) fn without_secrets(text: &str, redactor: &Redactor) -> String {
    let text = redactor.text(text);
    if !holds_secret(&text, redactor) {
        return text.into_owned();
    }
    let withheld = |line: &str| {
        let sign = line.get(..1).filter(|sign| "+- ".contains(sign)).unwrap_or_default();
        let ending = &line[line.trim_end_matches(['\r', '\n']).len()..];
        if holds_secret(line, redactor) {
            format!("{sign}[REDACTED:secret]{ending}")
        } else {
            line.to_owned()
        }
    };
    text.split_inclusive('\n').map(withheld).collect()
}

async fn whitespace_fix(forge: &dyn Forge, head: &str, diff: &Diff) -> Result<Option<Fix>, ForgeError> {
    let paths = whitespace::paths(diff);
    if paths.is_empty() {
        return Ok(None);
    }
    Ok(whitespace::fix(diff, &forge.read(head, &paths).await?))
}

/// Every file is named, and its changes are shown for as long as there is room.
fn excerpts(files: &[FileChange]) -> Vec<(String, String)> {
    let mut room = LARGEST_EXCERPT;
    let excerpt = |file: &FileChange| {
        let from = file.previous_path.as_ref().map_or_default(|path| format!("{path:?} -> "));
        let left = room.checked_sub(file.patch.len());
        room = left.unwrap_or(room);
        let patch = if left.is_some() { &file.patch } else { "(too long to show here)\n" };
        (file.path.clone(), format!("{:?} {from}{:?}\n{patch}", file.kind, file.path))
    };
    files.iter().map(excerpt).collect()
}
