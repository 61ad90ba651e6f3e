//! The two writes that add a commit to a branch: a fix and a merge.

use tollgate_engine::Digest;

use super::command::{Git, fields};
use super::names::{branch_ref, commit_id, escape, short};
use super::objects::{NewFile, mark};
use super::refs::{RefMove, Tips};
use super::{GitForge, Plan};
use crate::forge::{ApplyFix, ForgeError, MergePr, Receipt, Rollback, Target, Undo, trailers};

impl GitForge {
    pub(super) async fn plan_fix(
        &self,
        fix: &ApplyFix,
        key: &str,
        secret: &Digest,
        tips: &Tips,
    ) -> Result<Plan, ForgeError> {
        let ApplyFix { target, fix } = fix;
        if !target.head_ref.starts_with("refs/heads/") {
            return Err(ForgeError::Refused(format!("{} has no branch to commit a fix to", target.pr)));
        }
        if tips.get(&target.head_ref) != Some(&target.head) {
            return Ok(Plan::moved_on(target, tips));
        }
        if let Some(base) = tips.get(&branch_ref(&target.base))
            && self.contains(base, &target.head).await?
        {
            return Ok(already_merged(target));
        }
        let (old, modes) = self.text_files(&target.head, &fix.paths()).await?;
        let new = fix.apply(&old)?;
        let files: Vec<_> = new
            .iter()
            .map(|(path, text)| NewFile { path, mode: &modes[path], bytes: text.as_bytes() })
            .collect();
        let draft = self.commit_files(Some(&target.head), "", &files).await?;
        let tree = self.git(&["rev-parse", &format!("{draft}^{{tree}}")]).text().await?;
        let message = format!("{}{}\n", mark(&fix.message, key), trailers::fix(secret, &tree));
        let commit = self.commit_tree(&tree, &[&target.head], &message).await?;
        let receipt = fix_receipt(target, &commit);
        Ok(Plan::Move(RefMove { name: target.head_ref.clone(), to: commit }, receipt))
    }

    pub(super) async fn find_fix(
        &self,
        target: &Target,
        key: &str,
        tips: &Tips,
    ) -> Result<Option<Receipt>, ForgeError> {
        Ok(self.marked_since_review(target, key, tips).await?.map(|commit| fix_receipt(target, &commit)))
    }

    /// Whether `commit` is a fix of ours, made directly on `head`.
    pub(super) async fn is_our_fix(
        &self,
        commit: &str,
        head: &str,
        secret: &Digest,
    ) -> Result<bool, ForgeError> {
        let object = self.git(&["cat-file", "commit", commit]).text().await?;
        let tree = object.lines().next().and_then(|line| line.strip_prefix("tree ")).unwrap_or_default();
        Ok(object.starts_with(&format!("tree {tree}\nparent {head}\nauthor "))
            && object.ends_with(&trailers::fix(secret, tree)))
    }

    pub(super) async fn plan_merge(
        &self,
        merge: &MergePr,
        key: &str,
        tips: &Tips,
    ) -> Result<Plan, ForgeError> {
        let target = &merge.target;
        let name = branch_ref(&target.base);
        if tips.get(&target.head_ref) != Some(&target.head) {
            return Ok(Plan::moved_on(target, tips));
        }
        let Some(base) = tips.get(&name) else {
            return Ok(Plan::void(format!("{} has been deleted since the review", target.base)));
        };
        if self.contains(base, &target.head).await? {
            return Ok(already_merged(target));
        }
        if !self.contains(base, commit_id(&merge.merge_base)?).await? {
            let why =
                format!("{} was rewritten, so the merge would bring in more than was reviewed", target.base);
            return Err(ForgeError::Refused(why));
        }
        let tree = merge_trees(self.git(&[]), base, &target.head).await?.map_err(|conflicts| {
            ForgeError::Refused(format!(
                "{} conflicts with {} in {}",
                target.pr,
                target.base,
                conflicts.join(", ")
            ))
        })?;
        let commit = self.commit_tree(&tree, &[base, &target.head], &mark(&merge.message, key)).await?;
        let receipt = merge_receipt(target, &commit);
        Ok(Plan::Move(RefMove { name, to: commit }, receipt))
    }

    pub(super) async fn find_merge(
        &self,
        target: &Target,
        key: &str,
        tips: &Tips,
    ) -> Result<Option<Receipt>, ForgeError> {
        Ok(self.marked_since_review(target, key, tips).await?.map(|commit| merge_receipt(target, &commit)))
    }

    /// Searches both branches, since a fix may have been merged and its branch deleted.
    async fn marked_since_review(
        &self,
        target: &Target,
        key: &str,
        tips: &Tips,
    ) -> Result<Option<String>, ForgeError> {
        let ends = [tips.get(&target.head_ref), tips.get(&branch_ref(&target.base))];
        let range: Vec<_> = ends.into_iter().flatten().chain(["--not", &target.head]).collect();
        self.marked(key, &range).await
    }
}

/// Merges in memory, giving the tree or the paths that conflict.
pub(super) async fn merge_trees(
    git: Git,
    base: &str,
    head: &str,
) -> Result<Result<String, Vec<String>>, ForgeError> {
    let merge = git.args(["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head]);
    // The base says how its files merge, whatever happens to be checked out.
    let (clean, output) = merge.env("GIT_ATTR_SOURCE", base).ask().await?;
    let mut names = fields(&output).filter(|field| !field.is_empty()).map(escape);
    let tree =
        names.next().ok_or_else(|| ForgeError::Refused(format!("git cannot merge {}", short(head))))?;
    if clean {
        return Ok(Ok(tree));
    }
    // Git names no file for some conflicts between renamed folders.
    let first = names.next().unwrap_or_else(|| ".".into());
    Ok(Err([first].into_iter().chain(names).collect()))
}

fn already_merged(target: &Target) -> Plan {
    Plan::void(format!("{} is already merged into {}", target.pr, target.base))
}

fn fix_receipt(target: &Target, commit: &str) -> Receipt {
    let branch = target.head_ref.trim_prefix("refs/heads/");
    Receipt {
        summary: format!("committed {} to {branch}", short(commit)),
        undo: Some(revert(branch, commit, "")),
    }
}

fn merge_receipt(target: &Target, commit: &str) -> Receipt {
    let summary = format!("merged into {} as {}", target.base, short(commit));
    Receipt { summary, undo: Some(revert(&target.base, commit, "-m 1 ")) }
}

fn revert(branch: &str, commit: &str, options: &str) -> Undo {
    // A branch's name may hold shell syntax, so it is quoted. Only `$'...'` turns `\xNN` back into a byte.
    let quoted = match branch.contains('\\') {
        true => format!("$'{}'", branch.replace('\'', r"\'")),
        false => format!("'{}'", branch.replace('\'', r"'\''")),
    };
    Undo {
        token: Rollback::Revert { branch: branch.to_owned(), commit: commit.to_owned() },
        command: format!("git switch -- {quoted} && git revert --no-edit {options}{commit}"),
    }
}
