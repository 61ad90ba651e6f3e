//! Reading records. Each is what its entries in the proposing run's journal add up to.

mod decide;

use std::collections::BTreeMap;

pub use decide::Ruling;
use schemars::JsonSchema;
use serde::Serialize;

use super::list::Conditions;
use super::permission::READ;
use crate::journal::{Body, Event, Filing, Reasons};
use crate::store::{Value, args};
use crate::{Choice, Client, Error, Payload, RecordId, Result, RunId, Timestamp};

const PAGE: u32 = 200;

/// Something that a run proposed, and what people have made of it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Record {
    /// Its id.
    pub record_id: RecordId,
    /// The run that proposed it, whose journal also holds each decision.
    pub run_id: RunId,
    /// The name of its [type](crate::RecordType).
    pub kind: String,
    /// Who wrote this version.
    pub origin: RecordOrigin,
    /// Where it stands.
    pub status: String,
    /// 1 as proposed, and one more for each edit.
    pub version: u32,
    /// This version. `None` once the run has been erased.
    pub content: Option<Payload>,
    /// Version 1, if there is a later one.
    pub original: Option<Payload>,
    /// When its run completed.
    pub filed_at: Timestamp,
    /// The moves that are open from this status. With none, the record is final.
    pub choices: Vec<Choice>,
    /// The JSON Schema that an edit must satisfy.
    pub schema: Option<Payload>,
    /// Every decision, oldest first.
    pub decisions: Vec<RecordDecision>,
}

/// Who wrote a version of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RecordOrigin {
    /// A run.
    Agent,
    /// A person who edited it.
    Person,
}

/// A person's decision on a record.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RecordDecision {
    /// Its entry in the run's journal.
    pub seq: u64,
    /// When it was made.
    pub at: Timestamp,
    /// Who made it.
    pub by: String,
    /// The permission that they exercised.
    pub permission: String,
    /// The status that they set.
    pub status: String,
    /// The version that they set it on.
    pub version: u32,
    /// What they said.
    pub note: Option<String>,
    /// That version, if they wrote it.
    pub content: Option<Payload>,
}

/// Which records to list. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct RecordFilter {
    /// Those of this run and its descendants.
    pub run: Option<RunId>,
    /// Those of this type.
    pub kind: Option<String>,
    /// Those with this status.
    pub status: Option<String>,
    /// Those older than this record, for paging.
    pub before: Option<RecordId>,
    /// At most this many.
    pub limit: Option<u32>,
}

/// The entries that file and decide some records, in order, with their payloads.
const ENTRIES: &str = "
    SELECT x.run_id, (SELECT salt FROM tollgate.runs WHERE id = x.run_id), body, coalesce(e.payload,
        (SELECT v.payload FROM tollgate.evidence v WHERE v.run_id = e.run_id AND v.digest = e.evidence))
    FROM (SELECT run_id, seq FROM tollgate.records WHERE id = ANY($1)
        UNION ALL SELECT r.run_id, d.seq FROM tollgate.records r JOIN tollgate.decisions d ON d.record_id = r.id
        WHERE r.id = ANY($1)) AS x
    JOIN tollgate.events e ON e.run_id = x.run_id AND e.seq = x.seq ORDER BY e.seq";

const IN_FAMILY: &str = "run_id IN (WITH RECURSIVE family (id) AS (SELECT id FROM tollgate.runs WHERE id = ?
    UNION SELECT r.id FROM family JOIN tollgate.runs r ON r.parent = family.id) SELECT id FROM family)";

impl Client {
    /// Records, newest first.
    pub async fn records(&self, filter: &RecordFilter) -> Result<Vec<Record>> {
        let store = self.allowed(READ)?;
        let mut conditions = Conditions::default();
        conditions.add(IN_FAMILY, filter.run);
        conditions.add_name("kind = ?", filter.kind.as_deref())?;
        conditions.add_name("status = ?", filter.status.as_deref())?;
        conditions.add("id < ?", filter.before);
        let (sql, args) =
            conditions.finish("SELECT id FROM tollgate.records", "id DESC", filter.limit.unwrap_or(u32::MAX));
        let mut records = Vec::new();
        for ids in store.read::<RecordId>(&sql, args).await?.chunks(PAGE as usize) {
            records.extend(self.assemble(ids).await?.into_values().rev());
        }
        Ok(records)
    }

    /// One record.
    pub async fn record(&self, record: RecordId) -> Result<Record> {
        self.actor().require(READ)?;
        self.assemble(&[record]).await?.remove(&record).ok_or_else(|| no_record(record))
    }

    /// The record whose id holds `part`.
    pub async fn find_record(&self, part: &str) -> Result<RecordId> {
        self.find("record", &["SELECT id FROM tollgate.records WHERE id LIKE $1 LIMIT 2"], part).await
    }

    async fn run_of(&self, record: RecordId) -> Result<RunId> {
        let run = self.store().read_one("SELECT run_id FROM tollgate.records WHERE id = $1", args![record]);
        run.await?.ok_or_else(|| no_record(record))
    }

    async fn assemble(&self, ids: &[RecordId]) -> Result<BTreeMap<RecordId, Record>> {
        let entries: Vec<(RunId, String, String, Option<Payload>)> =
            self.store().read(ENTRIES, vec![Value::list(ids)]).await?;
        let mut records = BTreeMap::new();
        for (run, salt, body, payload) in entries {
            let damaged = |error| Error::internal(format_args!("a record of run {run} is damaged: {error}"));
            let body = serde_json::from_str::<Body>(&body).map_err(Error::internal);
            let body = body.and_then(|body| body.check_payload(&salt, payload.as_ref()).map(|()| body));
            body.and_then(|body| follow(&mut records, run, body, payload)).map_err(damaged)?;
        }
        for record in records.values_mut() {
            record.choices.retain(|choice| choice.from == record.status);
        }
        Ok(records)
    }
}

fn no_record(record: RecordId) -> Error {
    Error::not_found(format_args!("there is no record {record}"))
}

fn follow(
    records: &mut BTreeMap<RecordId, Record>,
    run_id: RunId,
    Body { seq, ts, event, .. }: Body,
    payload: Option<Payload>,
) -> Result<()> {
    match event {
        Event::RecordFiled { record: record_id, name: kind, status } => {
            let filing: Option<Filing> = payload.map(|payload| payload.decode()).transpose()?;
            let (content, choices, schema) =
                filing.map_or_default(|filing| (Some(filing.content), filing.moves, filing.schema));
            let record = Record {
                record_id,
                run_id,
                kind,
                origin: RecordOrigin::Agent,
                status,
                version: 1,
                content,
                original: None,
                filed_at: Timestamp(ts),
                choices,
                schema,
                decisions: Vec::new(),
            };
            records.insert(record_id, record);
        }
        Event::RecordDecided { record, status, version, by, permission } => {
            let record = records.get_mut(&record).ok_or_else(|| no_record(record))?;
            let Reasons { note, content } =
                payload.map_or(Ok(Reasons::default()), |payload| payload.decode())?;
            if version > record.version {
                let earlier = std::mem::replace(&mut record.content, content.clone());
                (record.original, record.origin) = (record.original.take().or(earlier), RecordOrigin::Person);
            }
            (record.status, record.version) = (status.clone(), version);
            let at = Timestamp(ts);
            record.decisions.push(RecordDecision { seq, at, by, permission, status, version, note, content });
        }
        _ => return Err(Error::internal(format_args!("journal entry {seq} is not about it"))),
    }
    Ok(())
}
