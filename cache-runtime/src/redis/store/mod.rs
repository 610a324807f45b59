//! Sharing entries through Redis: their keys and bytes, their locks, and the cluster sets.

mod address;
mod build;
mod direct;
mod drain;
mod entries;
mod large;
mod locks;
mod prune;
mod record;
mod replicas;
mod scripts;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, join_all};

use self::address::Functions;
use self::direct::DirectConnection;
pub(crate) use self::drain::Drain;
use self::drain::Enlist;
use self::entries::{Get, Put};
use self::large::LargeRecords;
use self::locks::LockGuard;
pub(crate) use self::locks::Locks;
use self::prune::Pruner;
use super::connection::{Batcher, Link};
use super::{Keys, has_set};
use crate::Targets;
use crate::backend::{
    Address, Fetched, Lock, LockAttempt, NoAnswer, Record, Reply, Store, StoreClock,
};
use crate::declared::Site;
use crate::observe::Observer;
use crate::settings::Settings;

pub(crate) struct RedisStore {
    /// It is apart from the control link, so that a large value never delays a lease.
    pub link: Arc<Link>,
    pub keys: Arc<Keys>,
    pub(super) drain: Arc<Drain>,
    pub(super) locks: Arc<Locks>,
    clock: Arc<StoreClock>,
    direct: Arc<DirectConnection>,
    enlists: Batcher<Enlist, ()>,
    functions: Functions,
    large: LargeRecords,
    pruner: Pruner,
}

impl RedisStore {
    pub fn start(
        link: Arc<Link>,
        settings: &Settings,
        clock: Arc<StoreClock>,
        observer: Arc<Observer>,
    ) -> Self {
        let keys = Arc::new(Keys::new(&settings.namespace));
        Self {
            drain: Arc::new(Drain::new(keys.clone(), link.clone(), observer)),
            locks: Arc::new(Locks::new(&link)),
            direct: DirectConnection::new(&link),
            enlists: Batcher::unhurried(link.sender()),
            functions: Functions::new(settings.build_id.clone()),
            large: LargeRecords::new(&link),
            pruner: Pruner::start(link.clone(), keys.clone()),
            link,
            keys,
            clock,
        }
    }

    /// Lists a key that lives for `life` milliseconds in the sets of its clusters.
    pub fn enlist<'a>(&self, key: &str, tags: impl Iterator<Item = &'a str>, life: u64) {
        for cluster in tags.filter(|tag| has_set(tag)) {
            self.enlists.tell(Enlist {
                set: self.keys.set(cluster),
                member: self.keys.member(cluster, key).into(),
                life,
            });
            self.pruner.grew(cluster);
        }
    }

    async fn get_one(&self, key: &Arc<str>) -> Result<Option<Bytes>, NoAnswer> {
        let answer = match self.large.is_likely_small(key) {
            true => self.direct.get(Get(key.clone())).await,
            false => Box::pin(self.large.get(key.clone())).await,
        };
        let bytes = answer.ok_or(NoAnswer)?;
        Ok(bytes.inspect(|bytes| self.large.note(key, bytes.len())))
    }

    async fn put_one(
        &self,
        address: &Address,
        record: &Record,
        ttl: Duration,
        lock: Option<LockGuard>,
    ) -> Result<(), NoAnswer> {
        let life = ttl.as_millis().max(1) as u64;
        self.enlist(&address.key, record.tags.iter(), life);
        let put = Put {
            entry: address.key.clone(),
            record: record.encode(),
            life,
            lock,
        };
        self.large.note(&put.entry, put.record.len());
        self.direct.put(put).await.ok_or(NoAnswer)
    }
}

impl Store for RedisStore {
    fn address(&self, site: Site, shape: &dyn Fn() -> u64, key: &[u8], tags: &Targets) -> Address {
        self.functions.address(&self.keys, site, shape, key, tags)
    }

    fn clock(&self) -> &StoreClock {
        &self.clock
    }

    fn get<'a>(&'a self, address: &'a Address, copies: usize) -> Reply<'a, Fetched> {
        Box::pin(async move {
            let mut index = fastrand::usize(..copies);
            let bytes = loop {
                let key = match index {
                    0 => address.key.clone(),
                    _ => address.replica(index, copies).key,
                };
                match self.get_one(&key).await? {
                    Some(bytes) => break bytes,
                    // Redis may have dropped a copy, and kept the entry itself.
                    None if index > 0 => index = 0,
                    None => return Ok(Fetched::Missing),
                }
            };
            Ok(match Record::decode(&bytes) {
                Some(record) if record.digest == address.digest => Fetched::Found(record),
                _ => Fetched::Corrupt(Record::id_of(&bytes)),
            })
        })
    }

    fn put<'a>(
        &'a self,
        address: &'a Address,
        copies: usize,
        record: Record,
        ttl: Duration,
        lock: Option<Lock>,
    ) -> Reply<'a, ()> {
        Box::pin(async move {
            let replicas: Vec<_> = (1..copies).map(|i| address.replica(i, copies)).collect();
            let mut puts = Vec::new();
            for replica in &replicas {
                puts.push(self.put_one(replica, &record, ttl, None));
            }
            let own = self.put_one(address, &record, ttl, lock.and_then(LockGuard::of));
            tokio::join!(biased; join_all(puts), own).1
        })
    }

    fn try_lock<'a>(&'a self, address: &'a Address, tenure: Duration) -> Reply<'a, LockAttempt> {
        let (entry, lock) = (address.key.clone(), self.keys.lock(address.hash));
        let attempt = (self.locks).try_take(&self.direct, entry, lock, tenure);
        Box::pin(async { attempt.await.ok_or(NoAnswer) })
    }

    fn released(&self, address: &Address) -> BoxFuture<'static, ()> {
        Box::pin(self.locks.released(address.hash))
    }

    fn release_after_failure(&self, lock: Lock) {
        LockGuard::of(lock).inspect(|guard| guard.rest());
    }
}
