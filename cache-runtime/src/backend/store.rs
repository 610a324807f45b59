//! Where processes share entries, and the lock that makes one of them an entry's loader.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{Backlog, Habits, Reply, Room, SharedRead, StoreClock};
use crate::Targets;
use crate::clock::StoreTime;
use crate::cluster::TagList;
use crate::declared::Site;
use crate::validity::{Proof, Stamp};
use crate::value::Variant;

/// A store keeps records and knows nothing of their validity, which each reader judges.
pub(crate) trait Store: Send + Sync {
    /// Where a call's entry lives. `shape` hashes the codec and the shape of the value.
    fn address(&self, site: Site, shape: &dyn Fn() -> u64, key: &[u8], tags: &Targets) -> Address;

    /// The clock of the records' times.
    fn clock(&self) -> &StoreClock;

    /// Those of an entry's function.
    fn habits(&self, address: &Address) -> &Habits;

    /// Reads any one of an entry's `copies`. The request may leave before the reply is awaited.
    fn get<'a>(&'a self, address: &'a Address, copies: usize) -> Reply<'a, Option<Bytes>>;

    /// A quicker `get`, if the store has one for this entry and this caller. It needs no deadline, since it
    /// fails by itself within the cache's `timeout`. After a failure, `get` may still succeed.
    fn get_in_time(&self, address: &Address) -> Option<SharedRead>;

    /// Notes that a read has run out of time. Its runtime may be blocked, or its function's records may
    /// have grown.
    fn note_timeout(&self, address: &Address);

    /// Reads an entry and tries to take its lock, in one round trip.
    fn claim<'a>(&'a self, address: &'a Address, bid: Bid)
    -> Reply<'a, (LockState, Option<Bytes>)>;

    /// The record in bytes that a read has returned.
    fn parse<'a>(&self, address: &Address, bytes: &'a [u8]) -> Result<Record<'a>, Corrupt>;

    /// Where `put` gets its room.
    fn backlog(&self) -> &Backlog;

    /// Keeps `copies` of a record for `ttl`, and then releases the lock. Both happen in the background.
    fn put(
        &self,
        address: &Address,
        copies: usize,
        record: Record<'_>,
        ttl: Duration,
        lock: Option<Lock>,
        room: Room,
    );

    /// Ends when the lock may have been released. Call it before trying the lock, so that a release
    /// just afterwards is not missed.
    fn released(&self, address: &Address) -> BoxFuture<'static, ()>;

    /// Releases the lock of a load that failed, and for a moment tells those who try it so.
    fn release_after_failure(&self, lock: Lock);
}

/// Where one entry lives, and what identifies it there.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub key: Arc<str>,
    pub hash: u64,
    pub digest: [u8; 32],
    /// The number that the store has given its function.
    pub function: usize,
}

/// An entry as a store holds it.
pub(crate) struct Record<'a> {
    pub facts: Facts,
    pub digest: &'a [u8; 32],
    /// The text of a [`TagList`].
    pub tags: &'a str,
    pub value: &'a [u8],
}

/// What a record says of its load.
#[derive(Clone, Copy)]
pub(crate) struct Facts {
    pub variant: Variant,
    pub strict: bool,
    pub is_provisional: bool,
    pub stamp: Stamp,
    pub id: u32,
    pub born: StoreTime,
    pub expires: StoreTime,
    pub load_time: Duration,
}

impl Record<'_> {
    pub fn proof(&self) -> Proof {
        Proof::new(TagList::from_text(self.tags), self.facts.stamp)
    }
}

/// Something that is not this entry's record. It has an id by which a claim can pass it over.
pub(crate) struct Corrupt(pub u32);

/// A store's own guard of a lock. Dropping it releases the lock.
pub(crate) struct Lock(pub Box<dyn Any + Send + Sync>);

/// The terms of a claim.
#[derive(Clone, Copy)]
pub(crate) struct Bid {
    /// For how long the lock is renewed.
    pub tenure: Duration,
    /// The id of a record that is of no use to the caller, and so counts as missing.
    pub seen: Option<u32>,
    /// A record from before this stamp is returned, but the lock is tried too.
    pub oldest_valid: Option<Stamp>,
    /// Whether the call has claimed before. A first claim may leave a busy lock `Untried`.
    pub is_repeat: bool,
}

pub(crate) enum LockState {
    /// The caller is to claim again, unless the record that was found is valid.
    Untried,
    Taken(Lock),
    /// Another load, which `owner` names, has it for this long unless it renews it.
    Busy {
        owner: u64,
        remaining: Duration,
    },
    /// The last load has just failed.
    Failed,
}
