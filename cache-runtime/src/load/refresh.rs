//! An entry handle's `refresh`: the entry is loaded first, and evicted only if that succeeds.
//!
//! The refresh's own eviction comes after its load, and so would end the new entry too. It would also
//! hide any other eviction of the entry during the load. So a handle has one more tag, its *witness*,
//! which no entry carries: every eviction by the handle marks it, and every refresh does so before it
//! loads. If the witness and the entry's clusters are unmarked since the load began, then the result is
//! still current, and takes the position after the refresh's eviction.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::call::Call;
use super::run::Load;
use crate::Tag;
use crate::cluster::TagList;
use crate::context::Refresh;
use crate::evict::transaction::evict_committed;
use crate::validity::{Proof, Verdict};

impl Call {
    /// Evicts the entry that a refresh has just loaded the successor of.
    pub(super) fn evict_refreshed<'a>(
        &'a mut self,
        refresh: Arc<Refresh>,
        load: &'a Load,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            // As under `#[evicts]`, an eviction that fails is retried in the background.
            let is_evicted = evict_committed(&self.cache, &refresh.entry).await.is_ok();
            let proof = {
                let mut sources = load.sources();
                let is_kept = |tag: &&Tag| !refresh.entry.tags.contains(tag);
                let kept = sources.tags.iter().filter(is_kept);
                let tags = kept.chain([&refresh.witness]).cloned().collect();
                (sources.stamp.take()).map(|stamp| Proof::new(TagList::new(&tags), stamp))
            };
            if let Some(proof) = proof.filter(|_| is_evicted)
                && let Ok(Verdict::Valid(stamp)) = self.shared.validate(&self.cache.0, &proof).await
            {
                load.sources().stamp = Some(stamp);
            }
        })
    }
}
