//! What an evictor has yet to deliver, and the holds that it keeps renewing.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::batch::Batch;
use super::control::Control;
use super::departures::Departures;
use super::intents::Intents;
use super::push::Point;
use crate::backend::{Change, Receipt};
use crate::clock::{self, Instant};
use crate::cluster::{TagSet, marked_by};

/// A batch of so many changes is worth a script of its own, even while another is on its way.
pub(super) const LARGE: usize = 16;

#[derive(Default)]
pub(super) struct Queue {
    /// Changes submitted while the previous batch is on its way travel together.
    pub next: Option<Batch>,
    /// Batches whose epoch ended before every reader had them.
    pub lost: VecDeque<Batch>,
    failed: Option<Batch>,
    holders: HashMap<u64, TagSet>,
    departures: Departures,
    /// The tags in a retry that is on its way, and its age.
    pub retrying: Option<(usize, Instant)>,
    pub last_eviction: Option<Point>,
    /// The token of a push that waits in Redis, and when this process is to have it published.
    pub flush: Option<(u64, Instant)>,
}

fn hold_actions(action: char, holder: u64, tags: &TagSet) -> impl Iterator<Item = String> {
    marked_by(tags).map(move |tag| format!("{action}{tag} {holder:x}"))
}

impl Queue {
    /// Also returns how many changes the next batch now has.
    pub fn add(&mut self, control: &Control, change: Change<'_>) -> (Receipt, usize) {
        let batch = (self.next).get_or_insert_with(|| Batch::new(control, clock::precise()));
        batch.add(change.tags());
        match change {
            Change::Evict(_) => {}
            Change::EvictWithBackstop(tags, writer) => batch.add_backstop(writer, tags),
            Change::Hold(holder, tags) => {
                self.holders.entry(holder).or_default().extend(tags);
                let actions = hold_actions('h', holder, tags);
                batch.holds.extend(actions.map(|action| (holder, action)));
            }
            Change::Release(holder, tags) => {
                self.holders.remove(&holder);
                batch.releases.extend(hold_actions('r', holder, tags));
            }
        }
        batch.changes += 1;
        (Receipt(Some(batch.outcome.listener())), batch.changes)
    }

    /// The next batch, if it is to leave before the others have arrived. None does while there is anything
    /// else to send, which would wait for as long as batches kept overlapping.
    pub fn take_if_large(&mut self) -> Option<Batch> {
        let is_calm = self.lost.is_empty()
            && self.failed.is_none()
            && self.holders.is_empty()
            && self.flush.is_none();
        (self.next).take_if(|batch| is_calm && batch.is_plain() && batch.changes >= LARGE)
    }

    /// Notes that a batch is about to be sent, and gives it the intents that may end with it.
    pub fn depart(&mut self, batch: &mut Batch, intents: &Intents) {
        batch.number = self.departures.depart(batch.tags.len());
        batch.intents = self.intents_to_end(intents, Some(batch.number));
    }

    /// Notes that Redis has taken a batch, or that it is kept for a retry.
    pub fn arrive(&mut self, batch: &Batch) {
        self.departures.arrive(batch.number);
        self.retrying = None;
    }

    pub fn keep_for_retry(&mut self, control: &Control, batch: &Batch) {
        let failed = (self.failed).get_or_insert_with(|| Batch::new(control, batch.opened));
        failed.add_failed(control, batch);
    }

    /// A hold that has been released since is not placed again.
    pub fn take_lost(&mut self) -> Option<Batch> {
        let mut batch = self.lost.pop_front()?;
        batch
            .holds
            .retain(|(holder, _)| self.holders.contains_key(holder));
        Some(batch)
    }

    pub fn take_failed(&mut self) -> Option<Batch> {
        let failed = self.failed.take()?;
        self.retrying = Some((failed.tags.len(), failed.opened));
        Some(failed)
    }

    /// The actions that end intents, to follow those of the batch with this number. An intent must outlast
    /// its eviction, so none ends while an eviction is queued.
    pub fn intents_to_end(&mut self, intents: &Intents, batch: Option<u64>) -> Vec<String> {
        if self.next.is_some() || !self.lost.is_empty() {
            return Vec::new();
        }
        self.departures.add_fulfilled(intents.take_fulfilled());
        let delivered = self.departures.take_delivered(batch).into_iter();
        // A retry may be long in coming, so these intents are left to lapse.
        let safe = delivered.filter(|_| self.failed.is_none());
        safe.map(|intent| format!("i{intent}")).collect()
    }

    pub fn hold_renewals(&self) -> Vec<String> {
        let holders = self.holders.iter();
        let actions = holders.flat_map(|(&holder, tags)| hold_actions('k', holder, tags));
        actions.collect()
    }

    /// Leaves the holds that remain to run out in Redis.
    pub fn stop_renewing_holds(&mut self) {
        self.holders.clear();
    }

    /// Whether a retry, a renewal or the end of an intent will fall due.
    pub fn has_timers(&self) -> bool {
        self.failed.is_some() || !self.holders.is_empty() || self.departures.has_intents()
    }

    /// How many tags wait for a retry, and since how long.
    pub fn retries(&self) -> (usize, Duration) {
        let waiting = (self.failed.as_ref()).map(|failed| (failed.tags.len(), failed.opened));
        let with_age = |(depth, opened)| (depth, clock::precise() - opened);
        waiting.or(self.retrying).map(with_age).unwrap_or_default()
    }

    /// How many tags have not reached Redis.
    pub fn undelivered(&self) -> usize {
        let waiting = self.next.iter().chain(&self.lost).chain(&self.failed);
        waiting.map(|batch| batch.tags.len()).sum::<usize>() + self.departures.tags()
    }
}
