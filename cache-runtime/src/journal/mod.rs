//! A list by which processes keep a structure of their own, such as an index, in step.

#[cfg(feature = "redis")]
mod redis;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use crate::clock::Instant;
use crate::cluster::TagList;
use crate::context::Context;
use crate::validity::{Proof, Stamp, Verdict};
use crate::{Cache, CacheKey, KeyWriter, Target, Targets};

/// A bounded list of records that every process on one Redis can add to and follow, and that is evicted
/// with its clusters. It is a building block for extensions.
///
/// A journal carries hints and is outside the promise: a record may come twice, outlive its eviction by a
/// moment, or be lost, as one may be that follows an eviction before the cluster's last old key is deleted.
/// Keep whatever must be right in cached entries. Without Redis there is nobody to
/// tell, so a journal stores nothing and only reports evictions.
///
/// ```
/// use std::time::Duration;
///
/// use cache_runtime::journal::{Journal, JournalEvent};
/// use cache_runtime::{Cache, Cluster};
///
/// #[derive(Cluster)]
/// struct Tenant(u64);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
/// let cache = Cache::memory();
/// let journal = Journal::new(&cache, &"titles", &Tenant(1), 1000, Duration::from_secs(60)).unwrap();
/// let mut titles = vec![b"ours".to_vec()];
///
/// cache.evict(Tenant(1)).await?;
/// let follow = |news: JournalEvent<'_>| match news {
///     JournalEvent::Restart => titles.clear(),
///     JournalEvent::Record { bytes, .. } => titles.push(bytes.to_vec()),
/// };
/// let bookmark = journal.read(follow).await.expect("the cache is in use");
/// assert!(titles.is_empty());
/// assert!(journal.append(bookmark, b"for the other processes").await);
/// # Ok(()) }
/// ```
pub struct Journal {
    cache: Cache,
    id: [u8; 32],
    targets: Targets,
    capacity: usize,
    ttl: Duration,
    /// Stands for all that has been read since the last restart.
    proof: Mutex<Proof>,
    /// The last record read from Redis, and when it was asked for. Held while reading.
    cursor: tokio::sync::Mutex<(Option<String>, Instant)>,
}

/// What [`Journal::read`] finds.
#[derive(Debug)]
pub enum JournalEvent<'a> {
    /// Forget all that came before: it was evicted, or may have been. What still stands is read again.
    Restart,
    /// A record that some process, perhaps this one, appended.
    Record {
        /// As appended.
        bytes: &'a [u8],
        /// What is left of the journal's TTL for it.
        life: Duration,
    },
}

/// The moment of a read. A record based on that read is not appended if an eviction came between.
#[derive(Clone, Copy, Debug)]
pub struct Bookmark(Stamp);

impl Journal {
    /// Follows the journal that has this `key` and these `clusters`. It keeps the newest `capacity` records,
    /// each for `ttl`. `None` if the key is too large to cache.
    pub fn new(
        cache: &Cache,
        key: &impl CacheKey,
        clusters: &impl Target,
        capacity: usize,
        ttl: Duration,
    ) -> Option<Self> {
        let targets = Targets::of(clusters);
        let mut writer = KeyWriter::new();
        Target::write_key(&targets, &mut writer);
        key.write_key(&mut writer);
        Some(Self {
            id: blake3::hash(writer.bytes()?).into(),
            proof: Mutex::new(Proof::new(TagList::new(&targets.tags), cache.0.view.head())),
            cursor: tokio::sync::Mutex::default(),
            cache: cache.clone(),
            targets,
            capacity,
            ttl,
        })
    }

    /// A digest of the key and the clusters.
    pub fn id(&self) -> [u8; 32] {
        self.id
    }

    /// Whether this journal belongs to `cache` or one of its clones.
    pub fn is_in(&self, cache: &Cache) -> bool {
        self.cache.is(cache)
    }

    /// Whether the next read would begin with [`JournalEvent::Restart`].
    pub fn is_evicted(&self) -> bool {
        !self.cache.0.view.is_valid(&*self.proof.lock())
    }

    /// Passes on what is new since the last read, oldest first. A long backlog takes several reads.
    ///
    /// Returns `None` if Redis is away, and wherever cached calls just run their bodies.
    pub async fn read(&self, mut follow: impl FnMut(JournalEvent<'_>)) -> Option<Bookmark> {
        let core = &*self.cache.0;
        if Context::current().is_uncached() || core.is_off.load(Relaxed) {
            return None;
        }
        let arrived = crate::clock::precise();
        let mut cursor = self.cursor.lock().await;
        let head = core.view.head();
        if self.is_evicted() {
            *self.proof.lock() = self.proof_at(head);
            *cursor = Default::default();
            follow(JournalEvent::Restart);
        }
        // Callers that queued behind one read share the next.
        if cursor.1 <= arrived {
            let asked = crate::clock::precise();
            #[cfg(feature = "redis")]
            self.read_from_redis(&mut cursor.0, &mut follow).await?;
            cursor.1 = asked;
        }
        Some(Bookmark(head))
    }

    /// Tells the other processes of a record. False if the clusters were evicted after `since`.
    pub async fn append(&self, since: Bookmark, record: &[u8]) -> bool {
        if self.was_evicted(since.0) {
            return false;
        }
        #[cfg(feature = "redis")]
        if let Some(redis) = &self.cache.0.redis {
            redis
                .store
                .append_to_journal(
                    self.id,
                    &self.targets,
                    self.capacity,
                    self.ttl,
                    since.0,
                    record,
                )
                .await;
        }
        #[cfg(not(feature = "redis"))]
        let _ = record;
        !self.was_evicted(since.0)
    }

    #[cfg(feature = "redis")]
    async fn read_from_redis(
        &self,
        after: &mut Option<String>,
        follow: &mut impl FnMut(JournalEvent<'_>),
    ) -> Option<()> {
        /// Bounds the delay that a backlog adds to one call.
        const PAGES: usize = 64;

        let Some(redis) = &self.cache.0.redis else {
            return Some(());
        };
        self.cache.0.coordinator.begin_reading();
        for _ in 0..PAGES {
            let page = redis
                .store
                .read_journal(self.id, &self.targets, after.as_deref())
                .await?;
            for line in page.lines() {
                if !self.was_evicted(line.stamp) {
                    follow(JournalEvent::Record {
                        bytes: line.bytes,
                        life: self.ttl.saturating_sub(line.age),
                    });
                }
            }
            *after = page.last_id().or(after.take());
            if page.is_last() {
                break;
            }
        }
        Some(())
    }

    fn proof_at(&self, stamp: Stamp) -> Proof {
        Proof::new(TagList::new(&self.targets.tags), stamp)
    }

    /// A stamp too old to judge passes, or a process that has just started would read nothing.
    fn was_evicted(&self, stamp: Stamp) -> bool {
        self.cache.0.view.check(&self.proof_at(stamp)) == Verdict::Evicted
    }
}

impl std::fmt::Debug for Journal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Journal")
            .field("clusters", &self.targets)
            .finish_non_exhaustive()
    }
}
