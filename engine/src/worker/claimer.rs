//! Finding work: the claimer takes due runs for which there is room, and sleeps until the next is due.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::Instant;

use super::driver::Driver;
use super::node::Node;
use crate::journal::Millis;
use crate::run::Route;
use crate::store::Histories;
use crate::{Lane, Result};

/// The most runs that one statement claims, so that no interactive run waits long behind it.
const MAX_CLAIM: usize = 256;
const RECONCILE_EVERY: Duration = Duration::from_secs(2);

pub(super) async fn run(node: Arc<Node>) {
    let hub = node.store.hub();
    let (mut work, mut elsewhere) = (hub.work.subscribe(), hub.elsewhere.subscribe());
    let (mut reconciled, mut look_for_mail) = (Instant::now(), false);
    while !(node.is_leaving() && node.is_empty()) {
        work.mark_unchanged();
        let round = async {
            if look_for_mail && !node.is_empty() {
                hub.mail.ring(&node.store.owned_with_mail(node.lease().id).await?);
            }
            if reconciled.elapsed() >= RECONCILE_EVERY {
                reconcile(&node).await?;
                reconciled = Instant::now();
            }
            if node.is_leaving() { Ok(None) } else { claim(&node).await }
        };
        let next = round.await.unwrap_or_else(|error| {
            tracing::debug!(%error, "cannot claim; trying again");
            Some(node.store.now() + 200)
        });
        let wait = next.map_or(60_000, |next| (next - node.store.now()).clamp(0, 60_000));
        look_for_mail = tokio::select! {
            biased;
            _ = elsewhere.changed() => true,
            _ = work.changed() => false,
            () = node.nudge.notified() => false,
            () = node.until_empty(), if node.is_leaving() => false,
            () = std::future::ready(()), if wait == 0 => false,
            () = tokio::time::sleep(Duration::from_millis(wait.unsigned_abs())) => false,
        };
    }
}

/// Claims what is due, most urgent first. Returns when to look again, short of a wake-up.
async fn claim(node: &Arc<Node>) -> Result<Option<Millis>> {
    let mut routes = node.store.waiting_routes().await?;
    routes.retain(|(route, _)| node.serves(route));
    routes.sort_by_key(|(route, due)| (route.lane != Lane::Interactive, Reverse(route.priority), *due));
    let now = node.store.now();
    let room_for = |route: &Route| if route.suspect { &node.suspects } else { &node.pool(route.lane).room };
    // Set before seats are counted, so that no seat is freed unnoticed.
    for room in [&node.suspects, &node.pool(Lane::Interactive).room, &node.pool(Lane::Background).room] {
        let is_wanted = routes.iter().any(|(route, due)| *due <= now && Arc::ptr_eq(room_for(route), room));
        room.is_wanted.store(is_wanted, SeqCst);
    }

    let mut next = routes.iter().map(|(_, due)| *due).filter(|due| *due > now).min();
    for (route, _) in routes.iter().filter(|(_, due)| *due <= now) {
        let seats: Vec<_> = std::iter::from_fn(|| node.seat(room_for(route))).take(MAX_CLAIM).collect();
        if seats.is_empty() {
            continue;
        }
        let lease = node.lease();
        let rows = node.store.claim(lease.id, route, seats.len() as u64).await?;
        let (claimed, is_full) = (rows.len(), rows.len() == seats.len());
        // A seat that goes back unused must not wake this loop, which would then spin on rows that are locked.
        room_for(route).is_wanted.store(claimed > 0, SeqCst);
        let histories = Arc::new(Histories::of(rows.iter().filter(|row| !node.is_cached(row.id))));
        for (row, seat) in rows.into_iter().zip(seats) {
            Driver::resume(node, &lease, seat, row, histories.clone());
        }
        if is_full {
            return Ok(Some(now));
        }
        next = Some(next.unwrap_or(Millis::MAX).min(if claimed > 0 { now } else { now + 5 }));
    }
    Ok(next)
}

/// Gives back any run that the store says this worker owns but that has no driver.
async fn reconcile(node: &Node) -> Result<()> {
    let worker = node.lease().id;
    for (run, epoch) in node.store.owned(worker).await? {
        if !node.is_resident(run) {
            node.store.disown(worker, run, epoch).await?;
        }
    }
    Ok(())
}
