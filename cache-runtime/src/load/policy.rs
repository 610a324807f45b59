//! The typed ends of a call: an entry becomes an output, and an output becomes an entry.
//!
//! Everything between them is in [`Call`], which is compiled once for all functions.

use std::pin::Pin;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::call::Call;
use super::fill::Filled;
use super::run::Load;
use super::sample::differs;
use super::shape::{OutputShape, Part};
use super::steps::Step;
use crate::declared::Warning;
use crate::entry::{Draft, Entry, Hit, Source, Typed, ValueRepr};
use crate::observe::Event;
use crate::value::{Top, Variant};
use crate::{Unavailable, worker};

pub enum Ttl<V> {
    /// Written in the attribute. It counts from the end of the load.
    Fixed(Duration),
    /// Computed by the call, perhaps as the time left to a deadline, so it counts from the call.
    FromCall(Duration),
    FromValue(fn(&V) -> Duration),
}

type ErrorTtl<E> = fn(&E) -> Option<Duration>;
type CachedErrors<E> = (ValueRepr<E>, ErrorTtl<E>);

/// Those options of a function that depend on its output's type.
pub struct Policy<S: OutputShape> {
    pub(super) value: ValueRepr<S::Value>,
    ttl: Ttl<S::Value>,
    unless: Option<fn(&S::Value) -> bool>,
    errors: Option<CachedErrors<S::Error>>,
    refuse: Option<fn(Unavailable) -> S::Output>,
}

/// What a search left to do.
enum Next<T> {
    Return(T),
    /// The output is good, but it is time to load the next one.
    Reload(T, Hit),
    Load(Box<Load>),
}

impl<S: OutputShape> Policy<S> {
    pub fn new(_: S, value: ValueRepr<S::Value>, ttl: Ttl<S::Value>) -> Self {
        Self {
            value,
            ttl,
            unless: None,
            errors: None,
            refuse: None,
        }
    }

    /// `ttl = |value| ..`, as a method so that the closure's argument is inferred.
    pub fn with_ttl_from(
        shape: S,
        value: ValueRepr<S::Value>,
        ttl: fn(&S::Value) -> Duration,
    ) -> Self {
        Self::new(shape, value, Ttl::FromValue(ttl))
    }

    pub fn unless(mut self, unless: fn(&S::Value) -> bool) -> Self {
        self.unless = Some(unless);
        self
    }

    pub fn err_ttl(mut self, repr: ValueRepr<S::Error>, ttl: ErrorTtl<S::Error>) -> Self {
        self.errors = Some((repr, ttl));
        self
    }

    /// `overload = fail`.
    pub fn refuse_with(mut self, refuse: fn(Unavailable) -> S::Output) -> Self {
        self.refuse = Some(refuse);
        self
    }

    /// Answers a call that `lookup` could not: it searches, and failing that runs the body. The
    /// boxes keep the caller's future small, and each of a hit's within the allocator's quick sizes.
    pub fn run<F>(self, mut call: Box<Call>, body: F) -> Pin<Box<impl Future<Output = S::Output>>>
    where
        F: Future<Output = S::Output>,
    {
        let body = Box::pin(body);
        Box::pin(async move {
            if let Some(output) = self.look_ahead(&mut call).await {
                return output;
            }
            let load = match self.find_in_foreground(&mut call).await {
                Ok(output) => return output,
                Err(load) => load,
            };
            let miss = Box::pin(async {
                let output = load.run(body).await;
                self.finish(&mut call, load, output).await
            });
            miss.await
        })
    }

    /// As `run`, for a body that owns its inputs and so can reload in the background.
    pub fn run_detachable<F>(
        self,
        mut call: Box<Call>,
        body: F,
    ) -> Pin<Box<impl Future<Output = S::Output>>>
    where
        S: 'static,
        S::Output: Send,
        F: Future<Output = S::Output> + Send + 'static,
    {
        let body = Box::pin(body);
        Box::pin(async move {
            if let Some(output) = self.look_ahead(&mut call).await {
                return output;
            }
            let load = match self.find(&mut call).await {
                Next::Return(output) => return output,
                Next::Load(load) => load,
                Next::Reload(output, hit) => {
                    call.serve(&hit);
                    if let Some(detached) = call.detach() {
                        detached.spawn(async move {
                            if let Some(load) = call.reload(&hit).await {
                                load.expect_keys([&*call]);
                                let output = load.run(body).await;
                                self.finish(&mut call, load, output).await;
                            }
                        });
                    }
                    return output;
                }
            };
            self.load_detachably(call, load, body).await
        })
    }

    async fn find_in_foreground(&self, call: &mut Call) -> Result<S::Output, Box<Load>> {
        match self.find(call).await {
            Next::Return(output) => Ok(output),
            Next::Load(load) => Err(load),
            Next::Reload(output, hit) => match call.reload(&hit).await {
                Some(load) => Err(load),
                None => {
                    call.serve(&hit);
                    Ok(output)
                }
            },
        }
    }

    async fn find(&self, call: &mut Call) -> Next<S::Output> {
        loop {
            match call.search().await {
                Step::Load(load) => return Next::Load(load),
                Step::Refused => {
                    if let Some(refuse) = self.refuse {
                        return Next::Return(refuse(Unavailable::overloaded()));
                    }
                }
                Step::Hit(mut hit) => {
                    if let Some(output) = self.take(call, &mut hit) {
                        if call.claims_reload(&hit) {
                            return Next::Reload(output, hit);
                        }
                        call.serve(&hit);
                        let sample = call.is_sampled.then(|| call.sample(&hit)).flatten();
                        return sample.map_or(Next::Return(output), Next::Load);
                    }
                }
            }
        }
    }

    /// Deals with the body's output, and returns what the caller is to get.
    pub(super) async fn finish(
        &self,
        call: &mut Call,
        load: Box<Load>,
        mut output: S::Output,
    ) -> S::Output {
        let has_failed = matches!(S::split(&output), Part::Failed(_));
        if let Some(refresh) = call.refresh.take_if(|_| !has_failed) {
            call.evict_refreshed(refresh, &load).await;
        }
        let rest = match &load.sample {
            Some(hit) => self.compare(call, hit, &mut output),
            None => self.store(call, load, &mut output),
        };
        rest.await;
        output
    }

    /// Compares a sample with its hit, which then takes its place.
    fn compare(&self, call: &Call, hit: &Hit, output: &mut S::Output) -> BoxFuture<'static, ()> {
        let mut verdict = None;
        if let Some(cached) = self.open(&hit.entry) {
            verdict = differs::<S>(&self.value, &cached, output);
            *output = cached;
        }
        call.judge(hit, verdict)
    }

    /// Stores the output, or replaces an error with an older value.
    fn store<'a>(
        &self,
        call: &'a mut Call,
        load: Box<Load>,
        output: &mut S::Output,
    ) -> BoxFuture<'a, ()> {
        let has_failed = matches!(S::split(output), Part::Failed(_));
        let mut keeps_older = has_failed && call.refresh.is_some();
        // An older value beats an error, even one that `err_ttl` would cache.
        if has_failed
            && let Some(hit) = call.error_fallback()
            && let Some(older) = self.open(&hit.entry)
        {
            call.serve(&hit);
            (*output, keeps_older) = (older, true);
        }
        let (mut filled, mut report) = (None, None);
        if !keeps_older {
            filled = self.fill(call, &load, output);
        }
        match &filled {
            Some(new) => report = self.watch(call, &new.entry, output),
            None if has_failed => call.count(Event::LoadError),
            None => {}
        }
        call.complete(load, filled, has_failed, report)
    }

    /// Decodes a hit, and tells the call whether it could.
    pub(super) fn take(&self, call: &mut Call, hit: &mut Hit) -> Option<S::Output> {
        let Some(output) = self.open(&hit.entry) else {
            call.reject(hit);
            return None;
        };
        if hit.source == Source::Store
            && let Some(ttl) = self.own_ttl(call, &output)
        {
            call.limit_life(hit, ttl)?;
        }
        if hit.source == Source::Store {
            self.watch(call, &hit.entry, &output).map(worker::spawn);
        }
        call.accept(hit, &|draft| self.as_clone(&output, draft));
        Some(output)
    }

    /// Compares an entry that is new to this process with a provisional one before it.
    pub(super) fn watch(
        &self,
        call: &Call,
        entry: &Entry,
        output: &S::Output,
    ) -> Option<BoxFuture<'static, ()>> {
        call.watch_backstop(entry, &|| match S::split(output) {
            Part::Value(value) => self.value.digest(value),
            Part::Absent => Some(0),
            Part::Failed(_) => None,
        })
    }

    pub(super) fn prepare(&self, call: &mut Call) {
        let shape: &dyn Fn() -> u64 = &|| self.fingerprint();
        call.prepare(self.refuse.is_some(), self.value.wire.map(|_| shape));
    }

    fn fingerprint(&self) -> u64 {
        let error = self
            .errors
            .and_then(|(repr, _)| repr.wire)
            .map_or(0, |wire| wire.fingerprint());
        self.value.wire.map_or(0, |wire| wire.fingerprint()) ^ error.rotate_left(1)
    }

    pub(super) fn open(&self, entry: &Entry) -> Option<S::Output> {
        S::join(match entry.header.variant {
            Variant::Value => Part::Value(self.value.open(entry)?),
            Variant::Absent => Part::Absent,
            Variant::Error => Part::Failed(self.errors?.0.open(entry)?),
        })
    }

    /// An entry from Redis, holding a clone of its decoded value so that later hits need not decode.
    pub(super) fn as_clone(&self, output: &S::Output, draft: &dyn Fn() -> Draft) -> Option<Entry> {
        match S::split(output) {
            Part::Value(value) if self.value.can_copy() => {
                (self.value).seal(value, self.value.measure(value).heap, draft())
            }
            _ => None,
        }
    }

    /// The TTL that this process would give an output which another has stored, if that can differ.
    pub(super) fn own_ttl(&self, call: &Call, output: &S::Output) -> Option<Duration> {
        // A closure often gives the time left to a deadline in the value, which must not count from
        // the entry's birth. It can have changed only if the entry may come from another build.
        let spans_builds = call.core().settings.build_id.is_some();
        let none_ttl = call.function().none_ttl;
        match (S::split(output), &self.ttl) {
            (Part::Absent, _) => Some(none_ttl.unwrap_or_default()),
            (Part::Value(value), _)
                if none_ttl.is_some() && self.value.measure(value).top == Top::None =>
            {
                none_ttl
            }
            (Part::Value(_), Ttl::Fixed(ttl) | Ttl::FromCall(ttl)) => Some(*ttl),
            _ if !spans_builds => None,
            (Part::Value(value), Ttl::FromValue(ttl)) => Some(ttl(value)),
            (Part::Failed(error), _) => Some(self.errors?.1(error).unwrap_or_default()),
        }
    }

    fn fill(&self, call: &Call, load: &Load, output: &S::Output) -> Option<Filled> {
        if S::is_unchecked_response() {
            call.function().warn(Warning::UncheckedResponse);
            return None;
        }
        if !load.is_cached() || !S::may_store(output) {
            return None;
        }
        match S::split(output) {
            Part::Value(value) => {
                let measure = self.value.measure(value);
                let (ttl, since) = match (measure.top, &self.ttl) {
                    (Top::Err, _) => return None,
                    // A value without a TTL is not stored, but it answers the callers that wait for it.
                    _ if self.unless.is_some_and(|unless| unless(value)) => (None, None),
                    (Top::None, _) => (call.function().none_ttl, None),
                    (Top::Value, Ttl::Fixed(ttl)) => (Some(*ttl), None),
                    (Top::Value, Ttl::FromCall(ttl)) => {
                        if ttl.is_zero() {
                            call.function().warn(Warning::TtlZero);
                        }
                        (Some(*ttl), Some(call.made_at))
                    }
                    (Top::Value, Ttl::FromValue(ttl)) => (Some(ttl(value)), None),
                };
                let draft = load.draft(call, Variant::Value, ttl, since)?;
                call.fill(draft, Typed::new(&self.value, value).offer(measure))
            }
            Part::Absent => {
                let ttl = call.function().none_ttl;
                Some(Filled::absent(load.draft(
                    call,
                    Variant::Absent,
                    ttl,
                    None,
                )?))
            }
            Part::Failed(error) => {
                let (repr, ttl) = self.errors.as_ref()?;
                let draft = load.draft(call, Variant::Error, Some(ttl(error)?), None)?;
                call.fill(draft, Typed::new(repr, error).offer(repr.measure(error)))
            }
        }
    }
}
