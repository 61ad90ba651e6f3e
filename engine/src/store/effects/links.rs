//! Runs and other runs: keys, children, and results for those who watch.

use std::collections::{HashMap, HashSet};

use super::Effects;
use crate::journal::{Event, OpId, StoredEntry};
use crate::run::{Commit, Effect, Letter, Summary};
use crate::store::reads::{ENTRIES, LARGE_PAYLOADS};
use crate::store::{Transaction, Value, args};
use crate::{Digest, Error, Payload, Restart, Result, RunId, RunState};

/// A run's operation, and the run that it awaits.
type Watch = (RunId, OpId, RunId);

/// The run that holds each commit's key, and its state, by the commit's run.
async fn holders(tx: &mut Transaction, commits: &[&Commit]) -> Result<HashMap<RunId, (RunId, RunState)>> {
    let keys = commits.iter().filter_map(|commit| {
        let birth = commit.birth.as_ref()?;
        Some(args![commit.run, birth.kind.workflow.as_str(), birth.key.clone()?])
    });
    let sql = "WITH c (asker, name, wanted) AS ({rows})
        SELECT asker, id, state FROM c JOIN tollgate.runs ON workflow = name AND key = wanted";
    Ok(tx.bulk_query(sql, keys.collect()).await?.into_iter().collect())
}

/// Takes keys from the runs that hold them, where a start asks for that.
pub(super) async fn free_keys(tx: &mut Transaction, commits: &[&Commit]) -> Result<()> {
    let restart = |commit: &Commit| commit.birth.as_ref().map_or(Restart::Never, |birth| birth.restart);
    let takers: Vec<_> = commits.iter().copied().filter(|commit| restart(commit) != Restart::Never).collect();
    let holders = holders(tx, &takers).await?;
    let replaced = takers.iter().filter_map(|commit| {
        let (holder, state) = holders.get(&commit.run)?;
        (*holder != commit.run && restart(commit).replaces(*state)).then(|| args![*holder])
    });
    tx.bulk(
        "WITH c (run) AS ({rows}) UPDATE tollgate.runs SET key = NULL WHERE id IN (SELECT run FROM c)",
        replaced.collect(),
    )
    .await
}

fn finished<'a>(effects: &Effects<'a>) -> HashMap<RunId, (RunState, &'a Payload)> {
    let finished = effects.iter().filter_map(|&(commit, effect)| match effect {
        Effect::Finish { payload } => Some((commit.run, (commit.row.state, payload))),
        _ => None,
    });
    finished.collect()
}

/// The runs that will get mail because others end.
pub(super) async fn watchers(tx: &mut Transaction, effects: &Effects<'_>) -> Result<Vec<RunId>> {
    let sql = "WITH c (run) AS ({rows}) SELECT DISTINCT watcher FROM c JOIN tollgate.watches ON target = run";
    tx.bulk_query(sql, finished(effects).into_keys().map(|run| args![run]).collect()).await
}

/// Returns the commits of the children that were made.
pub(super) async fn apply<'a>(
    tx: &mut Transaction,
    effects: &Effects<'a>,
    post: &mut Vec<Letter>,
) -> Result<Vec<&'a Commit>> {
    let (mut children, mut wanted, mut unwanted) = (Vec::new(), Vec::new(), Vec::new());
    for &(parent, effect) in effects {
        match effect {
            Effect::Child { op, commit } => children.push((parent.run, *op, &**commit)),
            Effect::Watch { op, target } => wanted.push((parent.run, *op, *target)),
            Effect::Unwatch { op } => unwanted.push(args![parent.run, *op]),
            _ => {}
        }
    }
    let commits: Vec<_> = children.iter().map(|(.., commit)| *commit).collect();
    free_keys(tx, &commits).await?;
    let made: HashSet<_> = tx.append(&commits).await?.into_iter().map(|(run, _)| run).collect();
    let (made, refused): (Vec<_>, Vec<_>) =
        commits.into_iter().partition(|commit| made.contains(&commit.run));
    let holders = holders(tx, &refused).await?;

    let mut watches = Vec::new();
    for (parent, op, child) in children {
        let holder = holders.get(&child.run).map(|(holder, _)| *holder);
        let (run, created) = (holder.unwrap_or(child.run), holder.is_none());
        if child.birth.as_ref().is_some_and(|birth| birth.key.is_some()) {
            post.push(Letter::new(parent, Event::ChildLinked { op, run, created }, None));
        }
        if created { &mut watches } else { &mut wanted }.push((parent, op, run));
    }
    watches.extend(register(tx, wanted, post).await?);
    let rows = watches.into_iter().map(|(watcher, op, target)| args![watcher, op, target]);
    tx.bulk("INSERT INTO tollgate.watches {rows}", rows.collect()).await?;
    let sql = "WITH c (run, step) AS ({rows}) DELETE FROM tollgate.watches WHERE (watcher, op) IN (SELECT run, step FROM c)";
    tx.bulk(sql, unwanted).await?;

    let finished = finished(effects);
    let sql = "WITH c (run) AS ({rows}) DELETE FROM tollgate.watches WHERE target IN (SELECT run FROM c) RETURNING watcher, op, target";
    for (watcher, op, target) in
        tx.bulk_query::<Watch>(sql, finished.keys().map(|run| args![*run]).collect()).await?
    {
        let (state, payload) = finished[&target];
        post.push(Letter::new(watcher, Event::RunFinished { op, state }, Some(payload.clone())));
    }
    Ok(made)
}

/// Marks each target as watched, under its row's lock, so that it cannot end without telling. Those that have ended
/// already answer at once. Returns the watches that must wait.
async fn register(tx: &mut Transaction, watches: Vec<Watch>, post: &mut Vec<Letter>) -> Result<Vec<Watch>> {
    let sql =
        "WITH c (run) AS ({rows}) UPDATE tollgate.runs SET watched = TRUE WHERE id IN (SELECT run FROM c)
        RETURNING id, state, salt, summary";
    let targets = tx.bulk_query(sql, watches.iter().map(|(.., target)| args![*target]).collect()).await?;
    let targets: HashMap<RunId, (RunState, String, Option<Summary>)> = targets.into_iter().collect();
    let mut waiting = Vec::new();
    for (watcher, op, target) in watches {
        let outcome = match targets.get(&target).filter(|_| target != watcher) {
            Some((state, ..)) if !state.is_terminal() => {
                waiting.push((watcher, op, target));
                continue;
            }
            Some((state, salt, summary)) => {
                let seq = summary.as_ref().and_then(|summary| summary.ended).map_or(0, |(seq, _)| seq);
                let erased = || Error::not_found(format_args!("the result of run {target} has been erased"));
                let found =
                    entry(tx, target, seq).await?.map_or(Ok(None), |entry| entry.checked_payload(salt));
                found.and_then(|payload| Ok((*state, payload.ok_or_else(erased)?)))
            }
            None => Err(Error::not_found(format_args!("there is no other run {target} to watch"))),
        };
        let (state, payload) = outcome.unwrap_or_else(|error| (RunState::Failed, error.to_payload()));
        post.push(Letter::new(watcher, Event::RunFinished { op, state }, Some(payload)));
    }
    Ok(waiting)
}

async fn entry(tx: &mut Transaction, run: RunId, seq: u64) -> Result<Option<StoredEntry>> {
    let mut found = tx.query::<StoredEntry>(ENTRIES, args![run, seq, seq]).await?.pop();
    if let Some(StoredEntry { evidence: Some(digest), payload, .. }) = &mut found {
        let large = tx.query::<(Digest, Payload)>(LARGE_PAYLOADS, args![run, Value::list([digest])]).await?;
        *payload = large.into_iter().next().map(|(_, payload)| payload);
    }
    Ok(found)
}
