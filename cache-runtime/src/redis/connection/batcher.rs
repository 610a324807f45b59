//! Turns concurrent requests into few commands, without making a lone caller wait for company.
//!
//! Requests wait in a queue, and a task is spawned for each batch's worth of them. One task that served
//! the queue for good would have to be woken, often on another core, before any batch could leave.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::worker;

/// The most requests in a batch, unless a queue says otherwise.
pub(super) const BATCH: usize = 256;
/// The most requests that a queue has on their way.
const IN_FLIGHT: usize = 1024;
const QUEUE: usize = 1 << 18;
const UNHURRIED: Duration = Duration::from_millis(2);

type Job<Q, A> = (Q, Option<oneshot::Sender<A>>);
type SendBatch<Q, A> = dyn Fn(Vec<Q>) -> BoxFuture<'static, Vec<Option<A>>> + Send + Sync;

/// Clones share the queue.
pub(crate) struct Batcher<Q, A>(Arc<Shared<Q, A>>);

struct Shared<Q, A> {
    queue: CachePadded<Mutex<Queue<Q, A>>>,
    send: Box<SendBatch<Q, A>>,
    runtime: Handle,
    pace: Pace,
}

#[derive(Clone, Copy)]
struct Pace {
    /// The most requests in a batch.
    size: usize,
    /// The most batches on their way.
    places: usize,
    /// For how long after a batch only a full one may leave.
    pause: Option<Duration>,
}

struct Queue<Q, A> {
    jobs: VecDeque<Job<Q, A>>,
    /// The tasks that are about to take a batch, and those that have one on its way.
    gathering: usize,
    sending: usize,
    /// Whether the last batch had company: several requests, or another batch on its way.
    had_company: bool,
}

impl<Q: Send + 'static, A: Send + 'static> Batcher<Q, A> {
    /// `send` answers each request in its place, or with `None` if it failed.
    pub fn start<F>(send: impl Fn(Vec<Q>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        Self::start_on(worker::runtime(), BATCH, send)
    }

    pub fn start_on<F>(
        runtime: &Handle,
        size: usize,
        send: impl Fn(Vec<Q>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        Self::new(runtime, Pace::of(size), send)
    }

    /// For requests that must keep their order.
    pub fn one_at_a_time<F>(send: impl Fn(Vec<Q>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        let pace = Pace {
            places: 1,
            ..Pace::of(BATCH)
        };
        Self::new(worker::runtime(), pace, send)
    }

    /// For requests that nobody waits for: after each batch, it lets the next one grow.
    pub fn unhurried<F>(send: impl Fn(Vec<Q>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        let pace = Pace {
            pause: Some(UNHURRIED),
            ..Pace::of(BATCH)
        };
        Self::new(worker::runtime(), pace, send)
    }

    fn new<F>(
        runtime: &Handle,
        pace: Pace,
        send: impl Fn(Vec<Q>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Vec<Option<A>>> + Send + 'static,
    {
        Self(Arc::new(Shared {
            queue: CachePadded::new(Mutex::new(Queue {
                jobs: VecDeque::new(),
                gathering: 0,
                sending: 0,
                had_company: false,
            })),
            send: Box::new(move |requests| Box::pin(send(requests))),
            runtime: runtime.clone(),
            pace,
        }))
    }

    /// Queues the request at once. The answer is `None` if it failed or the queue is full.
    pub fn ask(&self, request: Q) -> impl Future<Output = Option<A>> + use<Q, A> {
        let (caller, reply) = oneshot::channel();
        self.push((request, Some(caller)));
        reply.map(Result::ok)
    }

    /// For a request that correctness does not rest on.
    pub fn tell(&self, request: Q) {
        self.push((request, None));
    }

    fn push(&self, job: Job<Q, A>) {
        let mut queue = self.0.queue.lock();
        if queue.jobs.len() >= QUEUE {
            return;
        }
        queue.jobs.push_back(job);
        if queue.wants_sender(self.0.pace) {
            drop(queue);
            let sender = Sender {
                shared: self.0.clone(),
                stage: Stage::Gathering,
            };
            self.0.runtime.spawn(sender.run());
        }
    }
}

impl Pace {
    fn of(size: usize) -> Self {
        Self {
            size,
            places: IN_FLIGHT / size,
            pause: None,
        }
    }
}

impl<Q, A> Queue<Q, A> {
    /// Whether there are requests that no task is about to take, and a place for one more task. If so,
    /// it counts that task.
    fn wants_sender(&mut self, pace: Pace) -> bool {
        let unclaimed = self.jobs.len().saturating_sub(self.gathering * pace.size);
        let is_pausing = pace.pause.is_some() && self.sending > 0;
        let wants = unclaimed >= if is_pausing { pace.size } else { 1 }
            && self.gathering + self.sending < pace.places;
        self.gathering += usize::from(wants);
        wants
    }
}

/// A task's place among those that send.
struct Sender<Q, A> {
    shared: Arc<Shared<Q, A>>,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Gathering,
    Sending,
    Ended,
}

impl<Q, A> Sender<Q, A> {
    async fn run(mut self) {
        while self.stage == Stage::Gathering {
            self.gather().await;
            let (requests, callers) = self.take();
            if !requests.is_empty() {
                // A panic fails its own batch only.
                let send = AssertUnwindSafe(async { (self.shared.send)(requests).await });
                let replies = send.catch_unwind().await.unwrap_or_default();
                for (caller, reply) in callers.into_iter().zip(replies) {
                    if let (Some(caller), Some(reply)) = (caller, reply) {
                        let _ = caller.send(reply);
                    }
                }
            }
            if let Some(pause) = self.shared.pace.pause.filter(|_| !self.is_next_full()) {
                tokio::time::sleep(pause).await;
            }
            let mut queue = self.shared.queue.lock();
            queue.sending -= 1;
            self.stage = match queue.wants_sender(self.shared.pace) {
                true => Stage::Gathering,
                false => Stage::Ended,
            };
        }
    }

    fn is_next_full(&self) -> bool {
        self.shared.queue.lock().jobs.len() >= self.shared.pace.size
    }

    /// Lets the callers that are ready to run join a batch that is not full.
    async fn gather(&mut self) {
        let has_company = {
            let queue = self.shared.queue.lock();
            queue.had_company || queue.sending > 0
        };
        if has_company && !self.is_next_full() {
            tokio::task::yield_now().await;
        }
    }

    /// The next batch, without the requests whose callers have left.
    fn take(&mut self) -> (Vec<Q>, Vec<Option<oneshot::Sender<A>>>) {
        let shared = &*self.shared;
        let mut queue = shared.queue.lock();
        let len = queue.jobs.len().min(shared.pace.size);
        queue.had_company = queue.sending > 0 || len > 1;
        queue.gathering -= 1;
        queue.sending += 1;
        self.stage = Stage::Sending;
        let jobs = Vec::from_iter(queue.jobs.drain(..len));
        if queue.jobs.is_empty() {
            queue.jobs.shrink_to(IN_FLIGHT);
        }
        drop(queue);
        let is_wanted = |job: &Job<Q, A>| !job.1.as_ref().is_some_and(oneshot::Sender::is_closed);
        let mut batch = (Vec::with_capacity(len), Vec::with_capacity(len));
        batch.extend(jobs.into_iter().filter(is_wanted));
        batch
    }
}

/// A task that ends early, because its runtime has, fails the requests that wait.
impl<Q, A> Drop for Sender<Q, A> {
    fn drop(&mut self) {
        if self.stage == Stage::Ended {
            return;
        }
        let mut queue = self.shared.queue.lock();
        match self.stage {
            Stage::Gathering => queue.gathering -= 1,
            _ => queue.sending -= 1,
        }
        let _failed = std::mem::take(&mut queue.jobs);
        drop(queue);
    }
}

impl<Q, A> Clone for Batcher<Q, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    async fn echo(requests: Vec<usize>) -> Vec<Option<usize>> {
        tokio::task::yield_now().await;
        requests.into_iter().map(Some).collect()
    }

    #[tokio::test]
    async fn every_request_gets_its_own_answer_at_any_pace() {
        let here = Batcher::start_on(&Handle::current(), 3, echo);
        for batcher in [here, Batcher::start(echo), Batcher::unhurried(echo)] {
            for count in [1, 2, BATCH + 1, 3 * IN_FLIGHT] {
                let answers = join_all((0..count).map(|request| batcher.ask(request))).await;
                assert!(answers.into_iter().eq((0..count).map(Some)));
            }
        }
    }

    #[tokio::test]
    async fn ordered_requests_arrive_in_order() {
        let arrived = Arc::<Mutex<Vec<usize>>>::default();
        let log = arrived.clone();
        let batcher = Batcher::one_at_a_time(move |requests: Vec<usize>| {
            let log = log.clone();
            async move {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..3))).await;
                log.lock().extend(&requests);
                echo(requests).await
            }
        });
        let count = 20 * BATCH;
        join_all((0..count).map(|request| batcher.ask(request))).await;
        assert!(arrived.lock().iter().copied().eq(0..count));
    }

    #[tokio::test]
    async fn a_panic_spares_the_batches_behind_it() {
        let batcher = Batcher::one_at_a_time(|requests: Vec<usize>| {
            assert!(!requests.contains(&0));
            echo(requests)
        });
        let answers = join_all((0..=BATCH).map(|request| batcher.ask(request))).await;
        assert_eq!((answers[0], answers[BATCH]), (None, Some(BATCH)));
    }

    #[test]
    fn requests_fail_once_the_runtime_is_gone() {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let runtime = runtime.unwrap();
        let batcher = Batcher::start_on(runtime.handle(), 3, echo);
        let before = batcher.ask(1);
        drop(runtime);
        assert_eq!(before.now_or_never(), Some(None));
        assert_eq!(batcher.ask(2).now_or_never(), Some(None));
    }
}
