//! The hot path: a batch of commits as rows of `runs`, `events`, `evidence` and `inbox`.

use std::collections::HashSet;

use super::sql::{Value, args};
use crate::run::{Commit, Guard};

/// Moves run rows on, each only if its commit is still the rightful one. The guards are those of [`Guard`].
pub(super) const ADVANCE: &str = "
    WITH c (run, run_epoch, after_seq, writer, guard, new_state, keep, new_due, seq, new_head, new_replay_from,
            new_read, new_crashes, new_watching, at, new_route, new_summary) AS ({rows})
    UPDATE tollgate.runs SET
        state = new_state, last_seq = seq, head = new_head, replay_from = new_replay_from, mail_read = new_read,
        crashes = new_crashes, watching = new_watching, updated_at = at,
        route = coalesce(new_route, route), summary = coalesce(new_summary, summary),
        owner = CASE WHEN keep THEN owner END,
        due = CASE WHEN NOT keep AND mail_count > new_read THEN at ELSE new_due END,
        closed = FALSE
    FROM c
    WHERE id = run AND epoch = run_epoch AND last_seq = after_seq AND owner IS NOT DISTINCT FROM writer
        AND (guard < 1 OR stop_at <= new_read) AND (guard < 2 OR mail_count = new_read) AND (guard < 3 OR NOT watched)
        AND (writer IS NULL OR writer IN (SELECT w.id FROM tollgate.workers w WHERE lease_until > tollgate.now_ms()))
    RETURNING id, mail_count";

/// Makes runs, each only if its key is free.
pub(super) const CREATE: &str = "
    WITH c (run, workflow, version, key, parent, state, route, due, owner, seq, head, replay_from, watching, at, salt,
            summary, writer) AS ({rows})
    INSERT INTO tollgate.runs (id, workflow, version, key, parent, state, route, due, owner, epoch, last_seq, head,
        replay_from, watched, watching, created_at, updated_at, salt, summary)
    SELECT run, workflow, version, key, parent, state, route, due, owner, 0, seq, head,
        replay_from, parent IS NOT NULL, watching, at, at, salt, summary
    FROM c
    WHERE writer IS NULL OR writer IN (SELECT w.id FROM tollgate.workers w WHERE lease_until > tollgate.now_ms())
    ON CONFLICT DO NOTHING
    RETURNING id, mail_count";

type Rows = fn(&[&Commit]) -> Vec<Vec<Value>>;

/// What is written for the commits that were accepted. Each statement's rows begin with the run.
pub(super) const SEQUELS: [(&str, Rows); 3] =
    [(EVENTS, event_rows), (EVIDENCE, evidence_rows), (TAKEN_MAIL, taken_mail_rows)];

const EVENTS: &str =
    "INSERT INTO tollgate.events (run_id, seq, body, entry_hash, payload, evidence, signature) {rows}";
const EVIDENCE: &str =
    "INSERT INTO tollgate.evidence (run_id, digest, payload) {rows} ON CONFLICT DO NOTHING";
const TAKEN_MAIL: &str =
    "WITH c (run, seen) AS ({rows}) DELETE FROM tollgate.inbox WHERE (run_id, position) IN
    (SELECT run_id, position FROM c JOIN tollgate.inbox ON run_id = run AND position <= seen)";

pub(super) fn advance_rows(commits: &[&Commit]) -> Vec<Vec<Value>> {
    let rows = commits.iter().filter(|commit| commit.birth.is_none()).map(|commit| {
        let Commit { run, epoch, after_seq, writer, guard, row, .. } = commit;
        let guard: i64 = match guard {
            Guard::None => 0,
            Guard::NotStopped => 1,
            Guard::Drained => 2,
            Guard::DrainedAndUnwatched => 3,
        };
        args![
            *run,
            *epoch,
            *after_seq,
            *writer,
            guard,
            row.state,
            row.keep,
            row.due,
            row.last_seq,
            &row.head,
            row.replay_from,
            row.mail_read,
            row.crashes,
            row.watching,
            row.at,
            row.route.clone(),
            row.summary.clone(),
        ]
    });
    rows.collect()
}

pub(super) fn create_rows(commits: &[&Commit]) -> Vec<Vec<Value>> {
    let rows = commits.iter().filter_map(|Commit { run, birth, writer, row, .. }| {
        let birth = birth.as_ref()?;
        Some(args![
            *run,
            birth.kind.workflow.as_str(),
            birth.kind.version.as_str(),
            birth.key.clone(),
            birth.parent,
            row.state,
            row.route.clone(),
            row.due,
            writer.filter(|_| row.keep),
            row.last_seq,
            &row.head,
            row.replay_from,
            row.watching,
            row.at,
            birth.salt.as_str(),
            row.summary.clone(),
            *writer,
        ])
    });
    rows.collect()
}

fn event_rows(commits: &[&Commit]) -> Vec<Vec<Value>> {
    let rows = commits.iter().flat_map(|commit| {
        commit.entries.iter().map(|entry| {
            let inline = entry.payload.as_ref().filter(|_| entry.evidence.is_none());
            args![
                commit.run,
                entry.seq,
                entry.body.as_str(),
                &entry.hash,
                inline,
                entry.evidence.as_ref(),
                entry.signature.clone()
            ]
        })
    });
    rows.collect()
}

fn taken_mail_rows(commits: &[&Commit]) -> Vec<Vec<Value>> {
    let takers = commits.iter().filter(|commit| commit.took_mail);
    takers.map(|commit| args![commit.run, commit.row.mail_read]).collect()
}

fn evidence_rows(commits: &[&Commit]) -> Vec<Vec<Value>> {
    let mut seen = HashSet::new();
    let entries = commits.iter().flat_map(|commit| commit.entries.iter().map(|entry| (commit.run, entry)));
    let rows = entries.filter_map(|(run, entry)| {
        let digest = entry.evidence.as_ref().filter(|digest| seen.insert(*digest))?;
        Some(args![run, digest, entry.payload.as_ref()])
    });
    rows.collect()
}
