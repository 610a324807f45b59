//! `replicas = N`: copies of one entry, in slots spread evenly over a cluster.
//!
//! A copy is a whole record, judged by the same rule as the first, so an eviction ends them all.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::backend::Address;
use crate::redis::connection::{SLOTS, slot};

impl Address {
    /// Copy `index` of `count`, where 0 is the entry itself. The slots are cut into `count` ranges, as
    /// a new cluster's nodes divide them, and each copy is in another.
    pub(super) fn replica(&self, index: usize, count: usize) -> Self {
        let range = |hash: u64| {
            let tag = format!("{hash:016x}");
            usize::from(slot(tag.as_bytes())) * count / usize::from(SLOTS)
        };
        let wanted = (range(self.hash) + index) % count;
        let (mut hash, mut tries) = (self.hash, 0);
        while range(hash) != wanted {
            tries += 1;
            hash = xxh3_64_with_seed(&self.hash.to_le_bytes(), tries);
        }
        let (name, _) = self.key.rsplit_once('{').unwrap_or_default();
        Self {
            key: format!("{name}{{{hash:016x}}}").into(),
            hash,
            ..self.clone()
        }
    }
}
