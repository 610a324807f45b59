//! What a function's recent reads of the store have found, which decides how the next one is made.
//!
//! These are only guesses: a wrong one costs time. Once a guess has settled, reads no longer write to it.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

/// A read that also locks costs the store more than a plain one, but far less than a second round trip.
const MAX_HIT_RATE: u8 = 200;
/// For how many reads after an old entry the next is expected to be old too.
const OLD_READS: u8 = 64;

#[derive(Debug, Default)]
pub(crate) struct Habits {
    /// A moving average, in 255ths.
    hit_rate: AtomicU8,
    reads_since_old: AtomicU8,
    largest: AtomicUsize,
}

impl Habits {
    /// Records whether a call's first read found an entry that it could use.
    pub fn note_read(&self, is_hit: bool) {
        let step = |rate: u8| match is_hit {
            true => rate + (u8::MAX - rate).div_ceil(8),
            false => rate - rate.div_ceil(8),
        };
        let changed = |rate| Some(step(rate)).filter(|&next| next != rate);
        let _ = self.hit_rate.fetch_update(Relaxed, Relaxed, changed);
        let counted = |reads| (reads < OLD_READS).then(|| reads + 1);
        let _ = self.reads_since_old.fetch_update(Relaxed, Relaxed, counted);
    }

    pub fn is_miss_likely(&self) -> bool {
        self.hit_rate.load(Relaxed) < MAX_HIT_RATE
    }

    /// Records an entry that was older than the marks which this process has.
    pub fn note_old_entry(&self) {
        self.reads_since_old.store(0, Relaxed);
    }

    pub fn is_old_entry_likely(&self) -> bool {
        self.reads_since_old.load(Relaxed) < OLD_READS
    }

    /// Records the size of a record that was read or stored.
    pub fn note_size(&self, size: usize) {
        if size > self.largest() {
            self.largest.fetch_max(size, Relaxed);
        }
    }

    /// Makes the size of the records unknown again, unless one has been larger than `limit`.
    pub fn forget_sizes_up_to(&self, limit: usize) {
        let forgotten = |largest| (largest <= limit).then_some(0);
        let _ = self.largest.fetch_update(Relaxed, Relaxed, forgotten);
    }

    /// The size of the largest record so far, or 0 before the first.
    pub fn largest(&self) -> usize {
        self.largest.load(Relaxed)
    }
}
