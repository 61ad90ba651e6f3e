//! What a worker's tasks share: its lease, its room, and the runs that it has in memory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashlink::LruCache;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::lease::Lease;
use super::{Capacity, WorkerOptions};
use crate::client::Warden;
use crate::journal::millis;
use crate::run::{Machine, Owner, Route};
use crate::start::Kind;
use crate::{Client, Lane, Payload, Registry, Result, RunId, Store};

/// What a worker tells the store about itself, so that a client can say whether any worker serves a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub host: String,
    pub pid: u32,
    pub queues: Vec<String>,
    pub kinds: HashSet<Kind>,
    /// Patches that it has met in journals and does not have.
    pub lacks: BTreeSet<String>,
}

impl Profile {
    pub fn serves(&self, route: &Route) -> bool {
        self.queues.contains(&route.queue)
            && self.kinds.contains(&route.kind)
            && route.patch.as_ref().is_none_or(|patch| !self.lacks.contains(patch))
    }
}

/// Room for runs. `is_wanted` is set while the claimer has due runs that it has no room for.
pub(super) struct Room {
    pub seats: Arc<Semaphore>,
    pub is_wanted: AtomicBool,
}

impl Room {
    fn new(seats: usize) -> Arc<Self> {
        Arc::new(Self { seats: Arc::new(Semaphore::new(seats)), is_wanted: false.into() })
    }
}

pub(super) struct Pool {
    pub room: Arc<Room>,
    pub slots: Arc<Semaphore>,
}

pub(crate) struct Node {
    pub store: Store,
    pub registry: Arc<Registry>,
    pub options: WorkerOptions,
    pub(super) activity_client: Client,
    pub(super) warden: Warden,
    pub(super) stopped: CancellationToken,
    /// Wakes the claimer.
    pub(super) nudge: Notify,
    /// Held while it fires schedules.
    pub firing: tokio::sync::Mutex<()>,
    leaving: AtomicBool,
    lease: Mutex<Arc<Lease>>,
    profile: Mutex<Profile>,
    background: Pool,
    interactive: Pool,
    pub(super) suspects: Arc<Room>,
    /// The runs that have a driver. A run can have two for a moment, when it is claimed again as it parks.
    residents: Mutex<HashMap<RunId, usize>>,
    emptied: Notify,
    cache: Mutex<LruCache<RunId, Box<Machine>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Node {
    pub(super) async fn new(store: Store, registry: Registry, options: WorkerOptions) -> Result<Arc<Self>> {
        let profile = Profile {
            host: whoami::hostname().unwrap_or_default(),
            pid: std::process::id(),
            queues: options.queues.clone(),
            kinds: registry.workflows.keys().cloned().collect(),
            lacks: BTreeSet::new(),
        };
        let stopped = CancellationToken::new();
        let lease = Lease::take(&store, options.lease, &Payload::of(&profile), &stopped).await?;
        let pool = |lane: Capacity| Pool {
            room: Room::new(lane.runs),
            slots: Arc::new(Semaphore::new(lane.activities)),
        };
        let registry = Arc::new(registry);
        let activity_client = Client::for_activities(&store, registry.clone());
        Ok(Arc::new(Self {
            warden: Warden::new(&activity_client, options.bounds.clone()),
            activity_client,
            stopped,
            nudge: Notify::new(),
            firing: ().into(),
            leaving: false.into(),
            lease: lease.into(),
            profile: profile.into(),
            background: pool(options.background),
            interactive: pool(options.interactive),
            suspects: Room::new(1),
            residents: Mutex::default(),
            emptied: Notify::new(),
            cache: LruCache::new(options.cached_runs).into(),
            store,
            registry,
            options,
        }))
    }

    pub(super) fn lease(&self) -> Arc<Lease> {
        lock(&self.lease).clone()
    }

    pub(super) fn set_lease(&self, lease: Arc<Lease>) {
        *lock(&self.lease) = lease;
        self.nudge.notify_one();
    }

    pub(super) fn owner(&self, lease: &Lease) -> Owner {
        Owner {
            worker: lease.id,
            registry: self.registry.clone(),
            ending_grace: millis(self.options.ending_grace),
        }
    }

    pub(super) fn profile(&self) -> Payload {
        Payload::of(&*lock(&self.profile))
    }

    pub fn serves(&self, route: &Route) -> bool {
        lock(&self.profile).serves(route)
    }

    /// Returns whether this is news.
    pub(super) fn lack(&self, patch: &str) -> bool {
        lock(&self.profile).lacks.insert(patch.to_owned())
    }

    pub(super) fn pool(&self, lane: Lane) -> &Pool {
        match lane {
            Lane::Interactive => &self.interactive,
            Lane::Background => &self.background,
        }
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.load(SeqCst)
    }

    pub(super) fn leave(&self) {
        self.leaving.store(true, SeqCst);
        self.nudge.notify_one();
        self.store.hub().mail.ring(&lock(&self.residents).keys().copied().collect::<Vec<_>>());
    }

    pub(super) fn seat(self: &Arc<Self>, room: &Arc<Room>) -> Option<Seat> {
        let permit = room.seats.clone().try_acquire_owned().ok()?;
        Some(Seat { node: self.clone(), room: room.clone(), permit: Some(permit) })
    }

    pub(super) fn admit(self: &Arc<Self>, run: RunId) -> Resident {
        *lock(&self.residents).entry(run).or_default() += 1;
        Resident { node: self.clone(), run }
    }

    pub(super) fn is_resident(&self, run: RunId) -> bool {
        lock(&self.residents).contains_key(&run)
    }

    pub(super) fn is_empty(&self) -> bool {
        lock(&self.residents).is_empty()
    }

    pub(super) async fn until_empty(&self) {
        loop {
            let emptied = self.emptied.notified();
            if self.is_empty() {
                return;
            }
            emptied.await;
        }
    }

    pub(super) fn cache(&self, machine: Box<Machine>) {
        lock(&self.cache).insert(machine.id(), machine);
    }

    pub(super) fn is_cached(&self, run: RunId) -> bool {
        lock(&self.cache).contains_key(&run)
    }

    pub(super) fn cached(&self, run: RunId) -> Option<Box<Machine>> {
        lock(&self.cache).remove(&run)
    }
}

/// One run's place in a room.
pub(super) struct Seat {
    node: Arc<Node>,
    room: Arc<Room>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.permit = None;
        if self.room.is_wanted.load(SeqCst) {
            self.node.nudge.notify_one();
        }
    }
}

/// Marks a run as having a driver.
pub(super) struct Resident {
    node: Arc<Node>,
    run: RunId,
}

impl Drop for Resident {
    fn drop(&mut self) {
        let mut residents = lock(&self.node.residents);
        if let Some(others) =
            residents.remove(&self.run).map(|drivers| drivers - 1).filter(|others| *others > 0)
        {
            residents.insert(self.run, others);
        }
        if residents.is_empty() {
            self.node.emptied.notify_waiters();
        }
    }
}
