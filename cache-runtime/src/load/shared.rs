//! One call's dealings with the backend: its entry in the store, and its one deadline for all of them.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{Either, join, select};

use crate::Targets;
use crate::backend::{
    Address, Bid, Corrupt, Facts, Habits, Lock, LockState, NoAnswer, Record, Reply, SharedRead,
    Standing,
};
use crate::cache::Core;
use crate::clock::{Instant, TICK};
use crate::cluster::TagList;
use crate::declared::Function;
use crate::entry::{Draft, Encoded, Entry, EntryId, Expiry, Hit, Source};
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
    /// What the next `fetch` takes in place of reading: mostly the reply to a read before the search.
    ahead: Option<Option<Bytes>>,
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

    /// Counts the wait for `read_ahead` against the budget.
    #[inline]
    pub(super) fn charge_for(&mut self, core: &Core, wait: Duration) {
        self.budget.0 = self.budget.0.saturating_sub(wait);
        if self.budget.is_spent()
            && let (Some(store), Some(address)) = (&core.store, &self.address)
        {
            store.note_timeout(address);
        }
    }

    /// Unless `read_ahead` has failed, the next `fetch` takes its reply and does not read again.
    pub(super) fn keep_reply(&mut self, read: &SharedRead) {
        // The copy lets go of the other calls' records, which memory must not keep along with this one.
        self.ahead = (read.bytes().ok()).map(|bytes| bytes.map(Bytes::copy_from_slice));
    }

    /// Once the store has been read, the next `fetch` is a miss. It would only find the same record again.
    pub(super) fn pass_over(&mut self) {
        if self.has_fetched {
            self.ahead = Some(None);
        }
    }

    /// Reads the entry. With `skips_seen`, the record that this call has read before counts as missing.
    pub(super) async fn fetch(
        &mut self,
        core: &Core,
        id: &EntryId,
        targets: &Targets,
        skips_seen: bool,
    ) -> Option<Hit> {
        let (bytes, asked) = match self.ahead.take() {
            Some(bytes) => (bytes, None),
            None => self.read(core, id, targets).await?,
        };
        self.judge(core, id, bytes, asked, skips_seen).await
    }

    async fn read(
        &mut self,
        core: &Core,
        id: &EntryId,
        targets: &Targets,
    ) -> Option<(Option<Bytes>, Option<Asked>)> {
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
        read.await.ok()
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
        Some((state, self.judge(core, id, bytes, asked, true).await))
    }

    /// Makes a hit of what was read, if it is a valid entry.
    async fn judge(
        &mut self,
        core: &Core,
        id: &EntryId,
        bytes: Option<Bytes>,
        asked: Option<Asked>,
        skips_seen: bool,
    ) -> Option<Hit> {
        let hit = async {
            let bytes = bytes.as_ref()?;
            let record = self.parse(core, id, bytes, skips_seen)?;
            let proof = record.proof();
            // The view goes first. The coordinator knows nothing of an eviction that this process
            // has yet to deliver, and by the time it has answered, the view may have let go of it.
            let stamp = match core.view.ask(&proof) {
                (true, Verdict::Valid(stamp)) => stamp,
                (_, Verdict::Evicted) => return None,
                _ => Box::pin(self.settle(core, &proof, asked)).await?,
            };
            let expiry = expiry_of(core, id.site.function, &record.facts, clock::coarse())?;
            let draft = draft_of(id, &record, proof, expiry);
            let is_kept = !core.clock.has_passed(draft.keep_until());
            is_kept.then(|| Hit {
                entry: Entry::new(draft, Encoded(bytes.slice_ref(record.value))),
                stamp,
                source: Source::Store,
            })
        };
        let hit = hit.await;
        self.note_read(core, hit.is_some());
        hit
    }

    pub(super) fn note_read(&mut self, core: &Core, is_hit: bool) {
        if !std::mem::replace(&mut self.has_fetched, true)
            && let Some(habits) = self.habits(core)
        {
            habits.note_read(is_hit);
        }
    }

    /// The record in these bytes, unless they are corrupt or it is to be skipped.
    fn parse<'a>(
        &mut self,
        core: &Core,
        id: &EntryId,
        bytes: &'a [u8],
        skips_seen: bool,
    ) -> Option<Record<'a>> {
        let parsed = core.store.as_ref()?.parse(self.address.as_ref()?, bytes);
        let mut is_new = |id| self.seen.replace(id) != Some(id) || !skips_seen;
        match parsed {
            Ok(record) => is_new(record.facts.id).then_some(record),
            Err(Corrupt(record_id)) => {
                if is_new(record_id) {
                    core.observer.count(id.site.function, Event::Corrupt);
                }
                None
            }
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

/// A record's expiry by the cache's clock. Without a lease, the store's clock is known only once the
/// coordinator has answered.
#[inline]
pub(super) fn expiry_of(
    core: &Core,
    function: &Function,
    facts: &Facts,
    now: Instant,
) -> Option<Expiry> {
    let store_clock = core.store.as_ref()?.clock();
    // Should the store's clock jump back, the entry still lives no longer than its TTL from now.
    let span = facts.expires - facts.born;
    let expires = core.clock.of_instant(store_clock.to_local(facts.expires));
    let expires = expires.min(core.clock.at(now) + TICK + span);
    Some(Expiry::new(
        function,
        expires - span,
        expires,
        facts.load_time,
        facts.is_provisional,
    ))
}

/// The draft of an entry that is to hold the record's value as bytes.
pub(super) fn draft_of(id: &EntryId, record: &Record<'_>, proof: Proof, expiry: Expiry) -> Draft {
    let facts = &record.facts;
    let draft = id.draft(facts.id, proof, expiry, facts.variant, facts.strict);
    draft.holding(Some(record.value.len()))
}
