//! Delivering evictions and holds: in batches, to Redis, and again if that fails or is lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::batch::{Batch, scripts_of};
use super::control::{Control, State};
use super::fleet::spacing;
use super::inbox::Inbox;
use super::intents::Intents;
use super::push::{Push, ReplyTo};
use super::queue::{LARGE, Queue};
use super::scripts;
use super::wait::Outcome;
use super::waits::Waits;
use crate::backend::{Change, Receipt};
use crate::clock::{Clock, Instant};
use crate::cluster::{TagSet, marked_by};
use crate::observe::Observer;
use crate::redis::connection::Effort;
use crate::redis::store::Drain;
use crate::validity::{Pending, SHARED_WINDOW, Stamp};
use crate::{Error, Tag, clock};

/// How long the clusters of a writer that died stay held.
const HOLD_LIFE: Duration = Duration::from_secs(30);
/// How often holds are renewed, which also places them again after a reset.
const HOLD_RENEWAL: Duration = Duration::from_millis(250);
/// The most batches on their way at once.
const MAX_OVERLAP: usize = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(25);
const LAST_BACKOFF: Duration = Duration::from_millis(400);

pub(super) struct Evictor {
    pub control: Arc<Control>,
    pub inbox: Arc<Inbox>,
    pub waits: Arc<Waits>,
    pub intents: Arc<Intents>,
    pub drain: Arc<Drain>,
    pub observer: Arc<Observer>,
    pub wait_for_readers: bool,
    pub queue: Mutex<Queue>,
    pub wake: Notify,
    /// Says that the next batch has become large.
    pub has_grown: Notify,
    /// Whether this cache is listening on a channel of its own.
    pub is_addressable: AtomicBool,
}

/// What Redis answered to the last script of a batch.
struct Delivery {
    sent: Instant,
    state: State,
    readers: Vec<String>,
    /// The evictors whose waiting pushes it published, each with the token of its last.
    riders: HashMap<u64, u64>,
    /// Whether this process's own view has applied the batch and all before it.
    is_applied: bool,
    /// Whether an earlier script of the batch ran in another epoch.
    is_split: bool,
}

impl Evictor {
    pub fn submit(&self, change: Change<'_>) -> Receipt {
        let (receipt, changes) = self.queue.lock().add(&self.control, change);
        if changes == 1 {
            self.wake.notify_one();
        } else if changes == LARGE {
            self.has_grown.notify_one();
        }
        receipt
    }

    pub fn end_intent(&self, id: u64, is_fulfilled: bool) {
        if self.intents.end(id, is_fulfilled) {
            self.wake.notify_one();
        }
    }

    pub fn set_addressable(&self, is_addressable: bool) {
        self.is_addressable.store(is_addressable, Relaxed);
    }

    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.keep_delivering(), self.make_up_for_failovers());
    }

    /// Sentinel has replaced a primary that still answered. Processes that moved to the new one sooner
    /// never saw this one's last evictions, and nothing says which those were.
    async fn make_up_for_failovers(&self) {
        loop {
            self.control.link.moved.notified().await;
            let has_evicted = self.queue.lock().last_eviction.is_some();
            if has_evicted {
                self.submit(Change::Evict(&TagSet::of(Tag::everything())));
            }
        }
    }

    async fn keep_delivering(self: &Arc<Self>) {
        let (mut backoff, mut retry_at, mut renew_at) =
            (FIRST_BACKOFF, clock::precise(), clock::precise());
        let limit = self.control.link.timeout;
        loop {
            while let Some(batch) = self.take(Queue::take_lost) {
                self.deliver(batch, limit).await;
            }
            self.deliver_next().await;
            if self.control.link.is_up() && clock::until(retry_at).is_zero() {
                backoff = match self.take(Queue::take_failed) {
                    Some(failed) => match self.deliver(failed, limit).await {
                        true => FIRST_BACKOFF,
                        false => LAST_BACKOFF.min(backoff * 2),
                    },
                    None => FIRST_BACKOFF,
                };
                retry_at = clock::after(backoff);
            }
            self.flush_if_due().await;
            if clock::until(renew_at).is_zero() {
                self.renew_holds_and_end_intents().await;
                renew_at = clock::after(HOLD_RENEWAL);
            }
            let has_timers = self.queue.lock().has_timers() || self.intents.has_fulfilled();
            let timers = [self.until_flush(), has_timers.then_some(FIRST_BACKOFF)];
            match timers.into_iter().flatten().min() {
                Some(pause) => drop(timeout(pause, self.wake.notified()).await),
                None => self.wake.notified().await,
            }
        }
    }

    /// Delivers the next batch. Those that become large meanwhile leave without waiting for its reply.
    async fn deliver_next(self: &Arc<Self>) {
        let Some(first) = self.take(|queue| queue.next.take()) else {
            return;
        };
        let limit = self.control.link.timeout;
        let deliver = |batch: Batch| {
            // The time that it spent queueing counts against its callers' deadline.
            let left = clock::until(batch.opened + limit);
            self.deliver(batch, left.max(limit / 5))
        };
        // Holds and releases must keep their order, and a script that is sent again can lose its place.
        let is_plain = first.is_plain();
        let mut deliveries = FuturesUnordered::from_iter([deliver(first)]);
        while !deliveries.is_empty() {
            tokio::select! {
                biased;
                _ = deliveries.next() => {}
                () = self.has_grown.notified() => {}
            }
            if is_plain
                && (1..MAX_OVERLAP).contains(&deliveries.len())
                && self.control.allows_overlap()
                && let Some(batch) = self.take(Queue::take_if_large)
            {
                deliveries.push(deliver(batch));
            }
        }
    }

    fn until_flush(&self) -> Option<Duration> {
        self.queue.lock().flush.map(|(_, due)| clock::until(due))
    }

    /// Publishes the pushes that wait in Redis, if no later eviction has. Should this fail, the readers
    /// get their marks with a renewal.
    async fn flush_if_due(&self) {
        let is_due = |(_, due): &mut (u64, Instant)| clock::until(*due).is_zero();
        let Some((token, _)) = self.queue.lock().flush.take_if(is_due) else {
            return;
        };
        self.send_unawaited(&[format!("f{token:016x}")]).await;
    }

    /// For actions that no caller waits for. Their push may still have riders.
    async fn send_unawaited(&self, actions: &[String]) {
        let limit = self.control.link.timeout;
        if let Ok(Some(sent)) = self.send(actions, Effort::Light, limit).await
            && !sent.riders.is_empty()
        {
            drop((self.waits).begin(sent.sent, sent.state, sent.readers, sent.riders, None));
        }
    }

    /// Takes a batch that is to be sent, with the intents that may end with it.
    fn take(&self, take: impl FnOnce(&mut Queue) -> Option<Batch>) -> Option<Batch> {
        let mut queue = self.queue.lock();
        let mut batch = take(&mut queue)?;
        queue.depart(&mut batch, &self.intents);
        Some(batch)
    }

    /// Returns whether Redis took the batch.
    async fn deliver(self: &Arc<Self>, mut batch: Batch, limit: Duration) -> bool {
        let control = &*self.control;
        let cold_server = control.settled_server().filter(|_| batch.is_repeat);
        let result = self.send(&batch.actions(), Effort::Persistent, limit).await;
        let is_retry = self.queue.lock().retrying.is_some();
        let result = result.inspect_err(|error| self.fail(&batch, error, is_retry));
        self.queue.lock().arrive(&batch);
        let Ok(Some(mut delivery)) = result else {
            return false;
        };
        let at = delivery.state.head.stamp;
        let cold_server = cold_server.filter(|&server| server == delivery.state.server);
        let is_marked_here = delivery.is_applied || self.apply_here(&batch, at);
        if is_marked_here {
            batch.pending = Pending::new(&control.view);
        }
        // The riders need this process to have applied their evictions too.
        let needs_only_own_marks = batch.is_plain() && delivery.riders.is_empty();
        if delivery.is_applied || (is_marked_here && needs_only_own_marks) {
            delivery.readers.retain(|reader| *reader != control.reader);
        }
        self.drain.add(&batch.tags, at);
        if delivery.is_split && cold_server.is_none() {
            self.conclude(batch, Outcome::NewEpoch);
            return true;
        }
        let pause =
            (spacing(delivery.state.readers) / 3).min(self.until_flush().unwrap_or(Duration::MAX));
        let mut wait = (self.waits).begin(
            delivery.sent,
            delivery.state,
            delivery.readers,
            delivery.riders,
            cold_server,
        );
        // The wait goes on without its callers, in case the eviction has to be made again.
        if !self.wait_for_readers && batch.is_plain() {
            self.succeed(&batch);
        }
        if let Ok(outcome) = wait.try_recv() {
            self.conclude(batch, outcome);
            return true;
        }
        let evictor = self.clone();
        let concluded = tokio::spawn(async move {
            if let Ok(outcome) = wait.await {
                evictor.conclude(batch, outcome);
            }
        });
        // In a large fleet each batch is work for many readers, so the next one is given time to grow.
        if !pause.is_zero() {
            let _ = timeout(pause, concluded).await;
        }
        true
    }

    /// Returns `None` if nothing was marked.
    async fn send(
        &self,
        actions: &[String],
        effort: Effort,
        mut limit: Duration,
    ) -> Result<Option<Delivery>, Error> {
        let (control, mut last) = (&*self.control, None::<Delivery>);
        let reply_to = match self.is_addressable.load(Relaxed) {
            true => format!("{:016x}", control.id),
            false => "*".into(),
        };
        let sent = clock::precise();
        for chunk in scripts_of(actions) {
            let args = (&reply_to, HOLD_LIFE.as_millis() as u64, chunk);
            let witness = self.queue.lock().last_eviction;
            let script = control.run(effort, limit, witness, &scripts::EVICT, args);
            let (state, (message, readers, flush_after)): (_, (String, _, u64)) = script.await?;
            let pushes = Push::all_in(&message);
            if let Some((push, earlier)) = pushes.split_last() {
                let is_split = last.as_ref().is_some_and(|last| {
                    last.is_split || last.state.head.stamp.epoch != push.at.stamp.epoch
                });
                let carried = last.take().filter(|_| !is_split);
                let mut riders = carried.map(|last| last.riders).unwrap_or_default();
                for push in earlier {
                    self.inbox.take_own(push);
                    if let ReplyTo::Evictor(id) = push.reply_to {
                        riders.insert(id, push.at.token);
                    }
                }
                {
                    let mut queue = self.queue.lock();
                    queue.last_eviction = Some(push.at);
                    if flush_after > 0 {
                        let due = clock::after(Duration::from_millis(flush_after));
                        queue.flush = Some((push.at.token, due));
                    }
                }
                last = Some(Delivery {
                    sent,
                    state,
                    readers,
                    riders,
                    is_applied: self.inbox.take_own(push),
                    is_split,
                });
            }
            limit = control.link.timeout;
        }
        Ok(last)
    }

    /// Puts the batch's marks in this process's view, although other evictions are missing there.
    /// Returns false if the view is of another epoch.
    fn apply_here(&self, batch: &Batch, at: Stamp) -> bool {
        let (view, until) = (&self.control.view, Clock::default().now() + SHARED_WINDOW);
        for (writer, tags) in &batch.backstops {
            view.backstop
                .open(marked_by(tags), &writer.to_string(), until);
        }
        view.apply_own(&batch.tags, at)
    }

    fn conclude(&self, mut batch: Batch, outcome: Outcome) {
        match outcome {
            Outcome::Done => {
                batch.pending = Pending::new(&self.control.view);
                self.succeed(&batch);
            }
            Outcome::NewEpoch => {
                batch.is_repeat = true;
                self.queue.lock().lost.push_back(batch);
                self.wake.notify_one();
            }
            Outcome::Failed(error) => {
                self.fail(&batch, &error, false);
                self.wake.notify_one();
            }
        }
    }

    fn succeed(&self, batch: &Batch) {
        if batch.outcome.announce(Ok(())) {
            self.observer.eviction_took(clock::precise() - batch.opened);
        }
    }

    fn fail(&self, batch: &Batch, error: &Error, is_retry: bool) {
        let control = &*self.control;
        if !is_retry {
            self.observer.eviction_failed(&batch.tags);
        }
        // The circuit breaker logs each outage once, and that line covers this failure.
        control.link.open_breaker(error);
        self.queue.lock().keep_for_retry(control, batch);
        batch.outcome.announce(Err(error.clone()));
    }

    async fn renew_holds_and_end_intents(&self) {
        let actions = {
            let mut queue = self.queue.lock();
            [
                queue.hold_renewals(),
                queue.intents_to_end(&self.intents, None),
            ]
            .concat()
        };
        self.send_unawaited(&actions).await;
    }
}
