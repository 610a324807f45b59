//! A note, kept outside the process, that a write is under way.

use crate::Cache;
use crate::cluster::TagSet;

/// If the process dies, it becomes an eviction. Drop it only after submitting the real one.
pub(crate) struct Intent {
    cache: Cache,
    id: u64,
    /// Whether the write's outcome is known. If not, the intent is left to become an eviction too.
    pub is_settled: bool,
}

impl Intent {
    /// Returns once the intent has left the process. A cache that no other process shares has none.
    pub async fn place(cache: &Cache, tags: &TagSet) -> Option<Self> {
        let (id, is_sent) = cache.0.coordinator.place_intent(tags)?;
        let intent = Self {
            cache: cache.clone(),
            id,
            is_settled: true,
        };
        is_sent.hear().await;
        Some(intent)
    }
}

impl Drop for Intent {
    fn drop(&mut self) {
        (self.cache.0.coordinator).end_intent(self.id, self.is_settled);
    }
}
