//! Keys of inputs that have only `Hash`, `Eq` and `Clone`.
//!
//! What such a value hashes cannot be its key, because a hand-written `Hash` may leave out fields that
//! `==` compares. So the process keeps a clone of each value, and gives it a serial number. No number is
//! used twice, so a value that has been forgotten can only miss.

use std::any::Any;
use std::borrow::Borrow;
use std::fmt::{self, Debug, Write};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::RwLock;
use smallvec::SmallVec;

use super::writer::MAX_BYTES;
use super::{CacheKey, KeyWriter};
use crate::fork::PerProcess;

const SHARDS: usize = 32;
/// Each shard has two generations, so the table holds 16 MiB.
const GENERATION_BYTES: usize = (16 << 20) / SHARDS / 2;
/// What a value is charged beyond its own size and the bytes that it hashes.
const OVERHEAD: usize = 128;

/// A type that can be keyed by `==`.
pub trait Comparable: Hash + Eq + ToOwned<Owned: Send + Sync> + 'static {}

impl<T: Hash + Eq + ToOwned<Owned: Send + Sync> + ?Sized + 'static> Comparable for T {}

/// Stands for a value, and for those equal to it, in this process. One that is too large has no number.
pub struct Serial {
    number: Option<u64>,
    /// A hash of its `Debug` text, or 0.
    printed: u64,
}

impl CacheKey for Serial {
    #[inline]
    fn write_key(&self, key: &mut KeyWriter) {
        key.is_local = true;
        match self.number {
            Some(number) => (number, self.printed).write_key(key),
            None => key.abandon(),
        }
    }
}

impl Serial {
    pub(crate) fn of<T: Comparable + ?Sized>(value: &T) -> Self {
        let table = Table::get();
        let mut hasher = Counting(table.hasher.build_hasher(), 0);
        value.hash(&mut hasher);
        let (hash, hashed_bytes) = (hasher.finish(), hasher.1);
        let is_equal = |kept: &dyn Any| {
            (kept.downcast_ref::<T::Owned>()).is_some_and(|kept| kept.borrow() == value)
        };
        let shard = &table.shards[hash as usize % SHARDS];
        let known = shard.read().young.find(hash, is_equal);
        let number = known.or_else(|| {
            let bytes = OVERHEAD + size_of::<T::Owned>() + hashed_bytes;
            (bytes <= MAX_BYTES)
                .then(|| admit(shard, hash, &is_equal, Box::new(value.to_owned()), bytes))
        });
        Self { number, printed: 0 }
    }

    /// Also tells apart values that are `==` and print differently, as `1.0` and `1.00` do, or one
    /// moment in two time zones.
    pub(crate) fn of_printable<T: Comparable + Debug + ?Sized>(value: &T) -> Self {
        let mut serial = Self::of(value);
        if serial.number.is_some() {
            let mut text = Hashed(Table::get().hasher.build_hasher());
            let _ = write!(text, "{value:?}");
            serial.printed = text.0.finish();
        }
        serial
    }
}

type Kept = Box<dyn Any + Send + Sync>;

#[derive(Default)]
struct Table {
    hasher: RandomState,
    shards: [RwLock<Shard>; SHARDS],
}

impl Table {
    fn get() -> &'static Self {
        static TABLE: PerProcess<Table> = PerProcess::new();
        TABLE.get_or_init(Self::default)
    }
}

/// When `young` is full it replaces `old`. A value that is in use moves back to `young` before it is lost.
#[derive(Default)]
#[repr(align(128))]
struct Shard {
    young: Generation,
    old: Generation,
}

#[derive(Default)]
struct Generation {
    by_hash: HashMap<u64, SmallVec<[(Kept, u64); 1]>>,
    bytes: usize,
}

impl Generation {
    #[inline]
    fn find(&self, hash: u64, is_equal: impl Fn(&dyn Any) -> bool) -> Option<u64> {
        let mut candidates = self.by_hash.get(&hash)?.iter();
        candidates.find_map(|(kept, number)| is_equal(&**kept).then_some(*number))
    }
}

/// Puts a value in the young generation, and returns its number.
fn admit(
    shard: &RwLock<Shard>,
    hash: u64,
    is_equal: &dyn Fn(&dyn Any) -> bool,
    value: Kept,
    bytes: usize,
) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    // Declared before the guard, so that users' destructors run after the lock is released.
    let _forgotten;
    let Shard { young, old } = &mut *shard.write();
    if let Some(number) = young.find(hash, is_equal) {
        return number;
    }
    let number = (old.find(hash, is_equal)).unwrap_or_else(|| NEXT.fetch_add(1, Relaxed));
    if young.bytes + bytes > GENERATION_BYTES {
        _forgotten = std::mem::replace(old, std::mem::take(young));
    }
    young.bytes += bytes;
    young.by_hash.entry(hash).or_default().push((value, number));
    number
}

/// Hashes what is written to it.
struct Hashed<H>(H);

impl<H: Hasher> Write for Hashed<H> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}

/// A hasher that also counts its input, as an estimate of the value's size.
struct Counting<H>(H, usize);

impl<H: Hasher> Hasher for Counting<H> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.write(bytes);
        self.1 += bytes.len();
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, PartialEq, Eq)]
    struct Lax(u8, Vec<u8>);

    impl Hash for Lax {
        fn hash<H: Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }

    #[test]
    fn a_number_never_stands_for_two_values_and_the_table_stays_bounded() {
        let mut rng = fastrand::Rng::with_seed(17);
        let mut values = HashMap::default();
        let in_use = Serial::of("in use").number;
        for round in 0..4_000 {
            let value = Lax(rng.u8(..4), vec![rng.u8(..4); rng.usize(..3)]);
            let first = values
                .entry(Serial::of(&value).number)
                .or_insert(value.clone());
            assert!(*first == value);
            Serial::of(&format!("{round:10000}"));
            assert_eq!(Serial::of("in use").number, in_use);
        }
        let bytes = |shard: &RwLock<Shard>| {
            let shard = shard.read();
            shard.young.bytes + shard.old.bytes
        };
        assert!(Table::get().shards.iter().map(bytes).sum::<usize>() <= 16 << 20);
        assert_eq!(Serial::of(&vec![0u8; MAX_BYTES]).number, None);
    }
}
