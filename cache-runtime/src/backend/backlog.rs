//! The bound on what calls have left for the store to do after they returned.

use std::sync::{Arc, Weak};

use futures_util::FutureExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::NoAnswer;

const BYTES: usize = 64 << 20;
/// What a record is charged beside its value, which also bounds the number of records.
const OVERHEAD: usize = 2 << 10;

/// Has a permit for each byte that may be waiting.
#[derive(Clone)]
pub(crate) struct Backlog(Arc<Semaphore>);

/// A share of the backlog, which is given back when its work has been done or dropped.
pub(crate) struct Room {
    _permit: OwnedSemaphorePermit,
    waiter: Option<oneshot::Sender<()>>,
}

impl Room {
    fn new(_permit: OwnedSemaphorePermit) -> Self {
        let waiter = None;
        Self { _permit, waiter }
    }

    /// Ends when the record has been stored, or given up.
    pub fn until_stored(&mut self) -> impl Future<Output = ()> + use<> {
        let (waiter, stored) = oneshot::channel();
        self.waiter = Some(waiter);
        stored.map(drop)
    }

    #[cfg_attr(not(feature = "redis"), expect(dead_code))]
    pub fn note_stored(&mut self) {
        self.waiter = None;
    }
}

/// A backlog that lasts only while its store does, or some of its work.
pub(crate) struct WeakBacklog(Weak<Semaphore>);

impl Backlog {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(BYTES)))
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Room> {
        let permit = self.0.clone().try_acquire_many_owned(charge(bytes));
        permit.map(Room::new).ok()
    }

    pub async fn reserve(&self, bytes: usize) -> Result<Room, NoAnswer> {
        let room = self.0.clone().acquire_many_owned(charge(bytes)).await;
        room.map(Room::new).map_err(|_| NoAnswer)
    }

    pub fn is_empty(&self) -> bool {
        self.0.available_permits() == BYTES
    }

    pub fn downgrade(&self) -> WeakBacklog {
        WeakBacklog(Arc::downgrade(&self.0))
    }
}

impl WeakBacklog {
    pub fn upgrade(&self) -> Option<Backlog> {
        self.0.upgrade().map(Backlog)
    }
}

/// A record that is larger than the bound waits until it is alone.
fn charge(bytes: usize) -> u32 {
    bytes.saturating_add(OVERHEAD).min(BYTES) as u32
}
