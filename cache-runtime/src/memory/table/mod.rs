//! The map from a hash to its entry: any number of readers without a lock, and one writer at a time.
//!
//! A bucket is one cache line: seven pointers, and a word with a byte of each one's hash. The word's
//! last byte counts the entries that found the bucket full and went on to the next. So a search
//! mostly reads one line and then the entry, and a removal leaves nothing behind.

mod slot;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

pub(crate) use self::slot::ThinPointer;
use self::slot::{Readers, Reading, Retired, Seen, Slot};
use super::Resident;

/// A shard is rebuilt in one go, so its share of the capacity bounds the longest pause.
const SHARD_BYTES: usize = 8 << 20;
const MAX_SHARDS: usize = 1024;

const SLOTS: usize = 7;
/// A shard doubles before its buckets hold more entries than this, on average.
const MAX_LOAD: usize = 5;
const EMPTY: u8 = 0;

#[derive(Default)]
#[repr(align(64))]
struct Bucket<S> {
    fingerprints: AtomicU64,
    slots: [S; SLOTS],
}

/// One shard's buckets, whose number is a power of two.
struct Buckets<E: Resident>(Box<[Bucket<Slot<E>>]>);

pub(super) struct Table<E: Resident> {
    shards: Box<[Slot<Arc<Buckets<E>>>]>,
    readers: Readers,
}

/// A table, and the guard that keeps what is read from it alive. The two cannot be parted, so no
/// guard can be used with another table.
pub(crate) struct Pinned<'a, E: Resident> {
    table: &'a Table<E>,
    reading: Reading<'a>,
}

/// What only the writer needs of a table.
pub(super) struct Changes {
    lengths: Box<[usize]>,
    retired: Retired,
    /// How much memory waits in `retired`.
    pub retired_bytes: usize,
}

struct Found<'a, E> {
    entry: Seen<'a, E>,
    index: usize,
    slot: usize,
}

/// The lowest bits of a hash pick the bucket, and the highest are its fingerprint.
#[cfg_attr(not(debug_assertions), inline(always))]
fn fingerprint(hash: u64) -> u8 {
    (hash >> 56) as u8 | 0x80
}

impl<E: Resident> Table<E> {
    pub fn new(capacity_bytes: usize) -> (Self, Changes) {
        let shards = (capacity_bytes / SHARD_BYTES).clamp(1, MAX_SHARDS);
        let shards = shards.next_power_of_two();
        let readers = Readers::new();
        let changes = Changes {
            lengths: vec![0; shards].into(),
            retired: readers.retired(),
            retired_bytes: 0,
        };
        let shards = (0..shards).map(|_| Slot::default()).collect();
        (Self { shards, readers }, changes)
    }

    /// Values that were removed meanwhile may be dropped with the pin, so it must outlast any lock.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pin(&self) -> Pinned<'_, E> {
        let (table, reading) = (self, self.readers.enter());
        Pinned { table, reading }
    }

    /// Takes what has left the table, for the caller to drop.
    pub fn take_retired(&self, changes: &mut Changes) -> Retired {
        changes.retired_bytes = 0;
        std::mem::replace(&mut changes.retired, self.readers.retired())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn shard(&self, hash: u64) -> usize {
        (hash >> 40) as usize & (self.shards.len() - 1)
    }
}

impl<E: Resident> Pinned<'_, E> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(&self, hash: u64) -> Option<Seen<'_, E>> {
        let Self { table, reading } = self;
        let buckets = table.shards[table.shard(hash)].load(reading)?.get();
        Some(buckets.find(hash, reading)?.entry)
    }

    /// Replaces any entry of the same hash.
    pub(super) fn put(&self, entry: E, changes: &mut Changes) {
        let Self { table, reading } = self;
        assert!(changes.retired.is_for(&table.readers));
        let shard = table.shard(entry.hash());
        let buckets = table.shards[shard].load(reading).map(|seen| seen.get());
        let old = buckets.map_or(&[][..], |buckets| &buckets.0);
        if let Some(buckets) = buckets {
            if let Some(Found { index, slot, .. }) = buckets.find(entry.hash(), reading) {
                return old[index].slots[slot].replace(Some(entry), &mut changes.retired);
            }
            if changes.lengths[shard] < old.len() * MAX_LOAD {
                changes.lengths[shard] += 1;
                return buckets.add(entry, &mut changes.retired);
            }
        }
        let length = (old.len() * 2).max(1);
        let larger = Buckets((0..length).map(|_| Bucket::default()).collect());
        let slots = old.iter().flat_map(|bucket| &bucket.slots);
        let entries = slots.filter_map(|slot| Some(E::clone(&*slot.load(reading)?)));
        for entry in entries.chain([entry]) {
            larger.add(entry, &mut changes.retired);
        }
        changes.lengths[shard] += 1;
        changes.retired_bytes += size_of_val(old);
        table.shards[shard].replace(Some(Arc::new(larger)), &mut changes.retired);
    }

    pub(super) fn remove(&self, hash: u64, changes: &mut Changes) -> Option<Seen<'_, E>> {
        let Self { table, reading } = self;
        assert!(changes.retired.is_for(&table.readers));
        let shard = table.shard(hash);
        let buckets = table.shards[shard].load(reading)?.get();
        let Found { entry, index, slot } = buckets.find(hash, reading)?;
        buckets.0[index].change_byte(slot, |_| EMPTY);
        buckets.0[index].slots[slot].replace(None, &mut changes.retired);
        for passed in buckets.path(hash).take_while(|&passed| passed != index) {
            // An overflow count that has saturated is no longer exact, so it is never decremented.
            buckets.0[passed].change_byte(SLOTS, |count| count - u8::from(count < u8::MAX));
        }
        changes.lengths[shard] -= 1;
        Some(entry)
    }
}

impl<E: Resident> Buckets<E> {
    /// Every bucket, from the one that a hash belongs in.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn path(&self, hash: u64) -> impl Iterator<Item = usize> + use<E> {
        let length = self.0.len();
        (0..length).map(move |step| (hash as usize).wrapping_add(step) & (length - 1))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn find<'a>(&'a self, hash: u64, reading: &'a Reading<'_>) -> Option<Found<'a, E>> {
        const ONES: u64 = u64::from_le_bytes([1, 1, 1, 1, 1, 1, 1, 0]);
        for index in self.path(hash) {
            let bucket = &self.0[index];
            let fingerprints = bucket.fingerprints.load(Acquire);
            // The top bit of each byte that equals the fingerprint, and now and then of another.
            let differences = fingerprints ^ (ONES * u64::from(fingerprint(hash)));
            let mut candidates = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
            while candidates != 0 {
                let slot = candidates.trailing_zeros() as usize / 8;
                let entry = bucket.slots[slot].load(reading);
                if let Some(entry) = entry.filter(|entry| entry.hash() == hash) {
                    return Some(Found { entry, index, slot });
                }
                candidates &= candidates - 1;
            }
            if fingerprints.to_le_bytes()[SLOTS] == 0 {
                break;
            }
        }
        None
    }

    /// Inserts an entry. The caller ensures that a slot is free, and that no entry has this hash.
    fn add(&self, entry: E, retired: &mut Retired) {
        let hash = entry.hash();
        for bucket in self.path(hash).map(|index| &self.0[index]) {
            let fingerprints = bucket.fingerprints.load(Acquire).to_le_bytes();
            if let Some(slot) = fingerprints[..SLOTS]
                .iter()
                .position(|&fingerprint| fingerprint == EMPTY)
            {
                bucket.slots[slot].replace(Some(entry), retired);
                return bucket.change_byte(slot, |_| fingerprint(hash));
            }
            bucket.change_byte(SLOTS, |count| count.saturating_add(1));
        }
    }
}

impl<S> Bucket<S> {
    fn change_byte(&self, index: usize, change: impl FnOnce(u8) -> u8) {
        let mut bytes = self.fingerprints.load(Acquire).to_le_bytes();
        bytes[index] = change(bytes[index]);
        self.fingerprints.store(u64::from_le_bytes(bytes), Release);
    }
}
