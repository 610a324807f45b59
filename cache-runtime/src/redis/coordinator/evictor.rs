//! Delivering evictions and holds: in batches, to Redis, and again if that fails.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactStringExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::control::{CHUNK, Control};
use super::{readers, scripts};
use crate::backend::{Change, Receipt};
use crate::clock::{Clock, Instant};
use crate::cluster::{TagSet, marked_by};
use crate::declared::Writer;
use crate::observe::Observer;
use crate::redis::connection::Effort;
use crate::redis::store::Drain;
use crate::validity::{Pending, SHARED_WINDOW, Stamp};
use crate::{Error, Tag, clock};

/// How long the clusters of a writer that died stay held.
const HOLD_LIFE: Duration = Duration::from_secs(30);
/// How often holds are renewed, which also places them again after a reset.
const HOLD_RENEWAL: Duration = Duration::from_millis(250);
/// Past this, the tags that wait for Redis widen to their kinds.
const MAX_RETRIES: usize = 10_000;
const FIRST_BACKOFF: Duration = Duration::from_millis(25);
const LAST_BACKOFF: Duration = Duration::from_millis(400);

pub(super) struct Evictor {
    control: Arc<Control>,
    drain: Arc<Drain>,
    observer: Arc<Observer>,
    wait_for_readers: bool,
    queue: Mutex<Queue>,
    wake: Notify,
}

#[derive(Default)]
struct Queue {
    /// Changes submitted while the previous batch is on its way travel together.
    next: Option<Batch>,
    failed: Option<Batch>,
    holders: HashMap<u64, TagSet>,
    /// Tags in the batch that is on its way, and the same for a retry, with its age.
    sending: usize,
    retrying: Option<(usize, Instant)>,
}

struct Batch {
    /// Every tag in it, held and released ones too.
    tags: TagSet,
    holds: Vec<String>,
    releases: Vec<String>,
    /// Those of the tags that get the backstop, by the function that evicted them.
    backstops: Vec<(Writer, TagSet)>,
    pending: Pending,
    opened: Instant,
    outcome: watch::Sender<Option<Result<(), Error>>>,
}

fn hold_actions(action: char, holder: u64, tags: &TagSet) -> impl Iterator<Item = String> {
    marked_by(tags).map(move |tag| format!("{action}{tag} {holder:x}"))
}

impl Evictor {
    pub fn new(
        control: Arc<Control>,
        drain: Arc<Drain>,
        observer: Arc<Observer>,
        wait_for_readers: bool,
    ) -> Self {
        Self {
            control,
            drain,
            observer,
            wait_for_readers,
            queue: Mutex::default(),
            wake: Notify::new(),
        }
    }

    pub fn submit(&self, change: Change<'_>) -> Receipt {
        let mut queue = self.queue.lock();
        let Queue { next, holders, .. } = &mut *queue;
        let batch = next.get_or_insert_with(|| self.batch(clock::precise()));
        batch.add(change.tags());
        match change {
            Change::Evict(_) => {}
            Change::EvictWithBackstop(tags, writer) => batch.add_backstop(writer, tags),
            Change::Hold(holder, tags) => {
                holders.entry(holder).or_default().extend(tags);
                batch.holds.extend(hold_actions('h', holder, tags));
            }
            Change::Release(holder, tags) => {
                holders.remove(&holder);
                batch.releases.extend(hold_actions('r', holder, tags));
            }
        }
        let receipt = Receipt(Some(batch.outcome.subscribe()));
        drop(queue);
        self.wake.notify_one();
        receipt
    }

    /// How many tags wait for a retry, and since how long.
    pub fn retries(&self) -> (usize, Duration) {
        let queue = self.queue.lock();
        let waiting = queue
            .failed
            .as_ref()
            .map(|failed| (failed.tags.len(), failed.opened));
        let age = |opened| clock::precise() - opened;
        waiting
            .or(queue.retrying)
            .map_or_else(Default::default, |(depth, opened)| (depth, age(opened)))
    }

    /// How many tags have not reached Redis.
    pub fn undelivered(&self) -> usize {
        let queue = self.queue.lock();
        let waiting: usize = queue
            .next
            .iter()
            .chain(&queue.failed)
            .map(|batch| batch.tags.len())
            .sum();
        waiting + queue.sending
    }

    /// Leaves the holds that remain to run out in Redis.
    pub fn stop_renewing_holds(&self) {
        self.queue.lock().holders.clear();
    }

    pub async fn run(self: Arc<Self>) {
        tokio::join!(self.keep_delivering(), self.make_up_for_failovers());
    }

    /// Processes that moved to a new primary sooner never saw this one's last evictions. The
    /// failover has just emptied the cache, so little is lost by emptying it again.
    async fn make_up_for_failovers(&self) {
        loop {
            self.control.link.moved.notified().await;
            self.submit(Change::Evict(&TagSet([Tag::everything()].into())));
        }
    }

    async fn keep_delivering(&self) {
        let (mut backoff, mut retry_at, mut renew_at) =
            (FIRST_BACKOFF, clock::precise(), clock::precise());
        loop {
            if let Some(batch) = self.take(|queue| queue.next.take()) {
                // The time that it spent queueing counts against its callers' deadline.
                let limit = clock::until(batch.opened + self.control.link.timeout);
                self.deliver(batch, limit.max(self.control.link.timeout / 5))
                    .await;
            }
            if self.control.link.is_up() && clock::until(retry_at).is_zero() {
                backoff = if self.retry().await {
                    FIRST_BACKOFF
                } else {
                    LAST_BACKOFF.min(backoff * 2)
                };
                retry_at = clock::after(backoff);
            }
            if clock::until(renew_at).is_zero() {
                self.renew_holds().await;
                renew_at = clock::after(HOLD_RENEWAL);
            }
            let has_timers = {
                let queue = self.queue.lock();
                queue.failed.is_some() || !queue.holders.is_empty()
            };
            match has_timers {
                true => drop(timeout(FIRST_BACKOFF, self.wake.notified()).await),
                false => self.wake.notified().await,
            }
        }
    }

    fn batch(&self, opened: Instant) -> Batch {
        let (tags, holds, releases, backstops) = Default::default();
        let pending = Pending::new(&self.control.view);
        Batch {
            tags,
            holds,
            releases,
            backstops,
            pending,
            opened,
            outcome: watch::Sender::new(None),
        }
    }

    fn take(&self, take: impl FnOnce(&mut Queue) -> Option<Batch>) -> Option<Batch> {
        let mut queue = self.queue.lock();
        let batch = take(&mut queue)?;
        queue.sending = batch.tags.len();
        Some(batch)
    }

    /// False if there was something to retry, and it failed again.
    async fn retry(&self) -> bool {
        let failed = self.take(|queue| {
            queue.retrying = queue
                .failed
                .as_ref()
                .map(|failed| (failed.tags.len(), failed.opened));
            queue.failed.take()
        });
        let Some(failed) = failed else { return true };
        self.deliver(failed, self.control.link.timeout).await
    }

    async fn deliver(&self, batch: Batch, limit: Duration) -> bool {
        // A hold that is placed and released in one batch must end up released.
        let evictions = marked_by(&batch.tags).map(|tag| format!("e{tag}"));
        // The windows go first, so that no reader learns of a mark before its window.
        let windows = batch
            .backstops
            .iter()
            .map(|(writer, tags)| format!("b{writer} {}", marked_by(tags).join_compact(" ")));
        let actions: Vec<_> = windows
            .chain(batch.holds.iter().chain(&batch.releases).cloned())
            .chain(evictions)
            .collect();
        let result = self.send(&actions, Effort::Persistent, limit).await;
        let mut queue = self.queue.lock();
        let is_retry = queue.retrying.take().is_some();
        queue.sending = 0;
        match &result {
            Ok(Some((at, others))) => self.settle(batch, *at, *others, actions.len() <= CHUNK),
            Ok(None) => drop(batch.outcome.send_replace(Some(Ok(())))),
            Err(error) => {
                if !is_retry {
                    self.observer.eviction_failed(&batch.tags);
                }
                // The circuit breaker logs each outage once, and that line covers this failure.
                self.control.link.open_breaker(error);
                self.keep_for_retry(&mut queue, &batch);
                batch.outcome.send_replace(Some(Err(error.clone())));
            }
        }
        result.is_ok()
    }

    /// Returns the last position, and the number of other readers then, unless there was nothing to send.
    async fn send(
        &self,
        actions: &[String],
        effort: Effort,
        mut limit: Duration,
    ) -> Result<Option<(Stamp, u32)>, Error> {
        let mut last = None;
        for chunk in actions.chunks(CHUNK) {
            let args = (&self.control.reader, HOLD_LIFE.as_millis() as u64, chunk);
            let (state, others) = self
                .control
                .run(effort, limit, &scripts::EVICT, args)
                .await?;
            last = Some((state.head, others));
            limit = self.control.link.timeout;
        }
        Ok(last)
    }

    /// Redis has the batch. Its callers return once no reader can serve what it ended.
    fn settle(&self, batch: Batch, at: Stamp, others: u32, is_one_script: bool) {
        let Batch {
            tags,
            holds,
            releases,
            backstops,
            pending,
            opened,
            outcome,
        } = batch;
        let is_plain = holds.is_empty() && releases.is_empty();
        let until = Clock::default().now() + SHARED_WINDOW;
        for (writer, tags) in &backstops {
            let backstop = &self.control.view.backstop;
            backstop.open(marked_by(tags), &writer.to_string(), until);
        }
        let is_applied = self
            .control
            .view
            .apply_own(&tags, at, is_plain && is_one_script);
        if self.control.view.cursor() != at {
            self.control.wake.notify_one();
        }
        self.drain.add(tags, at);
        let pending = (!is_applied).then_some(pending);
        let observer = self.observer.clone();
        let done = move || {
            drop(pending);
            observer.eviction_took(clock::precise() - opened);
            outcome.send_replace(Some(Ok(())));
        };
        if is_plain && ((is_applied && others == 0) || !self.wait_for_readers) {
            return done();
        }
        let control = self.control.clone();
        tokio::spawn(async move {
            readers::wait_for(control, at).await;
            done();
        });
    }

    /// Never drops an eviction. A hold that was not placed is placed by its next renewal, and one
    /// that was not released runs out.
    fn keep_for_retry(&self, queue: &mut Queue, batch: &Batch) {
        let failed = queue.failed.get_or_insert_with(|| self.batch(batch.opened));
        failed.add(&batch.tags);
        for (writer, tags) in &batch.backstops {
            failed.add_backstop(*writer, tags);
        }
        let room = MAX_RETRIES.saturating_sub(failed.releases.len());
        failed
            .releases
            .extend(batch.releases.iter().take(room).cloned());
        if failed.tags.widen(MAX_RETRIES) {
            let mut wider = Pending::new(&self.control.view);
            wider.add(&failed.tags);
            failed.pending = wider;
        }
    }

    async fn renew_holds(&self) {
        let actions: Vec<_> = {
            let queue = self.queue.lock();
            queue
                .holders
                .iter()
                .flat_map(|(&holder, tags)| hold_actions('k', holder, tags))
                .collect()
        };
        let _ = self
            .send(&actions, Effort::Light, self.control.link.timeout)
            .await;
    }
}

impl Batch {
    fn add(&mut self, tags: &TagSet) {
        self.tags.extend(tags);
        self.pending.add(tags);
    }

    fn add_backstop(&mut self, writer: Writer, tags: &TagSet) {
        let known = self
            .backstops
            .iter()
            .position(|(other, _)| *other == writer);
        let index = known.unwrap_or_else(|| {
            self.backstops.push((writer, TagSet::default()));
            self.backstops.len() - 1
        });
        let all = &mut self.backstops[index].1;
        all.extend(tags);
        all.widen(CHUNK);
    }
}
