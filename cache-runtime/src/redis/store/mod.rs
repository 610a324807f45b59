//! Sharing entries through Redis: their keys and bytes, their locks, and the cluster sets.

mod address;
mod build;
mod claims;
mod direct;
mod drain;
mod entries;
mod large;
mod locks;
mod mget;
mod prune;
mod record;
mod replicas;
mod scripts;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};

use self::address::Functions;
use self::direct::DirectConnection;
pub(crate) use self::drain::Drain;
use self::entries::Get;
use self::large::{LargeRecords, SMALL};
use self::locks::LockGuard;
pub(crate) use self::locks::Locks;
use self::writer::{Listing, Put, Writer};
use super::Keys;
use super::connection::Link;
use crate::Targets;
use crate::backend::{
    Address, Backlog, Bid, Corrupt, Habits, Lock, LockState, NoAnswer, Record, Reply, Room,
    SharedRead, Store, StoreClock,
};
use crate::cluster::TagList;
use crate::declared::Site;
use crate::observe::Observer;
use crate::settings::Settings;
use crate::validity::View;

/// Past this many, functions share their habits.
const FUNCTIONS: usize = 1024;

pub(crate) struct RedisStore {
    /// It is apart from the control link, so that a large value never delays a lease.
    pub link: Arc<Link>,
    pub keys: Arc<Keys>,
    pub(super) drain: Arc<Drain>,
    pub(super) locks: Arc<Locks>,
    pub(super) backlog: Backlog,
    clock: Arc<StoreClock>,
    direct: Arc<DirectConnection>,
    functions: Functions,
    habits: Box<[Habits]>,
    large: LargeRecords,
    writer: Writer,
}

impl RedisStore {
    pub fn start(
        link: Arc<Link>,
        settings: &Settings,
        clock: Arc<StoreClock>,
        view: Arc<View>,
        observer: Arc<Observer>,
    ) -> Self {
        let keys = Arc::new(Keys::new(&settings.namespace));
        let backlog = Backlog::new();
        let drain = Drain::new(keys.clone(), link.clone(), clock.clone(), view, observer);
        let drain = Arc::new(drain);
        Self {
            locks: Arc::new(Locks::new(&link, backlog.clone())),
            backlog,
            direct: DirectConnection::new(&link),
            functions: Functions::new(settings.build_id.clone()),
            habits: (0..FUNCTIONS).map(|_| Habits::default()).collect(),
            large: LargeRecords::new(&link),
            writer: Writer::start(&link, &keys, &clock, &drain),
            drain,
            link,
            keys,
            clock,
        }
    }

    /// Lists a key, which has been stored for `life` milliseconds, in the sets of its clusters.
    #[cfg(feature = "journal")]
    pub fn enlist(&self, key: Arc<str>, tags: TagList, life: u64) {
        let room = self.backlog.try_reserve(0);
        self.writer.list(Listing {
            key,
            tags,
            stamp: None,
            life,
            room,
        });
    }

    fn get_one(&self, address: &Address) -> Reply<'_, Option<Bytes>> {
        let (key, or_fail) = (address.key.clone(), |answer: Option<_>| {
            answer.ok_or(NoAnswer)
        });
        match self.habits(address).largest() {
            _ if !self.link.is_up() => Box::pin(ready(Err(NoAnswer))),
            1..=SMALL => Box::pin(self.direct.get(Get(key)).map(or_fail)),
            largest => Box::pin(self.large.get(key, largest).map(or_fail)),
        }
    }
}

impl Store for RedisStore {
    fn address(&self, site: Site, shape: &dyn Fn() -> u64, key: &[u8], tags: &Targets) -> Address {
        self.functions.address(&self.keys, site, shape, key, tags)
    }

    fn clock(&self) -> &StoreClock {
        &self.clock
    }

    fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    fn habits(&self, address: &Address) -> &Habits {
        &self.habits[address.function % FUNCTIONS]
    }

    fn get<'a>(&'a self, address: &'a Address, copies: usize) -> Reply<'a, Option<Bytes>> {
        let Some(index @ 1..) = (copies > 1).then(|| fastrand::usize(..copies)) else {
            return self.get_one(address);
        };
        Box::pin(async move {
            match self.get_one(&address.replica(index, copies)).await? {
                // Redis may have dropped a copy, and kept the entry itself.
                None => self.get_one(address).await,
                copy => Ok(copy),
            }
        })
    }

    fn get_in_time(&self, address: &Address) -> Option<SharedRead> {
        match self.habits(address).largest() {
            size @ 1..=SMALL => self.direct.get_in_time(address, size),
            _ => None,
        }
    }

    fn note_timeout(&self, address: &Address) {
        self.habits(address).forget_sizes_up_to(SMALL);
        self.direct.retire();
    }

    fn claim<'a>(
        &'a self,
        address: &'a Address,
        bid: Bid,
    ) -> Reply<'a, (LockState, Option<Bytes>)> {
        Box::pin(async move {
            let (key, lock) = (|| address.key.clone(), self.keys.lock(address.hash));
            let largest = self.habits(address).largest();
            let attempt = self.locks.try_take(&self.direct, key(), lock, bid, largest);
            let (state, contents) = attempt.await.ok_or(NoAnswer)?;
            let bytes = self.large.complete(contents, key(), largest).await;
            Ok((state, bytes.ok_or(NoAnswer)?))
        })
    }

    fn parse<'a>(&self, address: &Address, bytes: &'a [u8]) -> Result<Record<'a>, Corrupt> {
        self.habits(address).note_size(bytes.len());
        let record = Record::decode(bytes).filter(|record| *record.digest == address.digest);
        record.ok_or_else(|| Corrupt(Record::id_of(bytes)))
    }

    fn put(
        &self,
        address: &Address,
        copies: usize,
        record: Record<'_>,
        ttl: Duration,
        lock: Option<Lock>,
        room: Room,
    ) {
        let bytes = record.encode();
        self.habits(address).note_size(bytes.len());
        let tags = TagList::from_text(record.tags);
        let put = |key, bytes, lock, room| {
            let (tags, life) = (tags.clone(), ttl.as_millis().max(1) as u64);
            self.writer.put(Put {
                record: bytes,
                lock,
                listing: Listing {
                    key,
                    tags,
                    stamp: Some(record.facts.stamp),
                    life,
                    room,
                },
            });
        };
        for index in 1..copies {
            put(
                address.replica(index, copies).key,
                bytes.clone(),
                None,
                None,
            );
        }
        // The entry itself goes last, so its lock and its room cover the copies.
        put(
            address.key.clone(),
            bytes,
            lock.and_then(LockGuard::of),
            Some(room),
        );
    }

    fn released(&self, address: &Address) -> BoxFuture<'static, ()> {
        Box::pin(self.locks.released(address.hash))
    }

    fn release_after_failure(&self, lock: Lock) {
        LockGuard::of(lock).inspect(|guard| guard.rest());
    }
}
