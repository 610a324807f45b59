//! The map from a hash to its entry: any number of readers without a lock, and one writer at a time.
//!
//! A bucket is one cache line: seven pointers, and a word with a byte of each one's hash. The word's
//! last byte counts the entries that found the bucket full and went on to the next. So a search
//! mostly reads one line and then the entry, and a removal leaves nothing behind.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::Resident;
use super::slot::{Readers, Reading, Retired, Seen, Slot};

/// A shard is rebuilt in one go, so its share of the capacity bounds the longest pause.
const SHARD_BYTES: usize = 8 << 20;
const MAX_SHARDS: usize = 1024;

const LANES: usize = 7;
/// A shard doubles before its buckets hold more entries than this, on average.
const MAX_LOAD: usize = 5;
const EMPTY: u8 = 0;

#[derive(Default)]
#[repr(align(64))]
struct Bucket<S> {
    marks: AtomicU64,
    slots: [S; LANES],
}

/// A power of two of them.
struct Buckets<E>(Box<[Bucket<Slot<E>>]>);

pub(super) struct Table<E> {
    shards: Box<[Slot<Buckets<E>>]>,
    readers: Readers,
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
    lane: usize,
}

/// The lowest bits of a hash pick the bucket, and the highest are its mark.
#[cfg_attr(not(debug_assertions), inline(always))]
fn mark(hash: u64) -> u8 {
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

    /// Values that were removed meanwhile may be dropped when it ends, so it must outlast any lock.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn enter(&self) -> Reading<'_> {
        self.readers.enter()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get<'a>(&'a self, hash: u64, reading: &'a Reading<'_>) -> Option<Seen<'a, E>> {
        let buckets = self.shards[self.shard(hash)].load(reading)?.get();
        Some(buckets.find(hash, reading)?.entry)
    }

    /// Replaces any entry of the same hash.
    pub fn put(&self, entry: Arc<E>, reading: &Reading<'_>, changes: &mut Changes) {
        let shard = self.shard(entry.hash());
        let buckets = self.shards[shard].load(reading).map(|seen| seen.get());
        let old = buckets.map_or(&[][..], |buckets| &buckets.0);
        if let Some(buckets) = buckets {
            if let Some(Found { index, lane, .. }) = buckets.find(entry.hash(), reading) {
                return old[index].slots[lane].replace(Some(entry), &mut changes.retired);
            }
            if changes.lengths[shard] < old.len() * MAX_LOAD {
                changes.lengths[shard] += 1;
                return buckets.add(entry, &mut changes.retired);
            }
        }
        let length = (old.len() * 2).max(1);
        let larger = Buckets((0..length).map(|_| Bucket::default()).collect());
        let slots = old.iter().flat_map(|bucket| &bucket.slots);
        let entries = slots.filter_map(|slot| Some(Arc::clone(&*slot.load(reading)?)));
        for entry in entries.chain([entry]) {
            larger.add(entry, &mut changes.retired);
        }
        changes.lengths[shard] += 1;
        changes.retired_bytes += size_of_val(old);
        self.shards[shard].replace(Some(Arc::new(larger)), &mut changes.retired);
    }

    pub fn remove<'a>(
        &'a self,
        hash: u64,
        reading: &'a Reading<'_>,
        changes: &mut Changes,
    ) -> Option<&'a E> {
        let shard = self.shard(hash);
        let buckets = self.shards[shard].load(reading)?.get();
        let Found { entry, index, lane } = buckets.find(hash, reading)?;
        buckets.0[index].change_byte(lane, |_| EMPTY);
        buckets.0[index].slots[lane].replace(None, &mut changes.retired);
        for passed in buckets.path(hash).take_while(|&passed| passed != index) {
            // A count that has reached its limit is no longer known, and stays.
            buckets.0[passed].change_byte(LANES, |count| count - u8::from(count < u8::MAX));
        }
        changes.lengths[shard] -= 1;
        Some(entry.get())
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
            let marks = bucket.marks.load(Acquire);
            // The top bit of each byte that equals the mark, and now and then of another.
            let differences = marks ^ (ONES * u64::from(mark(hash)));
            let mut candidates = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
            while candidates != 0 {
                let lane = candidates.trailing_zeros() as usize / 8;
                let entry = bucket.slots[lane].load(reading);
                if let Some(entry) = entry.filter(|entry| entry.hash() == hash) {
                    return Some(Found { entry, index, lane });
                }
                candidates &= candidates - 1;
            }
            if marks.to_le_bytes()[LANES] == 0 {
                break;
            }
        }
        None
    }

    /// There is room, and no entry of its hash.
    fn add(&self, entry: Arc<E>, retired: &mut Retired) {
        let hash = entry.hash();
        for bucket in self.path(hash).map(|index| &self.0[index]) {
            let marks = bucket.marks.load(Acquire).to_le_bytes();
            if let Some(lane) = marks[..LANES].iter().position(|&mark| mark == EMPTY) {
                bucket.slots[lane].replace(Some(entry), retired);
                return bucket.change_byte(lane, |_| mark(hash));
            }
            bucket.change_byte(LANES, |count| count.saturating_add(1));
        }
    }
}

impl<S> Bucket<S> {
    fn change_byte(&self, index: usize, change: impl FnOnce(u8) -> u8) {
        let mut bytes = self.marks.load(Acquire).to_le_bytes();
        bytes[index] = change(bytes[index]);
        self.marks.store(u64::from_le_bytes(bytes), Release);
    }
}
