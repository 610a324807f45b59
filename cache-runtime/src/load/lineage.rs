//! What a result was built from, gathered while its body runs.

use parking_lot::{Mutex, MutexGuard};

use super::entry::Header;
use crate::Targets;
use crate::cluster::TagSet;
use crate::validity::Stamp;

pub(crate) struct Lineage {
    sources: Mutex<Sources>,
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
}

impl Lineage {
    /// `stamp` was taken before the body began.
    pub fn new(targets: &Targets, stamp: Stamp, is_sample: bool) -> Self {
        let (tags, strict) = (targets.tags.clone(), !targets.strict.is_empty());
        let sources = Mutex::new(Sources {
            tags,
            strict,
            stamp,
            expires: u64::MAX,
        });
        Self { sources, is_sample }
    }

    pub fn sources(&self) -> MutexGuard<'_, Sources> {
        self.sources.lock()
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
        sources.inherit(header.strict, stamp, header.life.expires);
    }

    /// An inner call ran its body and kept nothing.
    pub fn add_lineage(&self, inner: &Self) {
        let (mut sources, inner) = (self.sources(), inner.sources());
        sources.tags.extend(&inner.tags);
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
