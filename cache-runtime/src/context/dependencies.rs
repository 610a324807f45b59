//! What a result was built from, gathered while its body runs.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::{Mutex, MutexGuard};

use crate::clock::CacheTime;
use crate::cluster::TagSet;
use crate::declared::Function;
use crate::declared::Warning;
use crate::entry::{Entry, Key};
use crate::validity::{Stamp, Tagged};
use crate::{Cache, Targets};

pub(crate) struct Dependencies {
    sources: Mutex<Sources>,
    pub function: &'static Function,
    /// The hash of the entry that is being loaded, if other callers may wait for it.
    pub hash: Option<u64>,
    /// The load whose body made this call.
    pub outer: Option<Arc<Self>>,
    /// Absent if the result is not to be cached anyway.
    cache: Option<Cache>,
    /// The body runs only to be compared with a hit.
    pub is_sample: bool,
}

pub(crate) struct Sources {
    pub tags: TagSet,
    pub strict: bool,
    /// The earliest at which any part was known to be valid. Without one, the result cannot be cached:
    /// some part was not cached itself, or is of another history of evictions.
    pub stamp: Option<Stamp>,
    /// Nothing that the body uses was read before this time.
    pub reads_since: CacheTime,
    /// The earliest at which any part expires.
    pub expires: CacheTime,
    /// Some part was loaded in the backstop's window.
    pub is_provisional: bool,
    /// Some part may have seen writes that are not committed, so no other caller may get the result.
    pub is_private: bool,
    /// The keys under which a background reload is to be stored.
    pub expected_keys: Option<HashSet<Key>>,
    /// The background reload computed another key, so its result may be another caller's.
    pub has_other_key: bool,
}

impl Dependencies {
    pub fn new(
        function: &'static Function,
        cache: Option<Cache>,
        sources: Sources,
        is_sample: bool,
        hash: Option<u64>,
        outer: Option<Arc<Self>>,
    ) -> Self {
        Self {
            sources: Mutex::new(sources),
            function,
            cache,
            is_sample,
            hash,
            outer,
        }
    }

    /// An empty record for a part of the same body, which begins where this one did.
    pub fn branch(&self) -> Self {
        let own = self.sources();
        let sources = Sources::new(&Targets::new(), own.stamp, own.reads_since, own.is_private);
        let (cache, outer) = (self.cache.clone(), self.outer.clone());
        Self::new(
            self.function,
            cache,
            sources,
            self.is_sample,
            self.hash,
            outer,
        )
    }

    /// Warns if an inner call's cache has another history of evictions, which leaves the outer
    /// result without a position.
    pub fn check_cache(&self, inner: &Cache) {
        let is_related = |own: &Cache| {
            let (a, b) = (&own.0, &inner.0);
            own.is(inner)
                || (a.is_shared() && b.is_shared() && a.settings.namespace == b.settings.namespace)
        };
        if !self.cache.as_ref().is_none_or(is_related) {
            self.function.warn(Warning::OtherCache);
        }
    }

    pub fn sources(&self) -> MutexGuard<'_, Sources> {
        self.sources.lock()
    }

    pub fn confirm_key(&self, key: Option<&[u8]>) {
        let mut sources = self.sources();
        let expected = sources.expected_keys.as_ref();
        if expected.is_some_and(|keys| !key.is_some_and(|key| keys.contains(key))) {
            sources.has_other_key = true;
            self.function.warn(Warning::OtherKeyInBackground);
        }
    }

    pub fn add(&self, targets: &Targets) {
        let mut sources = self.sources();
        sources.tags.extend(&targets.tags);
        sources.strict |= !targets.strict.is_empty();
    }

    /// An inner call returned an entry that was valid at `stamp`.
    pub fn add_entry(&self, entry: &Entry, stamp: Stamp) {
        let header = &entry.header;
        let mut sources = self.sources();
        sources.tags.extend_from_list(&entry.tags());
        sources.is_provisional |= header.expiry.is_provisional;
        sources.inherit(header.strict, Some(stamp), header.expiry.expires);
    }

    /// An inner call ran its body and kept nothing.
    pub fn add_uncached(&self, inner: &Self) {
        let (mut sources, inner) = (self.sources(), inner.sources());
        sources.tags.extend(&inner.tags);
        sources.has_other_key |= inner.has_other_key;
        sources.is_provisional |= inner.is_provisional;
        sources.is_private |= inner.is_private;
        sources.inherit(inner.strict, inner.stamp, inner.expires);
    }
}

impl Sources {
    /// `stamp` must have been taken before the body began.
    pub fn new(
        targets: &Targets,
        stamp: Option<Stamp>,
        reads_since: CacheTime,
        is_private: bool,
    ) -> Self {
        Self {
            tags: targets.tags.clone(),
            strict: !targets.strict.is_empty(),
            stamp,
            reads_since,
            expires: CacheTime::NEVER,
            is_provisional: false,
            is_private,
            expected_keys: None,
            has_other_key: false,
        }
    }

    pub fn lower_stamp(&mut self, other: Option<Stamp>) {
        self.stamp = (self.stamp.zip(other)).and_then(|(own, other)| own.earlier(other));
    }

    fn inherit(&mut self, strict: bool, stamp: Option<Stamp>, expires: CacheTime) {
        self.strict |= strict;
        self.lower_stamp(stamp);
        self.expires = self.expires.min(expires);
    }
}
