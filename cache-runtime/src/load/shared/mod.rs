//! The steps of a call that involve Redis. Each does nothing in a cache without it.

mod lock;

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::Either;

use super::call::{Call, Hit, Source};
use super::entry::{Entry, Header};
use super::form::Encoded;
use super::life::Life;
use crate::observe::Event;
use crate::redis::{Address, Lock, Record, RedisTime, Remote};
use crate::validity::{Proof, Stamp, Verdict};
use crate::{clock, worker};

pub(crate) struct Shared {
    /// Absent for a `local` function.
    address: Option<Address>,
    budget: Budget,
    /// The id of the record that this call has already looked at.
    seen: Option<u32>,
    has_fetched: bool,
    lock: Option<Lock>,
}

/// What is left of the call's one deadline. A failure spends all of it.
struct Budget(Duration);

impl Budget {
    /// Not an `async fn`, whose future would hold `request` twice.
    fn spend<T>(
        &mut self,
        remote: &Remote,
        request: impl Future<Output = Option<T>>,
    ) -> impl Future<Output = Option<T>> {
        if self.0.is_zero() || !remote.is_up() {
            return Either::Left(std::future::ready(None));
        }
        let deadline = clock::after(self.0);
        Either::Right(worker::timeout(self.0, request).map(move |reply| {
            let reply = reply.ok().flatten();
            self.0 = reply
                .as_ref()
                .map_or(Duration::ZERO, |_| clock::until(deadline));
            reply
        }))
    }
}

impl Shared {
    pub fn new(timeout: Duration) -> Self {
        Self {
            address: None,
            budget: Budget(timeout),
            seen: None,
            has_fetched: false,
            lock: None,
        }
    }

    pub fn has_given_up(&self) -> bool {
        self.budget.0.is_zero()
    }

    pub fn give_up(&mut self) {
        self.budget.0 = Duration::ZERO;
    }

    pub fn unlock(&mut self) {
        self.lock = None;
    }

    pub fn rest_lock(&mut self) {
        if let Some(lock) = self.lock.take() {
            lock.rest();
        }
    }
}

impl Call {
    pub(crate) fn address(&mut self, shape: Option<&dyn Fn() -> u64>) {
        if let Some(remote) = self.cache.0.remote.as_ref().filter(|_| self.is_cached) {
            remote.begin_reading();
            self.shared.address =
                shape.map(|shape| remote.address(self.site, shape, &self.key, &self.targets));
        }
    }

    /// The entry in Redis, if it is valid and this call has not rejected it.
    pub(crate) async fn fetch(&mut self) -> Option<Hit> {
        let (core, shared) = (&*self.cache.0, &mut self.shared);
        let (remote, address) = (core.remote.as_ref()?, shared.address.as_ref()?);
        // A second look is at the entry that the lock has told of, not at a copy.
        let replicas = match std::mem::replace(&mut shared.has_fetched, true) {
            false => self.site.function.replicas,
            true => 1,
        };
        let read = remote.get_any(address, replicas);
        let bytes = shared.budget.spend(remote, read).await??;
        let id = Record::id_of(&bytes);
        if std::mem::replace(&mut shared.seen, id) == id && self.rejections > 0 {
            return None;
        }
        let Some(record) = Record::decode(&bytes).filter(|record| record.digest == address.digest)
        else {
            self.count(Event::Corrupt);
            return None;
        };
        let mut stamp = record.stamp;
        // Without a lease, Redis's clock may not be known yet. Validating first tells it.
        let is_leased = core.view.lease.is_held(clock::coarse());
        if !is_leased {
            // Redis knows nothing of an eviction that this process has yet to deliver, and by the
            // time it has answered, the view may have let go of it.
            if core.view.is_held(|| record.tags.clone()) {
                return None;
            }
            let check = Box::pin(remote.check(Some((record.tags.clone(), stamp))));
            stamp = shared
                .budget
                .spend(remote, check)
                .await
                .filter(|&stamp| stamp != Stamp::NONE)?;
        }
        let entry = self.entry_of(Record { stamp, ..record }, remote.time());
        match is_leased {
            true => self.admit(entry, Source::Redis).await,
            false if core.view.check(&entry.header.proof) == Verdict::Evicted => None,
            false => self.admit_valid(Hit {
                entry,
                stamp,
                source: Source::Redis,
            }),
        }
    }

    fn entry_of(&self, record: Record, time: &RedisTime) -> std::sync::Arc<Entry> {
        let clock = &self.core().clock;
        // Should Redis's clock jump back, the entry still lives no longer than its TTL from now.
        let span = record
            .expires
            .saturating_sub(record.born)
            .saturating_mul(1000)
            .min(1 << 60);
        let expires = time.to_local(record.expires).min(clock.now() + span);
        let life = Life::new(
            self.site.function,
            expires.saturating_sub(span),
            expires,
            u64::from(record.load_micros) * 1000,
            record.is_provisional,
        );
        let header = self.header(
            Proof::new(record.tags, record.stamp),
            life,
            record.variant,
            record.strict,
        );
        Entry::new(
            Header {
                id: record.id,
                ..header
            }
            .holding(record.value.len()),
            Encoded(record.value),
        )
    }

    /// For an entry that the view cannot vouch for. `local` is what the view says of it.
    pub(crate) async fn validate_in_redis(
        &mut self,
        entry: &Entry,
        local: Verdict,
    ) -> Option<Stamp> {
        let (core, Header { proof, strict, .. }) = (&*self.cache.0, &entry.header);
        let remote = core.remote.as_ref()?;
        let check = remote.check(Some((proof.tags.clone(), proof.stamp())));
        match (self.shared.budget.spend(remote, check).await, local) {
            (Some(Stamp::NONE), _) => None,
            (Some(head), _) => {
                proof.advance(head.position);
                Some(head)
            }
            (None, Verdict::Valid(stamp)) => (!strict
                && core.view.lease.lapsed_for() < self.site.function.offline)
                .then_some(stamp),
            (None, _) => None,
        }
    }

    /// A position for a load that is about to begin.
    pub(crate) async fn head(&mut self) -> Stamp {
        let core = &*self.cache.0;
        if let Some(remote) = &core.remote
            && !core.view.lease.is_held(clock::coarse())
            && let Some(head) = self.shared.budget.spend(remote, remote.check(None)).await
        {
            return head;
        }
        core.view.head()
    }

    pub(crate) async fn store_in_redis(&mut self, entry: &Entry, value: &Bytes) -> Option<()> {
        let (core, shared, header) = (&*self.cache.0, &mut self.shared, &entry.header);
        let (remote, address) = (core.remote.as_ref()?, shared.address.as_ref()?);
        let record = Record {
            variant: header.variant,
            strict: header.strict,
            is_provisional: header.life.is_provisional,
            stamp: header.proof.stamp(),
            id: header.id,
            digest: address.digest,
            born: remote.time().to_redis(header.life.born),
            expires: remote.time().to_redis(header.life.expires),
            load_micros: (header.life.load_time() / 1000) as u32,
            tags: header.proof.tags.clone(),
            value: value.clone(),
        };
        let life = Duration::from_nanos(header.keep_until().saturating_sub(core.clock.now()));
        shared
            .budget
            .spend(
                remote,
                remote.store_all(
                    address,
                    header.function.replicas,
                    &record,
                    life,
                    shared.lock.take(),
                ),
            )
            .await
    }
}
