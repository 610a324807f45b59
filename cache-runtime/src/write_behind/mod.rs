//! A queue of writes that are merged by key, and reach their store in batches.
//!
//! ```
//! use cache_runtime::Cache;
//! use cache_runtime::write_behind::Batch;
//!
//! async fn save(batch: Batch<u64, i64>) -> std::io::Result<()> {
//!     assert_eq!(batch.writes, [(42, 3)]); // UPDATE pages SET views = views + 3 WHERE id = 42
//!     Ok(())
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
//! let views = Cache::memory().write_behind("views");
//! # let views = views.interval(std::time::Duration::from_secs(60));
//! let views = views.start_in_memory(|sum, more| *sum += more, save)?;
//! views.push(42, 1).await?;
//! views.push(42, 2).await?;
//! views.shutdown().await?;
//! # Ok(()) }
//! ```
//!
//! With [`Builder::start`] the queue is in Redis, and outlives the process.
//!
//! One flusher has the turn at a time, and no batch starts before the one ahead of it is flushed or
//! set aside. That keeps each key's order. A statement of a flusher whose turn has run out can still
//! reach the store late, which [`Batch::id`] or [`Batch::sequence`] makes harmless.
//!
//! # When Redis loses data
//!
//! Each process holds its pushes until they are flushed, and gives them back to a Redis that has lost
//! them. A process that is silent for its *lease*, a third of [`Builder::flush_timeout`] but from 1 to
//! 10 s, counts as gone. Time during which no process reaches Redis does not count. The writes of a
//! process that is gone depend on Redis alone:
//!
//! | Event | The unflushed writes that it loses |
//! |---|---|
//! | A restart without persistence, or `FLUSHALL` | All |
//! | A crash with snapshots only | Those since the last snapshot |
//! | A crash with `appendfsync everysec` | Those of a second or two |
//! | A crash with `appendfsync always` | None |
//! | A failover | Those not yet replicated, which `min-replicas-to-write` and `min-replicas-max-lag` bound |
//!
//! Starting a queue logs which risk the server has. The count in [`Error::WritesLost`] is an estimate:
//! the unflushed writes that the pusher was last known to have, up to a quarter of a second before it
//! ended, and those missing from batches that are set aside. It is not taken back if a paused process
//! returns with the writes.
//!
//! When Redis has lost data, a write may count twice, without a report, in these cases:
//!
//! - No process outlives the event, and a snapshot brings the write back after its flush.
//! - It is flushed while its process is silent past its lease, and no process that saw the flush is
//!   back before it is flushed again.
//! - Its process misses the reply to the push, stays silent past its lease, and sends the push again.
//! - Its process misses the reply to the push, Redis loses the push, and Redis is later restored from
//!   an earlier backup that has it.
//!
//! A process that returns too late loses its writes, with a report, in these:
//!
//! - Their [incomplete](SetAside::is_incomplete) batch was put back, or was flushed because no more
//!   batches could be set aside.
//! - The queue has had 1,000 newer ledger entries. Each new connection and each batch set aside makes
//!   one or two.

mod batch;
mod builder;
mod encoding;
mod flusher;
mod handler;
mod loss;
mod memory;
#[cfg(feature = "redis")]
mod redis;
mod state;
mod store;
mod unreadable;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};

pub use self::batch::{Batch, FlushError, SetAside};
pub use self::builder::Builder;
#[cfg(feature = "admin")]
pub(crate) use self::redis::operator::{Description, Operator};
use self::state::QueueState;
use crate::{Error, worker};

/// A handle to a [write-behind](self) queue. Clones are cheap. Dropping the last one starts a
/// [`shutdown`](Self::shutdown) that nobody waits for.
#[must_use = "the queue shuts down when its last handle is dropped"]
pub struct Queue<K, V> {
    owner: Arc<Owner>,
    types: PhantomData<fn() -> (K, V)>,
}

struct Owner(Arc<QueueState>);

impl<K, V> Queue<K, V>
where
    K: Serialize + DeserializeOwned + PartialEq,
    V: Serialize + DeserializeOwned + PartialEq,
{
    /// Returns once the write is queued. If the queue is full, it [waits](Builder::wait) for room.
    ///
    /// The write must take at most 1 MiB, and decode to an equal value. A push tries to reach Redis
    /// for 5 s, or for the cache's `timeout` if that is longer, and is queued once even if its command
    /// has to be sent again. It fails at once when Redis is known to be away, and while a full Redis
    /// can free nothing.
    ///
    /// # Errors
    /// After [`Error::QueueFull`], [`Error::QueueClosed`] or [`Error::InvalidWrite`] the write is not
    /// queued. After an error of Redis, or if this future is dropped, it is queued once or not at all.
    pub fn push(&self, key: K, value: V) -> impl Future<Output = Result<(), Error>> + Send {
        let queue = &self.owner.0;
        let write = encoding::encode(&(key, value), queue.settings.capacity);
        async move { queue.push(&write?).await }
    }

    /// The pushes in a batch that is [set aside](Self::set_aside), in order and unmerged, with `None`
    /// for each that this build cannot read whole. Empty if there is no such batch.
    ///
    /// # Errors
    /// If Redis is away.
    pub async fn inspect(&self, id: &str) -> Result<Vec<Option<(K, V)>>, Error> {
        let writes = self.owner.0.store.read(id).await?;
        Ok(writes.iter().map(|w| encoding::decode_whole(w)).collect())
    }
}

impl<K, V> Queue<K, V> {
    fn new(state: Arc<QueueState>) -> Self {
        Self {
            owner: Arc::new(Owner(state)),
            types: PhantomData,
        }
    }

    /// Waits until every write pushed so far, by any process, is flushed or set aside. Meanwhile this
    /// process flushes without waiting for the [interval](Builder::interval).
    ///
    /// # Errors
    /// If Redis is away, or writes are still due after [`flush_timeout`](Builder::flush_timeout).
    /// [`Error::WritesLost`] if this process has learned of a loss since its last drain.
    pub async fn drain(&self) -> Result<(), Error> {
        self.owner.0.drain().await
    }

    /// Refuses further pushes in this process, [drains](Self::drain) if it is one that flushes, and
    /// stops flushing. [`Cache::shutdown`](crate::Cache::shutdown) does this for all its queues.
    ///
    /// # Errors
    /// If writes are left. In Redis they wait for another process. In memory they end with this one,
    /// and those set aside count too. Like a drain, it also reports lost writes.
    pub async fn shutdown(&self) -> Result<(), Error> {
        self.owner.0.shutdown().await
    }

    /// The batches that were rejected, used up their attempts, could not be read or are incomplete,
    /// the oldest first.
    ///
    /// ```
    /// # use cache_runtime::{Cache, write_behind::{Batch, FlushError}};
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// let refuse = async |_: Batch<u64, i64>| Err(FlushError::Rejected("no such page".into()));
    /// let views = Cache::memory().write_behind("views");
    /// let views = views.start_in_memory(|sum, more| *sum += more, refuse)?;
    /// views.push(42, 1).await?;
    /// views.drain().await?;
    ///
    /// let id = &views.set_aside().await?[0].id;
    /// assert_eq!(views.inspect(id).await?, [Some((42, 1))]);
    /// assert!(views.put_back(id).await?);
    /// views.drain().await?;
    /// assert!(views.discard(id).await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If Redis is away.
    pub async fn set_aside(&self) -> Result<Vec<SetAside>, Error> {
        self.owner.0.store.set_aside().await
    }

    /// Has a batch that is [set aside](Self::set_aside) flushed next, with its own id and sequence.
    /// Later writes to its keys may have gone before it. False if no such batch is set aside.
    ///
    /// # Errors
    /// If Redis is away.
    pub async fn put_back(&self, id: &str) -> Result<bool, Error> {
        self.owner.0.store.release(id, true).await
    }

    /// Deletes a batch that is [set aside](Self::set_aside). False if there is none with this id.
    ///
    /// # Errors
    /// If Redis is away.
    pub async fn discard(&self, id: &str) -> Result<bool, Error> {
        self.owner.0.store.release(id, false).await
    }
}

impl<K, V> Clone for Queue<K, V> {
    fn clone(&self) -> Self {
        Self {
            owner: self.owner.clone(),
            types: PhantomData,
        }
    }
}

impl<K, V> fmt::Debug for Queue<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("name", &self.owner.0.name)
            .finish_non_exhaustive()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let queue = self.0.clone();
        worker::spawn(async move {
            if !queue.is_stopped()
                && let Err(error) = queue.shutdown().await
            {
                tracing::error!(queue = ?queue.name, %error, "a write-behind queue was dropped");
            }
        });
    }
}
