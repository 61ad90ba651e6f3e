//! A local git repository as a forge, through the `git` program (2.38 or later).
//!
//! Every write builds a commit off to one side, with the action's key in its message, and then moves one ref
//! by compare-and-set. So a write has either happened whole or not at all, and history tells which.

mod changes;
mod checkout;
mod command;
mod commits;
mod list;
mod names;
mod notes;
mod objects;
mod refs;
mod undo;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use tollgate_engine::Digest;

use self::command::Git;
use self::names::{branch_ref, commit_id, short};
use self::notes::Note;
use self::refs::{RefMove, Tips};
use super::{
    Diff, Files, Forge, ForgeError, Listing, PullRequest, Receipt, Repository, Rollback, Selection, Standing,
    Target, Write, Written,
};

/// How often one attempt starts over because another process moved a ref first.
const RACES: usize = 50;

/// A local repository, bare or not, whose refs stand for pull requests.
pub struct GitForge {
    path: PathBuf,
}

/// What a write comes to, given where the refs stand.
enum Plan {
    Move(RefMove, Receipt),
    Nothing(Written),
}

impl GitForge {
    /// The repository at `path`, as [`Self::locate`] names it.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Names the repository that `folder` belongs to. All of a repository's work trees give the same name.
    pub async fn locate(folder: &Path) -> Result<Repository, ForgeError> {
        let refuse = |why: String| ForgeError::Refused(format!("cannot open {}: {why}", folder.display()));
        let folder = folder.canonicalize().map_err(|error| refuse(error.to_string()))?;
        let found = Git::within(&folder, &["rev-parse", "--path-format=absolute", "--git-common-dir"]).run();
        let found = String::from_utf8(found.await.map_err(|error| refuse(error.to_string()))?)
            .map_err(|_| refuse("its path is not UTF-8".into()))?;
        let git_dir = found.trim_end_matches('\n');
        Ok(Repository::new(git_dir.trim_suffix("/.git")))
    }

    /// Names the git directory outright: if it has gone, git must not find an enclosing repository instead.
    fn git(&self, args: &[&str]) -> Git {
        Git::within(&self.path, args).env("GIT_DIR", self.git_dir())
    }

    fn git_dir(&self) -> &'static str {
        if self.path.join(".git").exists() { ".git" } else { "." }
    }

    async fn plan(
        &self,
        write: Write<'_>,
        key: &str,
        secret: &Digest,
        tips: &Tips,
    ) -> Result<Plan, ForgeError> {
        match write {
            Write::Comment(comment) => self.plan_note(Note::Comment(comment), key, secret, tips).await,
            Write::Labels(labels) => self.plan_note(Note::Labels(labels), key, secret, tips).await,
            Write::Fix(fix) => self.plan_fix(fix, key, secret, tips).await,
            Write::Merge(merge) => self.plan_merge(merge, key, tips).await,
        }
    }

    async fn find_at(&self, write: Write<'_>, key: &str, tips: &Tips) -> Result<Option<Receipt>, ForgeError> {
        match write {
            Write::Comment(comment) => self.find_note(Note::Comment(comment), key, tips).await,
            Write::Labels(labels) => self.find_note(Note::Labels(labels), key, tips).await,
            Write::Fix(fix) => self.find_fix(&fix.target, key, tips).await,
            Write::Merge(merge) => self.find_merge(&merge.target, key, tips).await,
        }
    }

    /// Every ref that a write to `target` depends on, read at once.
    async fn tips_for(&self, target: &Target) -> Result<Tips, ForgeError> {
        commit_id(&target.head)?;
        self.tips(&[&target.head_ref, &branch_ref(&target.base), notes::COMMENTS, notes::LABELS]).await
    }
}

#[async_trait]
impl Forge for GitForge {
    async fn list(&self, selection: &Selection) -> Result<Listing, ForgeError> {
        self.listing(selection).await
    }

    async fn diff(&self, pr: &PullRequest) -> Result<Diff, ForgeError> {
        self.changes(commit_id(&pr.base_head)?, commit_id(&pr.head)?).await
    }

    async fn read(&self, commit: &str, paths: &[&str]) -> Result<Files, ForgeError> {
        Ok(self.text_files(commit_id(commit)?, paths).await?.0)
    }

    async fn write(&self, write: Write<'_>, key: &str, secret: &Digest) -> Result<Written, ForgeError> {
        let mut tips = self.tips_for(write.target()).await?;
        for _ in 0..RACES {
            let (change, receipt) = match self.plan(write, key, secret, &tips).await? {
                Plan::Move(change, receipt) => (change, receipt),
                // The reason may be an earlier attempt, whose git process can outlive its worker.
                Plan::Nothing(written) => {
                    return Ok(self.find_at(write, key, &tips).await?.map_or(written, Written::Done));
                }
            };
            let Err(error) = self.move_ref(&change, &write.target().head_ref, &tips).await else {
                return Ok(Written::Done(receipt));
            };
            let before = std::mem::replace(&mut tips, self.tips_for(write.target()).await?);
            if before == tips {
                return Err(error);
            }
        }
        Err(ForgeError::unavailable("other processes keep moving the repository's refs"))
    }

    async fn find(&self, write: Write<'_>, key: &str) -> Result<Option<Receipt>, ForgeError> {
        self.find_at(write, key, &self.tips_for(write.target()).await?).await
    }

    async fn undo(&self, target: &Target, token: &Rollback, key: &str) -> Result<String, ForgeError> {
        self.reverse(target, token, key).await
    }

    async fn standing(&self, target: &Target) -> Result<Standing, ForgeError> {
        let tips = self.tips_for(target).await?;
        Ok(match (tips.get(&target.head_ref), tips.get(&branch_ref(&target.base))) {
            (Some(head), _) if head != target.head => Standing::Pushed,
            (_, Some(base)) if self.contains(base, &target.head).await? => Standing::Merged,
            (Some(_), Some(_)) => Standing::Open,
            _ => Standing::Closed,
        })
    }
}

impl Plan {
    fn void(reason: String) -> Self {
        Self::Nothing(Written::Void(reason))
    }

    /// The plan for a pull request whose ref no longer points at the reviewed head.
    fn moved_on(target: &Target, tips: &Tips) -> Self {
        let reviewed = short(&target.head);
        Self::void(match tips.get(&target.head_ref) {
            Some(now) => {
                format!("{} has moved from {reviewed} to {} since the review", target.pr, short(now))
            }
            None => format!("{} has been deleted since the review", target.head_ref),
        })
    }
}
