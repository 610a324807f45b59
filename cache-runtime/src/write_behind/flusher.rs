//! The task that takes turns at sealing and flushing batches. It runs on the application's runtime.
//!
//! A turn is not renewed: it outlasts the flush's time limit, which is counted from before the claim
//! was sent. So a flusher that loses Redis has dropped its flush before another can begin.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use super::FlushError;
use super::handler::Handler;
use super::state::QueueState;
use super::store::{Claim, ClaimRequest, Outcome, Status, Work};
use super::unreadable::Unreadable;
use crate::{Error, clock, worker};

const BATCH_BYTES: usize = 4 << 20;
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// Ends a turn without a flush, so that any flusher can take the next.
const PASS: Outcome = Outcome::Retry {
    pause: Duration::ZERO,
    counts: false,
};

pub(super) struct Flusher {
    queue: Arc<QueueState>,
    handler: Handler,
    /// An outcome that the store has not heard yet, and its turn.
    unsettled: Option<(u64, Outcome)>,
    unreadable: Unreadable,
    /// How many unsealed writes to read. It shrinks while only a few at a time can be sealed.
    read_count: usize,
    /// How often in a row the store has been waiting for the pushers.
    unconfirmed: u32,
}

impl Flusher {
    pub fn new(queue: Arc<QueueState>, handler: Handler) -> Self {
        Self {
            read_count: queue.settings.batch_size,
            unreadable: Unreadable::new(queue.settings.flush_timeout * 2),
            queue,
            handler,
            unsettled: None,
            unconfirmed: 0,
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
            match step.unwrap_or(queue.settings.poll()) {
                // The store and the handler may both answer without ever yielding.
                Duration::ZERO => tokio::task::yield_now().await,
                pause => drop(worker::timeout(pause, woken).await),
            }
        }
    }

    /// Takes one turn, if there is one to take. Returns the pause before the next.
    async fn step(&mut self) -> Result<Duration, Error> {
        self.settle().await?;
        let (store, settings) = (&self.queue.store, self.queue.settings);
        (self.unreadable.put_back(store, self.handler.can_read)).await?;
        let deadline = clock::after(settings.flush_timeout);
        let request = ClaimRequest {
            turn: settings.flush_timeout + settings.flush_timeout / 8,
            age: match self.queue.is_draining() {
                true => Duration::ZERO,
                false => settings.interval,
            },
            count: settings.batch_size,
            bytes: BATCH_BYTES.min(settings.capacity / 2),
            read_count: self.read_count,
        };
        let work = store.claim(request).await?;
        let unconfirmed = std::mem::take(&mut self.unconfirmed);
        let (turn, outcome) = match work {
            Work::Idle => {
                self.unreadable.stop_waiting();
                return Ok(settings.poll());
            }
            Work::Busy => return Ok(settings.poll()),
            Work::Unconfirmed => {
                // The first repeat goes at once, since it may carry the only confirmation needed.
                self.unconfirmed = (unconfirmed + 1).min(16);
                return Ok(Duration::from_millis((1 << unconfirmed) / 2).min(settings.poll()));
            }
            Work::Unsealed(claim) => (claim.turn, self.seal(&claim)),
            Work::Batch(claim) => (claim.turn, self.flush(&claim, deadline).await),
        };
        self.unsettled = Some((turn, outcome.unwrap_or(PASS)));
        self.settle().await?;
        // After passing, this flusher stays away until every other has asked for the turn.
        Ok(outcome.map_or(settings.poll() * 2, |_| Duration::ZERO))
    }

    async fn settle(&mut self) -> Result<(), Error> {
        if let Some((turn, outcome)) = self.unsettled {
            self.queue.store.settle(turn, outcome).await?;
            self.unsettled = None;
            self.queue.progress.send_replace(());
        }
        Ok(())
    }

    /// Seals the writes before the first that this build cannot read or merge. Here and below, `None`
    /// leaves the writes to another flusher.
    fn seal(&mut self, claim: &Claim) -> Option<Outcome> {
        let (mut count, mut status) = ((self.handler.count_mergeable)(&claim.writes), Status::Due);
        let batch_size = self.queue.settings.batch_size;
        self.read_count = match count == claim.writes.len() {
            true => (self.read_count * 2).min(batch_size),
            false => (count * 2).max(32).min(batch_size),
        };
        if count == 0 {
            let is_unreadable = |write: &&Vec<u8>| !(self.handler.can_read)(write);
            count = claim.writes.iter().take_while(is_unreadable).count().max(1);
            status = self.give_up_reading(claim, count)?;
            self.read_count = (count * 2).max(32).min(batch_size);
        }
        Some(Outcome::Seal { count, status })
    }

    async fn flush(&mut self, claim: &Claim, deadline: clock::Instant) -> Option<Outcome> {
        if claim.is_incomplete && self.has_room(claim) {
            // Once its id is recorded, the store would skip the writes that come back.
            tracing::error!(
                queue = ?self.queue.name,
                batch = ?claim.id,
                "a write-behind batch is set aside until a silent process gives back writes that \
                 Redis lost; if that process has ended, put the batch back"
            );
            return Some(Outcome::SetAside(Status::Incomplete));
        }
        if claim.writes.is_empty() {
            // Redis lost all of them, and that loss has been reported.
            return Some(Outcome::Flushed);
        }
        let attempts = self.queue.settings.attempts;
        if claim.was_abandoned
            && attempts.is_some_and(|attempts| claim.attempt > attempts)
            && self.has_room(claim)
        {
            return Some(self.fail(claim, "its flusher died or stood still", true));
        }
        if clock::until(deadline).is_zero() {
            // The turn may be another's by now, and the batch is not to blame.
            let queue = &self.queue.name;
            tracing::warn!(?queue, "fetching a batch took all of `flush_timeout`");
            return None;
        }
        let ended = {
            let flush = AssertUnwindSafe(async { Some((self.handler.begin)(claim)?.await) });
            let mut flush = pin!(self.queue.cache.scope(flush.catch_unwind()));
            // The limit comes first: a flush that wakes up past it must not take another step.
            let in_time = std::future::poll_fn(|task| match clock::until(deadline).is_zero() {
                true => std::task::Poll::Ready(None),
                false => flush.as_mut().poll(task).map(Some),
            });
            worker::timeout(clock::until(deadline), in_time).await
        };
        let is_last = attempts.is_some_and(|attempts| claim.attempt >= attempts);
        Some(match ended.ok().flatten() {
            Some(Ok(Some(Ok(())))) => Outcome::Flushed,
            Some(Ok(Some(Err(FlushError::Rejected(cause))))) => match claim.writes.len() {
                1 => self.fail(claim, &cause, true),
                _ => Outcome::Split,
            },
            Some(Ok(Some(Err(FlushError::Failed(cause))))) => self.fail(claim, &cause, is_last),
            Some(Ok(None)) => Outcome::SetAside(self.give_up_reading(claim, claim.writes.len())?),
            Some(Err(_)) => self.fail(claim, "it panicked", is_last),
            None => self.fail(claim, "it took longer than `flush_timeout`", is_last),
        })
    }

    fn has_room(&self, claim: &Claim) -> bool {
        let settings = &self.queue.settings;
        claim.aside < settings.max_set_aside && claim.aside_bytes < settings.capacity
    }

    /// Sets the batch aside if this was its last attempt and there is room. Otherwise it is retried.
    fn fail(&self, claim: &Claim, cause: &str, is_last: bool) -> Outcome {
        let (queue, batch, attempt) = (&self.queue.name, &claim.id, claim.attempt);
        match (is_last, self.has_room(claim)) {
            (false, _) => {
                tracing::warn!(
                    ?queue,
                    ?batch,
                    attempt,
                    ?cause,
                    "a write-behind flush failed"
                );
            }
            (true, true) => {
                tracing::error!(?queue, ?batch, ?cause, "a write-behind batch is set aside");
                return Outcome::SetAside(Status::Failed);
            }
            (true, false) => tracing::error!(
                ?queue,
                ?batch,
                ?cause,
                "a batch blocks its write-behind queue, since no more can be set aside; \
                 put the others back or discard them, or raise `max_set_aside`"
            ),
        }
        let doubled = self.queue.settings.interval * (1 << attempt.saturating_sub(1).min(16));
        let (pause, counts) = (doubled.min(MAX_PAUSE), true);
        Outcome::Retry { pause, counts }
    }

    /// Returns the status to set `count` unreadable writes aside with, once no other build has taken them.
    fn give_up_reading(&mut self, claim: &Claim, count: usize) -> Option<Status> {
        let queue = &self.queue.name;
        (self.unreadable.has_waited(queue, claim) && self.has_room(claim)).then_some(())?;
        self.unreadable.forget_writes();
        tracing::error!(
            ?queue,
            count,
            "writes that no running build reads whole are set aside until one that does starts"
        );
        Some(Status::Undecodable)
    }
}
