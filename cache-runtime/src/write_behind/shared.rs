//! A queue without its types: waiting for room, draining, shutting down and the gauges.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use metrics::Label;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, RwLock, watch};

use super::builder::Settings;
use super::flusher::{Flusher, Sink};
use super::store::Store;
use crate::{Cache, Error, clock, worker};

const BACKLOG: &str = "cache_write_behind_backlog";
const OLDEST_AGE: &str = "cache_write_behind_oldest_age_seconds";
const GAUGE_PERIOD: Duration = Duration::from_secs(1);

/// For [`Cache::shutdown`].
static OPEN: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

pub(super) struct Shared {
    pub cache: Cache,
    pub name: String,
    pub settings: Settings,
    pub store: Store,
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

impl Shared {
    pub fn start(
        cache: Cache,
        name: String,
        settings: Settings,
        store: Store,
        flusher: Option<(Handle, Sink)>,
    ) -> Arc<Self> {
        let queue = Arc::new(Self {
            cache,
            name,
            settings,
            store,
            wake: Notify::new(),
            progress: watch::Sender::new(()),
            is_closed: RwLock::new(false),
            is_stopped: AtomicBool::new(false),
            flusher: watch::Sender::new(()),
        });
        if let Some((runtime, sink)) = flusher {
            let (flusher, running) = (Flusher::new(queue.clone(), sink), queue.flusher.subscribe());
            runtime.spawn(async move {
                flusher.run().await;
                drop(running);
            });
        }
        worker::spawn(queue.clone().measure());
        let mut open = OPEN.lock();
        open.retain(|queue| queue.strong_count() > 0);
        open.push(Arc::downgrade(&queue));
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

    /// Waits for the writes pushed so far. Returns how many are still due at `deadline`.
    pub async fn drain(&self, deadline: u64) -> Result<u64, Error> {
        let mut progress = self.hurry();
        let mut survey = self.store.survey().await?;
        let mark = survey.pushed();
        loop {
            let (due, left) = (survey.due_before(mark), clock::until(deadline));
            if due == 0 || left.is_zero() || self.is_stopped() {
                return Ok(due);
            }
            let _ = worker::timeout(left.min(self.settings.poll()), progress.changed()).await;
            survey = self.store.survey().await?;
        }
    }

    pub async fn shutdown(&self) -> Result<(), Error> {
        *self.is_closed.write().await = true;
        let limit = self.settings.flush_timeout;
        let due = match self.flusher.is_closed() {
            true => Ok(0),
            false => self.drain(clock::after(limit)).await,
        };
        self.is_stopped.store(true, SeqCst);
        self.wake.notify_one();
        // A flush that was cut short would keep the other processes waiting for its turn to end.
        let _ = worker::timeout(limit, self.flusher.closed()).await;
        let left = match self.store {
            // What is set aside in memory ends with the process too.
            Store::Local(_) => self.store.survey().await?.backlog().0,
            #[cfg(feature = "redis")]
            Store::Redis(_) => due?,
        };
        #[cfg(not(feature = "redis"))]
        due?;
        (left == 0).then_some(()).ok_or(Error::Unflushed(left))
    }

    /// Apart from the flusher, so that the age goes on growing while a flush hangs.
    async fn measure(self: Arc<Self>) {
        let cache = self.cache.0.observer.label.clone();
        let labels = [cache, Label::new("name", self.name.clone())];
        let publish = |count: u64, age: Duration| {
            metrics::describe_gauge!(BACKLOG, "Writes that wait for their store.");
            metrics::describe_gauge!(OLDEST_AGE, "How long the oldest has waited.");
            metrics::gauge!(BACKLOG, labels.iter()).set(count as f64);
            metrics::gauge!(OLDEST_AGE, labels.iter()).set(age);
        };
        let (mut count, mut age) = (0, Duration::ZERO);
        while !self.is_stopped() {
            let began = clock::precise();
            if let Ok(survey) = self.store.survey().await {
                (count, age) = survey.backlog();
            }
            publish(count, age);
            worker::sleep(GAUGE_PERIOD).await;
            if count > 0 {
                age += Duration::from_nanos(clock::precise() - began);
            }
        }
        publish(0, Duration::ZERO);
    }
}

/// Shuts down every queue of this cache.
pub(crate) async fn shut_down(cache: &Cache) -> Result<(), Error> {
    let mut queues: Vec<_> = OPEN.lock().iter().filter_map(Weak::upgrade).collect();
    queues.retain(|queue| queue.cache.is(cache) && !queue.is_stopped());
    let results = join_all(queues.iter().map(|queue| queue.shutdown())).await;
    results.into_iter().collect()
}
