//! Comments and labels, kept as git notes on the reviewed commit.

use tollgate_engine::Digest;

use super::command::text;
use super::names::{branch_ref, short};
use super::objects::{Blob, NewFile, mark};
use super::refs::{RefMove, Tips};
use super::{GitForge, Plan};
use crate::forge::write::relabelled;
use crate::forge::{AddLabels, ForgeError, PostComment, Receipt, Rollback, Target, Undo, Written};

pub(super) const COMMENTS: &str = "refs/notes/tollgate";
pub(super) const LABELS: &str = "refs/notes/tollgate-labels";

/// Something to add to a commit's note.
#[derive(Clone, Copy)]
pub(super) enum Note<'a> {
    Comment(&'a PostComment),
    Labels(&'a AddLabels),
}

/// A note as it is stored.
pub(super) struct Stored {
    pub path: String,
    pub blob: Blob,
}

impl Stored {
    pub fn labels(&self) -> Vec<String> {
        text(&self.blob.bytes).lines().map(str::to_owned).collect()
    }
}

impl<'a> Note<'a> {
    fn place(self) -> (&'static str, &'a Target) {
        match self {
            Self::Comment(comment) => (COMMENTS, &comment.target),
            Self::Labels(labels) => (LABELS, &labels.target),
        }
    }

    /// The text to append to `old`: none if it is all there.
    fn addition(self, old: Option<&Stored>) -> String {
        match (self, old) {
            (Self::Comment(comment), None) => format!("{}\n", comment.body.trim()),
            (Self::Comment(comment), Some(old)) => {
                let addition = format!("\n{}\n", comment.body.trim());
                let there = format!("\n{}\n", text(&old.blob.bytes)).contains(&addition);
                if there { String::new() } else { addition }
            }
            (Self::Labels(labels), old) => {
                let (mut present, mut addition) = (old.map_or_default(Stored::labels), String::new());
                for label in labels.labels.iter().flat_map(|label| label.lines()).map(str::trim) {
                    if !label.is_empty() && !present.iter().any(|known| known == label) {
                        present.push(label.to_owned());
                        addition += &format!("{label}\n");
                    }
                }
                addition
            }
        }
    }

    /// The labels in `old` that give way to new ones.
    fn replaced(self, old: Option<&Stored>) -> Vec<String> {
        let (Self::Labels(add), Some(old)) = (self, old) else { return Vec::new() };
        old.labels().into_iter().filter(|label| add.replaces.contains(label)).collect()
    }

    fn receipt(self, old: Option<&Stored>, commit: &str) -> Receipt {
        let (notes, Target { head, .. }) = self.place();
        let (summary, token) = match self {
            Self::Comment(_) => (
                format!("commented on {}", short(head)),
                Rollback::DeleteComment { id: commit.to_owned(), marker: None },
            ),
            Self::Labels(_) => {
                let labels: Vec<_> = self.addition(old).lines().map(str::to_owned).collect();
                let replaced = self.replaced(old);
                (relabelled(&labels, &replaced), Rollback::RemoveLabels { labels, replaced })
            }
        };
        let command = match old {
            Some(old) => format!("git notes --ref {notes} add -f -C {} {head}", old.blob.id),
            None => format!("git notes --ref {notes} remove {head}"),
        };
        Receipt { summary, undo: Some(Undo { token, command }) }
    }
}

impl GitForge {
    pub(super) async fn plan_note(
        &self,
        note: Note<'_>,
        key: &str,
        secret: &Digest,
        tips: &Tips,
    ) -> Result<Plan, ForgeError> {
        let (notes, target) = note.place();
        if !self.still_stands(target, secret, tips).await? {
            return Ok(Plan::moved_on(target, tips));
        }
        let old = self.notes(tips.get(notes), &[&target.head]).await?.pop().flatten();
        let (addition, replaced) = (note.addition(old.as_ref()), note.replaced(old.as_ref()));
        if addition.trim().is_empty() && replaced.is_empty() {
            return Ok(Plan::Nothing(Written::Done(Receipt::already_there())));
        }
        let (path, mut bytes) = match &old {
            Some(old) if !replaced.is_empty() => {
                (old.path.clone(), without_labels(&text(&old.blob.bytes), &replaced).into_bytes())
            }
            Some(old) => (old.path.clone(), [old.blob.bytes.trim_ascii_end(), b"\n"].concat()),
            None => (note_path(&target.head, 1), Vec::new()),
        };
        bytes.extend(addition.bytes());
        let message = mark(&format!("Add a note to {}", target.pr), key);
        let file = NewFile { path: &path, mode: "100644", bytes: &bytes };
        let commit = self.commit_files(tips.get(notes), &message, &[file]).await?;
        let receipt = note.receipt(old.as_ref(), &commit);
        Ok(Plan::Move(RefMove { name: notes.to_owned(), to: commit }, receipt))
    }

    pub(super) async fn find_note(
        &self,
        note: Note<'_>,
        key: &str,
        tips: &Tips,
    ) -> Result<Option<Receipt>, ForgeError> {
        let (notes, target) = note.place();
        let Some(tip) = tips.get(notes) else { return Ok(None) };
        let Some(commit) = self.marked(key, &[tip]).await? else { return Ok(None) };
        let old = self.notes(Some(&format!("{commit}^")), &[&target.head]).await?.pop().flatten();
        Ok(Some(note.receipt(old.as_ref(), &commit)))
    }

    /// The note on each of `commits`, as of the notes commit `tip`.
    pub(super) async fn notes(
        &self,
        tip: Option<&str>,
        commits: &[&str],
    ) -> Result<Vec<Option<Stored>>, ForgeError> {
        const DEPTHS: usize = 4;
        let Some(tip) = tip else { return Ok(commits.iter().map(|_| None).collect()) };
        let paths: Vec<_> =
            commits.iter().flat_map(|id| (0..DEPTHS).map(|depth| note_path(id, depth))).collect();
        let blobs = self.blobs(&paths.iter().map(|path| format!("{tip}:{path}")).collect::<Vec<_>>()).await?;
        let mut found = paths.into_iter().zip(blobs).map(|(path, blob)| Some(Stored { path, blob: blob? }));
        Ok(commits.iter().map(|_| found.by_ref().take(DEPTHS).fold(None, Option::or)).collect())
    }

    /// Whether the review still describes the pull request: nothing but our own fix or a merge has followed it.
    async fn still_stands(&self, target: &Target, secret: &Digest, tips: &Tips) -> Result<bool, ForgeError> {
        match (tips.get(&target.head_ref), tips.get(&branch_ref(&target.base))) {
            (Some(now), _) => Ok(now == target.head || self.is_our_fix(now, &target.head, secret).await?),
            (None, Some(base)) => self.contains(base, &target.head).await,
            (None, None) => Ok(false),
        }
    }
}

/// The other lines of a note of labels.
pub(super) fn without_labels(note: &str, labels: &[String]) -> String {
    note.lines()
        .filter(|line| !labels.iter().any(|label| label == line))
        .flat_map(|line| [line, "\n"])
        .collect()
}

/// Git files a note under the commit's id, split into more folders as notes grow in number. It reads any mix.
fn note_path(commit: &str, depth: usize) -> String {
    let folders: String = (0..depth).map(|level| format!("{}/", &commit[2 * level..2 * level + 2])).collect();
    folders + &commit[2 * depth..]
}
