//! A queue without its types: waiting for room, draining, shutting down and the gauges.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::{Notify, RwLock, watch};

use super::builder::Settings;
use super::flusher::Flusher;
use super::handler::Handler;
use super::loss::Losses;
use super::store::Store;
use crate::cache::ShutdownHook;
use crate::extension::Heartbeat;
use crate::{Cache, Error, clock, worker};

const BACKLOG: &str = "cache_write_behind_backlog";
const OLDEST_AGE: &str = "cache_write_behind_oldest_age_seconds";
const GAUGE_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct QueueState {
    pub cache: Cache,
    pub name: String,
    pub settings: Settings,
    pub store: Store,
    losses: Arc<Losses>,
    /// Makes the flusher look at the store now.
    pub wake: Notify,
    /// Says that a turn has ended. Whoever listens is waiting, so batches are sealed at once.
    pub progress: watch::Sender<()>,
    /// Each push holds it for reading, so that closing waits for them.
    is_closed: RwLock<bool>,
    is_stopped: AtomicBool,
    /// Closed once the flusher has ended, or if there is none.
    flusher: watch::Sender<()>,
}

impl QueueState {
    pub fn start(
        cache: Cache,
        name: String,
        settings: Settings,
        store: Store,
        losses: Arc<Losses>,
        flusher: Option<(Handle, Handler)>,
    ) -> Arc<Self> {
        let queue = Arc::new(Self {
            cache,
            name,
            settings,
            store,
            losses,
            wake: Notify::new(),
            progress: watch::Sender::new(()),
            is_closed: RwLock::new(false),
            is_stopped: AtomicBool::new(false),
            flusher: watch::Sender::new(()),
        });
        if let Some((runtime, handler)) = flusher {
            let (flusher, running) = (
                Flusher::new(queue.clone(), handler),
                queue.flusher.subscribe(),
            );
            runtime.spawn(async move {
                flusher.run().await;
                drop(running);
            });
        }
        worker::spawn(queue.clone().measure());
        let hook: Weak<Self> = Arc::downgrade(&queue);
        queue.cache.0.extensions.before_shutdown(hook);
        queue
    }

    pub fn is_draining(&self) -> bool {
        self.progress.receiver_count() > 0
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    pub async fn push(&self, write: &[u8]) -> Result<(), Error> {
        let is_closed = self.is_closed.read().await;
        if *is_closed {
            return Err(Error::QueueClosed);
        }
        let deadline = clock::after(self.settings.wait);
        let mut progress = None;
        while !self.store.push(write).await? {
            let left = clock::until(deadline);
            if left.is_zero() {
                return Err(Error::QueueFull);
            }
            let progress = progress.get_or_insert_with(|| self.hurry());
            let _ = worker::timeout(left.min(self.settings.poll()), progress.changed()).await;
        }
        Ok(())
    }

    fn hurry(&self) -> watch::Receiver<()> {
        let progress = self.progress.subscribe();
        self.wake.notify_one();
        progress
    }

    pub async fn drain(&self) -> Result<(), Error> {
        self.losses.report(self.wait_until_flushed()).await
    }

    /// Waits for the writes pushed so far, for up to `flush_timeout`.
    async fn wait_until_flushed(&self) -> Result<(), Error> {
        let deadline = clock::after(self.settings.flush_timeout);
        let (mut progress, mut mark) = (self.hurry(), None);
        loop {
            let backlog = self.store.backlog(mark).await?;
            // The writes that are still to be restored may lie past the mark.
            mark = (!backlog.is_recovering).then_some(backlog.mark);
            let due = backlog.due.max(backlog.is_recovering.into());
            let left = clock::until(deadline);
            if due == 0 || left.is_zero() || self.is_stopped() {
                return unflushed(due);
            }
            let _ = worker::timeout(left.min(self.settings.poll()), progress.changed()).await;
        }
    }

    pub async fn shutdown(&self) -> Result<(), Error> {
        self.losses.report(self.drain_and_stop()).await
    }

    async fn drain_and_stop(&self) -> Result<(), Error> {
        *self.is_closed.write().await = true;
        #[cfg_attr(not(feature = "redis"), allow(unused_variables))]
        let drained = match self.flusher.is_closed() {
            true => Ok(()),
            false => self.wait_until_flushed().await,
        };
        self.is_stopped.store(true, SeqCst);
        self.wake.notify_one();
        // A flush that was cut short would keep the other processes waiting for its turn to end.
        let _ = worker::timeout(self.settings.flush_timeout, self.flusher.closed()).await;
        match &self.store {
            // What is set aside in memory ends with the process too.
            Store::Memory(store) => unflushed(store.lock().backlog(None).count),
            #[cfg(feature = "redis")]
            Store::Redis(store) => drained.and(store.leave().await),
        }
    }

    /// Apart from the flusher, so that the age goes on growing while a flush hangs.
    async fn measure(self: Arc<Self>) {
        let labels = &self.losses.labels;
        let publish = |count: u64, age: Duration| {
            metrics::describe_gauge!(BACKLOG, "Writes that wait for their store.");
            metrics::describe_gauge!(OLDEST_AGE, "How long the oldest has waited.");
            metrics::gauge!(BACKLOG, labels.iter()).set(count as f64);
            metrics::gauge!(OLDEST_AGE, labels.iter()).set(age);
            self.losses.publish();
        };
        let (mut count, mut age) = (0, Duration::ZERO);
        let heartbeat = Heartbeat::new(&self.cache, "queue", &self.name);
        while !self.is_stopped() {
            match self.flusher.is_closed() {
                true => heartbeat.standing_by(),
                false => heartbeat.working(age),
            }
            let began = clock::precise();
            if let Ok(backlog) = self.store.backlog(None).await {
                (count, age) = (backlog.count, backlog.age);
            }
            publish(count, age);
            worker::sleep(GAUGE_PERIOD).await;
            if count > 0 {
                age += clock::precise() - began;
            }
        }
        publish(0, Duration::ZERO);
    }
}

fn unflushed(count: u64) -> Result<(), Error> {
    (count == 0).then_some(()).ok_or(Error::Unflushed(count))
}

impl ShutdownHook for QueueState {
    fn run(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            match self.is_stopped() {
                true => Ok(()),
                false => self.shutdown().await,
            }
        })
    }
}
