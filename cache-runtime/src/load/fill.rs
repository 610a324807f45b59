//! The one path by which a body's result becomes an entry.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::sync::OwnedSemaphorePermit;
use tracing::{Instrument, Span};

use super::call::Call;
use crate::clock::{self, CacheTime, Instant};
use crate::cluster::TagList;
use crate::context::{Context, Dependencies, Sources};
use crate::declared::Warning;
use crate::entry::{Encoded, Entry, Expiry, Header, Hit, Source, ValueRepr};
use crate::observe::{Counted, Event, spans};
use crate::validity::{Proof, Stamp, Verdict};
use crate::value::{Measure, Unstorable, Variant};
use crate::worker;

pub(super) const MAX_TTL: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// The most that is taken off a TTL, so that entries filled together do not expire together.
const JITTER: f64 = 0.1;

/// A body that is about to run, with the position that was taken before it began.
pub(crate) struct Load {
    context: Context,
    dependencies: Arc<Dependencies>,
    is_cached: bool,
    started: Instant,
    /// The entry that is still being served meanwhile.
    pub replaces: Option<Arc<Entry>>,
    /// The hit that the result is only to be compared with.
    pub sample: Option<Hit>,
    permit: Option<OwnedSemaphorePermit>,
    span: Span,
}

/// A result in the forms that the tiers take.
pub(crate) struct Filled {
    pub entry: Arc<Entry>,
    /// Absent if it stays in this process.
    pub bytes: Option<Bytes>,
}

impl Filled {
    pub fn absent(header: Header) -> Self {
        Self {
            entry: Entry::new(header, ()),
            bytes: Some(Bytes::new()),
        }
    }
}

impl Load {
    pub fn is_cached(&self) -> bool {
        let sources = self.dependencies.sources();
        let is_written = || self.context.is_writing(|| TagList::new(&sources.tags));
        self.is_cached && !sources.has_other_key && !sources.is_private && !is_written()
    }

    /// For a body that runs outside its caller's task: its result is discarded unless the body
    /// computes these same keys there.
    pub fn expect_keys<'a>(&self, calls: impl IntoIterator<Item = &'a Call>) {
        let keys = calls.into_iter().map(|call| call.id.key.clone()).collect();
        self.dependencies.sources().expected_keys = Some(keys);
    }

    /// Runs the body in the caller's task, gathering what it depends on.
    pub fn run<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        // What a body records on the current span is meant for its caller's.
        let span = match self.sample.is_some() || Span::current().is_none() {
            true => self.span.clone(),
            false => Span::none(),
        };
        self.context.clone().enter(body).instrument(span)
    }

    /// For a body that loads many entries: it gathers only what they all depend on.
    pub fn without_targets(self) -> Self {
        let mut sources = self.dependencies.sources();
        (sources.tags, sources.strict, sources.is_private) = Default::default();
        drop(sources);
        self
    }

    /// Past `limit` tags, the result depends on their whole kinds instead.
    pub fn limit_tags(&self, limit: usize) {
        let tags = &mut self.dependencies.sources().tags;
        if tags.len() > limit {
            tags.widen_to_kinds();
        }
    }

    /// The share of one entry in a load of many, whose body has run.
    pub fn part_for(&self, call: &Call) -> Self {
        let stamp = self.dependencies.sources().stamp;
        // The batch as a whole has a span, so its parts need none.
        let part = call.spanless_load(stamp, None);
        part.dependencies.add_uncached(&self.dependencies);
        part.dependencies.sources().reads_since = self.dependencies.sources().reads_since;
        Self {
            started: self.started,
            ..part
        }
    }

    /// The header of the result, whose TTL counts from `since`, or else from now. A result without a
    /// position has none, and so cannot be stored.
    pub fn header(
        &self,
        call: &Call,
        variant: Variant,
        ttl: Duration,
        since: Option<CacheTime>,
    ) -> Option<Header> {
        let function = call.function();
        if ttl > MAX_TTL {
            function.warn(Warning::TtlTooLong);
        }
        let mut sources = self.dependencies.sources();
        let (now, stamp) = (call.core().clock.now(), sources.stamp?);
        let span = ttl.min(MAX_TTL).mul_f64(1.0 - JITTER * fastrand::f64());
        let tags = TagList::new(&sources.tags);
        if let Some(until) = (call.core().view).backstop_until(&tags, stamp, sources.reads_since) {
            (sources.expires, sources.is_provisional) = (sources.expires.min(until), true);
        }
        let expires = sources.expires.min(since.unwrap_or(now) + span);
        if variant == Variant::Value {
            // An outer entry must not outlive the value, even if the value itself is not kept.
            sources.expires = expires;
        }
        let load_time = clock::precise() - self.started;
        let expiry = Expiry::new(function, now, expires, load_time, sources.is_provisional);
        if variant == Variant::Value && !ttl.is_zero() && ttl < load_time * 2 {
            call.count(Event::SlowLoad);
        }
        Some(
            call.id
                .header(Proof::new(tags, stamp), expiry, variant, sources.strict),
        )
    }
}

impl Call {
    /// Waits for a place among the cache's loads, then takes a position. `None` if refused.
    pub(crate) async fn begin(&mut self) -> Option<Load> {
        // A nested load that waited for a place could wait for its own caller's.
        let loads = self
            .core()
            .loads
            .clone()
            .filter(|_| self.context.dependencies.is_none());
        let mut permit = None;
        if let Some(loads) = loads {
            match worker::timeout(clock::until(self.wait_until), loads.acquire_owned()).await {
                Ok(acquired) => permit = acquired.ok(),
                Err(_) if self.refuses => return None,
                Err(_) => {}
            }
        }
        let stamp = Some(self.shared.head(&self.cache.0).await);
        let mut load = self.load_at(stamp);
        load.permit = permit;
        // The body may use rows that its request read earlier, as a memo or a snapshot holds them.
        if let Some((stamp, began)) = self.context.request_began(&self.cache) {
            let mut sources = load.dependencies.sources();
            sources.lower_stamp(Some(stamp));
            sources.reads_since = began;
            if let Some(turn) = &mut self.turn {
                turn.began = began;
            }
        }
        Some(load)
    }

    pub(crate) fn load_at(&self, stamp: Option<Stamp>) -> Load {
        self.new_load(stamp, None)
    }

    pub(super) fn sample_load(&self, hit: Hit, permit: Option<OwnedSemaphorePermit>) -> Load {
        Load {
            permit,
            ..self.new_load(None, Some(hit))
        }
    }

    fn new_load(&self, stamp: Option<Stamp>, sample: Option<Hit>) -> Load {
        Load {
            span: spans::load(self.function(), sample.is_some()),
            ..self.spanless_load(stamp, sample)
        }
    }

    fn spanless_load(&self, stamp: Option<Stamp>, sample: Option<Hit>) -> Load {
        let now = self.core().clock.now();
        let sources = Sources::new(&self.targets, stamp, now, self.sees_uncommitted);
        let cache = self.is_cached.then(|| self.cache.clone());
        let dependencies = Dependencies::new(self.function(), cache, sources, sample.is_some());
        let dependencies = Arc::new(dependencies);
        Load {
            context: Context {
                dependencies: Some(dependencies.clone()),
                ..self.context.clone()
            },
            dependencies,
            is_cached: self.is_cached,
            started: clock::precise(),
            replaces: None,
            permit: None,
            span: Span::none(),
            sample,
        }
    }

    /// Prepares `value` for the tiers that can take it.
    pub(crate) fn fill<T>(
        &self,
        header: Header,
        repr: &ValueRepr<T>,
        value: &T,
        measure: Measure,
    ) -> Option<Filled> {
        let (function, limit) = (self.function(), self.core().settings.max_value_size);
        let needs_bytes = self.core().is_shared() || function.must_share || !repr.can_copy();
        if needs_bytes && repr.wire.is_none() && !repr.is_local {
            function.warn(Warning::UnshareableType);
        }
        let (heap, trims, mut trimmed) = (measure.heap, repr.needs_trimming(measure), None);
        let wire = repr.wire.filter(|_| needs_bytes || trims);
        let measured = heap.filter(|_| repr.is_measured());
        let bytes = match wire.map(|wire| wire.encode_measured(value, limit, measured)) {
            Some(Ok((bytes, copy))) => {
                trimmed = trims.then_some(copy);
                needs_bytes.then(|| Bytes::from(bytes.into_boxed_slice()))
            }
            Some(Err(_)) if !needs_bytes => None,
            Some(Err(Unstorable::TooLarge)) => return self.too_large(),
            Some(Err(Unstorable::Lossy(cause))) => {
                function.report_loss(&cause);
                None
            }
            None => None,
        };
        let entry = match &bytes {
            None if heap > Some(limit) => return self.too_large(),
            Some(bytes) if !repr.can_copy() || self.core().memory.capacity() == 0 => {
                Entry::new(header.holding(bytes.len()), Encoded(bytes.clone()))
            }
            _ => repr.seal(trimmed.as_ref().unwrap_or(value), heap, header)?,
        };
        Some(Filled { entry, bytes })
    }

    fn too_large(&self) -> Option<Filled> {
        self.function().warn(Warning::ValueTooLarge);
        None
    }

    /// Stores the result, if it is fit to be, and hands it to the waiters and the outer entry.
    pub(crate) fn complete(&mut self, mut load: Load, filled: Option<Filled>) -> BoxFuture<'_, ()> {
        (load.permit, load.span) = (None, Span::none());
        if load.is_cached {
            let took = clock::precise() - load.started;
            self.core().observer.loaded(self.function(), took);
            let hot_clusters = &self.core().observer.hot_clusters;
            hot_clusters.count(Counted::Load, &self.targets.tags);
        }
        Box::pin(async move {
            let Some(Filled { entry, bytes }) = filled else {
                return self.discard(&load);
            };
            let hit = Hit {
                stamp: entry.header.proof.stamp(),
                entry,
                source: Source::Singleflight,
            };
            let header = &hit.entry.header;
            if header.expiry.born < header.expiry.expires {
                self.pass_up(&hit);
                self.store(&hit, bytes).await;
            } else {
                // It has no life of its own, so the outer entry depends only on its sources.
                self.leave_uncached(&load);
            }
            self.release(Some(&hit));
        })
    }

    async fn store(&mut self, hit: &Hit, bytes: Option<Bytes>) {
        let proof = &hit.entry.header.proof;
        if self.core().view.check(proof) == Verdict::Evicted {
            return;
        }
        self.core().keep(hit.entry.clone());
        if let Some(bytes) = bytes {
            self.shared
                .put(&self.cache.0, &hit.entry.header, bytes)
                .await;
        }
    }

    fn discard(&mut self, load: &Load) {
        self.leave_uncached(load);
        if let Some(turn) = &self.turn {
            turn.fail();
        }
        self.release(None);
    }

    fn leave_uncached(&mut self, load: &Load) {
        if let Some(outer) = &self.context.dependencies {
            outer.add_uncached(&load.dependencies);
        }
        if let Some(old) = &load.replaces {
            old.header.expiry.back_off(self.core().clock.now());
            if let Some((store, lock)) = self.cache.0.store.as_ref().zip(self.shared.lock.take()) {
                store.release_after_failure(lock);
            }
        }
    }
}
