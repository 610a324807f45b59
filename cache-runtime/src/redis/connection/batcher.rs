//! Turns concurrent requests into few commands, without making a lone caller wait for company.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::clock::{self, Instant};
use crate::worker;

const BATCH: usize = 256;
const BATCHES_IN_FLIGHT: usize = 4;
/// How often a batch that keeps growing lets other tasks run before it leaves.
const MAX_YIELDS: usize = 4;
const QUEUE: usize = 1 << 18;
const UNHURRIED: Duration = Duration::from_millis(2);

struct Job<Q, A> {
    request: Q,
    caller: Option<oneshot::Sender<A>>,
    since: Instant,
}

struct Pace {
    /// How many batches may be on their way.
    places: usize,
    /// After each batch.
    pause: Option<Duration>,
    /// How long a caller waits at most.
    limit: Option<Duration>,
}

const PROMPT: Pace = Pace {
    places: BATCHES_IN_FLIGHT,
    pause: None,
    limit: None,
};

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
        Self::new(worker::runtime(), PROMPT, send)
    }

    /// Fails a batch's callers once the first of them has waited for `limit`, so that none needs a timer
    /// of its own. `send` must not take longer than that.
    pub fn timed_on<F>(
        runtime: &Handle,
        limit: Duration,
        send: impl Fn(Vec<Q>) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        let limit = Some(limit);
        Self::new(runtime, Pace { limit, ..PROMPT }, send)
    }

    /// For requests that must keep their order.
    pub fn one_at_a_time<F>(send: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        Self::new(
            worker::runtime(),
            Pace {
                places: 1,
                ..PROMPT
            },
            send,
        )
    }

    /// For requests that nobody waits for: after each batch, it lets the next one grow.
    pub fn unhurried<F>(send: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        let pause = Some(UNHURRIED);
        Self::new(worker::runtime(), Pace { pause, ..PROMPT }, send)
    }

    fn new<F>(runtime: &Handle, pace: Pace, send: impl Fn(Vec<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        let (sender, mut queue) = mpsc::channel::<Job<Q, A>>(QUEUE);
        let places = Arc::new(Semaphore::new(pace.places));
        let is_busy = Arc::<AtomicBool>::default();
        let batcher = Self {
            queue: sender,
            is_busy: is_busy.clone(),
        };
        runtime.spawn(async move {
            let mut jobs = Vec::new();
            while let Ok(place) = places.clone().acquire_owned().await
                && queue.recv_many(&mut jobs, BATCH).await > 0
            {
                let overlaps = places.available_permits() + 1 < pace.places;
                // Under load, the callers that are ready to run get to join this batch.
                let yields = match overlaps || is_busy.load(Relaxed) {
                    true => MAX_YIELDS,
                    false => 0,
                };
                for _ in 0..yields {
                    tokio::task::yield_now().await;
                    let (before, room) = (jobs.len(), BATCH - jobs.len());
                    jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));
                    if jobs.len() == before {
                        break;
                    }
                }
                is_busy.store(overlaps || jobs.len() > 1, Relaxed);
                jobs.retain(|job| !job.caller.as_ref().is_some_and(oneshot::Sender::is_closed));
                let Some(first) = jobs.first() else {
                    continue;
                };
                let deadline = pace.limit.map(|limit| first.since + limit);
                let (requests, callers): (Vec<_>, Vec<_>) =
                    jobs.drain(..).map(|job| (job.request, job.caller)).unzip();
                let replies = send(requests);
                tokio::spawn(async move {
                    let mut replies = pin!(replies);
                    if !answer(callers, &mut replies, deadline).await {
                        // Its place is given up, or the callers behind it would wait for too long.
                        drop(place);
                        replies.await;
                    }
                });
                if let Some(pause) = pace.pause.filter(|_| queue.len() < BATCH) {
                    tokio::time::sleep(pause).await;
                }
            }
        });
        batcher
    }

    /// Queues the request at once. The answer is `None` if it failed or the queue is full.
    pub fn ask(&self, request: Q) -> impl Future<Output = Option<A>> + use<Q, A> {
        let (caller, reply) = oneshot::channel();
        self.push(request, Some(caller));
        async { reply.await.ok() }
    }

    /// For a request that correctness does not rest on.
    pub fn tell(&self, request: Q) {
        self.push(request, None);
    }

    fn push(&self, request: Q, caller: Option<oneshot::Sender<A>>) {
        let since = clock::precise();
        let _ = self.queue.try_send(Job {
            request,
            caller,
            since,
        });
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

/// Hands the replies to their callers. False if the deadline came first.
async fn answer<A>(
    callers: Vec<Option<oneshot::Sender<A>>>,
    replies: impl Future<Output = Vec<Option<A>>>,
    deadline: Option<Instant>,
) -> bool {
    let replies = match deadline {
        Some(deadline) => tokio::time::timeout(clock::until(deadline), replies).await,
        None => Ok(replies.await),
    };
    let is_in_time = replies.is_ok();
    for (caller, reply) in callers.into_iter().zip(replies.unwrap_or_default()) {
        if let (Some(caller), Some(reply)) = (caller, reply) {
            let _ = caller.send(reply);
        }
    }
    is_in_time
}

impl<Q, A> Clone for Batcher<Q, A> {
    fn clone(&self) -> Self {
        Self {
            queue: self.queue.clone(),
            is_busy: self.is_busy.clone(),
        }
    }
}
