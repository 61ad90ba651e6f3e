//! Keeping a work tree in step with its branch, without touching uncommitted work.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::GitForge;
use super::command::{Git, fields};
use super::names::escape;
use crate::forge::ForgeError;

/// One process updates the files and then commits the ref's transaction, so that our death cannot come between.
/// `read-tree` refuses, and changes nothing, if a file that it would write has uncommitted changes.
const ADVANCE: &str =
    r#"git update-index -q --refresh >&2; git read-tree -m -u "$1" "$2" >&2 && printf 'commit\0'"#;

/// A work tree that has a branch checked out.
pub(super) struct Checkout {
    pub top: PathBuf,
    git_dir: PathBuf,
}

impl GitForge {
    /// The work tree, if any, whose files must follow the ref `name`.
    pub(super) async fn checkout_of(&self, name: &str) -> Result<Option<Checkout>, ForgeError> {
        let Some(branch) = name.strip_prefix("refs/heads/") else { return Ok(None) };
        let list = self.git(&["worktree", "list", "--porcelain", "-z"]).run().await?;
        let list: Vec<_> = fields(&list).collect();
        let mut found = None;
        for entry in list.split(|field| field.is_empty()) {
            let has = |prefix: &[u8]| entry.iter().find_map(|field| field.strip_prefix(prefix));
            let Some(folder) = has(b"worktree ").map(path) else { continue };
            if has(b"prunable").is_some() {
                continue;
            }
            if has(b"branch ").is_some_and(|branch| escape(branch) == name) {
                if found.replace(Checkout::open(folder).await?).is_some() {
                    return Err(ForgeError::Refused(format!("{branch} is checked out in two work trees")));
                }
            } else if has(b"detached").is_some()
                && folder.exists()
                && Checkout::open(folder).await?.rebases(name)
            {
                return Err(ForgeError::Refused(format!(
                    "{branch} is being rebased in {}",
                    folder.display()
                )));
            }
        }
        Ok(found)
    }
}

impl Checkout {
    async fn open(folder: &Path) -> Result<Self, ForgeError> {
        let ask = async |option| {
            let answer = Git::within(folder, &["rev-parse", option]).run().await?;
            Ok::<_, ForgeError>(path(answer.trim_suffix(b"\n")).to_owned())
        };
        Ok(Self { top: ask("--show-toplevel").await?, git_dir: ask("--absolute-git-dir").await? })
    }

    fn rebases(&self, name: &str) -> bool {
        let mut records = ["rebase-merge/head-name", "rebase-apply/head-name"].iter();
        records
            .any(|file| std::fs::read(self.git_dir.join(file)).is_ok_and(|it| escape(&it).trim_end() == name))
    }

    /// Takes the files from one commit to the next, and then writes `commit` to `transaction`.
    pub async fn advance(&self, from: &str, to: &str, transaction: Stdio) -> Result<(), ForgeError> {
        let refuse = |why: &str| {
            ForgeError::Refused(format!("uncommitted work in {} is in the way: {why}", self.top.display()))
        };
        let unfinished = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-apply"];
        if unfinished.iter().any(|file| self.git_dir.join(file).exists()) {
            return Err(refuse("a merge, cherry-pick, revert or `git am` is unfinished"));
        }
        if let Some(file) = self.untracked_in_the_way(from, to).await? {
            return Err(refuse(&format!("{file} is not tracked, and would be overwritten")));
        }
        match Git::script(&self.top, ADVANCE, &[from, to]).stdout(transaction).run().await {
            Err(ForgeError::Refused(why)) => Err(refuse(&why)),
            other => other.map(drop),
        }
    }

    /// Git overwrites ignored files without a word, and a `.env` may be the only copy.
    async fn untracked_in_the_way(&self, from: &str, to: &str) -> Result<Option<String>, ForgeError> {
        let added = ["diff-tree", "-r", "-z", "--name-only", "--diff-filter=AT", from, to];
        let added = Git::within(&self.top, &added).run().await?;
        let occupied: Vec<_> = fields(&added)
            .map(path)
            .flat_map(|file| file.ancestors().map(move |part| (part, part == file)))
            .filter(|&(part, whole)| {
                !part.as_os_str().is_empty()
                    && self.top.join(part).symlink_metadata().is_ok_and(|found| whole || !found.is_dir())
            })
            .map(|(part, _)| part)
            .collect();
        if occupied.is_empty() {
            return Ok(None);
        }
        let untracked =
            Git::within(&self.top, &["ls-files", "-z", "--others", "--"]).args(occupied).run().await?;
        Ok(fields(&untracked).find(|file| !file.is_empty()).map(escape))
    }
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
