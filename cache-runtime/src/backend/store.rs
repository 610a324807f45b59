//! Where processes share entries, and the lock that makes one of them an entry's loader.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{Reply, StoreClock};
use crate::Targets;
use crate::clock::StoreTime;
use crate::cluster::TagList;
use crate::declared::Site;
use crate::validity::Stamp;
use crate::value::Variant;

/// A store keeps records and knows nothing of their validity, which each reader judges.
pub(crate) trait Store: Send + Sync {
    /// Where a call's entry lives. `shape` hashes the codec and the shape of the value.
    fn address(&self, site: Site, shape: &dyn Fn() -> u64, key: &[u8], tags: &Targets) -> Address;

    /// The clock of the records' times.
    fn clock(&self) -> &StoreClock;

    /// Reads any one of an entry's `copies`.
    fn get<'a>(&'a self, address: &'a Address, copies: usize) -> Reply<'a, Fetched>;

    /// Keeps `copies` of a record for `ttl`, and then releases the lock.
    fn put<'a>(
        &'a self,
        address: &'a Address,
        copies: usize,
        record: Record,
        ttl: Duration,
        lock: Option<Lock>,
    ) -> Reply<'a, ()>;

    /// Tries to take an entry's lock, which is then renewed for `tenure`.
    fn try_lock<'a>(&'a self, address: &'a Address, tenure: Duration) -> Reply<'a, LockAttempt>;

    /// Ends when the lock may have been released. Call it before trying the lock, so that a release
    /// just afterwards is not missed.
    fn released(&self, address: &Address) -> BoxFuture<'static, ()>;

    /// Releases the lock of a load that failed, and for a moment tells those who try it so.
    fn release_after_failure(&self, lock: Lock);
}

/// Where one entry lives, and what identifies it there.
#[derive(Debug)]
pub(crate) struct Address {
    pub key: Arc<str>,
    pub hash: u64,
    pub digest: [u8; 32],
}

/// An entry as a store holds it.
#[derive(Debug)]
pub(crate) struct Record {
    pub variant: Variant,
    pub strict: bool,
    pub is_provisional: bool,
    pub stamp: Stamp,
    pub id: u32,
    pub digest: [u8; 32],
    pub born: StoreTime,
    pub expires: StoreTime,
    pub load_time: Duration,
    pub tags: TagList,
    pub value: Bytes,
}

pub(crate) enum Fetched {
    Missing,
    /// Something that is not this entry's record. It has the id that a lock attempt would report.
    Corrupt(Option<u32>),
    Found(Record),
}

/// A store's own guard of a lock. Dropping it releases the lock.
pub(crate) struct Lock(pub Box<dyn Any + Send + Sync>);

pub(crate) struct LockAttempt {
    pub state: LockState,
    /// The id of the record that was there at that moment.
    pub entry: Option<u32>,
    /// The entry's place holds another program's data.
    pub is_foreign: bool,
}

pub(crate) enum LockState {
    Taken(Lock),
    /// Another load, which `owner` names, has it for this long unless it renews it.
    Busy {
        owner: u64,
        remaining: Duration,
    },
    /// The last load has just failed.
    Failed,
}
