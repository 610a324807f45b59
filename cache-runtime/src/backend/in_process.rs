//! The coordinator of a cache that lives in one process, whose view is the only history there is.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::{Change, Coordinator, NoAnswer, Receipt, Reply};
use crate::clock::{self, CacheTime, Clock, Instant};
use crate::cluster::{TagList, marked_by};
use crate::observe::Observer;
use crate::validity::{LOCAL_WINDOW, Proof, Stamp, Verdict, View};
use crate::{Error, Stats};

pub(crate) struct InProcess {
    view: Arc<View>,
    clock: Arc<Clock>,
    observer: Arc<Observer>,
    /// When the outage that a test is simulating began.
    outage: Mutex<Option<CacheTime>>,
}

impl InProcess {
    pub fn new(view: Arc<View>, clock: Arc<Clock>, observer: Arc<Observer>) -> Self {
        Self {
            view,
            clock,
            observer,
            outage: Mutex::default(),
        }
    }

    /// Begins or ends a simulated outage, in which it behaves as a coordinator that is away. Returns
    /// whether there was one before.
    pub fn simulate_outage(&self, is_away: bool) -> bool {
        let mut outage = self.outage.lock();
        let before = *outage;
        *outage = is_away.then(|| before.unwrap_or_else(|| self.clock.now()));
        self.view.lease.suspend(is_away);
        before.is_some()
    }

    fn answer<T: Send + 'static>(&self, answer: T) -> Reply<'_, T> {
        Box::pin(ready(self.is_up().then_some(answer).ok_or(NoAnswer)))
    }
}

impl Coordinator for InProcess {
    fn submit(&self, change: Change<'_>) -> Receipt {
        let started = clock::precise();
        if let Change::EvictWithBackstop(tags, writer) = change {
            let (backstop, until) = (&self.view.backstop, self.clock.now() + LOCAL_WINDOW);
            backstop.open(marked_by(tags), &writer.to_string(), until);
        }
        self.view.evict_here(change.tags());
        if !self.is_up() {
            self.observer.eviction_failed(change.tags());
            return Receipt::failed(Error::Unreachable("the test simulates an outage".into()));
        }
        self.observer.eviction_took(clock::precise() - started);
        Receipt::done()
    }

    fn begin_reading(&self) {}

    fn head(&self) -> Reply<'_, Stamp> {
        self.answer(self.view.head())
    }

    fn validate(&self, tags: TagList, stamp: Stamp) -> Reply<'_, Verdict> {
        self.answer(self.view.check(&Proof::new(tags, stamp)))
    }

    fn is_up(&self) -> bool {
        self.outage.lock().is_none()
    }

    fn away_for(&self) -> Duration {
        let began = *self.outage.lock();
        began.map_or(Duration::ZERO, |began| self.clock.now() - began)
    }

    fn describe(&self, stats: &mut Stats) {
        stats.redis_up = (!self.is_up()).then_some(false);
    }

    fn shutdown(&self, _: Instant) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(ready(Ok(())))
    }
}
