//! The state of one call that the memory hit could not answer.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::shared::SharedEntry;
use crate::cache::Core;
use crate::clock::CacheTime;
use crate::cluster::TagList;
use crate::context::{Context, Dependencies, Refresh};
use crate::declared::{Function, Site, Warning};
use crate::entry::{Draft, Entry, EntryId, Header, Hit, Source};
use crate::handle::Handles;
use crate::observe::Event;
use crate::singleflight::{Heartbeat, Outcome, Permit, Ticket};
use crate::validity::{Tagged, Verdict};
use crate::{Cache, KeyWriter, Target, Targets};

/// Makes an entry that holds a clone of a value from the store, if the value's type allows that.
pub(super) type AsClone<'a> = &'a dyn Fn(&dyn Fn() -> Draft) -> Option<Entry>;

pub struct Call {
    pub(crate) id: EntryId,
    pub(crate) cache: Cow<'static, Cache>,
    pub(crate) context: Context,
    pub(crate) targets: Targets,
    /// False if the call just runs its body.
    pub(crate) is_cached: bool,
    /// The call is in a transaction, or its request has written its clusters.
    pub(crate) sees_uncommitted: bool,
    /// The entry stays in this process: the function is synchronous, or an input is keyed by `==`.
    pub(crate) is_local: bool,
    /// `overload = fail`.
    pub(crate) refuses: bool,
    /// If it hits, it runs its body too and compares the two.
    pub(crate) is_sampled: bool,
    /// When the call was made.
    pub(crate) made_at: CacheTime,
    /// It has waited for as long as it may, and loads whoever else does.
    pub(crate) is_done_waiting: bool,
    /// Set if an entry handle is refreshing this call.
    pub(crate) refresh: Option<Arc<Refresh>>,
    /// Entries that it was given and could not decode.
    pub(crate) rejections: u8,
    /// An entry that may be returned only if the body fails or is slow.
    pub(crate) expired: Option<Hit>,
    pub(crate) ticket: Option<Box<Ticket>>,
    pub(crate) heartbeat: Option<Arc<Heartbeat>>,
    pub(crate) permit: Option<Permit>,
    pub(crate) shared: SharedEntry,
}

impl Call {
    /// It is boxed from the start, since it is large and would be moved several times.
    pub fn new<T: Target + ?Sized>(
        site: Site,
        cache: Option<&Cache>,
        key: &KeyWriter,
        clusters: &T,
        handles: Handles,
    ) -> Box<Self> {
        Self::of_targets(site, cache, key, Targets::of(clusters), handles)
    }

    /// Not generic, so that it is compiled once.
    fn of_targets(
        site: Site,
        cache: Option<&Cache>,
        key: &KeyWriter,
        targets: Targets,
        handles: Handles,
    ) -> Box<Self> {
        let function = site.function;
        let mut context = Context::current();
        let cache = context.choose_for_long(cache);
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
        let timeout = match function.is_blocking {
            true => Duration::ZERO,
            false => cache.0.settings.timeout,
        };
        Box::new(Self {
            id: EntryId::new(site, key.bytes().unwrap_or_default()),
            refresh: context.refresh.take(),
            context,
            targets,
            is_cached,
            sees_uncommitted,
            is_local: function.is_blocking || key.is_local,
            refuses: false,
            is_sampled: false,
            made_at: cache.0.clock.now(),
            is_done_waiting: false,
            rejections: 0,
            expired: None,
            ticket: None,
            heartbeat: None,
            permit: None,
            shared: SharedEntry::new(timeout),
            cache,
        })
    }

    /// The option `when`.
    pub fn when(mut self: Box<Self>, is_wanted: bool) -> Box<Self> {
        self.is_cached &= is_wanted;
        self
    }

    /// Takes what only the typed side knows. `shape` is absent for a `local` function.
    pub(crate) fn prepare(&mut self, refuses: bool, shape: Option<&dyn Fn() -> u64>) {
        self.refuses = refuses;
        if self.is_cached {
            let core = &self.cache.0;
            core.coordinator.begin_reading();
            match shape {
                Some(shape) if !self.is_local => {
                    self.shared.locate(core, &self.id, shape, &self.targets);
                }
                Some(_) if core.is_shared() && !self.function().is_blocking => {
                    self.function().warn(Warning::UnshareableKey);
                }
                _ => {}
            }
            let is_in_process = &self.function().is_in_process;
            if (shape.is_none() || self.is_local) && !is_in_process.load(Relaxed) {
                is_in_process.store(true, Relaxed);
            }
        }
    }

    pub(crate) fn function(&self) -> &'static Function {
        self.id.site.function
    }

    pub(crate) fn core(&self) -> &Core {
        &self.cache.0
    }

    /// Whether the call's request has written any of an entry's clusters, and may not have committed.
    pub(crate) fn is_writing(&self, entry: &Entry) -> bool {
        self.context.is_writing(|| entry.tags())
    }

    pub(crate) fn count(&self, event: Event) {
        self.core().observer.count(self.function(), event);
    }

    /// Takes a hit that has decoded: keeps it in memory if it is new here, and hands it to the waiters.
    pub(super) fn accept(&mut self, hit: &mut Hit, as_clone: AsClone<'_>) {
        if hit.source == Source::Store && self.core().memory.capacity() > 0 {
            hit.entry = as_clone(&|| hit.entry.duplicate()).unwrap_or_else(|| hit.entry.clone());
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
        self.shared.pass_over();
        self.rejections += 1;
        if self.rejections == 3 {
            self.is_cached = false;
            self.release(None);
        }
    }

    /// Counts the hit that the call is about to return.
    pub(crate) fn serve(&self, hit: &Hit) {
        serve(
            self.core(),
            self.function(),
            self.context.dependencies.as_deref(),
            hit,
        );
    }

    /// Makes the entry that is being loaded around this call depend on what this call returns.
    pub(crate) fn pass_up(&self, hit: &Hit) {
        pass_up(self.context.dependencies.as_deref(), hit);
    }

    /// The value to return in place of an error.
    pub(crate) fn error_fallback(&self) -> Option<Hit> {
        self.fallback(Header::serve_on_error_until)
    }

    /// The value to return in place of a load that takes longer than `soft_timeout`.
    pub(crate) fn soft_fallback(&self) -> Option<Hit> {
        (self.function().soft_timeout).and_then(|_| self.fallback(Header::keep_until))
    }

    /// The expired entry, unless it has been evicted: the body may have failed because of that very write.
    fn fallback(&self, until: fn(&Header) -> CacheTime) -> Option<Hit> {
        let (core, hit) = (self.core(), self.expired.as_ref()?);
        let header = &hit.entry.header;
        let is_young = core.clock.now() < until(header);
        (is_young && core.view.check(&hit.entry) != Verdict::Evicted).then(|| hit.clone())
    }

    /// Gives up the lock, the permit and the lead. The waiters get the hit, if the call has found one.
    pub(crate) fn release(&mut self, found: Option<&Hit>) {
        self.shared.unlock();
        self.permit = None;
        match found {
            Some(hit) => self.end_flight(Outcome::Stored, Some(hit)),
            None => self.ticket.take().map_or((), |ticket| ticket.leave()),
        }
    }

    /// Tells the waiters how the lead has ended.
    pub(super) fn end_flight(&mut self, outcome: Outcome, result: Option<&Hit>) {
        if let Some(ticket) = self.ticket.take() {
            let source = Source::Singleflight;
            let hit = result.map(|hit| Hit {
                source,
                ..hit.clone()
            });
            let result = hit
                .as_ref()
                .map(|hit| (hit, &self.targets.tags, &*self.cache.0.view));
            ticket.finish(outcome, result);
        }
    }
}

/// Counts a hit that a call is about to return, and makes the entry that is being loaded around that
/// call depend on it.
pub(super) fn serve(
    core: &Core,
    function: &'static Function,
    outer: Option<&Dependencies>,
    hit: &Hit,
) {
    let (header, count) = (&hit.entry.header, |event| {
        core.observer.count(function, event)
    });
    count(match hit.source {
        Source::Memory => Event::MemoryHit,
        Source::Store => Event::RedisHit,
        Source::Singleflight => Event::SharedLoad,
    });
    if hit.source != Source::Singleflight && core.clock.has_passed(header.expiry.expires) {
        count(Event::ExpiredServed);
    }
    pass_up(outer, hit);
}

fn pass_up(outer: Option<&Dependencies>, hit: &Hit) {
    if let Some(outer) = outer {
        outer.add_entry(&hit.entry, hit.stamp);
    }
}
