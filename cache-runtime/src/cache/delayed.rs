//! Evictions that are due later: second evictions, and the ends of holds.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use super::Core;
use super::hold::Hold;
use crate::backend::{Change, Receipt};
use crate::clock::{self, CacheTime, Instant};
use crate::cluster::TagSet;
use crate::{Cache, worker};

const STEP: Duration = Duration::from_millis(10);
/// A delay is rounded up by at most this part of itself, so that the queue has few steps.
const ROUNDING: u32 = 32;
/// Past this, the tags of a step widen to their kinds.
pub(crate) const MAX_TAGS: usize = 10_000;
/// How long a transaction that nobody watches is taken to stay open.
pub(crate) const OPEN_TRANSACTION: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct DelayedEvictions(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    steps: BTreeMap<CacheTime, Step>,
    is_running: bool,
}

#[derive(Default)]
struct Step {
    tags: TagSet,
    holds: Vec<Hold>,
    transactions: Option<Hold>,
}

impl DelayedEvictions {
    /// Evicts `tags`, and releases `holds`, once `delay` has passed.
    pub fn schedule(cache: &Cache, delay: Duration, tags: &TagSet, holds: Vec<Hold>) {
        Self::with_step(cache, delay, |step| {
            step.tags.extend(tags);
            step.tags.widen(MAX_TAGS);
            step.holds.extend(holds);
        });
    }

    /// Holds `tags`, and keeps `holds`, for as long as a transaction may stay open.
    pub fn hold_for_transaction(cache: &Cache, mut tags: TagSet, holds: Vec<Hold>) -> Receipt {
        Self::with_step(cache, OPEN_TRANSACTION, |step| {
            step.holds.extend(holds);
            let hold = step.transactions.get_or_insert_with(|| Hold::new(cache));
            if hold.len() + tags.len() > MAX_TAGS / 10 {
                tags.widen_to_kinds();
            }
            hold.add(&tags)
        })
    }

    fn with_step<T>(cache: &Cache, delay: Duration, add: impl FnOnce(&mut Step) -> T) -> T {
        let grain = (delay / ROUNDING).max(STEP).as_nanos() as u64;
        let due = (cache.0.clock.now() + delay).as_nanos();
        let due = due
            .checked_next_multiple_of(grain)
            .map_or(CacheTime::NEVER, CacheTime::from_nanos);
        let mut queue = cache.0.delayed.0.lock();
        if !std::mem::replace(&mut queue.is_running, true) {
            // The task's handle keeps the cache alive until all is done.
            let cache = cache.clone();
            cache.0.clock.clone().runtime().spawn(async move {
                while cache.0.delayed.run_due(&cache.0) {
                    tokio::time::sleep(STEP).await;
                }
            });
        }
        add(queue.steps.entry(due).or_default())
    }

    /// Returns whether any step is left.
    pub fn run_due(&self, core: &Core) -> bool {
        let mut queue = self.0.lock();
        while let Some(step) = queue
            .steps
            .first_entry()
            .filter(|step| *step.key() <= core.clock.now())
        {
            core.submit(Change::Evict(&step.remove().tags));
        }
        queue.is_running = !queue.steps.is_empty();
        queue.is_running
    }

    /// Waits for the steps that are due well before `deadline`, and leaves the others to Redis: as
    /// holds, which it turns into evictions when they run out.
    pub async fn finish(&self, core: &Core, deadline: Instant) {
        let limit = core.clock.now() + clock::until(deadline) / 2;
        while self
            .0
            .lock()
            .steps
            .first_key_value()
            .is_some_and(|(&due, _)| due <= limit)
        {
            worker::sleep(STEP).await;
        }
        for step in std::mem::take(&mut self.0.lock().steps).into_values() {
            core.submit(Change::Hold(crate::random::id(), &step.tags));
            step.holds
                .into_iter()
                .chain(step.transactions)
                .for_each(Hold::abandon);
        }
    }
}
