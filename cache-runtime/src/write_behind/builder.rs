//! A queue's settings, and the three ways to start it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio::runtime::Handle;

use super::handler::Handler;
use super::loss::Losses;
use super::memory::MemoryStore;
use super::state::QueueState;
use super::store::Store;
use super::{Batch, FlushError, Queue};
use crate::{Cache, Error};

/// What the builder's methods of the same names set.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub interval: Duration,
    pub batch_size: usize,
    pub capacity: usize,
    pub wait: Duration,
    pub flush_timeout: Duration,
    pub attempts: Option<u32>,
    pub max_set_aside: usize,
}

impl Settings {
    pub const DEFAULT: Self = Self {
        interval: Duration::from_secs(1),
        batch_size: 10_000,
        capacity: 64 << 20,
        wait: Duration::from_secs(5),
        flush_timeout: Duration::from_secs(30),
        attempts: None,
        max_set_aside: 10_000,
    };

    /// How often to look for what another process may have done.
    pub fn poll(&self) -> Duration {
        (self.interval / 4).clamp(Duration::from_millis(5), Duration::from_millis(250))
    }
}

/// Describes a [`Queue`]. From [`Cache::write_behind`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    cache: Cache,
    name: String,
    settings: Settings,
}

impl Cache {
    /// Starts to describe the [write-behind](crate::write_behind) queue of this name. On Redis, every
    /// process of the namespace shares it.
    pub fn write_behind(&self, name: impl Into<String>) -> Builder {
        Builder {
            cache: self.clone(),
            name: name.into(),
            settings: Settings::DEFAULT,
        }
    }
}

impl Builder {
    /// How long a write waits for others to join its batch. It is also the pause after a failed
    /// flush, which then doubles up to ten seconds. The default is one second.
    pub fn interval(mut self, span: Duration) -> Self {
        self.settings.interval = span;
        self
    }

    /// The most pushes in a batch. A batch is also full once it has 4 MiB, or half the
    /// [capacity](Self::capacity). A full one is flushed at once. The default is 10,000.
    pub fn batch_size(mut self, count: usize) -> Self {
        self.settings.batch_size = count;
        self
    }

    /// The bytes that queued writes may take: each its encoding and 23 more. The default is 64 MiB.
    /// A write really takes about 100 bytes more than that, in Redis and again in its process.
    pub fn capacity(mut self, bytes: usize) -> Self {
        self.settings.capacity = bytes;
        self
    }

    /// How long a push waits for room in a full queue. The default is five seconds.
    pub fn wait(mut self, span: Duration) -> Self {
        self.settings.wait = span;
        self
    }

    /// A flush that takes longer is dropped, and has failed. If its process dies, another takes the
    /// batch after this time and an eighth more. The default is 30 seconds.
    pub fn flush_timeout(mut self, span: Duration) -> Self {
        self.settings.flush_timeout = span;
        self
    }

    /// Sets a batch aside after this many failed tries, even if the store is only down. By default a
    /// batch is tried until it passes or is [rejected](FlushError::Rejected).
    pub fn attempts(mut self, count: u32) -> Self {
        self.settings.attempts = Some(count);
        self
    }

    /// How many batches may be set aside. Past that, or once they have as many bytes as the
    /// [capacity](Self::capacity), a failing batch stays first in line and the rest wait. With 0, no
    /// write ever overtakes another. The default is 10,000.
    pub fn max_set_aside(mut self, count: usize) -> Self {
        self.settings.max_set_aside = count;
        self
    }

    /// Opens the queue in Redis, and takes turns with the other processes at flushing it.
    ///
    /// `merge` folds a later value into an earlier one of the same key, and may run more than once for
    /// a write. `flush` runs on the current tokio runtime, in this cache's [scope](Cache::scope). If
    /// Redis is away, the queue starts all the same. It works once Redis is back, unless Redis's policy
    /// then turns out to be unsafe, in which case pushes are refused.
    ///
    /// # Errors
    /// If a setting is out of range, the cache has no Redis, or Redis's `maxmemory-policy` could drop
    /// the queue.
    pub async fn start<K, V, F, E>(
        self,
        merge: impl Fn(&mut V, V) + Send + Sync + 'static,
        flush: impl Fn(Batch<K, V>) -> F + Send + Sync + 'static,
    ) -> Result<Queue<K, V>, Error>
    where
        K: Serialize + DeserializeOwned + Ord,
        V: Serialize + DeserializeOwned,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<FlushError>,
    {
        let flusher = (runtime()?, Handler::new(merge, flush));
        self.open(Some(flusher)).await
    }

    /// Opens the queue in Redis, and leaves the flushing to other processes.
    ///
    /// # Errors
    /// As for [`start`](Self::start).
    pub async fn start_without_flushing<K, V>(self) -> Result<Queue<K, V>, Error> {
        self.open(None).await
    }

    /// Like [`start`](Self::start), but the queue is this process's own, and **a crash loses it**.
    ///
    /// # Errors
    /// If a setting is out of range, or there is no tokio runtime.
    pub fn start_in_memory<K, V, F, E>(
        self,
        merge: impl Fn(&mut V, V) + Send + Sync + 'static,
        flush: impl Fn(Batch<K, V>) -> F + Send + Sync + 'static,
    ) -> Result<Queue<K, V>, Error>
    where
        K: Serialize + DeserializeOwned + Ord,
        V: Serialize + DeserializeOwned,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<FlushError>,
    {
        self.check()?;
        let flusher = (runtime()?, Handler::new(merge, flush));
        let store = Store::Memory(Mutex::new(MemoryStore::new(self.settings.capacity)));
        Ok(self.finish(store, self.losses(), Some(flusher)))
    }

    #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
    async fn open<K, V>(self, flusher: Option<(Handle, Handler)>) -> Result<Queue<K, V>, Error> {
        self.check()?;
        #[cfg(feature = "redis")]
        if let (Some(redis), Some(namespace)) = (&self.cache.0.redis, self.cache.namespace()) {
            use super::redis::RedisStore;
            let (link, losses) = (redis.store.link.clone(), self.losses());
            let store =
                RedisStore::open(link, namespace, &self.name, self.settings, losses.clone());
            return Ok(self.finish(Store::Redis(store.await?), losses, flusher));
        }
        Err(Error::InvalidSetting {
            name: "write_behind",
            reason: "this cache has no Redis; for a queue that a crash loses, call `start_in_memory`",
        })
    }

    fn losses(&self) -> Arc<Losses> {
        Arc::new(Losses::new(self.cache.0.observer.label.clone(), &self.name))
    }

    fn finish<K, V>(
        &self,
        store: Store,
        losses: Arc<Losses>,
        flusher: Option<(Handle, Handler)>,
    ) -> Queue<K, V> {
        let (cache, name) = (self.cache.clone(), self.name.clone());
        Queue::new(QueueState::start(
            cache,
            name,
            self.settings,
            store,
            losses,
            flusher,
        ))
    }

    fn check(&self) -> Result<(), Error> {
        const SPAN: &str = "expected 1 ms to 24 hours";
        let spans = Duration::from_millis(1)..=Duration::from_secs(24 * 60 * 60);
        let s = &self.settings;
        #[rustfmt::skip]
        let rules = [
            ("write_behind", (1..=128).contains(&self.name.len()), "expected a name of 1 to 128 bytes"),
            ("interval", spans.contains(&s.interval), SPAN),
            ("flush_timeout", spans.contains(&s.flush_timeout), SPAN),
            ("batch_size", (1..=100_000).contains(&s.batch_size), "expected 1 to 100,000"),
            ("capacity", s.capacity >= 1024, "expected at least 1,024 bytes"),
            ("attempts", s.attempts != Some(0), "expected at least 1"),
            ("max_set_aside", s.max_set_aside <= 10_000, "expected at most 10,000"),
        ];
        match rules.into_iter().find(|(_, is_kept, _)| !is_kept) {
            Some((name, _, reason)) => Err(Error::InvalidSetting { name, reason }),
            None => Ok(()),
        }
    }
}

fn runtime() -> Result<Handle, Error> {
    Handle::try_current().map_err(|_| Error::InvalidSetting {
        name: "write_behind",
        reason: "start the queue inside the tokio runtime on which it is to flush",
    })
}
