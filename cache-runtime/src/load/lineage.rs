//! What a result was built from, gathered while its body runs.

use foldhash::HashSet;
use parking_lot::{Mutex, MutexGuard};

use super::call::Call;
use super::entry::{Header, Key};
use crate::cluster::TagSet;
use crate::declared::Function;
use crate::observe::Warning;
use crate::validity::Stamp;
use crate::{Cache, Targets};

pub(crate) struct Lineage {
    sources: Mutex<Sources>,
    function: &'static Function,
    /// Absent if the result is not to be cached anyway.
    cache: Option<Cache>,
    /// The body runs only to be compared with a hit.
    pub is_sample: bool,
}

pub(crate) struct Sources {
    pub tags: TagSet,
    pub strict: bool,
    /// The earliest at which any part was known to be valid.
    pub stamp: Stamp,
    /// The earliest at which any part expires.
    pub expires: u64,
    /// Some part was loaded in the backstop's window.
    pub is_provisional: bool,
    /// Some part may have seen writes that are not committed, so no other caller may get the result.
    pub is_private: bool,
    /// The keys under which a background reload is to be stored.
    pub expected_keys: Option<HashSet<Key>>,
    /// The background reload computed another key, so its result may be another caller's.
    pub has_other_key: bool,
}

impl Lineage {
    /// `stamp` was taken before the body began.
    pub fn new(call: &Call, stamp: Stamp, is_sample: bool) -> Self {
        let targets = &call.targets;
        let (tags, strict) = (targets.tags.clone(), !targets.strict.is_empty());
        let sources = Mutex::new(Sources {
            tags,
            strict,
            stamp,
            expires: u64::MAX,
            is_provisional: false,
            is_private: call.sees_uncommitted,
            expected_keys: None,
            has_other_key: false,
        });
        Self {
            sources,
            function: call.site.function,
            cache: call.is_cached.then(|| call.cache.clone()),
            is_sample,
        }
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
    pub fn add_entry(&self, header: &Header, stamp: Stamp) {
        let mut sources = self.sources();
        sources.tags.extend_from_list(&header.proof.tags);
        sources.is_provisional |= header.life.is_provisional;
        sources.inherit(header.strict, stamp, header.life.expires);
    }

    /// An inner call ran its body and kept nothing.
    pub fn add_lineage(&self, inner: &Self) {
        let (mut sources, inner) = (self.sources(), inner.sources());
        sources.tags.extend(&inner.tags);
        sources.has_other_key |= inner.has_other_key;
        sources.is_provisional |= inner.is_provisional;
        sources.is_private |= inner.is_private;
        sources.inherit(inner.strict, inner.stamp, inner.expires);
    }
}

impl Sources {
    fn inherit(&mut self, strict: bool, stamp: Stamp, expires: u64) {
        self.strict |= strict;
        self.stamp = self.stamp.earlier(stamp);
        self.expires = self.expires.min(expires);
    }
}
