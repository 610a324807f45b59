//! The task that takes turns at batches. It runs on the application's runtime.
//!
//! A turn is not renewed: it outlasts the flush's time limit, which is counted from before the claim
//! was sent. So a flusher that loses Redis has dropped its flush before another can begin.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::batch::{self, Batch};
use super::record;
use super::shared::Shared;
use super::store::{Ask, Claim, Outcome};
use crate::{Error, clock, random, worker};

const BATCH_BYTES: usize = 4 << 20;
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// The user's two functions, with their types erased.
pub(super) struct Sink {
    decodes: fn(&[u8]) -> bool,
    flush: Box<Begin>,
}

/// `None` if a record does not decode.
type Begin = dyn Fn(&Claim) -> Option<Flush> + Send + Sync;
type Flush = BoxFuture<'static, Result<(), String>>;

impl Sink {
    pub fn new<K, V, F, E>(
        merge: impl Fn(&mut V, V) + Send + Sync + 'static,
        flush: impl Fn(Batch<K, V>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        K: DeserializeOwned + Ord,
        V: DeserializeOwned,
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: std::fmt::Display,
    {
        Self {
            decodes: |record| {
                catch_unwind(|| record::decode::<(K, V)>(record).is_some()).unwrap_or(false)
            },
            flush: Box::new(move |claim| {
                let flushed = flush(Batch {
                    id: claim.id.clone(),
                    sequence: claim.sequence,
                    writes: batch::merged(&claim.records, &merge)?,
                });
                Some(Box::pin(async move {
                    flushed.await.map_err(|error| format!("{error:#}"))
                }))
            }),
        }
    }
}

pub(super) struct Flusher {
    queue: Arc<Shared>,
    sink: Sink,
    id: u64,
    /// An outcome that the store has not heard yet, and its turn.
    unsettled: Option<(u64, Outcome)>,
}

impl Flusher {
    pub fn new(queue: Arc<Shared>, sink: Sink) -> Self {
        Self {
            queue,
            sink,
            id: random::id(),
            unsettled: None,
        }
    }

    pub async fn run(mut self) {
        let queue = self.queue.clone();
        let mut is_failing = false;
        while !queue.is_stopped() {
            let mut woken = pin!(queue.wake.notified());
            woken.as_mut().enable();
            let step = self.step().await;
            if let (Err(error), false) = (&step, is_failing) {
                tracing::warn!(queue = ?queue.name, %error, "a write-behind queue cannot be flushed");
            }
            is_failing = step.is_err();
            match step {
                // The store and the sink may both answer without ever yielding.
                Ok(true) => tokio::task::yield_now().await,
                _ => drop(worker::timeout(queue.settings.poll(), woken).await),
            }
        }
    }

    /// Whether there was a batch.
    async fn step(&mut self) -> Result<bool, Error> {
        self.settle().await?;
        let settings = self.queue.settings;
        let deadline = clock::after(settings.flush_timeout);
        let ask = Ask {
            flusher: self.id,
            turn: settings.flush_timeout + settings.flush_timeout / 8,
            age: match self.queue.is_draining() {
                true => Duration::ZERO,
                false => settings.interval,
            },
            count: settings.batch_size,
            bytes: BATCH_BYTES.min(settings.capacity / 2),
        };
        let Some(claim) = self.queue.store.claim(ask).await? else {
            return Ok(false);
        };
        self.unsettled = Some((claim.turn, self.attempt(&claim, deadline).await));
        self.settle().await?;
        Ok(true)
    }

    async fn settle(&mut self) -> Result<(), Error> {
        if let Some((turn, outcome)) = &self.unsettled {
            self.queue.store.settle(self.id, *turn, outcome).await?;
            self.unsettled = None;
            self.queue.progress.send_replace(());
        }
        Ok(())
    }

    async fn attempt(&self, claim: &Claim, deadline: u64) -> Outcome {
        let settings = &self.queue.settings;
        if claim.was_abandoned && claim.attempt > settings.attempts && self.has_room(claim) {
            return self.fail(claim, "its flusher died or stood still", Outcome::Failed);
        }
        if clock::until(deadline).is_zero() {
            // The turn may be another's by now, and the batch is not to blame.
            let queue = &self.queue.name;
            tracing::warn!(?queue, "fetching a batch took all of `flush_timeout`");
            let (pause, counts) = (settings.poll(), false);
            return Outcome::Retry { pause, counts };
        }
        let flush = AssertUnwindSafe(async { Some((self.sink.flush)(claim)?.await) });
        let flush = self.queue.cache.scope(flush.catch_unwind());
        // The limit first: a flush that wakes up past it must not take another step.
        let mut flush = pin!(flush);
        let in_time = std::future::poll_fn(|task| match clock::until(deadline).is_zero() {
            true => std::task::Poll::Ready(None),
            false => flush.as_mut().poll(task).map(Some),
        });
        let ended = worker::timeout(clock::until(deadline), in_time).await;
        let cause = match ended.ok().flatten() {
            Some(Ok(Some(Ok(())))) => return Outcome::Flushed,
            Some(Ok(Some(Err(error)))) => error,
            Some(Ok(None)) => return self.sort_out(claim),
            Some(Err(_)) => "it panicked".into(),
            None => "it took longer than `flush_timeout`".into(),
        };
        self.fail(claim, &cause, Outcome::Failed)
    }

    fn has_room(&self, claim: &Claim) -> bool {
        claim.others < self.queue.settings.max_set_aside
    }

    /// `last` is the outcome if the batch has had its attempts.
    fn fail(&self, claim: &Claim, cause: &str, last: Outcome) -> Outcome {
        let (queue, batch, attempt) = (&self.queue.name, &claim.id, claim.attempt);
        let settings = &self.queue.settings;
        if attempt < settings.attempts {
            tracing::warn!(
                ?queue,
                ?batch,
                attempt,
                ?cause,
                "a write-behind flush failed"
            );
        } else if self.has_room(claim) {
            tracing::error!(
                ?queue,
                ?batch,
                attempt,
                ?cause,
                "a write-behind batch is set aside"
            );
            return last;
        } else {
            self.report_blocked(claim, cause);
        }
        let doubled = settings.interval * (1 << attempt.saturating_sub(1).min(16));
        let (pause, counts) = (doubled.min(MAX_PAUSE), true);
        Outcome::Retry { pause, counts }
    }

    /// For a batch with records that do not decode.
    fn sort_out(&self, claim: &Claim) -> Outcome {
        const CAUSE: &str = "it has writes that this build cannot decode";
        if !claim.is_new || claim.attempt > 1 {
            // Another build may have flushed it whole, so its id must keep meaning all of it.
            return self.fail(claim, CAUSE, Outcome::Undecodable);
        }
        // Only runs of neighbours can have sequences that tell which of two writes is the later.
        let records = Vec::from_iter(record::split(&claim.records));
        let decodes = self.sink.decodes;
        let mut runs = records.chunk_by(|one, next| decodes(one) == decodes(next));
        let (head, tail) = records.split_at(runs.next().map_or(0, <[_]>::len));
        if !tail.is_empty() {
            let (count, head, tail) = (tail.len() as u64, head.concat(), tail.concat());
            return Outcome::Split { head, tail, count };
        }
        if !self.has_room(claim) {
            self.report_blocked(claim, CAUSE);
            let (pause, counts) = (self.queue.settings.interval.min(MAX_PAUSE), false);
            return Outcome::Retry { pause, counts };
        }
        let (queue, count) = (&self.queue.name, head.len());
        tracing::error!(
            ?queue,
            count,
            "writes that this build cannot decode are set aside"
        );
        Outcome::Undecodable
    }

    fn report_blocked(&self, claim: &Claim, cause: &str) {
        tracing::error!(
            queue = ?self.queue.name,
            batch = ?claim.id,
            ?cause,
            "a batch blocks its write-behind queue, since `max_set_aside` others are set aside; \
             put them back or discard them"
        );
    }
}
