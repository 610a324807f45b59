//! Reading an entry from memory or the store, and judging whether the call may return it.

use std::time::Duration;

use super::call::Call;
use crate::backend::NoAnswer;
use crate::entry::{Encoded, Entry, Hit, Source};
use crate::key::Words;
use crate::validity::{Stamp, Tagged, Verdict};

impl Call {
    /// A hit from memory or else the store, without waiting for any loader.
    pub(super) async fn read_tiers(&mut self) -> Option<Hit> {
        match self.read_memory().await {
            Some(hit) => Some(hit),
            None => self.read_store().await,
        }
    }

    pub(super) async fn read_memory(&mut self) -> Option<Hit> {
        let (function, key) = (self.function(), Words::of(&self.id.key));
        let if_ours = |entry: &Entry| entry.is_for(function, key).then(|| entry.clone());
        let entry = self.core().memory.read(self.id.hash, if_ours)?;
        let id = entry.header.id;
        if self.shared.seen == Some(id) {
            return None;
        }
        let hit = self.admit(entry).await;
        if hit.is_none() {
            self.shared.note_useless(id);
        }
        hit
    }

    pub(super) async fn read_store(&mut self) -> Option<Hit> {
        let (core, skips_seen) = (&*self.cache.0, self.rejections > 0);
        let hit = self
            .shared
            .fetch(core, &self.id, &self.targets, skips_seen)
            .await?;
        self.admit_valid(hit)
    }

    async fn admit(&mut self, entry: Entry) -> Option<Hit> {
        if self.core().clock.has_passed(entry.header.keep_until()) {
            return None;
        }
        let stamp = self.validate(&entry).await?;
        self.admit_valid(Hit {
            entry,
            stamp,
            source: Source::Memory,
        })
    }

    /// Lets a valid entry through if it is young enough. An expired one is kept at hand for
    /// `stale_if_error` and `soft_timeout`.
    pub(super) fn admit_valid(&mut self, hit: Hit) -> Option<Hit> {
        if self.is_writing(&hit.entry) {
            return None;
        }
        if !self.core().clock.has_passed(hit.entry.header.serve_until()) {
            return Some(hit);
        }
        self.expired = Some(hit);
        None
    }

    /// Shortens the life of a hit from the store to this process's `ttl`, since the process that stored
    /// it may have had a longer one. `None` if the hit is then too old to serve.
    pub(super) fn limit_life(&mut self, hit: &mut Hit, ttl: Duration) -> Option<()> {
        if let Some(expiry) = hit.entry.header.expiry.limited_to(self.function(), ttl)
            && let Some(Encoded(bytes)) = hit.entry.payload()
        {
            hit.entry = Entry::new(hit.entry.expiring(expiry), Encoded(bytes.clone()));
            if self.admit_valid(hit.clone()).is_none() {
                self.pass_over();
                return None;
            }
        }
        Some(())
    }

    /// The stamp up to which an entry is known to be valid, if it may be served.
    async fn validate(&mut self, entry: &Entry) -> Option<Stamp> {
        let (core, header) = (&*self.cache.0, &entry.header);
        let local = match core.view.ask(entry) {
            (true, Verdict::Valid(stamp)) => return Some(stamp),
            (_, Verdict::Evicted) => return None,
            (_, local) => local,
        };
        match (Box::pin(self.shared.validate(core, entry)).await, local) {
            (Ok(Verdict::Valid(head)), _) => Some(head),
            // In an outage the view's word is the best there is. No write concerns an entry without
            // clusters, and for the others `offline` must accept it.
            (Err(NoAnswer), Verdict::Valid(stamp)) if !header.strict => {
                let offline = header.function.offline.unwrap_or(core.settings.offline);
                let has_no_cluster = entry.tags().as_text().is_empty();
                (has_no_cluster || core.coordinator.away_for() < offline).then_some(stamp)
            }
            _ => None,
        }
    }
}
