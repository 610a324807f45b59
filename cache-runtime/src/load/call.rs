//! The state of one call that the memory hit could not answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::shared::SharedEntry;
use crate::cache::Core;
use crate::clock::{self, CacheTime, Instant};
use crate::cluster::TagList;
use crate::context::Context;
use crate::declared::{Function, Site, Warning};
use crate::entry::{Entry, EntryId, Header, Hit, Source};
use crate::handle::Handles;
use crate::observe::Event;
use crate::singleflight::Turn;
use crate::validity::Verdict;
use crate::{Cache, KeyWriter, Target, Targets};

pub struct Call {
    pub(crate) id: EntryId,
    pub(crate) cache: Cache,
    pub(crate) context: Context,
    pub(crate) targets: Targets,
    /// False if the call just runs its body.
    pub(crate) is_cached: bool,
    /// The call is in a transaction, or its request has written its clusters.
    pub(crate) sees_uncommitted: bool,
    /// `overload = fail`.
    pub(crate) refuses: bool,
    /// When the call was made.
    pub(crate) made_at: CacheTime,
    /// When it stops waiting for other loaders.
    pub(crate) wait_until: Instant,
    /// Entries that it was given and could not decode.
    pub(crate) rejections: u8,
    /// What to return if the body fails.
    pub(crate) stale_fallback: Option<Hit>,
    pub(crate) turn: Option<Turn>,
    pub(crate) shared: SharedEntry,
}

impl Call {
    pub fn new<T: Target + ?Sized>(
        site: Site,
        cache: Option<&Cache>,
        key: &KeyWriter,
        clusters: &T,
        handles: Handles,
    ) -> Self {
        let targets = Targets::of(clusters);
        let function = site.function;
        let context = Context::current();
        let cache = context.choose(cache).clone();
        if let Some(outer) = &context.dependencies {
            outer.check_cache(&cache);
        }
        let mut is_cached = !context.is_uncached() && !cache.0.is_off.load(Relaxed);
        if is_cached && key.bytes().is_none() {
            function.warn(Warning::KeyTooLarge);
            is_cached = false;
        }
        if is_cached && handles.is_unanswerable() {
            function.warn(Warning::ReadOnConnection);
        }
        let sees_uncommitted =
            handles.sees_uncommitted() || context.is_writing(|| TagList::new(&targets.tags));
        is_cached &= !sees_uncommitted;
        Self {
            id: EntryId::new(site, key.bytes().unwrap_or_default()),
            context,
            targets,
            is_cached,
            sees_uncommitted,
            refuses: false,
            made_at: cache.0.clock.now(),
            wait_until: clock::after(function.wait),
            rejections: 0,
            stale_fallback: None,
            turn: None,
            shared: SharedEntry::new(cache.0.settings.timeout),
            cache,
        }
    }

    /// Takes what only the typed side knows. `shape` is absent for a `local` function.
    pub(crate) fn prepare(&mut self, refuses: bool, shape: Option<&dyn Fn() -> u64>) {
        self.refuses = refuses;
        if self.is_cached {
            let core = &self.cache.0;
            core.coordinator.begin_reading();
            shape.inspect(|shape| self.shared.locate(core, &self.id, shape, &self.targets));
        }
    }

    pub(crate) fn function(&self) -> &'static Function {
        self.id.site.function
    }

    pub(crate) fn core(&self) -> &Core {
        &self.cache.0
    }

    /// Whether the call's request has written any of an entry's clusters, and may not have committed.
    pub(crate) fn is_writing(&self, header: &Header) -> bool {
        self.context.is_writing(|| header.proof.tags.clone())
    }

    pub(crate) fn count(&self, event: Event) {
        self.core().observer.count(self.function(), event);
    }

    /// Takes a hit that has decoded: keeps it in memory if it is new here, and hands it to the waiters.
    pub(crate) fn accept(
        &mut self,
        hit: &mut Hit,
        as_clone: &dyn Fn(&Entry) -> Option<Arc<Entry>>,
    ) {
        if hit.source == Source::Store && self.core().memory.capacity() > 0 {
            hit.entry = as_clone(&hit.entry).unwrap_or_else(|| hit.entry.clone());
            self.core().keep(hit.entry.clone());
        }
        self.release(Some(hit));
    }

    /// Drops a hit that did not decode, so that the next search passes over it.
    pub(crate) fn reject(&mut self, hit: &Hit) {
        self.count(Event::Corrupt);
        self.core().memory.remove(&hit.entry);
        self.pass_over();
    }

    /// Makes the next search pass over the entry that Redis has just given.
    pub(crate) fn pass_over(&mut self) {
        self.rejections += 1;
        if self.rejections == 3 {
            self.is_cached = false;
            self.release(None);
        }
    }

    /// Counts the hit that the call is about to return.
    pub(crate) fn serve(&self, hit: &Hit) {
        let header = &hit.entry.header;
        self.count(match hit.source {
            Source::Memory => Event::MemoryHit,
            Source::Store => Event::RedisHit,
            Source::Singleflight => Event::SharedLoad,
        });
        if hit.source != Source::Singleflight && self.core().clock.has_passed(header.expiry.expires)
        {
            self.count(Event::ExpiredServed);
        }
        self.pass_up(hit);
    }

    /// Makes the entry that is being loaded around this call depend on what this call returns.
    pub(crate) fn pass_up(&self, hit: &Hit) {
        if let Some(outer) = &self.context.dependencies {
            outer.add_entry(&hit.entry.header, hit.stamp);
        }
    }

    /// Takes the value to return in place of an error, unless it has been evicted: the body may have
    /// failed because of that very write.
    pub(crate) fn stale_fallback(&mut self) -> Option<Hit> {
        let hit = self.stale_fallback.take()?;
        let (core, header) = (self.core(), &hit.entry.header);
        let is_young = core.clock.now() < header.keep_until();
        (is_young && core.view.check(&header.proof) != Verdict::Evicted).then_some(hit)
    }

    /// Gives up the lock and the turn.
    pub(crate) fn release(&mut self, result: Option<&Hit>) {
        self.shared.unlock();
        if let (Some(turn), Some(hit)) = (self.turn.take(), result) {
            turn.share(Hit {
                source: Source::Singleflight,
                ..hit.clone()
            });
        }
    }
}
