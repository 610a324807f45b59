//! Loading an entry's successor while the entry is still being served.

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;

use super::call::{Call, Hit, Source};
use super::fill::Load;
use crate::context::Context;
use crate::{KeyWriter, clock};

/// Whether the running body is a background reload. Its task lacks the caller's task-locals, so it
/// must compute its key again and pass it to [`confirm_key`].
pub fn is_background_reload() -> bool {
    let lineage = Context::current().lineage;
    lineage.is_some_and(|lineage| lineage.sources().expected_keys.is_some())
}

/// Discards the running reload's result unless `key` is one that its caller computed.
pub fn confirm_key(key: &KeyWriter) {
    if let Some(lineage) = Context::current().lineage {
        lineage.confirm_key(key.bytes());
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
        let life = &hit.entry.header.life;
        hit.source != Source::Flight
            && !life.is_calm(self.core().clock.at(clock::coarse()))
            && life.claim_reload(self.site.function, self.core().clock.now())
    }

    /// Parts the call from its caller. `None` if enough reloads are running; a later read tries again.
    pub(crate) fn detach(&mut self) -> Option<Detached> {
        let permit = self.core().reloads.clone().try_acquire_owned().ok()?;
        self.context.lineage = None;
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
            self.spare = (!self.site.function.reloads_in_background()).then(|| hit.clone());
            Some(load)
        })
    }

    /// Takes the turn and the lock, or neither. It waits for no loader.
    pub(super) async fn claim_reload_turn(&mut self, hit: &Hit) -> bool {
        self.turn = self.core().flights.try_enter(self);
        let is_ours = self.turn.is_some() && self.is_first_to_reload(hit).await;
        if !is_ours {
            self.release(None);
        }
        is_ours
    }

    async fn is_first_to_reload(&mut self, old: &Hit) -> bool {
        if self.recall().await.is_some_and(|hit| hit.succeeds(old)) {
            return false;
        }
        #[cfg(feature = "redis")]
        return self.lock_for_reload(old).await;
        #[cfg(not(feature = "redis"))]
        true
    }
}

impl Hit {
    /// Whether this is the result of a later load than `old`.
    pub(crate) fn succeeds(&self, old: &Self) -> bool {
        self.entry.header.id != old.entry.header.id
            && self.entry.header.life.born > old.entry.header.life.born
    }
}
