//! One call's dealings with the backend: its entry in the store, and its one deadline for all of them.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::Targets;
use crate::backend::{Address, Fetched, Lock, NoAnswer, Record, Reply, StoreClock};
use crate::cache::Core;
use crate::entry::{Encoded, Entry, EntryId, Expiry, Header};
use crate::observe::Event;
use crate::validity::{Proof, Stamp, Verdict};
use crate::{clock, worker};

pub(crate) struct SharedEntry {
    /// Absent if the cache has no store, or the value stays in its process.
    pub(super) address: Option<Address>,
    pub(super) budget: Budget,
    /// The id of the record that this call has already looked at.
    pub(super) seen: Option<u32>,
    has_fetched: bool,
    pub(super) lock: Option<Lock>,
}

/// What is left of the time that a call may wait for the backend. A failure spends all of it.
pub(super) struct Budget(Duration);

impl Budget {
    pub async fn spend<T>(&mut self, core: &Core, request: Reply<'_, T>) -> Result<T, NoAnswer> {
        if self.is_spent() || !core.coordinator.is_up() {
            return Err(NoAnswer);
        }
        let deadline = clock::after(self.0);
        let reply = worker::timeout(self.0, request).await;
        let reply = reply.unwrap_or(Err(NoAnswer));
        self.0 = (reply.as_ref()).map_or(Duration::ZERO, |_| clock::until(deadline));
        reply
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_zero()
    }

    pub fn give_up(&mut self) {
        self.0 = Duration::ZERO;
    }
}

/// An entry from the store that this process may serve.
pub(super) enum Found {
    /// The view can judge it.
    Unchecked(Arc<Entry>),
    /// The coordinator has vouched for it, up to this stamp.
    Valid(Arc<Entry>, Stamp),
}

impl SharedEntry {
    pub fn new(timeout: Duration) -> Self {
        Self {
            address: None,
            budget: Budget(timeout),
            seen: None,
            has_fetched: false,
            lock: None,
        }
    }

    pub fn locate(&mut self, core: &Core, id: &EntryId, shape: &dyn Fn() -> u64, tags: &Targets) {
        self.address =
            (core.store.as_ref()).map(|store| store.address(id.site, shape, &id.key, tags));
    }

    pub fn unlock(&mut self) {
        self.lock = None;
    }

    /// Reads the entry. With `skips_seen`, the record that this call has read before counts as missing.
    pub(super) async fn fetch(
        &mut self,
        core: &Core,
        id: &EntryId,
        skips_seen: bool,
    ) -> Option<Found> {
        let (store, address) = (core.store.as_ref()?, self.address.as_ref()?);
        // A second read is for the record that a lock attempt has reported, which a copy may lag.
        let copies = match std::mem::replace(&mut self.has_fetched, true) {
            false => id.site.function.replicas,
            true => 1,
        };
        let (record_id, record) = match self.budget.spend(core, store.get(address, copies)).await {
            Ok(Fetched::Found(record)) => (Some(record.id), Some(record)),
            Ok(Fetched::Corrupt(record_id)) => (record_id, None),
            Ok(Fetched::Missing) | Err(NoAnswer) => return None,
        };
        if std::mem::replace(&mut self.seen, record_id) == record_id && skips_seen {
            return None;
        }
        let Some(record) = record else {
            core.observer.count(id.site.function, Event::Corrupt);
            return None;
        };
        if core.view.lease.is_held(clock::coarse()) {
            return Some(Found::Unchecked(entry_of(core, id, record, store.clock())));
        }
        // The coordinator knows nothing of an eviction that this process has yet to deliver, and by
        // the time it has answered, the view may have let go of it.
        if core.view.is_held(|| record.tags.clone()) {
            return None;
        }
        // Without a lease the store's clock may not be known yet. Validating first tells it.
        let check = core.coordinator.validate(record.tags.clone(), record.stamp);
        let Ok(Verdict::Valid(stamp)) = self.budget.spend(core, check).await else {
            return None;
        };
        let entry = entry_of(core, id, Record { stamp, ..record }, store.clock());
        let is_evicted = core.view.check(&entry.header.proof) == Verdict::Evicted;
        (!is_evicted).then_some(Found::Valid(entry, stamp))
    }

    /// Asks the coordinator about an entry in memory that the view cannot vouch for.
    pub async fn validate(&mut self, core: &Core, proof: &Proof) -> Result<Verdict, NoAnswer> {
        let check = core.coordinator.validate(proof.tags.clone(), proof.stamp());
        let verdict = self.budget.spend(core, check).await?;
        if let Verdict::Valid(head) = verdict {
            proof.advance(head.position);
        }
        Ok(verdict)
    }

    /// A position for a load that is about to begin.
    pub async fn head(&mut self, core: &Core) -> Stamp {
        if !core.view.lease.is_held(clock::coarse())
            && let Ok(head) = self.budget.spend(core, core.coordinator.head()).await
        {
            return head;
        }
        core.view.head()
    }

    /// Stores an entry whose value has these bytes, and releases the lock.
    pub async fn put(&mut self, core: &Core, header: &Header, value: Bytes) {
        let (Some(store), Some(address)) = (&core.store, &self.address) else {
            return;
        };
        let to_store = |time| store.clock().to_store(core.clock.instant_of(time));
        let record = Record {
            variant: header.variant,
            strict: header.strict,
            is_provisional: header.expiry.is_provisional,
            stamp: header.proof.stamp(),
            id: header.id,
            digest: address.digest,
            born: to_store(header.expiry.born),
            expires: to_store(header.expiry.expires),
            load_time: header.expiry.load_time(),
            tags: header.proof.tags.clone(),
            value,
        };
        let (copies, ttl) = (
            header.function.replicas,
            header.keep_until() - core.clock.now(),
        );
        let put = store.put(address, copies, record, ttl, self.lock.take());
        let _ = self.budget.spend(core, put).await;
    }
}

fn entry_of(core: &Core, id: &EntryId, record: Record, store_clock: &StoreClock) -> Arc<Entry> {
    // Should the store's clock jump back, the entry still lives no longer than its TTL from now.
    let span = record.expires - record.born;
    let expires = core.clock.of_instant(store_clock.to_local(record.expires));
    let expires = expires.min(core.clock.now() + span);
    let expiry = Expiry::new(
        id.site.function,
        expires - span,
        expires,
        record.load_time,
        record.is_provisional,
    );
    let proof = Proof::new(record.tags, record.stamp);
    let header = Header {
        id: record.id,
        ..id.header(proof, expiry, record.variant, record.strict)
    };
    Entry::new(header.holding(record.value.len()), Encoded(record.value))
}
