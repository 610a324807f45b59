//! A result, as memory keeps it and concurrent callers share it.

mod expiry;
mod offer;
mod packed;
mod repr;

use std::any::TypeId;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::LazyLock;
use std::time::Duration;

use foldhash::fast::RandomState;
use smallvec::SmallVec;

pub(crate) use self::expiry::Expiry;
pub(crate) use self::offer::{Offer, Typed};
pub(crate) use self::packed::Entry;
pub use self::repr::{Copier, ValueRepr};
pub(crate) use self::repr::{Encoded, Encoder};
use crate::clock::CacheTime;
use crate::cluster::TagList;
use crate::declared::Warning;
use crate::declared::{Function, Site};
use crate::key::Words;
use crate::memory::{Quota, Resident, Usage};
use crate::validity::{Checks, Proof, Stamp, Tagged};
use crate::value::Variant;

/// How many values that cannot be weighed a function keeps in memory, unless it has a `capacity`.
const UNWEIGHED_CAPACITY: usize = 1000;

/// Room for a cluster and a few short arguments.
pub(crate) type Key = SmallVec<[u8; 40]>;

/// Addresses an entry in memory. It is seeded, and a hit compares the function and the key too.
///
/// For one key, no two instances have the same hash unless 64 bits of their `TypeId`s are the same. So an
/// entry need not keep its instance.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(crate) fn hash(instance: TypeId, key: Words<'_>) -> u64 {
    static SEEDS: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    let (mut hasher, mut bits) = (SEEDS.build_hasher(), Bits(0));
    key.hash_into(&mut hasher);
    instance.hash(&mut bits);
    hasher.finish() ^ bits.0
}

/// Takes the bits of a value that is a hash already.
struct Bits(u64);

impl Hasher for Bits {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = self.0.rotate_left(8) ^ u64::from(byte);
        }
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// Which entry a call is about.
pub(crate) struct EntryId {
    pub site: Site,
    pub key: Key,
    pub hash: u64,
}

/// A `SmallVec`'s own `clone` copies a byte at a time.
impl Clone for EntryId {
    fn clone(&self) -> Self {
        let key = Key::from_slice(&self.key);
        Self { key, ..*self }
    }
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

    /// `id` tells this load's result from others.
    pub fn draft(
        &self,
        id: u32,
        proof: Proof,
        expiry: Expiry,
        variant: Variant,
        strict: bool,
    ) -> Draft {
        let header = Header {
            function: self.site.function,
            hash: self.hash,
            id,
            checks: proof.checks,
            expiry,
            variant,
            strict,
            heap: 0,
            is_weighed: true,
            usage: Usage::default(),
        };
        Draft {
            header,
            key: Key::from_slice(&self.key),
            tags: proof.tags,
        }
    }
}

/// An entry that a call may return.
#[derive(Clone)]
pub(crate) struct Hit {
    pub entry: Entry,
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

/// The part of an entry that has a fixed size.
pub(crate) struct Header {
    pub function: &'static Function,
    pub hash: u64,
    /// Random, and the same in every tier: tells one load's result from the next.
    pub id: u32,
    checks: Checks,
    pub expiry: Expiry,
    pub variant: Variant,
    /// It is, or was built from, an entry of a strict cluster.
    pub strict: bool,
    /// What the payload holds on the heap.
    heap: u32,
    /// False if nothing could weigh the payload, so that `heap` says nothing.
    is_weighed: bool,
    pub usage: Usage,
}

/// An entry that lacks only its payload.
pub(crate) struct Draft {
    pub header: Header,
    key: Key,
    tags: TagList,
}

impl Draft {
    /// For a payload that holds so many bytes on the heap, if that is known.
    pub fn holding(mut self, heap: Option<usize>) -> Self {
        self.header.heap = heap.unwrap_or(0).try_into().unwrap_or(u32::MAX);
        self.header.is_weighed = heap.is_some();
        self
    }
}

impl Deref for Draft {
    type Target = Header;

    fn deref(&self) -> &Header {
        &self.header
    }
}

impl Tagged for Draft {
    fn tags(&self) -> TagList {
        self.tags.clone()
    }

    fn checks(&self) -> &Checks {
        &self.header.checks
    }
}

impl Header {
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

impl Entry {
    /// The payload is the value, its [`Encoded`] bytes, or `()`.
    pub fn new<P: Send + Sync + 'static>(draft: Draft, payload: P) -> Self {
        Self::pack(draft.header, &draft.key, payload, draft.tags.as_text())
    }

    /// Whether an entry that was found by its hash is the one that was asked for.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_for(&self, function: &Function, key: Words<'_>) -> bool {
        std::ptr::eq(self.header.function, function) && key.equals(self.key())
    }

    /// For another form of the same result.
    pub fn duplicate(&self) -> Draft {
        self.expiring(self.header.expiry.clone())
    }

    /// For the same result with another expiry.
    pub fn expiring(&self, expiry: Expiry) -> Draft {
        let (old, Proof { tags, checks }) = (&self.header, self.proof());
        let header = Header {
            checks,
            expiry,
            usage: Usage::default(),
            ..*old
        };
        let key = Key::from_slice(self.key());
        Draft { header, key, tags }
    }
}

impl Tagged for Entry {
    fn tags(&self) -> TagList {
        TagList::from_text(self.tags_text())
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn checks(&self) -> &Checks {
        &self.header.checks
    }
}

impl Resident for Entry {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hash(&self) -> u64 {
        self.header.hash
    }

    fn weight(&self) -> usize {
        /// The allocator's share of an allocation.
        const OVERHEAD: usize = 16;
        self.allocation().size() + OVERHEAD + self.header.heap as usize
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
