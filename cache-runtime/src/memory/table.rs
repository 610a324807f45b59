//! The lock-free map from a hash to its entry, and the freeing of what leaves it.

use std::cell::Cell;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use papaya::{Guard, HashMap, LocalGuard, ResizeMode};

use super::Resident;
use super::queues::Place;

/// A shard is rebuilt in one go, so its share of the capacity bounds the longest pause.
const SHARD_BYTES: usize = 2 << 20;
const MAX_SHARDS: usize = 2048;

/// Freeing interrupts every running thread, so less than this waits for company.
const FREE_AT_BYTES: usize = 32 << 10;

/// papaya frees a batch only if it has as many items as there are threads in mid-read.
const PADDING: usize = 64;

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
    /// Shares the shards' collector, so that writing to it fills their batch.
    padding: HashMap<(), (), BuildHasherDefault<Identity>>,
}

impl<E: Resident + ?Sized> Table<E> {
    pub(super) fn new(capacity_bytes: usize) -> Self {
        let collector = Arc::default();
        let shards = (capacity_bytes / SHARD_BYTES).clamp(1, MAX_SHARDS);
        let shard = |_| {
            HashMap::builder()
                .hasher(BuildHasherDefault::new())
                .resize_mode(ResizeMode::Blocking)
                .shared_collector(Arc::clone(&collector))
                .build()
        };
        Self {
            shards: (0..shards.next_power_of_two()).map(shard).collect(),
            padding: HashMap::builder()
                .hasher(BuildHasherDefault::new())
                .shared_collector(collector)
                .build(),
        }
    }

    #[inline]
    pub(super) fn read<R>(&self, hash: u64, read: impl FnOnce(&Arc<E>) -> Option<R>) -> Option<R> {
        read(self.shard(hash).pin().get(&hash)?.entry.as_ref()?)
    }

    pub(super) fn writer(&self) -> Writer<'_, E> {
        Writer {
            table: self,
            guard: self.padding.guard(),
            released: Cell::new(0),
        }
    }

    /// papaya picks the bucket from the lowest bits of a hash and its tag from the highest.
    #[inline]
    fn shard(&self, hash: u64) -> &Shard<E> {
        &self.shards[(hash >> 40) as usize & (self.shards.len() - 1)]
    }
}

/// Changes the table. Nothing that it takes out is dropped before it is.
pub(super) struct Writer<'a, E: ?Sized> {
    table: &'a Table<E>,
    guard: LocalGuard<'a>,
    released: Cell<usize>,
}

impl<E: Resident + ?Sized> Writer<'_, E> {
    pub(super) fn get(&self, hash: u64) -> Option<&Slot<E>> {
        self.table.shard(hash).get(&hash, &self.guard)
    }

    pub(super) fn put(&self, hash: u64, slot: Slot<E>) {
        self.table.shard(hash).insert(hash, slot, &self.guard);
    }

    pub(super) fn remove(&self, hash: u64) -> Option<&Slot<E>> {
        self.table.shard(hash).remove(&hash, &self.guard)
    }

    /// Notes that this many bytes now wait to be freed.
    pub(super) fn released(&self, bytes: usize) {
        self.released.update(|sum| sum.saturating_add(bytes));
    }
}

impl<E: ?Sized> Drop for Writer<'_, E> {
    fn drop(&mut self) {
        if self.released.get() >= FREE_AT_BYTES {
            for _ in 0..PADDING {
                self.table.padding.insert((), (), &self.guard);
            }
            self.guard.flush();
        }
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
