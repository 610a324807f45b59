//! Keeping clusters uncached in every process while their rows may be changing.

use crate::Cache;
use crate::backend::{Change, Receipt};
use crate::cluster::TagSet;
use crate::validity::Pending;

/// A hold begins with an eviction and ends with one, so nothing loaded meanwhile outlives it. If the
/// process dies, Redis ends it the same way.
pub(crate) struct Hold {
    cache: Cache,
    holder: u64,
    tags: TagSet,
    pending: Pending,
}

impl Hold {
    pub fn new(cache: &Cache) -> Self {
        let pending = Pending::new(&cache.0.view);
        Self {
            cache: cache.clone(),
            holder: crate::random::id(),
            tags: TagSet::default(),
            pending,
        }
    }

    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn add(&mut self, tags: &TagSet) -> Receipt {
        self.tags.extend(tags);
        self.pending.add(tags);
        self.cache.0.submit(Change::Hold(self.holder, tags))
    }

    /// Dropping the hold does the same, with nothing to wait on.
    pub fn release(mut self) -> Receipt {
        self.submit_release()
    }

    /// Leaves the hold in Redis, where it runs out by itself.
    pub fn abandon(mut self) {
        self.tags = TagSet::default();
    }

    fn submit_release(&mut self) -> Receipt {
        self.cache.0.submit(Change::Release(
            self.holder,
            &std::mem::take(&mut self.tags),
        ))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.submit_release();
    }
}
