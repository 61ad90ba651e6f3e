//! Reading files and committing a fix, through the Git database API.
//!
//! Of a fix's three writes only the last, which moves the branch, is visible, and it is a compare-and-set.

use std::collections::{BTreeMap, HashMap};

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use tollgate_engine::Digest;

use super::error::if_found;
use super::http::Turn;
use super::markup::inert_line;
use super::wire::{Commit, Comparison, Pull, Sha};
use super::{Error, GitHubForge, pushed};
use crate::forge::{
    ApplyFix, Files, ForgeError, LARGEST_TEXT_FILE, Receipt, Rollback, Target, Undo, Written, trailers,
};

#[derive(Deserialize)]
struct Tree {
    tree: Vec<Entry>,
}

#[derive(Clone, Deserialize)]
struct Entry {
    path: String,
    mode: String,
    sha: String,
    size: Option<u64>,
}

#[derive(Deserialize)]
struct Ref {
    object: Sha,
}

impl GitHubForge {
    pub(super) async fn commit_fix(
        &self,
        turn: &mut Turn<'_>,
        ApplyFix { target, fix }: &ApplyFix,
        pull: &Pull,
        key: &str,
        secret: &Digest,
    ) -> Result<Written, ForgeError> {
        if !pull.is_fixable() {
            return Err(ForgeError::Refused(format!("#{} has no branch that a fix may go to", target.pr)));
        }
        if let Some(path) = fix.paths().into_iter().find(|path| is_workflow_file(path)) {
            return Err(ForgeError::Refused(format!(
                "{path} is a workflow file, and those are never edited"
            )));
        }
        let base_tree = self.commit(&target.head).await?.tree.sha;
        let (old, modes) = self.text_files(&base_tree, &fix.paths()).await?;
        let new = fix.apply(&old)?.into_iter();
        let entries: Vec<_> = new
            .map(|(path, text)| json!({"path": path, "mode": modes[&path], "type": "blob", "content": text}))
            .collect();
        // Without `base_tree`, the commit would delete every other file.
        let tree = json!({"base_tree": base_tree, "tree": entries});
        let Sha { sha: tree } = turn.write(Method::POST, self.url("git/trees"), tree).await?;
        let message = format!(
            "{}\n\n{}\n{}",
            inert_line(fix.message.trim()),
            trailers::action(key),
            trailers::fix(secret, &tree)
        );
        let commit = json!({"message": message, "tree": tree, "parents": [target.head]});
        let Sha { sha: commit } = turn.write(Method::POST, self.url("git/commits"), commit).await?;

        // A branch that was rewound would still fast-forward, so it is read first.
        turn.ready().await;
        let branch = &pull.head.branch;
        let tip = self.tip(branch).await?.unwrap_or_default();
        if tip != target.head {
            return Ok(self.find_fix(target, key).await?.map_or(pushed(target), Written::Done));
        }
        let url = self.url(&format!("git/refs/heads/{branch}"));
        match turn.write::<IgnoredAny>(Method::PATCH, url, json!({"sha": commit, "force": false})).await {
            Ok(_) => Ok(Written::Done(fixed(branch, &commit))),
            Err(Error::Refused { status: 409 | 422, .. }) if self.tip(branch).await? != Some(tip.clone()) => {
                Err(Error::Unanswered(format!("{branch} moved as the fix was pushed")).into())
            }
            Err(error) => Err(error.into()),
        }
    }

    pub(super) async fn find_fix(&self, target: &Target, key: &str) -> Result<Option<Receipt>, Error> {
        let pull = self.pull(&target.pr).await?;
        // The pull request's head lags behind its branch, and outlives it.
        let tip = self.tip(&pull.head.branch).await?.filter(|_| pull.is_fixable()).unwrap_or(pull.head.sha);
        if tip == target.head {
            return Ok(None);
        }
        let commits = if_found(self.compare(&target.head, &tip).await)?.map_or_default(|it| it.commits);
        let ours = commits.iter().find(|it| it.commit.message.contains(&trailers::action(key)));
        Ok(ours.map(|commit| fixed(&pull.head.branch, &commit.sha)))
    }

    /// Whether `commit` is a fix of ours, made directly on `head` and not amended since.
    pub(super) async fn is_our_fix(&self, commit: &str, head: &str, secret: &Digest) -> Result<bool, Error> {
        Ok(if_found(self.commit(commit).await)?.is_some_and(|commit| {
            matches!(&commit.parents[..], [parent] if parent.sha == head)
                && commit.message.trim_end().ends_with(&trailers::fix(secret, &commit.tree.sha))
        }))
    }

    pub(super) async fn commit(&self, id: &str) -> Result<Commit, Error> {
        self.http().get(self.url(&format!("git/commits/{id}"))).await
    }

    pub(super) async fn compare(&self, from: &str, to: &str) -> Result<Comparison, Error> {
        self.http().get(self.url(&format!("compare/{from}...{to}"))).await
    }

    pub(super) async fn tip(&self, branch: &str) -> Result<Option<String>, Error> {
        let found = if_found(self.http().get::<Ref>(self.url(&format!("git/ref/heads/{branch}"))).await)?;
        Ok(found.map(|it| it.object.sha))
    }

    /// The text of those of `paths` that are editable files, and their modes.
    pub(super) async fn text_files(
        &self,
        root: &str,
        paths: &[&str],
    ) -> Result<(Files, BTreeMap<String, String>), Error> {
        let (mut files, mut modes, mut trees) = (Files::new(), BTreeMap::new(), HashMap::new());
        for &path in paths {
            let Some(entry) = self.entry(&mut trees, root, path).await? else { continue };
            if !["100644", "100755"].contains(&entry.mode.as_str()) || entry.size > Some(LARGEST_TEXT_FILE) {
                continue;
            }
            let url = self.url(&format!("git/blobs/{}", entry.sha));
            if let Ok(text) =
                String::from_utf8(self.http().get_bytes(url, "application/vnd.github.raw+json").await?)
            {
                files.insert(path.into(), text);
                modes.insert(path.into(), entry.mode);
            }
        }
        Ok((files, modes))
    }

    /// Walks down a folder at a time, since GitHub cuts a large recursive listing short.
    async fn entry(
        &self,
        trees: &mut HashMap<String, Tree>,
        root: &str,
        path: &str,
    ) -> Result<Option<Entry>, Error> {
        let mut entry = Entry { path: String::new(), mode: "040000".into(), sha: root.into(), size: None };
        for name in path.split('/') {
            if entry.mode != "040000" {
                return Ok(None);
            }
            if !trees.contains_key(&entry.sha) {
                let tree = self.http().get(self.url(&format!("git/trees/{}", entry.sha))).await?;
                trees.insert(entry.sha.clone(), tree);
            }
            let Some(next) = trees[&entry.sha].tree.iter().find(|it| it.path == name) else {
                return Ok(None);
            };
            entry = next.clone();
        }
        Ok(Some(entry))
    }
}

/// Whether GitHub Actions would run this file, with the repository's secrets.
pub fn is_workflow_file(path: &str) -> bool {
    path.to_lowercase().starts_with(".github/workflows/")
}

fn fixed(branch: &str, commit: &str) -> Receipt {
    let token = Rollback::Revert { branch: branch.into(), commit: commit.into() };
    let undo = Undo { token, command: format!("git revert {commit}") };
    Receipt { summary: format!("committed {commit:.10} to {branch}"), undo: Some(undo) }
}
