//! The state of one call that the memory hit could not answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::entry::{Entry, Header, Key, hash};
use super::flight::Turn;
use super::life::Life;
use crate::cache::Core;
use crate::cluster::TagList;
use crate::context::Context;
use crate::declared::Site;
use crate::handle::Handles;
use crate::key::Words;
use crate::observe::{Event, Warning};
use crate::validity::{Proof, Stamp, Verdict};
use crate::value::Variant;
use crate::{Cache, KeyWriter, Target, Targets, clock};

/// An entry that this call may return.
#[derive(Clone)]
pub(crate) struct Hit {
    pub entry: Arc<Entry>,
    /// When it was last known to be valid.
    pub stamp: Stamp,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Memory,
    Redis,
    Flight,
}

pub struct Call {
    pub(crate) site: Site,
    pub(crate) cache: Cache,
    pub(crate) context: Context,
    pub(crate) key: Key,
    pub(crate) hash: u64,
    pub(crate) targets: Targets,
    /// False if the call just runs its body.
    pub(crate) is_cached: bool,
    /// The call is in a transaction, or its request has written its clusters.
    pub(crate) sees_uncommitted: bool,
    /// `overload = fail`.
    pub(crate) refuses: bool,
    /// When the call was made, by the cache's clock.
    pub(crate) made_at: u64,
    /// When it stops waiting for other loaders.
    pub(crate) wait_until: u64,
    /// Entries that it was given and could not decode.
    pub(crate) rejections: u8,
    /// What to return if the body fails.
    pub(crate) spare: Option<Hit>,
    pub(crate) turn: Option<Turn>,
    #[cfg(feature = "redis")]
    pub(crate) shared: super::shared::Shared,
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
        if let Some(outer) = &context.lineage {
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
        let key = key.bytes().unwrap_or_default();
        Self {
            site,
            context,
            key: Key::from_slice(key),
            hash: hash(site.instance, Words::of(key)),
            targets,
            is_cached,
            sees_uncommitted,
            refuses: false,
            made_at: cache.0.clock.now(),
            wait_until: clock::after(function.wait),
            rejections: 0,
            spare: None,
            turn: None,
            #[cfg(feature = "redis")]
            shared: super::shared::Shared::new(cache.0.settings.timeout),
            cache,
        }
    }

    /// Takes what only the typed side knows. `shape` is absent for a `local` function.
    pub(crate) fn prepare(&mut self, refuses: bool, shape: Option<&dyn Fn() -> u64>) {
        self.refuses = refuses;
        #[cfg(feature = "redis")]
        self.address(shape);
        #[cfg(not(feature = "redis"))]
        let _ = shape;
    }

    pub(crate) fn core(&self) -> &Core {
        &self.cache.0
    }

    /// Whether the call's request has written any of an entry's clusters, and may not have committed.
    pub(crate) fn is_writing(&self, header: &Header) -> bool {
        self.context.is_writing(|| header.proof.tags.clone())
    }

    pub(crate) fn count(&self, event: Event) {
        self.core().observer.count(self.site.function, event);
    }

    pub(crate) fn header(
        &self,
        proof: Proof,
        life: Life,
        variant: Variant,
        strict: bool,
    ) -> Header {
        let Site {
            function, instance, ..
        } = self.site;
        let (key, hash, usage) = (self.key.clone(), self.hash, Default::default());
        let id = crate::random::id() as u32;
        Header {
            function,
            instance,
            key,
            hash,
            id,
            proof,
            life,
            variant,
            strict,
            heap: 0,
            is_weighed: true,
            usage,
        }
    }

    /// The hit decoded. Keeps it in memory if it is new here, and hands it to the waiters.
    pub(crate) fn accept(
        &mut self,
        hit: &mut Hit,
        as_clone: &dyn Fn(&Entry) -> Option<Arc<Entry>>,
    ) {
        if hit.source == Source::Redis && self.core().memory.capacity() > 0 {
            hit.entry = as_clone(&hit.entry).unwrap_or_else(|| hit.entry.clone());
            self.core().keep(hit.entry.clone());
        }
        self.release(Some(hit));
    }

    /// The hit did not decode. The next search passes over it.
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

    /// The call returns this hit.
    pub(crate) fn serve(&self, hit: &Hit) {
        let header = &hit.entry.header;
        self.count(match hit.source {
            Source::Memory => Event::MemoryHit,
            Source::Redis => Event::RedisHit,
            Source::Flight => Event::SharedLoad,
        });
        if hit.source != Source::Flight && self.core().clock.has_passed(header.life.expires) {
            self.count(Event::ExpiredServed);
        }
        self.pass_up(hit);
    }

    /// Makes the entry that is being loaded around this call depend on what this call returns.
    pub(crate) fn pass_up(&self, hit: &Hit) {
        if let Some(outer) = &self.context.lineage {
            outer.add_entry(&hit.entry.header, hit.stamp);
        }
    }

    /// The body may have failed for the very write that has since evicted the spare.
    pub(crate) fn spare(&mut self) -> Option<Hit> {
        let hit = self.spare.take()?;
        let (core, header) = (self.core(), &hit.entry.header);
        let is_young = core.clock.now() < header.keep_until();
        (is_young && core.view.check(&header.proof) != Verdict::Evicted).then_some(hit)
    }

    /// Gives up the lock and the turn.
    pub(crate) fn release(&mut self, result: Option<&Hit>) {
        #[cfg(feature = "redis")]
        self.shared.unlock();
        if let (Some(turn), Some(hit)) = (self.turn.take(), result) {
            turn.share(Hit {
                source: Source::Flight,
                ..hit.clone()
            });
        }
    }
}
