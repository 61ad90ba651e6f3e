//! Mail. It is counted on the recipient's row, so that a run cannot park or end past a letter unawares.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::journal::{Event, Millis, to_json};
use crate::run::Letter;
use crate::store::{FromRow, Row, Transaction, Value, Wakes, args};
use crate::{Result, RunId, RunState};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Delivery {
    Delivered,
    /// A letter with the same key was delivered before.
    Duplicate,
    /// The run has ended or, if the state is an open one, is about to.
    Closed(RunState),
    NoSuchRun,
}

struct Mailbox {
    state: RunState,
    closed: bool,
    is_owned: bool,
    due: Option<Millis>,
    count: u64,
    stop_at: u64,
    has_new: bool,
}

impl FromRow for Mailbox {
    fn from_row(row: &mut Row) -> Result<Self> {
        let (state, closed, is_owned, due, count, stop_at) = row.take()?;
        Ok(Self { state, closed, is_owned, due, count, stop_at, has_new: false })
    }
}

/// Puts letters in their recipients' inboxes, in order, and makes those that have no owner due.
pub(crate) async fn deliver(
    tx: &mut Transaction,
    letters: &[&Letter],
    now: Millis,
    wakes: &mut Wakes,
) -> Result<Vec<Delivery>> {
    if letters.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "SELECT id, state, closed, owner IS NOT NULL, due, mail_count, stop_at FROM tollgate.runs
        WHERE id = ANY($1) ORDER BY id FOR UPDATE";
    let recipients: BTreeSet<_> = letters.iter().map(|letter| letter.to).collect();
    let mut boxes: BTreeMap<RunId, Mailbox> =
        tx.query(sql, vec![Value::list(recipients)]).await?.into_iter().collect();
    let sql = "WITH c (run, sent) AS ({rows}) SELECT run_id, key FROM c JOIN tollgate.mail_keys ON run_id = run AND key = sent";
    let keys = letters.iter().filter_map(|letter| Some(args![letter.to, letter.key.clone()?])).collect();
    let mut seen: HashSet<(RunId, String)> = tx.bulk_query(sql, keys).await?.into_iter().collect();

    let (mut inbox, mut keys) = (Vec::new(), Vec::new());
    let deliveries = letters.iter().map(|Letter { to, key, mail }| {
        let Some(mailbox) = boxes.get_mut(to) else { return Delivery::NoSuchRun };
        let key = key.clone().map(|key| (*to, key));
        if key.as_ref().is_some_and(|key| seen.contains(key)) {
            return Delivery::Duplicate;
        }
        // A closed mailbox opens again if its last mail keeps the run going. A client can wait for that; a run cannot.
        let can_wait = matches!(&mail.event, Event::SignalReceived { by, .. } if !by.starts_with("run:"));
        if mailbox.state.is_terminal() || (mailbox.closed && can_wait) {
            return Delivery::Closed(mailbox.state);
        }
        mailbox.take(&mail.event, now);
        inbox.push(args![*to, mailbox.count, to_json(&mail.event), mail.payload.as_ref()]);
        keys.extend(key.clone().map(|(run, key)| args![run, key]));
        seen.extend(key);
        Delivery::Delivered
    });
    let deliveries = deliveries.collect();

    boxes.retain(|_, mailbox| mailbox.has_new);
    wakes.mail.extend(boxes.iter().filter(|(_, mailbox)| mailbox.is_owned).map(|(run, _)| run));
    wakes.work |= boxes.values().any(|mailbox| !mailbox.is_owned);
    let count = "WITH c (run, total, stop, at) AS ({rows})
        UPDATE tollgate.runs SET mail_count = total, stop_at = stop, due = at FROM c WHERE id = run";
    let counts = boxes.iter().map(|(run, mailbox)| args![*run, mailbox.count, mailbox.stop_at, mailbox.due]);
    tx.together([
        ("INSERT INTO tollgate.inbox {rows}", inbox),
        ("INSERT INTO tollgate.mail_keys {rows}", keys),
        (count, counts.collect()),
    ])
    .await?;
    Ok(deliveries)
}

impl Mailbox {
    fn take(&mut self, event: &Event, now: Millis) {
        self.count += 1;
        self.has_new = true;
        let stops = matches!(
            event,
            Event::Paused { .. } | Event::CancelRequested { .. } | Event::AbortRequested { .. }
        );
        if stops {
            self.stop_at = self.count;
        }
        // Steering goes to the front of the queue, and so does a run that holds a permit which others want.
        let at = if stops || matches!(event, Event::PermitGranted { .. }) { 0 } else { now };
        self.due = (!self.is_owned).then(|| self.due.map_or(at, |due| due.min(at)));
    }
}
