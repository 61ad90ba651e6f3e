//! Commits that reach beyond their own row and journal. Each kind of effect is one statement for the whole batch.

mod erasure;
mod gates;
mod links;
mod mail;
mod permits;
mod records;

use std::collections::{BTreeMap, HashMap};

pub(crate) use mail::{Delivery, deliver};

use super::backend::Transaction;
use super::hub::Wakes;
use super::sql::args;
use crate::journal::Millis;
use crate::run::{Commit, Effect, Letter};
use crate::{Result, RunId};

/// Effects, each with the commit that has it.
type Effects<'a> = [(&'a Commit, &'a Effect)];

fn effects_of<'a>(commits: &[&'a Commit]) -> Vec<(&'a Commit, &'a Effect)> {
    commits.iter().flat_map(|commit| commit.effects.iter().map(move |effect| (*commit, effect))).collect()
}

/// Writes commits and sends letters. Gives the accepted runs with their mail counts, and each letter's fate.
pub(crate) async fn write(
    tx: &mut Transaction,
    commits: &[&Commit],
    letters: &[&Letter],
    now: Millis,
    wakes: &mut Wakes,
) -> Result<(HashMap<RunId, u64>, Vec<Delivery>)> {
    let wanted = effects_of(commits);
    let limits = permits::lock(tx, &wanted).await?;
    lock_runs(tx, commits, letters, &wanted).await?;
    links::free_keys(tx, commits).await?;
    let mut accepted: HashMap<_, _> = tx.append(commits).await?.into_iter().collect();

    let mut effects = wanted;
    effects.retain(|(commit, _)| accepted.contains_key(&commit.run));
    let mut post = Vec::new();
    let children = links::apply(tx, &effects, &mut post).await?;
    wakes.work |= !children.is_empty();
    effects.extend(effects_of(&children));
    label(tx, &effects).await?;
    records::apply(tx, &effects).await?;
    erasure::apply(tx, &effects).await?;
    gates::apply(tx, &effects, &mut post).await?;
    permits::apply(tx, limits, &effects, now, &mut post).await?;

    let sent = effects
        .iter()
        .filter_map(|(_, effect)| if let Effect::Send(letter) = effect { Some(letter) } else { None });
    let all: Vec<_> = letters.iter().copied().chain(sent).chain(&post).collect();
    let mut deliveries = deliver(tx, &all, now, wakes).await?;
    for (letter, delivery) in all.iter().zip(&deliveries) {
        accepted.entry(letter.to).and_modify(|count| *count += u64::from(*delivery == Delivery::Delivered));
    }
    deliveries.truncate(letters.len());
    Ok((accepted, deliveries))
}

/// Locks, in one order, every run that the batch is known to touch.
async fn lock_runs(
    tx: &mut Transaction,
    commits: &[&Commit],
    letters: &[&Letter],
    effects: &Effects<'_>,
) -> Result<()> {
    // Delivery locks its own recipients, and a lone row needs no order.
    let mut runs: Vec<_> = commits.iter().map(|commit| commit.run).collect();
    if tx.is_exclusive() || runs.is_empty() {
        return Ok(());
    }
    runs.extend(letters.iter().map(|letter| letter.to));
    runs.extend(links::watchers(tx, effects).await?);
    runs.extend(effects.iter().filter_map(|(_, effect)| match effect {
        Effect::Send(letter) => Some(letter.to),
        Effect::Watch { target, .. } => Some(*target),
        _ => None,
    }));
    if runs.len() > 1 { tx.lock_runs(runs).await } else { Ok(()) }
}

async fn label(tx: &mut Transaction, effects: &Effects<'_>) -> Result<()> {
    let labels = effects.iter().filter_map(|(commit, effect)| match effect {
        Effect::Label { key, value } => Some(((commit.run, key.as_str()), value.as_str())),
        _ => None,
    });
    let latest: BTreeMap<_, _> = labels.collect();
    let sql =
        "INSERT INTO tollgate.labels {rows} ON CONFLICT (run_id, key) DO UPDATE SET value = excluded.value";
    tx.bulk(sql, latest.into_iter().map(|((run, key), value)| args![run, key, value]).collect()).await
}
