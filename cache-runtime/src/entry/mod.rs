//! A result, as memory keeps it and concurrent callers share it.

mod expiry;
mod repr;

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use foldhash::fast::RandomState;
use smallbox::{SmallBox, smallbox};
use smallvec::SmallVec;

pub(crate) use self::expiry::Expiry;
pub use self::repr::{Copier, ValueRepr};
pub(crate) use self::repr::{Encoded, Encoder};
use crate::clock::CacheTime;
use crate::declared::Warning;
use crate::declared::{Function, Site};
use crate::key::Words;
use crate::memory::{Quota, Resident, Usage};
use crate::validity::{Proof, Stamp};
use crate::value::Variant;

/// How many values that cannot be weighed a function keeps in memory, unless it has a `capacity`.
const UNWEIGHED_CAPACITY: usize = 1000;

/// Room for a cluster and a few short arguments.
pub(crate) type Key = SmallVec<[u8; 40]>;

/// Addresses an entry in memory. It is seeded, and a hit compares the key too.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn hash(instance: TypeId, key: Words<'_>) -> u64 {
    static SEEDS: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    let mut hasher = SEEDS.build_hasher();
    key.hash_into(&mut hasher);
    instance.hash(&mut hasher);
    hasher.finish()
}

/// Which entry a call is about.
#[derive(Clone)]
pub(crate) struct EntryId {
    pub site: Site,
    pub key: Key,
    pub hash: u64,
}

impl EntryId {
    pub fn new(site: Site, key: &[u8]) -> Self {
        let (key, hash) = (Key::from_slice(key), hash(site.instance, Words::of(key)));
        Self { site, key, hash }
    }

    /// Whether both are the same entry, and do not merely have one hash.
    pub fn is(&self, other: &Self) -> bool {
        self.site.instance == other.site.instance && self.key == other.key
    }

    pub fn header(&self, proof: Proof, expiry: Expiry, variant: Variant, strict: bool) -> Header {
        Header {
            function: self.site.function,
            instance: self.site.instance,
            key: self.key.clone(),
            hash: self.hash,
            id: crate::random::id() as u32,
            proof,
            expiry,
            variant,
            strict,
            heap: 0,
            is_weighed: true,
            usage: Usage::default(),
        }
    }
}

/// An entry that a call may return.
#[derive(Clone)]
pub(crate) struct Hit {
    pub entry: Arc<Entry>,
    /// When it was last known to be valid.
    pub stamp: Stamp,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Memory,
    Store,
    /// Another caller's load, in this process.
    Singleflight,
}

impl Hit {
    /// Whether this is the result of a later load than `old`.
    pub fn succeeds(&self, old: &Self) -> bool {
        let (new, old) = (&self.entry.header, &old.entry.header);
        new.id != old.id && new.expiry.born > old.expiry.born
    }
}

pub(crate) struct Header {
    pub function: &'static Function,
    pub instance: TypeId,
    pub key: Key,
    pub hash: u64,
    /// Random, and the same in every tier: tells one load's result from the next.
    pub id: u32,
    pub proof: Proof,
    pub expiry: Expiry,
    pub variant: Variant,
    /// It is, or was built from, an entry of a strict cluster.
    pub strict: bool,
    /// What the payload holds on the heap.
    pub heap: u32,
    /// False if nothing could weigh the payload, so that `heap` says nothing.
    pub is_weighed: bool,
    pub usage: Usage,
}

impl Header {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_for(&self, instance: TypeId, key: Words<'_>) -> bool {
        self.instance == instance && key.equals(&self.key)
    }

    pub fn holding(self, heap: usize) -> Self {
        Self {
            heap: heap.try_into().unwrap_or(u32::MAX),
            ..self
        }
    }

    /// For another form of the same result.
    pub fn duplicate(&self) -> Self {
        self.expiring(self.expiry.expires)
    }

    /// For the same result, but expiring at `expires`.
    pub fn expiring(&self, expires: CacheTime) -> Self {
        let Expiry {
            born,
            is_provisional,
            ..
        } = self.expiry;
        let load_time = self.expiry.load_time();
        Self {
            key: self.key.clone(),
            proof: Proof::new(self.proof.tags.clone(), self.proof.stamp()),
            expiry: Expiry::new(self.function, born, expires, load_time, is_provisional),
            usage: Usage::default(),
            ..*self
        }
    }

    /// Any call may be answered with the entry until this time, which `stale` extends.
    pub fn serve_until(&self) -> CacheTime {
        self.expiry_after(self.function.stale)
    }

    /// A call whose body fails may be answered with the entry until this time.
    pub fn serve_on_error_until(&self) -> CacheTime {
        self.expiry_after(self.function.stale.max(self.function.stale_if_error))
    }

    /// No call may be answered with the entry after this time. Where no other option keeps an expired
    /// value, `soft_timeout` keeps it for as long again as it lived.
    pub fn keep_until(&self) -> CacheTime {
        match self.function.soft_timeout {
            Some(_) if self.function.stale_if_error.is_zero() => {
                let lifetime = self.expiry.expires - self.expiry.born;
                self.expiry_after(self.function.stale + lifetime)
            }
            _ => self.serve_on_error_until(),
        }
    }

    fn expiry_after(&self, grace: Duration) -> CacheTime {
        match self.strict || self.expiry.is_provisional {
            true => self.expiry.expires,
            false => self.expiry.expires + grace,
        }
    }
}

pub(crate) struct Entry {
    pub header: Header,
    /// The value, its [`Encoded`] bytes, or nothing. A value as large as a
    /// `String` needs no allocation of its own.
    payload: SmallBox<dyn Any + Send + Sync, [usize; 3]>,
}

impl Entry {
    pub fn new<P: Any + Send + Sync>(header: Header, payload: P) -> Arc<Self> {
        Arc::new(Self {
            header,
            payload: smallbox!(payload),
        })
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn payload(&self) -> &dyn Any {
        &*self.payload
    }
}

impl Resident for Entry {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hash(&self) -> u64 {
        self.header.hash
    }

    fn weight(&self) -> usize {
        /// The allocator's share of an allocation, and as much again for the counts of the `Arc`.
        const OVERHEAD: usize = 16;
        let Header {
            key, proof, heap, ..
        } = &self.header;
        let apart = |is_apart: bool, size: usize| usize::from(is_apart) * (size + OVERHEAD);
        let tags = proof.tags.as_text().len();
        (size_of::<Self>() + 2 * OVERHEAD + *heap as usize)
            + apart(key.spilled(), key.len())
            + apart(tags > size_of_val(&proof.tags), tags)
            + apart(self.payload.is_heap(), size_of_val(self.payload()))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn usage(&self) -> &Usage {
        &self.header.usage
    }

    fn quota(&self) -> Option<Quota> {
        let function = self.header.function;
        let by_default = (!self.header.is_weighed).then_some(UNWEIGHED_CAPACITY);
        Some(Quota {
            group: std::ptr::from_ref(function).addr(),
            limit: function.capacity.or(by_default)?,
        })
    }

    fn on_quota_reached(&self) {
        if self.header.function.capacity.is_none() {
            self.header.function.warn(Warning::UnweighedValues);
        }
    }
}
