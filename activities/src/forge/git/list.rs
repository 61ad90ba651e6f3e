//! Which refs are pull requests, and which branch is their base.

use std::collections::HashMap;

use super::GitForge;
use super::command::{fields, text};
use super::names::{branch_ref, escape, unescape};
use super::notes::LABELS;
use crate::forge::{ForgeError, Listing, PullRequest, Selection};

const PULL_REFS: &str = "refs/pull/*/head";
const USUAL_BASES: [&str; 3] = ["main", "master", "trunk"];
const FORMAT: &str = "--format=%(refname)%00%(objectname)%00%(objecttype)%(symref)%00\
                      %(authorname)%00%(contents:subject)%00%(contents:body)%00";

impl GitForge {
    pub(super) async fn listing(&self, selection: &Selection) -> Result<Listing, ForgeError> {
        let repository = Self::locate(&self.path).await?;
        let base = self.base(selection.base.as_deref()).await?;
        let tips = self.tips(&[&branch_ref(&base), LABELS]).await?;
        let Some(base_head) = tips.get(&branch_ref(&base)) else {
            return Err(ForgeError::Refused(format!(
                "{} has no local branch `{base}` with a commit on it: name the base with --base",
                self.path.display()
            )));
        };
        let unmerged =
            self.git(&["for-each-ref", FORMAT, "--sort=version:refname", "--no-merged", base_head, "--"]);
        let output =
            unmerged.args(self.patterns(&selection.refs).await?.iter().map(|it| unescape(it))).run().await?;
        let output: Vec<_> = fields(&output).collect();
        let mut pull_requests = Vec::new();
        for &[name, head, kind, author, subject, body] in output.as_chunks().0 {
            let head_ref = escape(name.trim_ascii_start());
            if kind == b"commit" {
                pull_requests.push(PullRequest {
                    id: id_of(&head_ref).to_owned(),
                    title: text(subject).chars().take(256).collect(),
                    body: text(body).chars().take(4000).collect(),
                    author: text(author),
                    head: text(head),
                    fixable: head_ref.starts_with("refs/heads/"),
                    head_ref,
                    base: base.clone(),
                    base_head: base_head.to_owned(),
                    draft: false,
                    stacked: false,
                    labels: Vec::new(),
                });
            }
        }
        keep_ids_distinct(&mut pull_requests);
        let heads: Vec<_> = pull_requests.iter().map(|pr| pr.head.as_str()).collect();
        let notes = self.notes(tips.get(LABELS), &heads).await?;
        for (pr, note) in pull_requests.iter_mut().zip(notes) {
            pr.labels = note.map_or_default(|note| note.labels());
        }
        Ok(Listing { identity: repository.to_string(), repository, base, pull_requests })
    }

    async fn base(&self, asked: Option<&str>) -> Result<String, ForgeError> {
        let base = match asked {
            Some(base) => base.trim_prefix("refs/heads/").to_owned(),
            None => self.default_branch().await?,
        };
        // A work tree names the real branch, not an alias for it.
        Ok(self.points_at(&branch_ref(&base), "refs/heads/").await.unwrap_or(base))
    }

    /// In a work tree, `HEAD` is only what happens to be checked out, so it is the last resort.
    async fn default_branch(&self) -> Result<String, ForgeError> {
        let head = self.points_at("HEAD", "refs/heads/").await;
        let bare = self.git(&["rev-parse", "--is-bare-repository"]).text().await? == "true";
        let origin = self.points_at("refs/remotes/origin/HEAD", "refs/remotes/origin/").await;
        let configured = text(&self.git(&["config", "init.defaultBranch"]).ask().await?.1);
        let mut candidates = Vec::from_iter(head.as_deref().filter(|_| bare));
        candidates.extend(origin.as_deref());
        candidates.extend(USUAL_BASES.into_iter().chain([configured.as_str()]).chain(head.as_deref()));
        let branches = self.tips(&["refs/heads"]).await?;
        let found = candidates.into_iter().find(|name| branches.get(&branch_ref(name)).is_some());
        Ok(found.or(head.as_deref()).unwrap_or(USUAL_BASES[0]).to_owned())
    }

    /// What follows `prefix` in the target of `name`, if that is a symbolic ref.
    async fn points_at(&self, name: &str, prefix: &str) -> Option<String> {
        let target = self.git(&["symbolic-ref", "--quiet"]).args([unescape(name)]).run().await.ok()?;
        Some(escape(target.trim_ascii_end()).strip_prefix(prefix)?.to_owned())
    }

    /// Full patterns for the refs asked for. `origin`, `origin/*` and `refs/remotes/origin/*` mean the same.
    async fn patterns(&self, asked: &[String]) -> Result<Vec<String>, ForgeError> {
        if asked.is_empty() {
            let pulls = self.any_ref(&[PULL_REFS.to_owned()]).await?;
            return Ok(vec![if pulls { PULL_REFS } else { "refs/heads" }.to_owned()]);
        }
        let mut patterns = Vec::new();
        for pattern in asked {
            // To git, a last `*` stops at a slash, and would miss `origin/fix/typo`.
            let deep = if pattern.ends_with('*') {
                vec![pattern.clone(), format!("{pattern}/**")]
            } else {
                vec![pattern.clone()]
            };
            let prefixes: &[&str] =
                if pattern.starts_with("refs/") { &[""] } else { &["refs/heads/", "refs/remotes/"] };
            let full: Vec<_> =
                deep.iter().flat_map(|it| prefixes.iter().map(move |p| format!("{p}{it}"))).collect();
            if !self.any_ref(&full).await? {
                return Err(ForgeError::Refused(format!(
                    "no ref in {} matches `{pattern}`",
                    self.path.display()
                )));
            }
            patterns.extend(full);
        }
        Ok(patterns)
    }

    async fn any_ref(&self, patterns: &[String]) -> Result<bool, ForgeError> {
        let first = self.git(&["for-each-ref", "--count=1", "--format=%(refname)", "--"]);
        Ok(!first.args(patterns.iter().map(|it| unescape(it))).run().await?.is_empty())
    }
}

fn id_of(name: &str) -> &str {
    let number = name.strip_circumfix("refs/pull/", "/head");
    number.or(name.strip_prefix("refs/heads/")).or(name.strip_prefix("refs/remotes/")).unwrap_or(name)
}

/// A branch named `7` and pull request 7 both go by their full ref names.
fn keep_ids_distinct(pull_requests: &mut [PullRequest]) {
    let mut uses = HashMap::<_, usize>::new();
    for pr in pull_requests.iter() {
        *uses.entry(pr.id.clone()).or_default() += 1;
    }
    for pr in pull_requests.iter_mut().filter(|pr| uses[&pr.id] > 1) {
        pr.id = pr.head_ref.clone();
    }
}
