//! The lock-free map from a hash to its entry.

use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use papaya::{HashMap, ResizeMode};

use super::Resident;
use super::queues::Place;
use super::retired::{Reclaimer, Retired};

/// A shard is rebuilt in one go, so its share of the capacity bounds the longest pause.
const SHARD_BYTES: usize = 2 << 20;
const MAX_SHARDS: usize = 2048;

type Shard<E> = HashMap<u64, Slot<E>, BuildHasherDefault<Identity>>;

pub(super) struct Slot<E: ?Sized> {
    pub(super) entry: Option<Arc<E>>,
    pub(super) place: Place,
}

impl<E: ?Sized> Slot<E> {
    pub(super) fn holds(&self, entry: &Arc<E>) -> bool {
        (self.entry.as_ref()).is_some_and(|held| Arc::ptr_eq(held, entry))
    }
}

pub(super) struct Table<E: ?Sized> {
    shards: Box<[Shard<E>]>,
}

impl<E: Resident + ?Sized> Table<E> {
    pub(super) fn new(capacity_bytes: usize, reclaimer: &Reclaimer) -> Self {
        let shards = (capacity_bytes / SHARD_BYTES).clamp(1, MAX_SHARDS);
        let shard = |_| {
            HashMap::builder()
                .hasher(BuildHasherDefault::new())
                .resize_mode(ResizeMode::Blocking)
                .shared_collector(reclaimer.collector())
                .build()
        };
        Self {
            shards: (0..shards.next_power_of_two()).map(shard).collect(),
        }
    }

    #[inline]
    pub(super) fn read<R>(&self, hash: u64, read: impl FnOnce(&Arc<E>) -> Option<R>) -> Option<R> {
        read(self.shard(hash).pin().get(&hash)?.entry.as_ref()?)
    }

    pub(super) fn writer<'a>(&'a self, retired: &'a Retired) -> Writer<'a, E> {
        Writer {
            table: self,
            retired,
        }
    }

    /// papaya picks the bucket from the lowest bits of a hash and its tag from the highest.
    #[inline]
    fn shard(&self, hash: u64) -> &Shard<E> {
        &self.shards[(hash >> 40) as usize & (self.shards.len() - 1)]
    }
}

/// Changes the table, and leaves what it takes out in `retired`.
pub(super) struct Writer<'a, E: ?Sized> {
    table: &'a Table<E>,
    pub(super) retired: &'a Retired,
}

impl<E: Resident + ?Sized> Writer<'_, E> {
    pub(super) fn get(&self, hash: u64) -> Option<&Slot<E>> {
        self.table.shard(hash).get(&hash, self.retired.guard())
    }

    pub(super) fn put(&self, hash: u64, slot: Slot<E>) {
        self.table
            .shard(hash)
            .insert(hash, slot, self.retired.guard());
    }

    pub(super) fn remove(&self, hash: u64) -> Option<&Slot<E>> {
        self.table.shard(hash).remove(&hash, self.retired.guard())
    }
}

#[derive(Default)]
struct Identity(u64);

impl Hasher for Identity {
    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }

    #[inline]
    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("the table's keys are hashes");
    }
}
