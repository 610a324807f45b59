//! Looking for a valid entry, and failing that, for the right to load one.

use std::sync::Arc;
use std::time::Duration;

use super::call::{Call, Hit, Source};
use super::entry::Entry;
use super::fill::{Load, MAX_TTL};
use super::flight::Admission;
use super::form::Encoded;
use crate::clock::nanos;
use crate::key::Words;
use crate::observe::Event;
use crate::validity::{Stamp, Verdict};

pub(crate) enum Step {
    Hit(Hit),
    Load(Load),
    /// Only with `overload = fail`.
    Refused,
}

impl Call {
    /// Boxed as a trait object, so that it is compiled here and not in each user's crate.
    pub(crate) fn search(&mut self) -> futures_util::future::BoxFuture<'_, Step> {
        Box::pin(async move {
            let step = self.next_step().await;
            match step {
                Step::Refused => self.count(Event::Refused),
                Step::Load(_) if self.is_cached => self.count(Event::Miss),
                _ => {}
            }
            step
        })
    }

    async fn next_step(&mut self) -> Step {
        if !self.is_cached {
            return Step::Load(self.load_at(Stamp::NONE));
        }
        if self.turn.is_none()
            && let Some(hit) = self.find().await
        {
            return Step::Hit(hit);
        }
        // Here and below, boxing what a hit does not need keeps its future within the allocator's
        // quick sizes.
        let miss = Box::pin(async {
            match self.queue().await {
                Some(step) => step,
                None => self.begin().await.map_or(Step::Refused, Step::Load),
            }
        });
        miss.await
    }

    /// Waits until nobody else is loading the key. `None` means that this call is to load it.
    pub(super) async fn queue(&mut self) -> Option<Step> {
        if self.turn.is_none() {
            let core = self.core();
            match core.flights.enter(self, |hit| self.revalidate(hit)).await {
                Admission::Turn(turn) => self.turn = Some(turn),
                Admission::Shared(hit) => return Some(Step::Hit(hit)),
                Admission::Refused => return Some(Step::Refused),
            }
            // The previous turn may have filled it since.
            if let Some(hit) = self.recall().await {
                return Some(Step::Hit(hit));
            }
        }
        #[cfg(feature = "redis")]
        return self.wait_for_lock().await;
        #[cfg(not(feature = "redis"))]
        None
    }

    /// An entry from memory or Redis, without waiting for any loader.
    pub(crate) async fn find(&mut self) -> Option<Hit> {
        let hit = self.recall().await;
        #[cfg(feature = "redis")]
        if hit.is_none() {
            return self.fetch().await;
        }
        hit
    }

    pub(crate) async fn recall(&mut self) -> Option<Hit> {
        let is_ours = |entry: &Arc<Entry>| {
            entry
                .header
                .is_for(self.site.instance, Words::of(&self.key))
        };
        let entry = self
            .core()
            .memory
            .read(self.hash, |entry| is_ours(entry).then(|| entry.clone()))?;
        self.admit(entry, Source::Memory).await
    }

    /// Makes a hit of an entry that is valid and young enough. One that only `stale_if_error` could
    /// use becomes the spare.
    pub(crate) async fn admit(&mut self, entry: Arc<Entry>, source: Source) -> Option<Hit> {
        if self.core().clock.has_passed(entry.header.keep_until()) {
            return None;
        }
        let stamp = self.validate(&entry).await?;
        self.admit_valid(Hit {
            entry,
            stamp,
            source,
        })
    }

    pub(crate) fn admit_valid(&mut self, hit: Hit) -> Option<Hit> {
        if self.is_writing(&hit.entry.header) {
            return None;
        }
        if !self.core().clock.has_passed(hit.entry.header.serve_until()) {
            return Some(hit);
        }
        self.spare = Some(hit);
        None
    }

    /// Shortens the life of a hit from Redis to this process's `ttl`, since the process that stored
    /// it may have had a longer one. `None` if the hit is then too old to serve.
    pub(super) fn limit_life(&mut self, hit: &mut Hit, ttl: Duration) -> Option<()> {
        let header = &hit.entry.header;
        let expires = header.life.born + nanos(ttl.min(MAX_TTL));
        if expires < header.life.expires
            && let Some(Encoded(bytes)) = hit.entry.payload().downcast_ref()
        {
            hit.entry = Entry::new(header.expiring(expires), Encoded(bytes.clone()));
            if self.admit_valid(hit.clone()).is_none() {
                self.pass_over();
                return None;
            }
        }
        Some(())
    }

    async fn validate(&mut self, entry: &Entry) -> Option<Stamp> {
        let (is_leased, verdict) = self.core().view.ask(&entry.header.proof);
        match verdict {
            Verdict::Valid(stamp) if is_leased => Some(stamp),
            Verdict::Evicted => None,
            Verdict::Valid(stamp) if let Some(lasted) = self.core().simulated_outage() => {
                (!entry.header.strict && lasted < self.site.function.offline).then_some(stamp)
            }
            #[cfg(feature = "redis")]
            _ => Box::pin(self.validate_in_redis(entry, verdict)).await,
            #[cfg(not(feature = "redis"))]
            _ => None,
        }
    }

    fn revalidate(&self, hit: &Hit) -> Option<Hit> {
        let (true, Verdict::Valid(stamp)) = self.core().view.ask(&hit.entry.header.proof) else {
            return None;
        };
        let is_fresh = self.core().clock.now() < hit.entry.header.life.expires;
        is_fresh.then(|| Hit {
            stamp,
            ..hit.clone()
        })
    }
}
