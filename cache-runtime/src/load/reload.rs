//! Loading an entry's successor while the entry is still being served.

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;

use super::call::Call;
use super::fill::Load;
use super::lock::Locking;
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

/// Room for one reload on the caller's runtime.
pub(crate) struct Detached {
    runtime: Handle,
    permit: OwnedSemaphorePermit,
}

impl Detached {
    pub fn spawn(self, reload: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(async move {
            reload.await;
            drop(self.permit);
        });
    }
}

impl Call {
    pub(crate) fn claims_reload(&self, hit: &Hit) -> bool {
        let expiry = &hit.entry.header.expiry;
        hit.source != Source::Singleflight
            && !expiry.is_fresh(self.core().clock.at(clock::coarse()))
            && expiry.claim_reload(self.function(), self.core().clock.now())
    }

    /// Parts the call from its caller. `None` if enough reloads are running; a later read tries again.
    pub(crate) fn detach(&mut self) -> Option<Detached> {
        let permit = self.core().reloads.clone().try_acquire_owned().ok()?;
        self.context.dependencies = None;
        Some(Detached {
            runtime: Handle::try_current().ok()?,
            permit,
        })
    }

    /// A load, unless some process is already loading this key or just has.
    pub(crate) fn reload<'a>(&'a mut self, hit: &'a Hit) -> BoxFuture<'a, Option<Load>> {
        Box::pin(async move {
            self.claim_reload_turn(hit).await.then_some(())?;
            let Some(mut load) = self.begin().await else {
                self.release(None);
                return None;
            };
            load.replaces = Some(hit.entry.clone());
            self.stale_fallback = (!self.function().reloads_in_background()).then(|| hit.clone());
            Some(load)
        })
    }

    /// Takes the turn and the lock, or neither. It waits for no loader.
    pub(super) async fn claim_reload_turn(&mut self, hit: &Hit) -> bool {
        self.turn = self
            .core()
            .singleflight
            .try_enter(&self.id, &self.core().clock);
        let is_ours = self.turn.is_some() && self.is_first_to_reload(hit).await;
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
            Locking::Busy(_) => false,
            Locking::Found(hit) => {
                self.core().keep(hit.entry.clone());
                self.release(Some(&hit));
                false
            }
        }
    }
}
