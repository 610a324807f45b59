//! Taking the lock in Redis, or waiting for the process that has it.

use std::time::Duration;

use crate::cluster::TagList;
use crate::load::call::{Call, Hit};
use crate::load::search::Step;
use crate::observe::Event;
use crate::redis::Attempt;
use crate::{clock, worker};

/// The longest that a waiter relies on being woken.
const LOCK_RECHECK: Duration = Duration::from_millis(500);

impl Call {
    /// Waits until no other process is loading the key. `None` means that this call is to load it.
    pub(crate) async fn wait_for_lock(&mut self) -> Option<Step> {
        let hash = self.shared.address.as_ref()?.hash;
        let is_extra = self.turn.as_ref().is_some_and(|turn| turn.is_extra);
        // What is loaded under a hold serves no other process, so none should wait for it.
        if self
            .core()
            .view
            .is_held(|| TagList::new(&self.targets.tags))
        {
            return None;
        }
        let mut is_first_try = true;
        loop {
            let released = self.core().remote.as_ref()?.locks.released(hash);
            let (hit, busy_for) = self.try_lock(false).await?;
            if let Some(hit) = hit {
                return Some(Step::Hit(hit));
            }
            let busy_for = busy_for?;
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

    /// As `wait_for_lock`, but tells if the lock is another's instead of waiting for it.
    pub(crate) async fn lock_without_waiting(&mut self) -> (Option<Hit>, bool) {
        let tags = || TagList::new(&self.targets.tags);
        if self.core().view.is_held(tags) {
            return (None, false);
        }
        let (hit, busy_for) = self.try_lock(false).await.unwrap_or_default();
        (hit, busy_for.is_some())
    }

    /// Whether this call is to reload `old`. If another process has, its entry is taken over.
    pub(crate) async fn lock_for_reload(&mut self, old: &Hit) -> bool {
        self.shared.seen = Some(old.entry.header.id);
        match self.try_lock(true).await {
            Some((Some(hit), _)) if hit.succeeds(old) => {
                self.core().keep(hit.entry.clone());
                self.release(Some(&hit));
                false
            }
            Some((_, busy_for)) => busy_for.is_none(),
            None => true,
        }
    }

    /// Tries the lock, and reads the entry again if it has changed. Returns that entry, and how long
    /// the lock is another's for, if it is.
    async fn try_lock(&mut self, is_reload: bool) -> Option<(Option<Hit>, Option<Duration>)> {
        let (remote, shared) = (self.cache.0.remote.as_ref()?, &mut self.shared);
        shared.lock.is_none().then_some(())?;
        let attempt = remote.try_lock(shared.address.as_ref()?, is_reload);
        let Attempt {
            lock,
            entry,
            is_foreign,
        } = shared.budget.spend(remote, attempt).await?;
        let lock = lock.map(|lock| lock.renewed_for(self.site.function.wait));
        let busy_for = lock.map(|lock| shared.lock = Some(lock)).err();
        let hit = if entry.is_some() && entry != shared.seen {
            self.fetch().await
        } else {
            None
        };
        if is_foreign && busy_for.is_none() {
            self.count(Event::Corrupt);
        }
        Some((hit, busy_for))
    }
}
