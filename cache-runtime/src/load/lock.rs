//! One loader per key across processes: taking the store's lock, or waiting for the process that has it.

use std::time::Duration;

use super::call::Call;
use super::steps::Step;
use crate::cluster::TagList;
use crate::entry::Hit;
use crate::observe::Event;
use crate::{clock, worker};

/// The longest that a waiter relies on being woken.
const LOCK_RECHECK: Duration = Duration::from_millis(500);

pub(super) enum Locking {
    /// This call has the lock, or there is none to be had.
    Load,
    /// Another process has stored the entry since this call last looked.
    Found(Hit),
    /// Another process has the lock, for this long unless it renews it.
    Busy(Duration),
}

impl Call {
    /// Waits until no other process is loading the key. `None` means that this call is to load it.
    pub(super) async fn wait_for_lock(&mut self) -> Option<Step> {
        let store = self.core().store.clone()?;
        let is_extra = self.turn.as_ref().is_some_and(|turn| turn.is_extra);
        let mut is_first_try = true;
        loop {
            let released = store.released(self.shared.address.as_ref()?);
            let busy_for = match self.try_lock(None).await {
                Locking::Load => return None,
                Locking::Found(hit) => return Some(Step::Hit(hit)),
                Locking::Busy(busy_for) => busy_for,
            };
            if std::mem::take(&mut is_first_try) {
                self.count(Event::LockBusy);
            }
            let patience = clock::until(self.wait_until);
            if patience.is_zero() || is_extra {
                return (self.refuses && !is_extra).then_some(Step::Refused);
            }
            let _ = worker::timeout(busy_for.min(patience).min(LOCK_RECHECK), released).await;
        }
    }

    /// Tries the lock, and reads the entry again if it has changed. For a reload, only an entry that is
    /// newer than the one that it `replaces` counts as found.
    pub(super) async fn try_lock(&mut self, replaces: Option<&Hit>) -> Locking {
        let (core, wait, shared) = (&*self.cache.0, self.function().wait, &mut self.shared);
        let (Some(store), Some(address), None) = (&core.store, &shared.address, &shared.lock)
        else {
            return Locking::Load;
        };
        // What is loaded under a hold serves no other process, so none should wait for it.
        if core.view.is_held(|| TagList::new(&self.targets.tags)) {
            return Locking::Load;
        }
        shared.seen = replaces.map(|old| old.entry.header.id).or(shared.seen);
        let attempt = store.try_lock(address, replaces.is_some(), wait);
        let Ok(attempt) = shared.budget.spend(core, attempt).await else {
            return Locking::Load;
        };
        let has_changed = attempt.entry.is_some() && attempt.entry != shared.seen;
        let outcome = match attempt.lock {
            Ok(lock) => {
                shared.lock = Some(lock);
                if attempt.is_foreign {
                    self.count(Event::Corrupt);
                }
                Locking::Load
            }
            Err(busy_for) => Locking::Busy(busy_for),
        };
        if has_changed
            && let Some(hit) = self.read_store().await
            && replaces.is_none_or(|old| hit.succeeds(old))
        {
            return Locking::Found(hit);
        }
        outcome
    }
}
