//! A change to the marks and holds, and the wait for it to take effect everywhere.

use crate::Error;
use crate::announcement::{Announcer, Listener};
use crate::cluster::TagSet;
use crate::declared::Writer;

/// Each of these evicts its tags. Holds are named by their holder, so that no writer can release
/// another's.
#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Evict(&'a TagSet),
    /// An eviction that may have come before its commit, and so opens the backstop's window.
    EvictWithBackstop(&'a TagSet, Writer),
    Hold(u64, &'a TagSet),
    Release(u64, &'a TagSet),
}

impl Change<'_> {
    pub fn tags(&self) -> &TagSet {
        let (Self::Evict(tags)
        | Self::EvictWithBackstop(tags, _)
        | Self::Hold(_, tags)
        | Self::Release(_, tags)) = self;
        tags
    }
}

#[derive(Clone)]
pub(crate) struct Receipt(pub Option<Listener<Result<(), Error>>>);

impl Receipt {
    pub fn done() -> Self {
        Self(None)
    }

    pub fn failed(error: Error) -> Self {
        let outcome = Announcer::default();
        outcome.announce(Err(error));
        Self(Some(outcome.listener()))
    }

    /// `Ok` once no process can serve what the change ended.
    pub async fn settled(self) -> Result<(), Error> {
        let Some(outcome) = self.0 else {
            return Ok(());
        };
        let outcome = outcome.hear().await.cloned();
        outcome.unwrap_or_else(|| Err(Error::Unreachable("the cache's thread has stopped".into())))
    }
}
