//! Commits, trees and branches, held in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sha2::{Digest, Sha256};

/// A file in a tree.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// Git's mode, such as `100644`.
    pub mode: String,
    /// The bytes.
    pub content: Vec<u8>,
}

impl File {
    pub(super) fn sha(&self) -> String {
        sha(&self.content)
    }
}

/// Every file of a commit, by its full path.
pub(super) type Tree = BTreeMap<String, File>;

/// A commit.
#[derive(Clone, Debug)]
pub struct Commit {
    /// Its message.
    pub message: String,
    /// Its parents' ids.
    pub parents: Vec<String>,
    pub(super) tree: String,
}

/// The git side of the repository.
#[derive(Default)]
pub struct History {
    /// Each branch's tip.
    pub branches: BTreeMap<String, String>,
    /// Commits by id.
    pub commits: HashMap<String, Commit>,
    pub(super) trees: HashMap<String, Tree>,
    pub(super) blobs: HashMap<String, Vec<u8>>,
}

/// One file's difference between two commits.
pub(super) struct Change<'a> {
    pub path: &'a str,
    pub old: Option<&'a File>,
    pub new: Option<&'a File>,
}

fn sha(bytes: &[u8]) -> String {
    const_hex::encode(&Sha256::digest(bytes)[..20])
}

impl History {
    /// Commits these files on a branch, which is made from `main` if it is new. Returns the commit's id.
    pub fn commit(&mut self, branch: &str, files: &[(&str, impl AsRef<[u8]>)]) -> String {
        let parent = self.branches.get(branch).or(self.branches.get("main")).cloned();
        let mut tree = parent.as_ref().map_or_default(|parent| self.tree(parent).clone());
        for (path, content) in files {
            let mode = if path.ends_with(".sh") { "100755" } else { "100644" };
            tree.insert(path.to_string(), File { mode: mode.into(), content: content.as_ref().into() });
        }
        let commit = self.commit_tree(tree, "Change files", parent.into_iter().collect());
        self.branches.insert(branch.into(), commit.clone());
        commit
    }

    /// A file at the tip of a branch.
    pub fn file(&self, branch: &str, path: &str) -> Option<&File> {
        self.tree(&self.branches[branch]).get(path)
    }

    pub(super) fn tree(&self, commit: &str) -> &Tree {
        &self.trees[&self.commits[commit].tree]
    }

    pub(super) fn add_tree(&mut self, tree: Tree) -> String {
        let mut listing = String::new();
        for (path, file) in &tree {
            let id = file.sha();
            listing.extend([path, &file.mode, &id].map(String::as_str));
            self.blobs.entry(id).or_insert_with(|| file.content.clone());
        }
        let id = sha(listing.as_bytes());
        self.trees.insert(id.clone(), tree);
        id
    }

    /// As on GitHub, where the time is part of a commit, the same request twice makes two commits.
    pub(super) fn add_commit(&mut self, commit: Commit) -> String {
        let id = sha(&self.commits.len().to_le_bytes());
        self.commits.insert(id.clone(), commit);
        id
    }

    pub(super) fn commit_tree(&mut self, tree: Tree, message: &str, parents: Vec<String>) -> String {
        let tree = self.add_tree(tree);
        self.add_commit(Commit { message: message.into(), parents, tree })
    }

    /// A commit and all that it descends from, nearest first.
    pub(super) fn ancestors<'a>(&'a self, commit: &'a str) -> Vec<&'a str> {
        let (mut found, mut seen, mut next) = (vec![commit], BTreeSet::new(), 0);
        while let Some(&commit) = found.get(next) {
            found.extend(
                self.commits[commit].parents.iter().map(String::as_str).filter(|id| seen.insert(*id)),
            );
            next += 1;
        }
        found
    }

    pub(super) fn merge_base<'a>(&'a self, base: &'a str, head: &'a str) -> &'a str {
        let ours: BTreeSet<_> = self.ancestors(base).into_iter().collect();
        self.ancestors(head).into_iter().find(|commit| ours.contains(commit)).expect("one root")
    }

    pub(super) fn changes(&self, from: &str, to: &str) -> Vec<Change<'_>> {
        let (old, new) = (self.tree(from), self.tree(to));
        let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let all = paths.into_iter().map(|path| Change { path, old: old.get(path), new: new.get(path) });
        all.filter(|change| change.old != change.new).collect()
    }

    /// The commits that `head` has and `base` lacks, other than merges, as `git format-patch` prints them.
    pub(super) fn patches(&self, base: &str, head: &str) -> String {
        let known = self.ancestors(base);
        let patch = |id: &str| {
            let Commit { message, parents, .. } = &self.commits[id];
            let [parent] = &parents[..] else { return None };
            let diff: String = self.changes(parent, id).iter().map(Change::diff).collect();
            Some(format!("From {id} Mon Sep 17 00:00:00 2001\nSubject: [PATCH] {message}\n\n---\n{diff}\n"))
        };
        self.ancestors(head).into_iter().rev().filter(|id| !known.contains(id)).filter_map(patch).collect()
    }

    /// The tree of `onto` with the changes from `from` to `to`, or `None` if both changed one file.
    pub(super) fn pick(&self, from: &str, to: &str, onto: &str) -> Option<Tree> {
        let mut tree = self.tree(onto).clone();
        for Change { path, old, new } in self.changes(from, to) {
            if ![old, new].contains(&tree.get(path)) {
                return None;
            }
            match new {
                Some(file) => tree.insert(path.into(), file.clone()),
                None => tree.remove(path),
            };
        }
        Some(tree)
    }
}

impl Change<'_> {
    /// The change as one hunk, or `None` for a binary file.
    pub fn patch(&self) -> Option<String> {
        fn lines(file: Option<&File>) -> Option<Vec<&str>> {
            let text = str::from_utf8(file.map_or(&[], |file| &file.content)).ok()?;
            (!text.contains('\0')).then(|| text.split_inclusive('\n').collect())
        }
        let (old, new) = (lines(self.old)?, lines(self.new)?);
        let same = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
        let first = same.saturating_sub(3);
        let range =
            |lines: &[&str]| format!("{},{}", first + usize::from(!lines.is_empty()), lines.len() - first);
        let mut patch = format!("@@ -{} +{} @@\n", range(&old), range(&new));
        for (sign, lines) in [(" ", &old[first..same]), ("-", &old[same..]), ("+", &new[same..])] {
            for line in lines {
                let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
                patch.extend([sign, line, end]);
            }
        }
        Some(patch)
    }

    /// How many lines of the patch start with `sign`.
    pub fn count(&self, sign: char) -> usize {
        self.patch().unwrap_or_default().lines().filter(|line| line.starts_with(sign)).count()
    }

    /// The change as `git diff` prints it.
    pub fn diff(&self) -> String {
        let path = self.path;
        let name = |side, file: Option<_>| file.map_or("/dev/null".into(), |_| format!("{side}/{path}"));
        let (a, b) = (name("a", self.old), name("b", self.new));
        let mode = match (self.old, self.new) {
            (None, Some(file)) => format!("new file mode {}\n", file.mode),
            (Some(file), None) => format!("deleted file mode {}\n", file.mode),
            _ => String::new(),
        };
        let body = match self.patch() {
            Some(patch) => format!("--- {a}\n+++ {b}\n{patch}"),
            None => format!("Binary files {a} and {b} differ\n"),
        };
        format!("diff --git a/{path} b/{path}\n{mode}{body}")
    }
}
