//! One call's dealings with the backend: its entry in the store, and its one deadline for all of them.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, join, ready, select};

use crate::Targets;
use crate::backend::{
    Address, Bid, Corrupt, Habits, Lock, LockState, NoAnswer, Raw, Record, Reply, SharedRead,
    Standing,
};
use crate::cache::Core;
use crate::clock::TICK;
use crate::cluster::TagList;
use crate::entry::{Encoded, Entry, EntryId, Expiry, Hit, Source};
use crate::observe::Event;
use crate::validity::{Position, Proof, Stamp, Tagged, Verdict};
use crate::{clock, deadline, worker};

/// A load waits for the reply to its process's first renewal for this part of the cache's `timeout`.
const FIRST_RENEWAL_PARTS: u32 = 10;

pub(crate) struct SharedEntry {
    /// Absent if the cache has no store, or the value stays in its process.
    pub(super) address: Option<Address>,
    pub(super) budget: Budget,
    /// The id of the entry that this call has last looked at.
    pub(super) seen: Option<u32>,
    has_fetched: bool,
    has_claimed: bool,
    /// What is left of a read before the search. It answers the next `fetch`.
    ahead: Option<Unsettled>,
    pub(super) lock: Option<Lock>,
    /// The position that came with the last claim, which spares a load without a lease from asking.
    head: Option<Stamp>,
}

/// What is left of the time that a call may wait for the backend. A failure spends all of it.
pub(super) struct Budget(Duration);

impl Budget {
    pub async fn spend<T>(&mut self, core: &Core, request: Reply<'_, T>) -> Result<T, NoAnswer> {
        self.spend_or(core, request, || ()).await
    }

    async fn spend_or<T>(
        &mut self,
        core: &Core,
        request: Reply<'_, T>,
        on_timeout: impl FnOnce(),
    ) -> Result<T, NoAnswer> {
        self.check(core)?;
        let end = clock::after(self.0);
        let reply = match select(request, pin!(deadline::passed(end))).await {
            Either::Left((reply, _)) => reply,
            Either::Right(_) => {
                on_timeout();
                Err(NoAnswer)
            }
        };
        // The coarse clock's lag can stretch the budget by a tick for each request.
        let left = |_| self.0.min(end - clock::coarse());
        self.0 = reply.as_ref().map_or(Duration::ZERO, left);
        reply
    }

    /// Makes a read of the store. With `tags`, the coordinator is asked about them at the same time.
    async fn read<T: Send>(
        &mut self,
        core: &Core,
        address: &Address,
        tags: Option<TagList>,
        read: Reply<'_, T>,
    ) -> Result<(T, Option<Asked>), NoAnswer> {
        let note = || (core.store.iter()).for_each(|store| store.note_timeout(address));
        let Some(tags) = tags else {
            return Ok((self.spend_or(core, read, note).await?, None));
        };
        let both = Box::pin(async {
            let (read, standing) = join(read, core.coordinator.standing(tags.clone())).await;
            Ok((read?, Some(Box::new((tags, standing?)))))
        });
        self.spend_or(core, both, note).await
    }

    /// Fails if a request would get no answer in time.
    pub fn check(&self, core: &Core) -> Result<(), NoAnswer> {
        (!self.is_spent() && core.coordinator.is_up())
            .then_some(())
            .ok_or(NoAnswer)
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_zero()
    }

    pub fn give_up(&mut self) {
        self.0 = Duration::ZERO;
    }
}

/// Some tags, and what the coordinator said of them while their entry was being read.
type Asked = Box<(TagList, Standing)>;

/// What a read has found, if the view cannot make a hit of it.
enum Unsettled {
    Miss,
    /// The coordinator has to judge this record.
    InDoubt(Box<(Record, Proof)>),
}

impl SharedEntry {
    pub fn new(timeout: Duration) -> Self {
        Self {
            address: None,
            budget: Budget(timeout),
            seen: None,
            has_fetched: false,
            has_claimed: false,
            ahead: None,
            lock: None,
            head: None,
        }
    }

    pub fn locate(&mut self, core: &Core, id: &EntryId, shape: &dyn Fn() -> u64, tags: &Targets) {
        self.address =
            (core.store.as_ref()).map(|store| store.address(id.site, shape, &id.key, tags));
    }

    pub fn unlock(&mut self) {
        (self.lock, self.head) = (None, None);
    }

    /// Notes that memory has an entry which is of no use, and so will be of none in the store.
    pub(super) fn note_useless(&mut self, id: u32) {
        if !self.has_fetched {
            self.seen = Some(id);
        }
    }

    /// Whether the store has yet to be read, and is unlikely to have the entry.
    pub(super) fn expects_miss(&self, core: &Core) -> bool {
        let is_likely = |habits: &Habits| self.seen.is_some() || habits.is_miss_likely();
        !self.has_fetched && self.ahead.is_none() && self.habits(core).is_some_and(is_likely)
    }

    fn habits<'a>(&self, core: &'a Core) -> Option<&'a Habits> {
        Some(core.store.as_ref()?.habits(self.address.as_ref()?))
    }

    /// Begins a first read, if it needs nothing of the coordinator and the store will time it.
    pub(super) fn read_ahead(
        &self,
        core: &Core,
        id: &EntryId,
        targets: &Targets,
    ) -> Option<SharedRead> {
        let (store, address) = (core.store.as_ref()?, self.address.as_ref()?);
        let habits = store.habits(address);
        let is_plain = id.site.function.replicas == 1
            && !habits.is_miss_likely()
            && self.budget.check(core).is_ok()
            && tags_to_ask(core, habits, targets).is_none();
        is_plain.then(|| store.get_in_time(address))?
    }

    /// Takes the reply to `read_ahead`. Unless that has failed, the next `fetch` does not read again.
    pub(super) fn take_ahead(
        &mut self,
        core: &Core,
        id: &EntryId,
        read: &SharedRead,
    ) -> Option<Hit> {
        self.budget.0 = self.budget.0.saturating_sub(read.elapsed());
        if self.budget.is_spent() {
            core.store.as_ref()?.note_timeout(self.address.as_ref()?);
        }
        let (hit, rest) = match self.judge(core, id, read.bytes().ok()?.map(Raw::Lent), false) {
            Ok(hit) => (Some(hit), Unsettled::Miss),
            Err(unsettled) => (None, unsettled),
        };
        self.ahead = Some(rest);
        hit
    }

    /// Reads the entry. With `skips_seen`, the record that this call has read before counts as missing.
    pub(super) async fn fetch(
        &mut self,
        core: &Core,
        id: &EntryId,
        targets: &Targets,
        skips_seen: bool,
    ) -> Option<Hit> {
        if let Some(unsettled) = self.ahead.take() {
            return self.conclude(core, id, Err(unsettled), None).await;
        }
        let (store, address) = (core.store.as_ref()?, self.address.as_ref()?);
        self.budget.check(core).ok()?;
        // A second read is for the record that another loader has stored, which a copy may lag.
        let copies = match self.has_fetched {
            false => id.site.function.replicas,
            true => 1,
        };
        let tags = tags_to_ask(core, store.habits(address), targets);
        let read = self
            .budget
            .read(core, address, tags, store.get(address, copies));
        let (bytes, asked) = read.await.ok()?;
        let found = self.judge(core, id, bytes.as_ref().map(Raw::Own), skips_seen);
        self.conclude(core, id, found, asked).await
    }

    /// Tries the lock, and in the same round trip reads the entry if it is not the one last seen.
    pub(super) async fn claim(
        &mut self,
        core: &Core,
        id: &EntryId,
        targets: &Targets,
    ) -> Option<(LockState, Option<Hit>)> {
        let (store, address) = (core.store.as_ref()?, self.address.as_ref()?);
        let bid = Bid {
            tenure: id.site.function.wait,
            seen: self.seen,
            oldest_valid: core.view.oldest_valid(&TagList::new(&targets.tags)),
            is_repeat: std::mem::replace(&mut self.has_claimed, true),
        };
        let tags = tags_to_ask(core, store.habits(address), targets);
        let claim = self
            .budget
            .read(core, address, tags, store.claim(address, bid));
        let ((state, bytes), asked) = claim.await.ok()?;
        self.head = (asked.as_deref()).and_then(|(_, standing)| standing.head().ok());
        let found = self.judge(core, id, bytes.as_ref().map(Raw::Own), true);
        Some((state, self.conclude(core, id, found, asked).await))
    }

    /// Makes a hit of what was read, if the view can tell that it is a valid entry.
    fn judge(
        &mut self,
        core: &Core,
        id: &EntryId,
        raw: Option<Raw<'_>>,
        skips_seen: bool,
    ) -> Result<Hit, Unsettled> {
        let place = core.store.as_ref().zip(self.address.as_ref());
        let parsed = (place.zip(raw)).map(|((store, address), raw)| store.parse(address, raw));
        let mut is_new = |id| self.seen.replace(id) != Some(id) || !skips_seen;
        let hit = match parsed {
            Some(Ok(record)) if is_new(record.id) => {
                let proof = Proof::new(record.tags.clone(), record.stamp);
                // The view goes first. The coordinator knows nothing of an eviction that this process
                // has yet to deliver, and by the time it has answered, the view may have let go of it.
                match core.view.ask(&proof) {
                    (true, Verdict::Valid(stamp)) => hit_of(core, id, record, proof, stamp),
                    (_, Verdict::Evicted) => None,
                    _ => return Err(Unsettled::InDoubt(Box::new((record, proof)))),
                }
            }
            Some(Err(Corrupt(record_id))) if is_new(record_id) => {
                core.observer.count(id.site.function, Event::Corrupt);
                None
            }
            _ => None,
        };
        self.note_read(core, hit.is_some());
        hit.ok_or(Unsettled::Miss)
    }

    /// Has the coordinator judge what the view could not. Only that takes a future of any size.
    fn conclude<'a>(
        &'a mut self,
        core: &'a Core,
        id: &'a EntryId,
        found: Result<Hit, Unsettled>,
        asked: Option<Asked>,
    ) -> impl Future<Output = Option<Hit>> + 'a {
        let Err(Unsettled::InDoubt(doubt)) = found else {
            return Either::Right(ready(found.ok()));
        };
        Either::Left(Box::pin(async move {
            let (record, proof) = *doubt;
            let stamp = self.settle(core, &proof, asked).await;
            let hit = stamp.and_then(|stamp| hit_of(core, id, record, proof, stamp));
            self.note_read(core, hit.is_some());
            hit
        }))
    }

    fn note_read(&mut self, core: &Core, is_hit: bool) {
        if !std::mem::replace(&mut self.has_fetched, true)
            && let Some(habits) = self.habits(core)
        {
            habits.note_read(is_hit);
        }
    }

    /// The stamp up to which a record is valid, if the coordinator says so where the view could not.
    async fn settle(&mut self, core: &Core, proof: &Proof, asked: Option<Asked>) -> Option<Stamp> {
        if core.view.lease.is_held(clock::coarse()) {
            self.habits(core)?.note_old_entry();
        }
        let verdict = match asked
            .as_deref()
            .filter(|(tags, _)| tags.as_text() == proof.tags.as_text())
        {
            Some((_, standing)) => {
                (standing.judge(proof.stamp())).inspect_err(|_| self.budget.give_up())
            }
            None => self.validate(core, proof).await,
        };
        let Ok(Verdict::Valid(stamp)) = verdict else {
            return None;
        };
        proof.advance(stamp.position);
        (core.view.check(proof) != Verdict::Evicted).then_some(stamp)
    }

    /// Asks the coordinator about an entry that the view cannot vouch for.
    pub async fn validate(
        &mut self,
        core: &Core,
        proof: &(impl Tagged + Sync),
    ) -> Result<Verdict, NoAnswer> {
        let check = core.coordinator.validate(proof.tags(), proof.stamp());
        let verdict = self.budget.spend(core, check).await?;
        if let Verdict::Valid(head) = verdict {
            proof.advance(head.position);
        }
        Ok(verdict)
    }

    /// A position for a load that is about to begin.
    pub async fn head(&mut self, core: &Core) -> Stamp {
        if core.view.lease.is_held(clock::coarse()) {
            return core.view.head();
        }
        let head = match self.head.take() {
            Some(head) => Ok(head),
            None => self.budget.spend(core, core.coordinator.head()).await,
        };
        let Ok(head) = head else {
            return core.view.head();
        };
        // A process's first renewal is under way beside this call. Until its reply has brought the
        // backstop's windows, a result would have to count as provisional.
        let deadline = clock::after(core.settings.timeout / FIRST_RENEWAL_PARTS);
        while head.position.0 > 0
            && !core.view.has_followed()
            && !core.view.lease.has_ended()
            && core.view.cursor().epoch != head.epoch
            && !clock::until(deadline).is_zero()
        {
            worker::sleep(Duration::from_millis(1)).await;
        }
        head
    }
}

/// The call's tags, if the view is unlikely to be able to judge its entry.
fn tags_to_ask(core: &Core, habits: &Habits, targets: &Targets) -> Option<TagList> {
    let is_leased = core.view.lease.is_held(clock::coarse());
    if is_leased && !habits.is_old_entry_likely() {
        return None;
    }
    let first = Stamp {
        position: Position(0),
        ..core.view.cursor()
    };
    let oldest = Proof::new(TagList::new(&targets.tags), first);
    let is_in_doubt = !is_leased || core.view.check(&oldest) == Verdict::Unknown;
    // As in `judge`, an eviction that is still in this process must be looked for first.
    (is_in_doubt && !core.view.is_held(|| oldest.tags.clone())).then(|| oldest.tags.clone())
}

/// Without a lease, the store's clock is known only once the coordinator has answered.
fn hit_of(core: &Core, id: &EntryId, record: Record, proof: Proof, stamp: Stamp) -> Option<Hit> {
    let store_clock = core.store.as_ref()?.clock();
    // Should the store's clock jump back, the entry still lives no longer than its TTL from now.
    let span = record.expires - record.born;
    let expires = core.clock.of_instant(store_clock.to_local(record.expires));
    let expires = expires.min(core.clock.at(clock::coarse()) + TICK + span);
    let expiry = Expiry::new(
        id.site.function,
        expires - span,
        expires,
        record.load_time,
        record.is_provisional,
    );
    let draft = id.draft(record.id, proof, expiry, record.variant, record.strict);
    let draft = draft.holding(Some(record.value.len()));
    let entry = Entry::new(draft, Encoded(record.value));
    let is_kept = !core.clock.has_passed(entry.header.keep_until());
    is_kept.then_some(Hit {
        entry,
        stamp,
        source: Source::Store,
    })
}
