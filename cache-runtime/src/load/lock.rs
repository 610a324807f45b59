//! One loader per key across processes: taking the store's lock, or waiting for the process that has it.

use std::ops::ControlFlow::Continue;
use std::time::Duration;

use super::call::Call;
use super::steps::{Flow, found};
use crate::backend::LockState;
use crate::cluster::TagList;
use crate::entry::Hit;
use crate::observe::Event;
use crate::singleflight::Ticket;

/// The longest that a waiter relies on being woken.
const LOCK_RECHECK: Duration = Duration::from_millis(500);
/// A claim is made again for as long as the lock is left untried. This bounds how often.
const MAX_CLAIMS: usize = 4;

pub(super) enum Locking {
    /// This call has the lock, or there is none to be had.
    Load,
    /// Another process has stored the entry since this call last looked.
    Found(Hit),
    /// Another process's load, which `owner` names, has the lock for this long unless it renews it.
    Busy { owner: u64, remaining: Duration },
    /// Another process's load has just failed.
    Failing,
}

impl Call {
    /// Waits for the load that another process is running, if that is a good bet. It waits for one load
    /// only: if that leaves no entry, then each process loads for itself.
    pub(super) async fn wait_for_lock(&mut self) -> Flow {
        match self.shared.address.is_some() && self.should_lock() {
            true => Box::pin(self.contend_for_lock()).await,
            false => Continue(()),
        }
    }

    async fn contend_for_lock(&mut self) -> Flow {
        let cache = self.cache.clone();
        // The waiters in this process would start a load of their own at `overdue`.
        let (clock, mut awaited) = (&cache.0.clock, None);
        let mut is_first_try = true;
        let gives_up_at = clock.now() + self.overdue() * 3 / 4;
        while let (Some(store), Some(address)) = (&cache.0.store, &self.shared.address) {
            let released = store.released(address);
            let (owner, remaining) = match self.try_lock(None).await {
                Locking::Load => break,
                Locking::Found(hit) => return found(Some(hit)),
                Locking::Failing => return self.learn_of_failure(),
                Locking::Busy { owner, remaining } => (owner, remaining),
            };
            if std::mem::take(&mut is_first_try) {
                self.count(Event::LockBusy);
            }
            let now = clock.now();
            if now >= self.wait_until() {
                return self.stop_waiting();
            }
            if *awaited.get_or_insert(owner) != owner || now >= gives_up_at || self.is_recursive() {
                break;
            }
            self.permit = None;
            self.ticket.iter_mut().for_each(|ticket| ticket.note_wait());
            let recheck = now + remaining.min(LOCK_RECHECK);
            tokio::select! {
                () = released => {}
                () = clock.sleep_until(recheck.min(gives_up_at).min(self.wait_until())) => {
                    // A lock that runs out has lost its owner, so the load that counts is the next one.
                    awaited.take_if(|_| remaining <= LOCK_RECHECK);
                }
            }
        }
        Continue(())
    }

    /// Where a miss is likely, makes this call the leader of its key before it has read the store, so that
    /// one round trip can read and lock. It does so only if the call would not have to wait.
    pub(super) fn lead_before_reading(&mut self) -> bool {
        // The readers of copies must stay spread over them.
        let is_worthwhile = self.shared.expects_miss(self.core()) && self.function().replicas == 1;
        if !is_worthwhile || self.ticket.is_some() || !self.try_lead() {
            return false;
        }
        let leads = self.should_lock() && self.try_permit();
        if !leads {
            self.release(None);
        }
        leads
    }

    pub(super) fn should_lock(&self) -> bool {
        !self.is_done_waiting && self.ticket.as_deref().is_some_and(Ticket::should_lock)
    }

    /// Whether this call is in a load of its own function. The load that it would wait for, in another
    /// process or in a batch, may then be waiting for that one.
    pub(super) fn is_recursive(&self) -> bool {
        (self.context.loads()).any(|load| std::ptr::eq(load.function, self.function()))
    }

    pub(super) fn learn_of_failure(&mut self) -> Flow {
        self.ticket
            .as_ref()
            .inspect(|ticket| ticket.learn_of_failure());
        self.fall_back()
    }

    /// Tries the lock, and reads the entry again if it has changed. For a reload, only an entry that is
    /// newer than the one that it `replaces` counts as found.
    pub(super) async fn try_lock(&mut self, replaces: Option<&Hit>) -> Locking {
        let is_lockable = self.shared.address.is_some() && self.shared.lock.is_none();
        // What is loaded under a hold serves no other process, so none should wait for it.
        if !is_lockable || (self.core().view).is_held(|| TagList::new(&self.targets.tags)) {
            return Locking::Load;
        }
        self.shared.seen = replaces.map(|old| old.entry.header.id).or(self.shared.seen);
        for _ in 0..MAX_CLAIMS {
            let claim = self.shared.claim(&self.cache.0, &self.id, &self.targets);
            let Some((state, hit)) = claim.await else {
                break;
            };
            if let Some(hit) = hit.and_then(|hit| self.admit_valid(hit))
                && replaces.is_none_or(|old| hit.succeeds(old))
            {
                return Locking::Found(hit);
            }
            match state {
                LockState::Untried => continue,
                LockState::Taken(lock) => self.shared.lock = Some(lock),
                LockState::Busy { owner, remaining } => return Locking::Busy { owner, remaining },
                LockState::Failed => return Locking::Failing,
            }
            break;
        }
        Locking::Load
    }
}
