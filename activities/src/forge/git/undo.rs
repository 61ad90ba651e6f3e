//! Reversing a write: one more marked commit, so that a repeat finds it and does nothing.

use super::GitForge;
use super::command::text;
use super::commits::merge_trees;
use super::names::{branch_ref, commit_id, short};
use super::notes::{COMMENTS, LABELS, without_labels};
use super::objects::{NewFile, mark};
use super::refs::RefMove;
use crate::forge::write::relabelled;
use crate::forge::{ForgeError, Rollback, Target};

impl GitForge {
    pub(super) async fn reverse(
        &self,
        target: &Target,
        token: &Rollback,
        key: &str,
    ) -> Result<String, ForgeError> {
        let (name, done) = match token {
            Rollback::DeleteComment { .. } => {
                (COMMENTS.into(), format!("deleted the comment on {}", short(&target.head)))
            }
            Rollback::RemoveLabels { labels, replaced } => (LABELS.into(), relabelled(replaced, labels)),
            Rollback::Revert { branch, commit } => {
                (branch_ref(branch), format!("reverted {} on {branch}", short(commit)))
            }
        };
        let tips = self.tips(&[&name]).await?;
        let tip = tips.get(&name).ok_or_else(|| ForgeError::Refused(format!("{name} no longer exists")))?;
        if self.marked(key, &[tip]).await?.is_some() {
            return Ok(done);
        }
        let (head, message) = (commit_id(&target.head)?, mark(&format!("Undo: {done}"), key));
        let to = match token {
            Rollback::DeleteComment { id, .. } => {
                let (before, after) = (format!("{}^", commit_id(id)?), self.note_text(id, head).await?);
                let ours = after.trim_prefix(&self.note_text(&before, head).await?).trim();
                self.edit_note(tip, head, &message, |note| note.replacen(ours, "", 1)).await?
            }
            Rollback::RemoveLabels { labels, replaced } => {
                let others = |note: &str| without_labels(&without_labels(note, labels), replaced);
                self.edit_note(tip, head, &message, |note| others(note) + &replaced.join("\n")).await?
            }
            Rollback::Revert { commit, .. } => Some(self.revert(tip, commit_id(commit)?, &message).await?),
        };
        let Some(to) = to else { return Ok("it was gone already".into()) };
        match self.move_ref(&RefMove { name: name.clone(), to }, &name, &tips).await {
            Err(error) if self.tips(&[&name]).await? != tips => Err(ForgeError::unavailable(error)),
            moved => moved.map(|()| done),
        }
    }

    async fn note_text(&self, tip: &str, head: &str) -> Result<String, ForgeError> {
        let note = self.notes(Some(tip), &[head]).await?.pop().flatten();
        Ok(note.map_or_default(|note| text(&note.blob.bytes)))
    }

    /// The notes commit that makes the edit, unless that changes nothing. A note that is left empty is removed.
    async fn edit_note(
        &self,
        tip: &str,
        head: &str,
        message: &str,
        edit: impl FnOnce(&str) -> String,
    ) -> Result<Option<String>, ForgeError> {
        let Some(note) = self.notes(Some(tip), &[head]).await?.pop().flatten() else { return Ok(None) };
        let old = text(&note.blob.bytes);
        let new = edit(&old);
        if new.trim_end() == old {
            return Ok(None);
        }
        let bytes = format!("{}\n", new.trim());
        let mode = if new.trim().is_empty() { NewFile::REMOVED } else { "100644" };
        let file = NewFile { path: &note.path, mode, bytes: bytes.as_bytes() };
        self.commit_files(Some(tip), message, &[file]).await.map(Some)
    }

    /// Merges into `tip` a child of `commit` that has the files from before it, which takes out that commit alone.
    async fn revert(&self, tip: &str, commit: &str, message: &str) -> Result<String, ForgeError> {
        let refuse =
            |why: String| ForgeError::Refused(format!("{} cannot be reverted: {why}", short(commit)));
        if !self.contains(tip, commit).await? {
            return Err(refuse("it is no longer on its branch".into()));
        }
        let inverse = self.commit_tree(&format!("{commit}^1^{{tree}}"), &[commit], message).await?;
        let tree = merge_trees(self.git(&[]), tip, &inverse).await?;
        let tree =
            tree.map_err(|conflicts| refuse(format!("later changes to {} conflict", conflicts.join(", "))))?;
        self.commit_tree(&tree, &[tip], message).await
    }
}
