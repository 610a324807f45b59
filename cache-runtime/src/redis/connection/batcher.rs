//! Turns concurrent requests into few commands, without making a lone caller wait for company.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::worker;

/// The most requests in a batch, unless a queue says otherwise.
pub(super) const BATCH: usize = 256;
/// The most requests that a queue has on their way.
const IN_FLIGHT: usize = 1024;
/// How often a batch that keeps growing lets other tasks run before it leaves.
const MAX_YIELDS: usize = 4;
const QUEUE: usize = 1 << 18;
const UNHURRIED: Duration = Duration::from_millis(2);

type Job<Q, A> = (Q, Option<oneshot::Sender<A>>);

/// Its task ends when the last clone is dropped.
pub(crate) struct Batcher<Q, A> {
    queue: mpsc::Sender<Job<Q, A>>,
    /// Whether the last batch had company: several requests, or another batch on its way.
    is_busy: Arc<AtomicBool>,
}

impl<Q: Send + 'static, A: Send + 'static> Batcher<Q, A> {
    /// `send` answers each request in its place, or with `None` if it failed.
    pub fn start<F>(send: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        Self::start_on(worker::runtime(), BATCH, send)
    }

    pub fn start_on<F>(
        runtime: &Handle,
        size: usize,
        send: impl Fn(Vec<Q>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        Self::new(runtime, size, IN_FLIGHT / size, None, send)
    }

    /// For requests that must keep their order.
    pub fn one_at_a_time<F>(send: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        Self::new(worker::runtime(), BATCH, 1, None, send)
    }

    /// For requests that nobody waits for: after each batch, it lets the next one grow.
    pub fn unhurried<F>(send: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        Self::new(
            worker::runtime(),
            BATCH,
            IN_FLIGHT / BATCH,
            Some(UNHURRIED),
            send,
        )
    }

    fn new<F>(
        runtime: &Handle,
        size: usize,
        places: usize,
        pause: Option<Duration>,
        send: impl Fn(Vec<Q>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        let (sender, mut queue) = mpsc::channel::<Job<Q, A>>(QUEUE);
        let (others, places) = (places - 1, Arc::new(Semaphore::new(places)));
        let is_busy = Arc::<AtomicBool>::default();
        let batcher = Self {
            queue: sender,
            is_busy: is_busy.clone(),
        };
        runtime.spawn(async move {
            let mut jobs = Vec::new();
            while let Ok(place) = places.clone().acquire_owned().await
                && queue.recv_many(&mut jobs, size).await > 0
            {
                let overlaps = places.available_permits() < others;
                if overlaps || is_busy.load(Relaxed) {
                    gather(&mut queue, &mut jobs, size).await;
                }
                is_busy.store(overlaps || jobs.len() > 1, Relaxed);
                let is_wanted =
                    |job: &Job<Q, A>| !job.1.as_ref().is_some_and(oneshot::Sender::is_closed);
                let (requests, callers): (Vec<_>, Vec<_>) =
                    jobs.drain(..).filter(is_wanted).unzip();
                if requests.is_empty() {
                    continue;
                }
                let replies = send(requests);
                tokio::spawn(async move {
                    for (caller, reply) in callers.into_iter().zip(replies.await) {
                        if let (Some(caller), Some(reply)) = (caller, reply) {
                            let _ = caller.send(reply);
                        }
                    }
                    drop(place);
                });
                if let Some(pause) = pause.filter(|_| queue.len() < size) {
                    tokio::time::sleep(pause).await;
                }
            }
        });
        batcher
    }

    /// Queues the request at once. The answer is `None` if it failed or the queue is full.
    pub fn ask(&self, request: Q) -> impl Future<Output = Option<A>> + use<Q, A> {
        let (caller, reply) = oneshot::channel();
        let _ = self.queue.try_send((request, Some(caller)));
        async { reply.await.ok() }
    }

    /// For a request that correctness does not rest on.
    pub fn tell(&self, request: Q) {
        let _ = self.queue.try_send((request, None));
    }

    /// Whether a request would probably travel with others.
    pub fn is_busy(&self) -> bool {
        self.is_busy.load(Relaxed)
    }

    /// False once its runtime has shut down.
    pub fn is_running(&self) -> bool {
        !self.queue.is_closed()
    }
}

/// Lets the callers that are ready to run join a batch, until it is half full.
async fn gather<T>(queue: &mut mpsc::Receiver<T>, jobs: &mut Vec<T>, size: usize) {
    for _ in 0..MAX_YIELDS {
        let before = jobs.len();
        if before < size / 2 {
            tokio::task::yield_now().await;
            jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(size - before));
        }
        if jobs.len() == before {
            return;
        }
    }
}

impl<Q, A> Clone for Batcher<Q, A> {
    fn clone(&self) -> Self {
        Self {
            queue: self.queue.clone(),
            is_busy: self.is_busy.clone(),
        }
    }
}
