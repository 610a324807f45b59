//! Staleness sampling: some hits run the body too, and a difference that no eviction explains is
//! reported.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::call::Call;
use super::run::Load;
use super::shape::{OutputShape, Part};
use crate::Cache;
use crate::backend::Change;
use crate::cache::Core;
use crate::cluster::TagSet;
use crate::declared::Function;
use crate::entry::{Entry, Hit, Source, ValueRepr};
use crate::observe::Event;
use crate::validity::{Proof, Tagged, Verdict};
use crate::value::Variant;
use crate::worker;

const MAX_SUSPECTS: usize = 1024;
const CLUSTERS_LOGGED: usize = 16;

thread_local! {
    /// Carries the memory hit's draw to the slow path, which follows it in the same poll.
    static PICKED: Cell<bool> = const { Cell::new(false) };
}

/// The ids of the entries that differed, and wait for an eviction to explain it.
#[derive(Default)]
struct Suspects(Mutex<HashSet<u32>>);

impl Suspects {
    fn of(core: &Core) -> Arc<Self> {
        core.extensions.get_or_init(Self::default)
    }
}

impl Core {
    /// Whether a memory hit is to take the slow path, and be sampled there.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn diverts_hit(&self) -> bool {
        self.settings.sample.is_some_and(divert)
    }
}

#[cold]
fn divert(share: f64) -> bool {
    PICKED.set(fastrand::f64() < share);
    PICKED.get()
}

impl Call {
    /// Whether a hit of this call is to be sampled. Ask before the first `await`.
    pub(super) fn is_picked(&self) -> bool {
        self.core().settings.sample.is_some_and(|share| {
            // Otherwise a function that only cached bodies call would hardly ever be sampled.
            let outer = self.context.dependencies.as_ref();
            PICKED.take() || outer.is_some_and(|outer| outer.is_sample) || fastrand::f64() < share
        })
    }

    /// A run of the body whose result is only compared with `hit`.
    pub(super) fn sample(&mut self, hit: &Hit) -> Option<Box<Load>> {
        let (core, header) = (self.core(), &hit.entry.header);
        // With no cluster, or past its expiry, an entry is allowed to be out of date.
        let is_fit = self.function().sample
            && !self.is_peeked_at()
            && hit.source != Source::Singleflight
            && header.variant != Variant::Error
            && !hit.entry.tags().as_text().is_empty()
            && core.clock.now() < header.expiry.expires
            && !Suspects::of(core).0.lock().contains(&header.id);
        is_fit.then_some(())?;
        self.try_permit().then(|| self.sample_load(hit.clone()))
    }

    /// Takes note of a sample, given whether it differed, if that is known.
    pub(super) fn judge(&self, hit: &Hit, differs: Option<bool>) -> BoxFuture<'static, ()> {
        let Some(differs) = differs else {
            return Box::pin(async {});
        };
        self.count(Event::Sampled);
        let grace = self.core().settings.sample_grace;
        match differs
            .then(|| Suspect::new(&self.cache, &hit.entry))
            .flatten()
        {
            Some(suspect) if grace.is_zero() => return Box::pin(suspect.confirm()),
            Some(suspect) => drop(worker::spawn(async move {
                tokio::time::sleep(grace).await;
                suspect.confirm().await;
            })),
            None => {}
        }
        Box::pin(async {})
    }
}

/// Whether the body's output contradicts the cached one. An error says nothing either way.
pub(super) fn differs<S: OutputShape>(
    repr: &ValueRepr<S::Value>,
    cached: &S::Output,
    fresh: &S::Output,
) -> Option<bool> {
    Some(match (S::split(cached), S::split(fresh)) {
        (Part::Failed(_), _) | (_, Part::Failed(_)) => return None,
        (_, Part::Value(fresh)) if repr.measure(fresh).top == crate::value::Top::Err => {
            return None;
        }
        // A value with a NaN in it equals nothing, not even itself.
        (Part::Value(cached), Part::Value(fresh)) => {
            !repr.are_equal(cached, fresh)? && repr.are_equal(cached, cached)?
        }
        (Part::Absent, Part::Absent) => false,
        _ => true,
    })
}

/// An entry that differs from its source. A write may have committed and not yet evicted.
struct Suspect {
    cache: Cache,
    function: &'static Function,
    id: u32,
    proof: Proof,
}

impl Suspect {
    fn new(cache: &Cache, entry: &Entry) -> Option<Self> {
        let header = &entry.header;
        let suspects = Suspects::of(&cache.0);
        let mut suspects = suspects.0.lock();
        (suspects.len() < MAX_SUSPECTS && suspects.insert(header.id)).then(|| Self {
            cache: cache.clone(),
            function: header.function,
            id: header.id,
            proof: entry.proof(),
        })
    }

    async fn confirm(self) {
        if !is_still_valid(&self.cache.0, &self.proof).await {
            return;
        }
        let core = &self.cache.0;
        let clusters = self.proof.tags.iter().take(CLUSTERS_LOGGED);
        tracing::warn!(
            target: "cache_runtime",
            function = self.function.labels().path,
            clusters = Vec::from_iter(clusters).join(" "),
            "a cached value is stale, and is now evicted: some write to its data lacks an \
             `#[evicts]` for these clusters; if the body's result varies by itself, add \
             `sample = false`"
        );
        let mut tags = TagSet::default();
        tags.extend_from_list(&self.proof.tags);
        let receipt = core.submit(Change::Evict(&tags));
        core.observer.count(self.function, Event::Stale);
        // A failure is retried like any other.
        let _ = receipt.settled().await;
    }
}

impl Drop for Suspect {
    fn drop(&mut self) {
        Suspects::of(&self.cache.0).0.lock().remove(&self.id);
    }
}

/// Whether no eviction has ended the entry with this proof. False if there is no telling.
pub(super) async fn is_still_valid(core: &Core, proof: &Proof) -> bool {
    if core.view.check(proof) == Verdict::Evicted || core.is_off.load(Relaxed) {
        return false;
    }
    let check = core.coordinator.validate(proof.tags.clone(), proof.stamp());
    matches!(check.await, Ok(Verdict::Valid(_)))
}
