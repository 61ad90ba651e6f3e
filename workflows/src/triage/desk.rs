//! A reviewed pull request's gates, from their opening to what comes of each.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::channel::oneshot;
use futures::future::{BoxFuture, Either};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tollgate_activities::forge::{Ci, Written};
use tollgate_engine::{Context, Decision, ErrorCode, Gated, Propose, Result, Signal, format_duration, race};

use super::actions::{ADD_LABELS, APPLY_FIX, MERGE_PR, POST_COMMENT, READ_CI, read, write};
use super::progress::{PROGRESS, Progress, Reviewed};
use super::proposals::{Proposals, check_comment, check_fix, check_labels, swap};
use super::{ActionOutcome, TriagePr};

/// Tells a run to close its open gates, and why.
pub(super) const CLOSE: Signal<String> = Signal::new("close");
/// Tells a run that a later batch has found its pull request still open at the same head.
pub(super) const RECHECK: Signal<()> = Signal::new("recheck");

const FIRST_CI_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_CI_PAUSE: Duration = Duration::from_secs(300);

/// The context of a triage gate: what a person needs besides the action itself.
#[derive(Serialize)]
struct Briefing<'a> {
    title: &'a str,
    author: &'a str,
    /// For a merge on a forge that has CI, its state when the gate opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    ci: Option<Ci>,
    review: String,
    /// All of it for a merge; for a comment or a fix, the files that it concerns.
    #[serde(skip_serializing_if = "String::is_empty")]
    diff: String,
}

/// What a pull request's gates share while they wait side by side.
pub(super) struct Desk<'a> {
    ctx: &'a Context,
    input: &'a TriagePr,
    reviewed: &'a Reviewed,
    progress: Mutex<Progress>,
}

/// The actions that have been offered and are not over, and the means to withdraw each.
#[derive(Default)]
struct Offers<'a> {
    open: FuturesUnordered<BoxFuture<'a, Result<()>>>,
    withdrawals: BTreeMap<&'static str, oneshot::Sender<String>>,
}

impl<'a> Desk<'a> {
    pub fn new(ctx: &'a Context, input: &'a TriagePr, reviewed: &'a Reviewed, progress: Progress) -> Self {
        Self { ctx, input, reviewed, progress: Mutex::new(progress) }
    }

    /// Opens the gates together, and returns once every action is over.
    pub async fn attend(&self) -> Result<Progress> {
        let mut offers = Offers::default();
        self.offer_all(&mut offers).await?;
        while !offers.open.is_empty() {
            let news = race(self.ctx.signal(CLOSE), self.ctx.signal(RECHECK));
            match race(offers.open.select_next_some(), news).await {
                Either::Left(over) => over?,
                Either::Right(Either::Left(reason)) => {
                    let reason = reason?;
                    for withdrawal in std::mem::take(&mut offers.withdrawals).into_values() {
                        _ = withdrawal.send(reason.clone());
                    }
                }
                Either::Right(Either::Right(recheck)) => {
                    recheck?;
                    self.offer_all(&mut offers).await?;
                }
            }
        }
        Ok(self.progress().clone())
    }

    /// Offers each action that the review calls for, unless it is on offer or has been settled.
    async fn offer_all<'s>(&'s self, offers: &mut Offers<'s>) -> Result<()> {
        let Proposals { comment, labels, fix, merge } = Proposals::new(self.input, self.reviewed);
        let (id, settings) = (&self.input.pr.id, self.input.settings.clone());
        let merge = match merge
            .filter(|_| !self.progress().outcome(MERGE_PR.name()).is_some_and(ActionOutcome::is_final))
        {
            Some(merge) => Some((merge, self.fit_to_merge().await?)),
            None => None,
        };
        if let Some(comment) = comment.filter(|_| self.is_due(POST_COMMENT.name())) {
            let gate = self.gate(POST_COMMENT, &comment, None).title(format!("Comment on {id}"));
            self.offer(offers, POST_COMMENT.name(), gate.editable(["body"]).validate(check_comment));
        }
        if let Some(add) = labels.filter(|_| self.is_due(ADD_LABELS.name())) {
            let gate = self
                .gate(ADD_LABELS, &add, None)
                .title(format!("Label {id}: {}", swap(&add.labels, &add.replaces, "removing")));
            let gate =
                gate.editable(["labels", "replaces"]).validate(move |add| check_labels(add, &settings));
            self.offer(offers, ADD_LABELS.name(), gate);
        }
        if let Some(fix) = fix.filter(|_| self.is_due(APPLY_FIX.name())) {
            let gate = self.gate(APPLY_FIX, &fix, None).title(format!("Fix {id}: {}", fix.fix.message));
            self.offer(
                offers,
                APPLY_FIX.name(),
                gate.editable(["message", "edits"]).validate(|it| check_fix(&it.fix)),
            );
        }
        match (merge, self.is_due(MERGE_PR.name())) {
            (Some((merge, Ok(ci))), true) => {
                let state = ci.map_or_default(|ci| format!(" (CI: {ci})"));
                let title = format!("Merge {id} into {}{state}", self.input.pr.base);
                self.offer(
                    offers,
                    MERGE_PR.name(),
                    self.gate(MERGE_PR, &merge, ci).title(title).editable(["message"]),
                );
            }
            (Some((_, Err(obstacle))), true) => {
                self.progress().set(MERGE_PR.name(), ActionOutcome::Withheld, Some(obstacle))
            }
            (Some((_, Err(obstacle))), false) => {
                _ = offers.withdrawals.remove(MERGE_PR.name()).map(|it| it.send(obstacle))
            }
            _ => {}
        }
        self.update(|_| ())
    }

    fn is_due(&self, action: &str) -> bool {
        self.progress().outcome(action).is_none_or(ActionOutcome::is_outstanding)
    }

    /// CI's state, where the forge has CI, or else what stands in the way of a merge.
    async fn fit_to_merge(&self) -> Result<Result<Option<Ci>, String>> {
        if self.input.repository.is_local() {
            return Ok(Ok(None));
        }
        if self.input.pr.stacked {
            return Ok(Err("it is part of a stack, and merging it could merge others".into()));
        }
        Ok(match read(self.ctx.call(READ_CI, &self.input.target()), &self.input.repository).await {
            Ok(Ci::Failing) => Err("CI is failing".into()),
            Ok(ci) => Ok(Some(ci)),
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => Err(format!("CI's state could not be read: {error}")),
        })
    }

    fn gate<A: Serialize>(
        &self,
        gated: Gated<A, Written>,
        action: &A,
        ci: Option<Ci>,
    ) -> Propose<A, Written> {
        let (pr, Reviewed { review, excerpts, .. }) = (&self.input.pr, self.reviewed);
        let is_relevant = |path: &str| match gated.name() {
            name if name == POST_COMMENT.name() => review.findings.iter().any(|finding| finding.path == path),
            name if name == APPLY_FIX.name() => review.fix.iter().any(|fix| fix.paths().contains(&path)),
            name => name == MERGE_PR.name(),
        };
        let diff =
            excerpts.iter().filter(|(path, _)| is_relevant(path)).map(|(_, text)| text.as_str()).collect();
        // A comment's body has the findings already.
        let review = if gated.name() == POST_COMMENT.name() { review.headline() } else { review.to_string() };
        let briefing = Briefing { title: &pr.title, author: &pr.author, ci, review, diff };
        let gate = self.ctx.propose(gated, action).context(&briefing);
        self.input.settings.gates_expire_in.into_iter().fold(gate, |gate, period| gate.expires_in(period.0))
    }

    fn offer<'s, A>(&'s self, offers: &mut Offers<'s>, name: &'static str, gate: Propose<A, Written>)
    where
        A: DeserializeOwned + JsonSchema + Send + Sync + 'static,
    {
        self.progress().set(name, ActionOutcome::AwaitingApproval, None);
        let (withdrawal, withdrawn) = oneshot::channel();
        offers.withdrawals.insert(name, withdrawal);
        offers.open.push(self.see_through(name, gate, withdrawn).boxed());
    }

    async fn see_through<A: DeserializeOwned>(
        &self,
        name: &str,
        gate: Propose<A, Written>,
        mut withdrawn: oneshot::Receiver<String>,
    ) -> Result<()> {
        let end = |outcome, detail| self.update(|progress| progress.set(name, outcome, Some(detail)));
        let approved = match race(gate, &mut withdrawn).await {
            Either::Left(Ok(Decision::Approved(approved))) => approved,
            Either::Left(Ok(Decision::Declined { reason, .. })) => {
                return end(ActionOutcome::Declined, reason);
            }
            Either::Left(Err(error)) if error.code() == ErrorCode::GateExpired => {
                return end(ActionOutcome::Expired, error.to_string());
            }
            Either::Left(Err(error)) => return Err(error),
            Either::Right(reason) => return end(ActionOutcome::Withdrawn, reason.unwrap_or_default()),
        };
        if name == MERGE_PR.name() {
            let obstacle = match race(self.wait_for_ci(), withdrawn).await {
                Either::Left(obstacle) => obstacle?,
                Either::Right(reason) => Some(reason.unwrap_or_default()),
            };
            if let Some(obstacle) = obstacle {
                return end(ActionOutcome::Void, obstacle);
            }
        }
        match write(self.ctx.execute(approved), &self.input.repository).await {
            Ok(written) => self.update(|progress| progress.action(name).record(written)),
            Err(error) if error.is_cancelled() => Err(error),
            Err(error) => end(ActionOutcome::Failed, error.to_string()),
        }
    }

    /// Waits while CI is pending, and gives the reason not to merge if there is one.
    async fn wait_for_ci(&self) -> Result<Option<String>> {
        let (patience, mut pause) = (self.input.settings.ci_wait.0, FIRST_CI_PAUSE);
        let deadline = self.ctx.now() + patience;
        loop {
            let left = match self.fit_to_merge().await? {
                Ok(Some(Ci::Pending)) => deadline.since(self.ctx.now()),
                settled => return Ok(settled.err()),
            };
            if left.is_zero() {
                return Ok(Some(format!("CI was still pending after {}", format_duration(patience))));
            }
            self.ctx.note(format_args!("the merge of {} is approved, and waits for CI", self.input.pr.id));
            self.ctx.sleep(pause.min(left)).await?;
            pause = LONGEST_CI_PAUSE.min(pause * 2);
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) -> Result<()> {
        let mut progress = self.progress();
        change(&mut progress);
        self.ctx.publish(PROGRESS, &progress)
    }
}
