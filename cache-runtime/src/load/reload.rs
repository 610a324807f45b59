//! Loading an entry's successor while the entry is still being served.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinHandle;

use super::call::Call;
use super::lock::Locking;
use super::run::Load;
use crate::context::Context;
use crate::entry::{Hit, Source};
use crate::{KeyWriter, clock};

/// Whether the running body is a background reload. Its task lacks the caller's task-locals, so it
/// must compute its key again and pass it to [`confirm_key`].
pub fn is_background_reload() -> bool {
    let dependencies = Context::current().dependencies;
    dependencies.is_some_and(|dependencies| dependencies.sources().expected_keys.is_some())
}

/// Discards the running reload's result unless `key` is one that its caller computed.
pub fn confirm_key(key: &KeyWriter) {
    if let Some(dependencies) = Context::current().dependencies {
        dependencies.confirm_key(key.bytes());
    }
}

/// Yields once if the body has computed another key, so that `outlive` can hand it back to its caller.
pub async fn pause_if_other_key() {
    let dependencies = Context::current().dependencies;
    if dependencies.is_some_and(|dependencies| dependencies.sources().has_other_key) {
        tokio::task::yield_now().await;
    }
}

/// Room for one load in a task of its own, on the caller's runtime.
pub(crate) struct Detached {
    runtime: Handle,
    permit: OwnedSemaphorePermit,
}

impl Detached {
    pub fn spawn<F: Future<Output: Send> + Send + 'static>(self, load: F) -> JoinHandle<F::Output> {
        self.runtime.spawn(async move {
            let _permit = self.permit;
            load.await
        })
    }
}

impl Call {
    pub(crate) fn claims_reload(&self, hit: &Hit) -> bool {
        let expiry = &hit.entry.header.expiry;
        hit.source != Source::Singleflight
            && !expiry.is_fresh(self.core().clock.at(clock::coarse()))
            && !self.is_peeked_at()
            && expiry.claim_reload(self.function(), self.core().clock.now())
    }

    /// Parts the call from its caller. `None` if enough reloads are running; a later read tries again.
    pub(crate) fn detach(&mut self) -> Option<Detached> {
        let task = self.task(&self.core().reloads)?;
        self.context.dependencies = None;
        Some(task)
    }

    /// Room for a task, if `limit` has some and there is a runtime.
    pub(super) fn task(&self, limit: &Arc<Semaphore>) -> Option<Detached> {
        Some(Detached {
            runtime: Handle::try_current().ok()?,
            permit: limit.clone().try_acquire_owned().ok()?,
        })
    }

    /// A load, unless some process is already loading this key or just has, or no permit is free.
    pub(crate) fn reload<'a>(&'a mut self, hit: &'a Hit) -> BoxFuture<'a, Option<Box<Load>>> {
        Box::pin(async move {
            if !self.try_permit() || !self.lead_reload(hit).await {
                return None;
            }
            let mut load = self.begin().await;
            load.replaces = Some(hit.entry.clone());
            self.expired = (!self.function().reloads_in_background()).then(|| hit.clone());
            Some(load)
        })
    }

    /// Takes the lead and the lock, or neither. It waits for no loader.
    pub(super) async fn lead_reload(&mut self, hit: &Hit) -> bool {
        let is_ours = self.try_lead() && self.is_first_to_reload(hit).await;
        if !is_ours {
            self.release(None);
        }
        is_ours
    }

    async fn is_first_to_reload(&mut self, old: &Hit) -> bool {
        if self
            .read_memory()
            .await
            .is_some_and(|hit| hit.succeeds(old))
        {
            return false;
        }
        match self.try_lock(Some(old)).await {
            Locking::Load => true,
            Locking::Busy { .. } | Locking::Failing => false,
            Locking::Found(hit) => {
                self.core().keep(hit.entry.clone());
                self.release(Some(&hit));
                false
            }
        }
    }
}
