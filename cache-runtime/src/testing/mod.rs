//! For testing code that uses the cache.

mod race;

use std::any::Any;
use std::ops::Deref;
use std::time::Duration;

use parking_lot::Mutex;

use crate::backend::InProcess;
use crate::cluster::TagList;
use crate::context::entered;
use crate::declared::{Function, registry};
use crate::observe::{Counts, Event};
use crate::validity::{Proof, Stamp, Verdict};
use crate::{Builder, Cache, Tag, Target, Targets};

/// A cache of its own for one test, with a clock to advance and an outage to simulate.
///
/// If it is made in a runtime whose time is paused, it follows that runtime's clock.
///
/// It dereferences to a [`Cache`]. [`enter`](Self::enter) it, run the test in its
/// [`scope`](Cache::scope), or hand a clone of the `Cache` to code that has the `cache` option.
///
/// ```
/// use std::time::Duration;
/// use cache_runtime::{Cluster, cacheable, evicts, testing::TestCache};
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// #[cacheable(cluster = Project(id), ttl = "5m")]
/// async fn detail(id: u64) -> String { format!("project {id}") }
///
/// #[evicts(Project(id))]
/// async fn rename(id: u64) {}
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let cache = TestCache::new();
/// cache.scope(async {
///     detail(1).await;
///     detail(1).await;
///     cache.assert_hits("detail", 1);
///
///     cache.advance(Duration::from_secs(300));
///     detail(1).await;
///     cache.assert_loads("detail", 2);
///
///     rename(1).await;
///     cache.assert_evicted(Project(1));
///     cache.assert_not_evicted(Project(2));
/// }).await;
/// # }
/// ```
#[derive(Debug)]
pub struct TestCache {
    cache: Cache,
    /// Where the assertions count from.
    start: Mutex<(Stamp, Vec<(&'static Function, Counts)>)>,
}

/// Redis seems to be away until this is dropped. See [`TestCache::outage`].
#[derive(Debug)]
#[must_use = "the outage ends when this is dropped"]
pub struct Outage(Cache);

impl TestCache {
    /// An empty cache in this process.
    pub fn new() -> Self {
        Self::with(Cache::builder())
    }

    /// A cache in which every hit also runs the body, and is compared with it at once.
    /// [`assert_nothing_stale`](Self::assert_nothing_stale) then finds a missing eviction.
    pub fn sampling() -> Self {
        Self::with(Cache::builder().sample(1.0).sample_grace(Duration::ZERO))
    }

    /// An empty cache with these settings.
    ///
    /// # Panics
    /// If a setting is out of range, or a Redis URL is given.
    #[track_caller]
    pub fn with(mut builder: Builder) -> Self {
        builder.settings.is_for_test = true;
        let cache = builder
            .build()
            .expect("a test's cache is in memory, and its settings in range");
        let start = Mutex::new((cache.0.view.head(), Vec::new()));
        Self { cache, start }
    }

    /// Makes this the default cache, until it is dropped, on this thread and in the current tokio runtime.
    /// That reaches every task and server that the test spawns there, and no other `#[tokio::test]`.
    ///
    /// ```
    /// use cache_runtime::{cacheable, testing::TestCache};
    ///
    /// #[cacheable(cluster = none, ttl = "5m")]
    /// async fn answer() -> u32 { 42 }
    ///
    /// # #[tokio::main] async fn main() {
    /// let cache = TestCache::new().enter();
    /// tokio::spawn(answer()).await.unwrap();
    /// cache.assert_loads("answer", 1);
    /// # }
    /// ```
    #[must_use = "the cache is the default only until it is dropped"]
    pub fn enter(self) -> Self {
        entered::add(&self.cache);
        self
    }

    /// Ages the entries by `span`, and makes the delayed evictions that fall due.
    pub fn advance(&self, span: Duration) {
        let core = &self.cache.0;
        core.clock.advance(span);
        core.delayed.run_due(core);
    }

    /// Behaves as a cache whose Redis is away: calls run their bodies, except under `offline`;
    /// writes to strict clusters are refused; [`Cache::evict`] returns an error.
    ///
    /// ```
    /// # use cache_runtime::{Tag, testing::TestCache};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let cache = TestCache::new();
    /// let outage = cache.outage();
    /// assert!(cache.evict(Tag::everything()).await.is_err());
    /// drop(outage);
    /// assert!(cache.evict(Tag::everything()).await.is_ok());
    /// # }
    /// ```
    ///
    /// # Panics
    /// If an outage has begun already.
    #[track_caller]
    pub fn outage(&self) -> Outage {
        let was_away = simulate_outage(&self.cache, true);
        assert!(!was_away, "this cache is already in an outage");
        Outage(self.cache.clone())
    }

    /// Makes the assertions count from now. The entries stay.
    pub fn reset_counts(&self) {
        let core = &self.cache.0;
        *self.start.lock() = (core.view.head(), core.observer.functions());
    }

    /// Asserts how many calls were answered without running the body.
    ///
    /// `function` is a name, with as much of its module's path as tells it from others.
    #[track_caller]
    pub fn assert_hits(&self, function: &str, expected: u64) {
        let hits = self.count(function, Counts::hits);
        assert!(
            hits == expected,
            "`{function}` had {hits} hit(s), expected {expected}"
        );
    }

    /// Asserts how many times the body ran, for misses and reloads.
    #[track_caller]
    pub fn assert_loads(&self, function: &str, expected: u64) {
        let loads = self.count(function, |counts| counts.of(Event::Load));
        assert!(
            loads == expected,
            "`{function}` had {loads} load(s), expected {expected}"
        );
    }

    /// Asserts that each of the targets was evicted, by itself or with its whole kind.
    #[track_caller]
    pub fn assert_evicted(&self, targets: impl Target) {
        let targets = Targets::of(&targets);
        let missed = targets
            .iter()
            .filter(|tag| !self.was_evicted(TagList::from_text(tag.as_str())));
        let missed: Vec<_> = missed.map(Tag::as_str).collect();
        assert!(missed.is_empty(), "not evicted: {}", missed.join(", "));
    }

    /// Asserts that none of the targets was evicted. For `Kind::all()`, that no cluster of it was.
    #[track_caller]
    pub fn assert_not_evicted(&self, targets: impl Target) {
        let targets = Targets::of(&targets);
        let is_evicted = |tag: &&Tag| self.was_evicted(TagList::new(&Targets::of(tag).tags));
        let evicted: Vec<_> = targets.iter().filter(is_evicted).map(Tag::as_str).collect();
        assert!(evicted.is_empty(), "evicted: {}", evicted.join(", "));
    }

    /// Asserts that no hit differed from what its body returned.
    ///
    /// # Panics
    /// Also if the cache was not made by [`sampling`](Self::sampling).
    #[track_caller]
    pub fn assert_nothing_stale(&self) {
        let is_sampling = self.cache.0.settings.sample.is_some();
        assert!(
            is_sampling,
            "no hit was compared: use `TestCache::sampling()`"
        );
        let mut report = String::new();
        for (function, _) in self.since_start(|counts| counts.of(Event::Stale)) {
            let labels = function.labels();
            report += &format!(
                "\n  `{}` served a stale value: a write lacks `#[evicts]` for its clusters ({})",
                labels.path, labels.kinds
            );
        }
        assert!(report.is_empty(), "an eviction is missing:{report}");
    }

    fn was_evicted(&self, tags: TagList) -> bool {
        let proof = Proof::new(tags, self.start.lock().0);
        self.cache.0.view.check(&proof) == Verdict::Evicted
    }

    #[track_caller]
    fn count(&self, name: &str, of: fn(&Counts) -> u64) -> u64 {
        let is_named =
            |function: &'static Function| registry::ends_with(&function.labels().path, name);
        let called = self.cache.0.observer.functions();
        // A misspelt name would otherwise pass every assertion of 0.
        let exists = registry::reads()
            .chain(called.iter().map(|called| called.0))
            .any(is_named);
        assert!(exists, "no `#[cacheable]` function is called `{name}`");
        let mut counts = self.since_start(of);
        counts.retain(|&(function, _)| is_named(function));
        counts.iter().map(|(_, count)| count).sum()
    }

    /// The functions whose count has grown, and by how much.
    fn since_start(&self, of: fn(&Counts) -> u64) -> Vec<(&'static Function, u64)> {
        let start = self.start.lock();
        let grown = |(function, now): (&'static Function, Counts)| {
            let before = start
                .1
                .iter()
                .find(|(other, _)| std::ptr::eq(*other, function));
            let more = of(&now) - before.map_or(0, |(_, before)| of(before));
            (more > 0).then_some((function, more))
        };
        let functions = self.cache.0.observer.functions();
        functions.into_iter().filter_map(grown).collect()
    }
}

impl Default for TestCache {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for TestCache {
    type Target = Cache;

    fn deref(&self) -> &Cache {
        &self.cache
    }
}

impl Drop for TestCache {
    fn drop(&mut self) {
        entered::remove(&self.cache);
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        simulate_outage(&self.0, false);
    }
}

fn simulate_outage(cache: &Cache, is_away: bool) -> bool {
    let coordinator: &dyn Any = &*cache.0.coordinator;
    let in_process = coordinator.downcast_ref::<InProcess>();
    in_process.is_some_and(|coordinator| coordinator.simulate_outage(is_away))
}
