//! One run of a body: its position, its context, and the header of its result.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::MutexGuard;
use tracing::{Instrument, Span};

use super::call::Call;
use crate::clock::CacheTime;
use crate::cluster::TagList;
use crate::context::{Context, Dependencies, Sources};
use crate::declared::Warning;
use crate::entry::{Draft, Entry, Expiry, Hit};
use crate::observe::{Event, spans};
use crate::singleflight::{Heartbeat, Watched};
use crate::validity::{Proof, Stamp};
use crate::value::Variant;
use crate::{Cache, random};

const MAX_TTL: Duration = Duration::from_secs(365 * 24 * 60 * 60);
/// The most that is taken off a TTL, so that entries filled together do not expire together.
const JITTER: f64 = 0.1;

/// A body that is about to run, with the position that was taken before it began. It is always boxed,
/// since it passes through several futures, and every step of a hit would otherwise leave room for one.
pub(crate) struct Load {
    context: Context,
    pub(super) dependencies: Arc<Dependencies>,
    pub(super) is_cached: bool,
    pub(super) started: CacheTime,
    request_began: Option<CacheTime>,
    /// The entry that is still being served meanwhile.
    pub replaces: Option<Entry>,
    /// The hit that the result is only to be compared with.
    pub sample: Option<Hit>,
    heartbeat: Option<Arc<Heartbeat>>,
    pub(super) span: Span,
}

impl Load {
    pub fn is_cached(&self) -> bool {
        let sources = self.sources();
        let is_written = || self.context.is_writing(|| TagList::new(&sources.tags));
        self.is_cached && !sources.has_other_key && !sources.is_private && !is_written()
    }

    /// For a body that runs outside its caller's task: its result is discarded unless the body
    /// computes these same keys there.
    pub fn expect_keys<'a>(&self, calls: impl IntoIterator<Item = &'a Call>) {
        let keys = calls.into_iter().map(|call| call.id.key.clone()).collect();
        self.sources().expected_keys = Some(keys);
    }

    /// Whether the body has just computed another key, after which it is to go on in its caller's task.
    pub fn take_other_key(&self) -> bool {
        let mut sources = self.sources();
        let has_other_key = std::mem::take(&mut sources.has_other_key);
        sources.expected_keys.take_if(|_| has_other_key);
        has_other_key
    }

    pub fn sources(&self) -> MutexGuard<'_, Sources> {
        self.dependencies.sources()
    }

    /// Runs the body in the caller's task, gathering what it depends on.
    pub fn run<F: Future>(&self, body: F) -> impl Future<Output = F::Output> + use<F> {
        // No caller waits for a background reload, which is the load that has expected keys by now.
        if let Some(has_loaded) = &self.context.has_loaded
            && self.sample.is_none()
            && self.sources().expected_keys.is_none()
        {
            has_loaded.raise();
        }
        // What a body records on the current span is meant for its caller's.
        let span = match self.sample.is_some() || Span::current().is_none() {
            true => self.span.clone(),
            false => Span::none(),
        };
        Watched::new(
            self.heartbeat.clone(),
            self.context.clone().enter(body).instrument(span),
        )
    }

    /// For a body that loads many entries: it gathers only what they all depend on.
    pub fn without_targets(self: Box<Self>) -> Box<Self> {
        let mut sources = self.sources();
        (sources.tags, sources.strict, sources.is_private) = Default::default();
        drop(sources);
        self
    }

    /// Past `limit` tags, the result depends on their whole kinds instead.
    pub fn limit_tags(&self, limit: usize) {
        let tags = &mut self.sources().tags;
        if tags.len() > limit {
            tags.widen_to_kinds();
        }
    }

    /// The share of one entry in a load of many, whose body has run.
    pub fn part_for(&self, call: &Call) -> Box<Self> {
        let stamp = self.sources().stamp;
        // The batch as a whole has a span, so its parts need none.
        let mut part = call.spanless_load(stamp, None);
        part.dependencies.add_uncached(&self.dependencies);
        part.sources().reads_since = self.sources().reads_since;
        part.started = self.started;
        part
    }

    /// The draft of the result's entry, whose TTL counts from `since`, or else from now. A result without a
    /// position has none, and so cannot be stored. One without a TTL has no lifetime.
    pub fn draft(
        &self,
        call: &Call,
        variant: Variant,
        ttl: Option<Duration>,
        since: Option<CacheTime>,
    ) -> Option<Draft> {
        let (function, has_ttl, ttl) = (call.function(), ttl.is_some(), ttl.unwrap_or_default());
        if ttl > MAX_TTL {
            function.warn(Warning::TtlTooLong);
        }
        let mut sources = self.sources();
        let (now, stamp) = (call.core().clock.now(), sources.stamp?);
        let span = ttl.min(MAX_TTL).mul_f64(1.0 - JITTER * fastrand::f64());
        let tags = TagList::new(&sources.tags);
        if let Some(until) = (call.core().view).backstop_until(&tags, stamp, sources.reads_since) {
            (sources.expires, sources.is_provisional) = (sources.expires.min(until), true);
        }
        let expires = sources.expires.min(since.unwrap_or(now) + span);
        if variant == Variant::Value && has_ttl {
            // An outer entry must not outlive the value, even if the value itself is not kept.
            sources.expires = expires;
        }
        let load_time = now - self.started;
        let expiry = Expiry::new(function, now, expires, load_time, sources.is_provisional);
        if variant == Variant::Value && !ttl.is_zero() && ttl < load_time * 2 {
            call.count(Event::SlowLoad);
        }
        let (id, proof) = (random::id() as u32, Proof::new(tags, stamp));
        Some(call.id.draft(id, proof, expiry, variant, sources.strict))
    }
}

impl Call {
    /// Takes the position that the result will carry, just before the body runs.
    pub(crate) async fn begin(&mut self) -> Box<Load> {
        if !self.is_cached {
            return self.load_at(None);
        }
        let mut stamp = Some(self.shared.head(&self.cache.0).await);
        // The body may use rows that its request read earlier, as a memo or a snapshot holds them.
        let request = self.context.request_began(&self.cache);
        if let Some((earlier, _)) = request {
            stamp = stamp.and_then(|stamp| stamp.earlier(earlier));
        }
        let mut load = self.load_at(stamp);
        if let Some((_, began)) = request {
            load.request_began = Some(began);
            load.sources().reads_since = began;
        }
        self.announce(&load);
        load
    }

    /// Tells the waiters how old the data of the load that they wait for can be.
    pub(super) fn announce(&mut self, load: &Load) {
        if let Some(ticket) = &mut self.ticket {
            let stamp = load.sources().stamp;
            ticket.begin(load.started, stamp, load.request_began);
        }
    }

    pub(crate) fn load_at(&self, stamp: Option<Stamp>) -> Box<Load> {
        self.new_load(stamp, None)
    }

    pub(super) fn sample_load(&self, hit: Hit) -> Box<Load> {
        self.new_load(None, Some(hit))
    }

    fn new_load(&self, stamp: Option<Stamp>, sample: Option<Hit>) -> Box<Load> {
        let mut load = self.spanless_load(stamp, sample);
        load.span = spans::load(self.function(), load.sample.is_some());
        load
    }

    fn spanless_load(&self, stamp: Option<Stamp>, sample: Option<Hit>) -> Box<Load> {
        let now = self.core().clock.now();
        let sources = Sources::new(&self.targets, stamp, now, self.sees_uncommitted);
        let cache = self.is_cached.then(|| Cache::clone(&self.cache));
        let (hash, outer) = (
            self.ticket.as_ref().map(|_| self.id.hash),
            self.context.dependencies.clone(),
        );
        let dependencies = Dependencies::new(
            self.function(),
            cache,
            sources,
            sample.is_some(),
            hash,
            outer,
        );
        let dependencies = Arc::new(dependencies);
        Box::new(Load {
            context: Context {
                dependencies: Some(dependencies.clone()),
                ..self.context.clone()
            },
            dependencies,
            is_cached: self.is_cached,
            started: now,
            request_began: None,
            replaces: None,
            heartbeat: self.heartbeat.clone(),
            span: Span::none(),
            sample,
        })
    }
}
