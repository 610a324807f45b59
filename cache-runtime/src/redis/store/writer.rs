//! Storing records after their callers have returned, and then listing them in their clusters' sets.
//!
//! A late store is harmless, since a record carries the position from before its load. The loader's lock
//! is released with the record, so until then other callers wait for it and do not load.

use std::sync::Arc;

use ::redis::{Cmd, RedisResult};
use futures_util::future::join;

use super::drain::{Drain, Enlist};
use super::locks::{Action, LockGuard, end_all};
use super::prune::Pruner;
use crate::backend::{Room, StoreClock};
use crate::cluster::TagList;
use crate::redis::connection::{Batcher, Connection, Link, Request};
use crate::redis::{Keys, has_set};
use crate::validity::Stamp;

/// A write ends with the record that passes this, so that others' commands get between two.
const WRITE_BYTES: usize = 1 << 20;
/// Members in one command.
const LISTED_AT_ONCE: usize = 256;

pub(super) struct Writer {
    puts: Batcher<Put, ()>,
    listings: Batcher<Listing, ()>,
}

pub(super) struct Put {
    pub record: Vec<u8>,
    /// To release, if the loader has one.
    pub lock: Option<LockGuard>,
    pub listing: Listing,
}

/// A key that has been stored, and the tags in whose sets it belongs.
pub(super) struct Listing {
    pub key: Arc<str>,
    pub tags: TagList,
    /// The entry's, if the key holds one.
    pub stamp: Option<Stamp>,
    /// In milliseconds.
    pub life: u64,
    pub room: Option<Room>,
}

impl Writer {
    pub fn start(
        link: &Arc<Link>,
        keys: &Arc<Keys>,
        clock: &Arc<StoreClock>,
        drain: &Arc<Drain>,
    ) -> Self {
        let sets = Arc::new(Sets {
            link: link.clone(),
            keys: keys.clone(),
            clock: clock.clone(),
            drain: drain.clone(),
            pruner: Pruner::start(link.clone(), keys.clone()),
        });
        let listings = Batcher::unhurried(move |listings| sets.clone().list(listings));
        let (link, stored) = (link.clone(), listings.clone());
        // One batch at a time keeps a key's records in order, and lets the next batch grow meanwhile.
        let puts = Batcher::one_at_a_time(move |puts: Vec<Put>| {
            let (link, stored) = (link.clone(), stored.clone());
            async move {
                let mut puts = puts.into_iter();
                // Each write has a deadline of its own, and makes room in the backlog when it ends.
                while let Some(write) = next_write(&mut puts) {
                    let replies = link.send_all(&write).await;
                    for (mut put, reply) in write.into_iter().zip(replies) {
                        put.listing.room.iter_mut().for_each(Room::note_stored);
                        if reply.is_some() && put.listing.tags.iter().any(has_set) {
                            stored.tell(put.listing);
                        }
                    }
                }
                Vec::new()
            }
        });
        Self { puts, listings }
    }

    pub fn put(&self, put: Put) {
        self.puts.tell(put);
    }

    /// For a key that a feature has stored by itself.
    #[cfg_attr(not(feature = "journal"), expect(dead_code))]
    pub fn list(&self, listing: Listing) {
        self.listings.tell(listing);
    }
}

fn next_write(puts: &mut impl Iterator<Item = Put>) -> Option<Vec<Put>> {
    let (mut write, mut bytes) = (Vec::new(), 0);
    while bytes < WRITE_BYTES
        && let Some(put) = puts.next()
    {
        bytes += put.record.len();
        write.push(put);
    }
    (!write.is_empty()).then_some(write)
}

struct Sets {
    link: Arc<Link>,
    keys: Arc<Keys>,
    clock: Arc<StoreClock>,
    drain: Arc<Drain>,
    pruner: Pruner,
}

impl Sets {
    async fn list(self: Arc<Self>, listings: Vec<Listing>) -> Vec<Option<()>> {
        let (mut enlists, now) = (Vec::new(), self.clock.now_millis());
        for listing in &listings {
            for cluster in listing.tags.iter().filter(|tag| has_set(tag)) {
                enlists.push(Enlist {
                    set: self.keys.set(cluster),
                    member: self.keys.member(cluster, &listing.key).into(),
                    now,
                    life: listing.life,
                });
                self.pruner.grew(cluster);
                if enlists.len() == LISTED_AT_ONCE {
                    self.link.send_all(&std::mem::take(&mut enlists)).await;
                }
            }
        }
        self.link.send_all(&enlists).await;
        for listing in &listings {
            if let Some(stamp) = listing.stamp {
                self.drain.add_if_evicted(&listing.tags, stamp);
            }
        }
        Vec::new()
    }
}

impl Request for Put {
    type Reply = ();

    fn key(&self) -> &str {
        &self.listing.key
    }

    async fn send(connection: Connection, channel: &str, all: &[&Self]) -> RedisResult<Vec<()>> {
        set_and_release(connection, channel, all).await?;
        Ok(vec![(); all.len()])
    }
}

async fn set_and_release(
    mut connection: Connection,
    channel: &str,
    all: &[&Put],
) -> RedisResult<()> {
    // Not in a script, which would copy and hash each value.
    let mut sets = ::redis::Pipeline::with_capacity(all.len());
    for store in all {
        let mut set = Cmd::with_capacity(5, store.key().len() + store.record.len() + 32);
        set.arg(("SET", store.key(), &store.record, "PX", store.listing.life));
        sets.add_command(set).ignore();
    }
    let locks = || all.iter().filter_map(|store| store.lock.as_ref());
    let claims: Vec<_> = locks().map(LockGuard::claim).collect();
    // They leave in this order, so a waiter that is woken finds the entry. If a cluster redirects
    // the first, the waiter may load it again.
    let release = end_all(connection.clone(), channel, Action::Release, &claims);
    let (stored, released) = join(sets.exec_async(&mut connection), release).await;
    released?;
    locks().for_each(LockGuard::forget);
    // A pipeline's error has no code, and so would pass for a broken connection.
    stored.map_err(
        |error| match error.clone().into_server_errors().as_deref() {
            Some([(_, first), ..]) => first.clone().into(),
            _ => error,
        },
    )
}
