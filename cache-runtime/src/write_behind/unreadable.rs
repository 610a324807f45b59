//! Writes that this build cannot read whole. They stay first in line for another build to take. If
//! none does, they are set aside, and the first flusher that can read them puts them back.

use std::collections::HashSet;
use std::time::Duration;

use super::store::{Claim, Store};
use crate::{Error, clock};

/// How often a flusher looks for batches that other builds have set aside.
const SEARCH_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Unreadable {
    patience: Duration,
    /// The sequence and attempt of the writes that this flusher last left to others.
    left: Option<(u64, u32)>,
    /// When this flusher stops waiting for another build.
    deadline: Option<clock::Instant>,
    /// The ids of the undecodable batches that this build cannot read either.
    examined: HashSet<String>,
    next_search: clock::Instant,
}

impl Unreadable {
    pub fn new(patience: Duration) -> Self {
        Self {
            patience,
            left: None,
            deadline: None,
            examined: HashSet::new(),
            next_search: clock::Instant::default(),
        }
    }

    /// Whether the claim's writes have waited long enough for another build.
    pub fn has_waited(&mut self, queue: &str, claim: &Claim) -> bool {
        let writes = (claim.sequence, claim.attempt);
        if self.left.replace(writes).is_some_and(|left| left != writes) {
            // Another flusher has taken or tried the writes that this one left.
            self.deadline = Some(clock::after(self.patience));
        }
        let deadline = *self.deadline.get_or_insert_with(|| {
            tracing::warn!(?queue, "writes wait for a build that reads them whole");
            clock::after(self.patience)
        });
        clock::until(deadline).is_zero() && claim.age >= self.patience
    }

    /// Keeps the deadline, so that the writes behind those set aside need not each wait again.
    pub fn forget_writes(&mut self) {
        self.left = None;
    }

    pub fn stop_waiting(&mut self) {
        (self.left, self.deadline) = (None, None);
    }

    /// Puts back the undecodable batches that this build reads whole.
    pub async fn put_back(
        &mut self,
        store: &Store,
        can_read: fn(&[u8]) -> bool,
    ) -> Result<(), Error> {
        if !clock::until(self.next_search).is_zero() {
            return Ok(());
        }
        let mut examined = HashSet::new();
        for batch in store.set_aside().await? {
            if !batch.is_undecodable {
                continue;
            }
            if !self.examined.contains(&batch.id)
                && (store.read(&batch.id).await?.iter()).all(|write| can_read(write))
            {
                store.release(&batch.id, true).await?;
            } else {
                examined.insert(batch.id);
            }
        }
        (self.examined, self.next_search) = (examined, clock::after(SEARCH_PERIOD));
        Ok(())
    }
}
