//! Group commit. The committer takes whatever is waiting, with no timer, writes it in one transaction, and answers each
//! caller separately. No caller can cancel it.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::{Mutex, mpsc, oneshot};
use tracing::instrument::WithSubscriber;

use super::effects::{self, Delivery};
use super::hub::Wakes;
use super::sql::args;
use super::{Core, Store, retry_deadlocks, unavailable};
use crate::audit::head_text;
use crate::error::Fate;
use crate::run::{Commit, Letter};
use crate::{Error, Restart, Result, RunId};

const MAX_BATCH_JOBS: usize = 1024;
const MAX_BATCH_BYTES: usize = 16 << 20;
/// How many batches a server is sent at once.
const REMOTE_BATCHES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Receipt {
    Accepted {
        mail_count: u64,
    },
    /// Nothing was written: the writer was fenced, a guard failed, or the key is taken.
    Refused,
}

pub(super) enum Job {
    Commit(Arc<Commit>, oneshot::Sender<Result<Receipt>>),
    Send(Letter, oneshot::Sender<Result<Delivery>>),
}

impl Job {
    fn commit(&self) -> Option<&Commit> {
        if let Self::Commit(commit, _) = self { Some(commit) } else { None }
    }

    fn letter(&self) -> Option<&Letter> {
        if let Self::Send(letter, _) = self { Some(letter) } else { None }
    }

    /// Whether it touches only its own run.
    fn is_plain(&self) -> bool {
        self.commit().is_some_and(|Commit { effects, birth, .. }| {
            effects.is_empty() && birth.as_ref().is_none_or(|birth| birth.restart == Restart::Never)
        })
    }

    fn bytes(&self) -> usize {
        let payloads =
            self.commit().into_iter().flat_map(|commit| &commit.entries).map(|entry| &entry.payload);
        payloads
            .chain(self.letter().map(|letter| &letter.mail.payload))
            .flatten()
            .map(|payload| payload.as_str().len())
            .sum()
    }
}

impl Store {
    /// Writes a commit, trying up to `tries` times while the store fails. After a failure the commit may have landed
    /// all the same; finding its last entry's hash stored shows that it did.
    pub(crate) async fn commit(&self, mut commit: Commit, tries: u32) -> Result<Receipt> {
        if let Some(last) = commit.entries.last_mut().filter(|_| commit.must_sign) {
            last.signature =
                Some(self.keys().sign(&head_text(self.id(), commit.run, last.seq, &last.hash))?);
        }
        let commit = Arc::new(commit);
        let mut failures = 0;
        loop {
            let outcome = match self.submit(|reply| Job::Commit(commit.clone(), reply)).await {
                Ok(Receipt::Refused) if failures > 0 => self.find(&commit).await,
                outcome => outcome,
            };
            failures += 1;
            match outcome {
                Err(error) if failures < tries => pause_after(&error, failures).await,
                outcome => return outcome,
            }
        }
    }

    async fn find(&self, commit: &Commit) -> Result<Receipt> {
        let Some(last) = commit.entries.last() else { return Ok(Receipt::Refused) };
        let sql = "SELECT mail_count FROM tollgate.runs JOIN tollgate.events ON run_id = id
            WHERE id = $1 AND seq = $2 AND entry_hash = $3";
        let mail_count = self.read_one(sql, args![commit.run, last.seq, &last.hash]).await?;
        Ok(mail_count.map_or(Receipt::Refused, |mail_count| Receipt::Accepted { mail_count }))
    }

    /// Puts mail in a run's inbox.
    pub(crate) async fn send(&self, letter: Letter) -> Result<Delivery> {
        self.submit(|reply| Job::Send(letter, reply)).await
    }

    async fn submit<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        _ = self.0.jobs.send(job(reply));
        answer.await.unwrap_or_else(|_| Err(Error::internal("the store's committer has stopped")))
    }

    /// Tries something until the store is back.
    pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> T {
        let mut failures = 0;
        loop {
            failures += 1;
            match attempt().await {
                Ok(value) => return value,
                Err(error) => pause_after(&error, failures).await,
            }
        }
    }
}

async fn pause_after(error: &Error, failures: u32) {
    tracing::debug!(%error, failures, "trying the store again");
    tokio::time::sleep(Duration::from_millis(10 << failures.min(7))).await;
}

thread_local! {
    static IS_COMMITTER: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn is_this_thread() -> bool {
    IS_COMMITTER.get()
}

/// Keeps the committers of stores that this thread opens, and their SQLite calls, on this thread.
#[cfg(test)]
pub(crate) fn adopt_this_thread() {
    IS_COMMITTER.set(true);
}

/// On SQLite the committer has a thread to itself, because its calls block. A server is sent the next batch while it
/// syncs the last, by tasks, which wake sooner than a thread does.
pub(super) fn spawn(core: &Arc<Core>, jobs: mpsc::UnboundedReceiver<Job>) -> Result<()> {
    let queue = Arc::new(Mutex::new(Queue { jobs, held_over: None }));
    let committer = || run(Arc::downgrade(core), queue.clone()).with_current_subscriber();
    if core.backend.is_remote() {
        (0..REMOTE_BATCHES).for_each(|_| _ = tokio::spawn(committer()));
        return Ok(());
    }
    #[cfg(test)]
    if is_this_thread() {
        tokio::task::spawn_local(committer());
        return Ok(());
    }
    let (runtime, committer) = (tokio::runtime::Handle::current(), committer());
    let thread = std::thread::Builder::new().name("tollgate-commit".into()).spawn(move || {
        IS_COMMITTER.set(true);
        runtime.block_on(tokio::task::unconstrained(committer));
    });
    thread.map(drop).map_err(unavailable)
}

struct Queue {
    jobs: mpsc::UnboundedReceiver<Job>,
    held_over: Option<Job>,
}

impl Queue {
    /// Waits for one job, and takes with it whatever else is waiting.
    async fn batch(&mut self) -> Option<Vec<Job>> {
        let first = match self.held_over.take() {
            Some(job) => job,
            None => self.jobs.recv().await?,
        };
        let mut runs: HashSet<_> = first.commit().map(|commit| commit.run).into_iter().collect();
        let (mut bytes, mut batch) = (first.bytes(), vec![first]);
        while batch.len() < MAX_BATCH_JOBS && bytes < MAX_BATCH_BYTES {
            let Ok(job) = self.jobs.try_recv() else { break };
            // A batch has one answer for each run, so a rival's commit waits for the next.
            if job.commit().is_some_and(|commit| !runs.insert(commit.run)) {
                self.held_over = Some(job);
                break;
            }
            bytes += job.bytes();
            batch.push(job);
        }
        Some(batch)
    }
}

async fn run(core: Weak<Core>, queue: Arc<Mutex<Queue>>) {
    let mut is_failing = false;
    loop {
        let mut queue = queue.lock().await;
        let Some(batch) = queue.batch().await else { return };
        // Only a plain batch is overtaken, so that mail keeps its order and effects do not contend for locks.
        let _queue = (!batch.iter().all(Job::is_plain)).then_some(queue);
        // Held only while writing, so that dropping the store closes its connections there and then.
        let Some(core) = core.upgrade() else { return };
        match (settle(&core, batch).await, is_failing) {
            (Err(error), false) => (is_failing, ()) = (true, tracing::warn!(%error, "cannot commit")),
            (Ok(()), true) => (is_failing, ()) = (false, tracing::info!("commits succeed again")),
            _ => {}
        }
    }
}

/// Writes a batch and answers its callers. If the store is up and refuses it, some job is at fault, and halving
/// the batch finds it without failing the rest. One that may have landed is never written again from here.
async fn settle(core: &Core, batch: Vec<Job>) -> Result<()> {
    let (mut parts, mut outcome) = (vec![batch], Ok(()));
    while let Some(mut batch) = parts.pop() {
        let began = std::time::Instant::now();
        let written = retry_deadlocks(|| write(core, &batch)).await;
        metrics::histogram!("tollgate_commit_seconds").record(began.elapsed());
        let is_undone = written.as_ref().is_err_and(|error| error.fate != Fate::Unknown);
        if is_undone && batch.len() > 1 && core.backend.read("SELECT 1", args![]).await.is_ok() {
            parts.extend([batch.split_off(batch.len() / 2), batch]);
            continue;
        }
        outcome = outcome.and(written.as_ref().map(drop).map_err(Error::clone));
        answer(batch, written);
    }
    outcome
}

/// The runs that were accepted, with their mail counts, and what became of each letter.
type Written = (HashMap<RunId, u64>, Vec<Delivery>);

fn answer(batch: Vec<Job>, written: Result<Written>) {
    let mut written = written.map(|(accepted, deliveries)| (accepted, deliveries.into_iter()));
    for job in batch {
        let written = written.as_mut().map_err(|error| error.clone());
        match job {
            Job::Commit(commit, reply) => {
                let count = written.map(|(accepted, _)| accepted.get(&commit.run).copied());
                let receipt = |mail_count| Receipt::Accepted { mail_count };
                _ = reply.send(count.map(|count| count.map_or(Receipt::Refused, receipt)));
            }
            Job::Send(_, reply) => {
                _ = reply
                    .send(written.map(|(_, deliveries)| deliveries.next().unwrap_or(Delivery::NoSuchRun)))
            }
        }
    }
}

async fn write(core: &Core, batch: &[Job]) -> Result<Written> {
    let mut commits: Vec<_> = batch.iter().filter_map(Job::commit).collect();
    commits.sort_unstable_by_key(|commit| commit.run);
    let letters: Vec<_> = batch.iter().filter_map(Job::letter).collect();
    let mut wakes = Wakes::default();
    let (accepted, deliveries) = if batch.iter().all(Job::is_plain) {
        (core.backend.append(&commits).await?.into_iter().collect(), Vec::new())
    } else {
        let mut tx = core.backend.begin().await?;
        let written = effects::write(&mut tx, &commits, &letters, core.clock.now(), &mut wakes).await?;
        tx.commit().await?;
        written
    };

    // Those who follow a run's plain steps from another process see them at the next poll.
    let is_notable = |commit: &&Commit| commit.took_mail || !commit.effects.is_empty();
    let mut is_news = wakes.work || !wakes.mail.is_empty() || commits.iter().any(is_notable);
    for commit in commits.iter().filter(|commit| !commit.row.keep) {
        let Some(&mail_count) = accepted.get(&commit.run) else { continue };
        wakes.work |= commit.row.due.is_some() || mail_count > commit.row.mail_read;
        wakes.ended.extend(commit.row.state.is_terminal().then_some(commit.run));
        is_news = true;
    }
    core.hub.ring(&wakes);
    // A client may exit as soon as it has its answer, so its news goes out first.
    if !letters.is_empty() || commits.iter().any(|commit| commit.writer.is_none()) {
        core.backend.announce().await;
    } else if is_news {
        core.hub.unannounced.notify_one();
    }
    Ok((accepted, deliveries))
}
