//! The one path by which a body's result becomes an entry.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::sync::OwnedSemaphorePermit;
use tracing::{Instrument, Span};

use super::call::{Call, Hit, Source};
use super::entry::{Entry, Header};
use super::form::{Encoded, Form};
use super::life::Life;
use super::lineage::Lineage;
use crate::clock::{self, nanos};
use crate::cluster::TagList;
use crate::context::Context;
use crate::observe::{Counted, Event, Warning, spans};
use crate::validity::{Proof, Stamp, Verdict};
use crate::value::{Unstorable, Variant};
use crate::worker;

pub(super) const MAX_TTL: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// The most that is taken off a TTL, so that entries filled together do not expire together.
const JITTER: f64 = 0.1;

/// A body that is about to run. Only a load can make a header, so no entry lacks a position that
/// was taken before its body began.
pub(crate) struct Load {
    context: Context,
    lineage: Arc<Lineage>,
    is_cached: bool,
    started: u64,
    /// Nothing that the body uses was read before this time of the cache's clock.
    reads_since: u64,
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
        let sources = self.lineage.sources();
        let is_written = || self.context.is_writing(|| TagList::new(&sources.tags));
        self.is_cached && !sources.has_other_key && !sources.is_private && !is_written()
    }

    /// For a body that runs outside its caller's task: its result is discarded unless the body
    /// computes these same keys there.
    pub fn expect_keys<'a>(&self, calls: impl IntoIterator<Item = &'a Call>) {
        let keys = calls.into_iter().map(|call| call.key.clone()).collect();
        self.lineage.sources().expected_keys = Some(keys);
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
        let mut sources = self.lineage.sources();
        (sources.tags, sources.strict, sources.is_private) = Default::default();
        drop(sources);
        self
    }

    /// Past `limit` tags, the result depends on their whole kinds instead.
    pub fn limit_tags(&self, limit: usize) {
        let tags = &mut self.lineage.sources().tags;
        if tags.len() > limit {
            tags.widen_to_kinds();
        }
    }

    /// The share of one entry in a load of many, whose body has run.
    pub fn part_for(&self, call: &Call) -> Self {
        let stamp = self.lineage.sources().stamp;
        // The body had the one span.
        let part = call.spanless_load(stamp, None);
        part.lineage.add_lineage(&self.lineage);
        Self {
            started: self.started,
            reads_since: self.reads_since,
            ..part
        }
    }

    /// The TTL counts from `since`, or else from now.
    pub fn header(
        &self,
        call: &Call,
        variant: Variant,
        ttl: Duration,
        since: Option<u64>,
    ) -> Header {
        let function = call.site.function;
        if ttl > MAX_TTL {
            function.warn(Warning::TtlTooLong);
        }
        let mut sources = self.lineage.sources();
        let now = call.core().clock.now();
        let span = nanos(ttl.min(MAX_TTL).mul_f64(1.0 - JITTER * fastrand::f64()));
        let tags = TagList::new(&sources.tags);
        if let Some(until) =
            (call.core().view).backstop_until(&tags, sources.stamp, self.reads_since)
        {
            (sources.expires, sources.is_provisional) = (sources.expires.min(until), true);
        }
        let expires = sources.expires.min(since.unwrap_or(now) + span);
        if variant == Variant::Value {
            // An outer entry must not outlive the value, even if the value itself is not kept.
            sources.expires = expires;
        }
        let load_time = clock::precise() - self.started;
        let life = Life::new(function, now, expires, load_time, sources.is_provisional);
        if variant == Variant::Value && (1..life.load_time() * 2).contains(&nanos(ttl)) {
            call.count(Event::SlowLoad);
        }
        call.header(
            Proof::new(tags, sources.stamp),
            life,
            variant,
            sources.strict,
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
            .filter(|_| self.context.lineage.is_none());
        let mut permit = None;
        if let Some(loads) = loads {
            match worker::timeout(clock::until(self.wait_until), loads.acquire_owned()).await {
                Ok(acquired) => permit = acquired.ok(),
                Err(_) if self.refuses => return None,
                Err(_) => {}
            }
        }
        #[cfg(feature = "redis")]
        let stamp = self.head().await;
        #[cfg(not(feature = "redis"))]
        let stamp = self.core().view.head();
        let mut load = self.load_at(stamp);
        load.permit = permit;
        // The body may use rows that its request read earlier, as a memo or a snapshot holds them.
        if let Some((stamp, began)) = self.context.request_began(&self.cache) {
            let mut sources = load.lineage.sources();
            sources.stamp = sources.stamp.earlier(stamp);
            load.reads_since = self.core().clock.at(began);
            if let Some(turn) = &mut self.turn {
                turn.began = began;
            }
        }
        Some(load)
    }

    pub(crate) fn load_at(&self, stamp: Stamp) -> Load {
        self.new_load(stamp, None)
    }

    pub(super) fn sample_load(&self, hit: Hit, permit: Option<OwnedSemaphorePermit>) -> Load {
        Load {
            permit,
            ..self.new_load(Stamp::NONE, Some(hit))
        }
    }

    fn new_load(&self, stamp: Stamp, sample: Option<Hit>) -> Load {
        Load {
            span: spans::load(self.site.function, sample.is_some()),
            ..self.spanless_load(stamp, sample)
        }
    }

    fn spanless_load(&self, stamp: Stamp, sample: Option<Hit>) -> Load {
        let lineage = Arc::new(Lineage::new(self, stamp, sample.is_some()));
        Load {
            context: Context {
                lineage: Some(lineage.clone()),
                ..self.context.clone()
            },
            lineage,
            is_cached: self.is_cached,
            started: clock::precise(),
            reads_since: self.core().clock.now(),
            replaces: None,
            permit: None,
            span: Span::none(),
            sample,
        }
    }

    /// Prepares `value`, which holds `heap` bytes, for the tiers that can take it.
    pub(crate) fn fill<T>(
        &self,
        header: Header,
        form: &Form<T>,
        value: &T,
        heap: Option<usize>,
    ) -> Option<Filled> {
        let (function, limit) = (self.site.function, self.core().settings.max_value_size);
        let needs_bytes = self.core().is_shared() || function.must_share || !form.can_copy();
        if needs_bytes && form.wire.is_none() && !form.is_local {
            function.warn(Warning::UnshareableType);
        }
        let wire = form.wire.filter(|_| needs_bytes);
        let measured = heap.filter(|_| form.is_measured());
        let bytes = match wire.map(|wire| wire.encode_measured(value, limit, measured)) {
            Some(Ok(bytes)) => Some(Bytes::from(bytes.into_boxed_slice())),
            Some(Err(Unstorable::TooLarge)) => return self.too_large(),
            Some(Err(Unstorable::Lossy(cause))) => {
                function.report_loss(&cause);
                None
            }
            None => None,
        };
        let entry = match &bytes {
            None if heap > Some(limit) => return self.too_large(),
            Some(bytes) if !form.can_copy() || self.core().memory.capacity() == 0 => {
                Entry::new(header.holding(bytes.len()), Encoded(bytes.clone()))
            }
            _ => form.seal(value, heap, header)?,
        };
        Some(Filled { entry, bytes })
    }

    fn too_large(&self) -> Option<Filled> {
        self.site.function.warn(Warning::ValueTooLarge);
        None
    }

    /// Stores the result, if it is fit to be, and hands it to the waiters and the outer entry.
    pub(crate) fn complete(&mut self, mut load: Load, filled: Option<Filled>) -> BoxFuture<'_, ()> {
        (load.permit, load.span) = (None, Span::none());
        if load.is_cached {
            let took = Duration::from_nanos(clock::precise() - load.started);
            self.core().observer.loaded(self.site.function, took);
            let census = &self.core().observer.census;
            census.count(Counted::Load, &self.targets.tags);
        }
        Box::pin(async move {
            let Some(Filled { entry, bytes }) = filled else {
                return self.discard(&load);
            };
            let hit = Hit {
                stamp: entry.header.proof.stamp(),
                entry,
                source: Source::Flight,
            };
            let header = &hit.entry.header;
            if header.life.born < header.life.expires {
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
        if hit.stamp == Stamp::NONE || self.core().view.check(proof) == Verdict::Evicted {
            return;
        }
        self.core().keep(hit.entry.clone());
        #[cfg(feature = "redis")]
        if let Some(bytes) = bytes {
            self.store_in_redis(&hit.entry, &bytes).await;
        }
        #[cfg(not(feature = "redis"))]
        let _ = bytes;
    }

    fn discard(&mut self, load: &Load) {
        self.leave_uncached(load);
        if let Some(turn) = &self.turn {
            turn.fail();
        }
        self.release(None);
    }

    fn leave_uncached(&mut self, load: &Load) {
        if let Some(outer) = &self.context.lineage {
            outer.add_lineage(&load.lineage);
        }
        if let Some(old) = &load.replaces {
            old.header.life.back_off(self.core().clock.now());
            #[cfg(feature = "redis")]
            self.shared.rest_lock();
        }
    }
}
