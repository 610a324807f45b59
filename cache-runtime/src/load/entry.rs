//! A result, as memory keeps it and flights share it.

use std::any::{Any, TypeId};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::function::Function;
use super::life::Life;
use crate::clock::nanos;
use crate::memory::{Resident, Usage};
use crate::validity::Proof;

pub(crate) type Key = SmallVec<[u8; 16]>;

/// Addresses an entry in memory. It is seeded, and a hit compares the key too.
#[inline]
pub(crate) fn hash(instance: TypeId, key: &[u8]) -> u64 {
    static SEED: LazyLock<u64> = LazyLock::new(crate::random::id);

    /// A `TypeId` is a hash already.
    struct Fold(u64);

    impl Hasher for Fold {
        #[inline]
        fn write(&mut self, bytes: &[u8]) {
            self.0 = bytes
                .iter()
                .fold(self.0, |all, &byte| all.rotate_left(8) ^ u64::from(byte));
        }

        #[inline]
        fn write_u64(&mut self, word: u64) {
            self.0 ^= word;
        }

        #[inline]
        fn finish(&self) -> u64 {
            self.0
        }
    }

    let mut seed = Fold(*SEED);
    instance.hash(&mut seed);
    xxh3_64_with_seed(key, seed.finish())
}

/// Which part of an output an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Variant {
    Value,
    Absent,
    Error,
}

pub(crate) struct Header {
    pub function: &'static Function,
    pub instance: TypeId,
    pub key: Key,
    pub hash: u64,
    /// Random, and the same in every tier: tells one load's result from the next.
    pub id: u32,
    pub proof: Proof,
    pub life: Life,
    pub variant: Variant,
    /// It is, or was built from, an entry of a strict cluster.
    pub strict: bool,
    /// What the payload holds on the heap.
    pub heap: u32,
    pub usage: Usage,
}

impl Header {
    #[inline]
    pub fn is_for(&self, instance: TypeId, key: &[u8]) -> bool {
        self.instance == instance && *self.key == *key
    }

    pub fn holding(self, heap: usize) -> Self {
        Self {
            heap: heap.try_into().unwrap_or(u32::MAX),
            ..self
        }
    }

    /// For another form of the same result.
    pub fn duplicate(&self) -> Self {
        let Life { born, expires, .. } = self.life;
        Self {
            key: self.key.clone(),
            proof: Proof::new(self.proof.tags.clone(), self.proof.stamp()),
            life: Life::new(self.function, born, expires, self.life.load_time()),
            usage: Usage::default(),
            ..*self
        }
    }

    /// Until when any call may be answered with it.
    pub fn serve_until(&self) -> u64 {
        self.life.expires
            + if self.strict {
                0
            } else {
                nanos(self.function.stale)
            }
    }

    /// Until when a call whose body failed may be.
    pub fn keep_until(&self) -> u64 {
        let grace = if self.strict {
            0
        } else {
            nanos(self.function.stale_if_error)
        };
        self.serve_until().max(self.life.expires + grace)
    }
}

pub(crate) struct Entry<P: ?Sized = dyn Any + Send + Sync> {
    pub header: Header,
    /// The value, its [`Encoded`](super::form::Encoded) bytes, or nothing.
    pub payload: P,
}

impl Entry {
    pub fn new<P: Any + Send + Sync>(header: Header, payload: P) -> Arc<Self> {
        Arc::new(Entry { header, payload })
    }
}

impl Resident for Entry {
    fn hash(&self) -> u64 {
        self.header.hash
    }

    fn weight(&self) -> usize {
        /// The allocator's share of each allocation, and the counts of the `Arc`.
        const OVERHEAD: usize = 16;
        let Header {
            key, proof, heap, ..
        } = &self.header;
        let key = if key.spilled() {
            key.len() + OVERHEAD
        } else {
            0
        };
        size_of_val(self) + key + proof.tags.as_text().len() + *heap as usize + 3 * OVERHEAD
    }

    fn usage(&self) -> &Usage {
        &self.header.usage
    }
}
