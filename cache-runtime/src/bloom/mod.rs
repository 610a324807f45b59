//! A Bloom filter that answers "no such id" for every process, and is never wrong about it.
//!
//! A rebuild starts an empty filter, which takes all adds from then on, waits `longest_write`, and
//! only then scans the source. An id added before the start has by then been committed, so the scan
//! finds it; one added after is in the new filter already. Neither needs its writer to survive.

mod bits;
mod memory;
#[cfg(feature = "redis")]
mod redis;

use std::fmt::{self, Display};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use self::bits::{Bits, Hashed, Size};
#[cfg(feature = "admin")]
pub(crate) use self::redis::filter_keys;
use crate::{Cache, Error, worker};

/// Where a cache keeps its filters, by name.
trait Filters: Send + Sync {
    /// Whether the id may exist. `None` if the filter has not been built, or cannot be asked.
    fn test(&self, name: &'static str, id: Hashed) -> BoxFuture<'_, Option<bool>>;

    fn add<'a>(&'a self, name: &'static str, ids: &'a [Hashed])
    -> BoxFuture<'a, Result<(), Error>>;

    /// Starts the next filter, or joins the one that has been started. Returns its generation.
    fn begin(&self, name: &'static str, size: Size) -> BoxFuture<'_, Result<u64, Error>>;

    /// Adds the scanned ids to the next filter, and makes it current. False if it has been lost.
    fn finish(
        &self,
        name: &'static str,
        generation: u64,
        scanned: Bits,
    ) -> BoxFuture<'_, Result<bool, Error>>;
}

fn filters_of(cache: &Cache) -> Arc<dyn Filters> {
    let core = &cache.0;
    #[cfg(feature = "redis")]
    if let Some(shared) = &core.redis {
        let new = || redis::RedisFilters::new(&shared.store.link, &core.settings.namespace);
        return core.extensions.get_or_init(new);
    }
    core.extensions.get_or_init(memory::MemoryFilters::default)
}

/// A guard in front of lookups by id, for ids that mostly do not exist.
///
/// It lets everything pass unless it is sure: before its first build, after a restart, failover or
/// flush of Redis, and while Redis is away. Ids are compared as the text that `Display` gives.
///
/// A filter that `maxmemory` drops, or that moves to another node of a Redis Cluster, also passes
/// everything until the next rebuild. Deleted rows, and more ids than its capacity, let more absent ids pass.
///
/// It can turn away an id that exists only in these cases:
///
/// - The write did not go through [`adding`](Self::adding) on the same Redis. A cache in memory, or a
///   disabled one, tells no other process.
/// - Two primaries take writes at once, as for a moment in a failover, and the reader is on the old one.
/// - A write outlasts [`longest_write`](Self::longest_write) during a rebuild, and adding its id again
///   afterwards fails. The next rebuild mends that.
///
/// At a rate of 1%, a filter takes 1.2 bytes for each id of its capacity, and three times that at the end
/// of a rebuild. Filled to a capacity of 10,000, it passes 1.03% of 50,000 other ids, as
/// `cargo test -p cache-tests --test patterns configured_rate -- --nocapture` shows.
///
/// ```
/// use std::time::Duration;
/// use cache_runtime::{Cache, Error};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Error> {
/// let users = Cache::memory().bloom_filter("users", 1_000_000, 0.01)?;
/// # let users = users.longest_write(Duration::ZERO);
/// users.rebuild(async |scan| {
///     (1..=100).for_each(|id| scan.add(id)); // SELECT id FROM users
///     Ok::<_, Error>(())
/// }).await?;
/// assert!(!users.may_contain(101).await);
///
/// users.adding([101], async { /* INSERT INTO users .. */ }).await?;
/// assert!(users.may_contain(101).await);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct BloomFilter {
    cache: Cache,
    filters: Arc<dyn Filters>,
    name: &'static str,
    size: Size,
    longest_write: Duration,
}

impl fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BloomFilter")
            .field("name", &self.name)
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}

/// Takes the ids that exist, during [`BloomFilter::rebuild`].
pub struct Scan(Arc<Mutex<Bits>>);

impl Scan {
    /// Records that `id` exists.
    pub fn add(&self, id: impl Display) {
        let id = Hashed::new(id);
        self.0.lock().add(id);
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").finish_non_exhaustive()
    }
}

impl Cache {
    /// The filter of this name, which every process of the namespace shares. With up to `capacity`
    /// ids in it, about the share `false_positives` of other ids pass too. A change of either takes
    /// effect at the next rebuild.
    ///
    /// # Errors
    /// If the rate is not between 10⁻⁹ and 0.5, or the filter would be empty or over 128 MiB.
    pub fn bloom_filter(
        &self,
        name: &'static str,
        capacity: u64,
        false_positives: f64,
    ) -> Result<BloomFilter, Error> {
        Ok(BloomFilter {
            cache: self.clone(),
            filters: filters_of(self),
            name,
            size: Size::new(capacity, false_positives)?,
            longest_write: Duration::from_secs(30),
        })
    }
}

impl BloomFilter {
    /// The longest that a write can take from the start of [`adding`](Self::adding) until a scan
    /// sees it. A rebuild waits that long before it scans. The default is 30 seconds.
    #[must_use]
    pub fn longest_write(mut self, span: Duration) -> Self {
        self.longest_write = span;
        self
    }

    /// False only if the id does not exist.
    pub fn may_contain<I: Display>(&self, id: I) -> impl Future<Output = bool> + use<'_, I> {
        let id = Hashed::new(id);
        async move { self.test(id).await.unwrap_or(true) }
    }

    /// Whether it is turning ids away. If not, and Redis is there, it needs a [rebuild](Self::rebuild).
    pub async fn is_ready(&self) -> bool {
        self.test(Hashed(0, 0)).await.is_some()
    }

    /// Adds the ids, then runs the write that creates them. Every write that creates an id must go
    /// through here. If the database chooses the id, `write` is the commit.
    ///
    /// # Errors
    /// If Redis did not take the ids. The write has then not run.
    pub async fn adding<F: Future>(
        &self,
        ids: impl IntoIterator<Item: Display>,
        write: F,
    ) -> Result<F::Output, Error> {
        let ids: Vec<_> = ids.into_iter().map(Hashed::new).collect();
        self.filters.add(self.name, &ids).await?;
        let output = write.await;
        // For a write that took longer than `longest_write`, and so may have missed a rebuild.
        if let Err(error) = self.filters.add(self.name, &ids).await {
            tracing::debug!(%error, filter = self.name, "ids were added only before their write");
        }
        Ok(output)
    }

    /// Builds the filter anew, which also forgets deleted ids. `scan` must add every id that exists,
    /// from a query that it starts itself. Until it ends, the previous filter stays in use. Several
    /// processes may rebuild at once.
    ///
    /// # Errors
    /// Those of `scan`, and an [`Error`] if Redis is away or lost the new filter meanwhile. The
    /// previous filter is then left as it was.
    pub async fn rebuild<F, E>(&self, scan: impl FnOnce(Scan) -> F) -> Result<(), E>
    where
        F: Future<Output = Result<(), E>>,
        E: From<Error>,
    {
        let generation = self.filters.begin(self.name, self.size).await?;
        worker::sleep(self.longest_write).await;
        let bits = Arc::new(Mutex::new(Bits::new(self.size)));
        scan(Scan(bits.clone())).await?;
        // A `Scan` that outlives its closure may have more to add.
        let bits = Arc::into_inner(bits).ok_or(Error::RebuildInterrupted(
            "its scan returned while the `Scan` was still in use",
        ))?;
        if self
            .filters
            .finish(self.name, generation, bits.into_inner())
            .await?
        {
            return Ok(());
        }
        let reason = "Redis lost it, or another rebuild took its place";
        Err(Error::RebuildInterrupted(reason).into())
    }

    async fn test(&self, id: Hashed) -> Option<bool> {
        if self.cache.0.is_off.load(Relaxed) {
            return None;
        }
        self.filters.test(self.name, id).await
    }
}
