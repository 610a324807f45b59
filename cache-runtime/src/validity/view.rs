//! What this process knows of the evictions in its namespace.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use super::backstop::{Backstop, SHARED_WINDOW};
use super::lease::{Lease, Sent};
use super::log::{Log, Update, hash, hash_as_mark, hashes};
use super::{Checks, Position, Stamp, Tagged, Verdict};
use crate::clock::{self, CacheTime, Instant};
use crate::cluster::{TagList, TagSet, is_wide, marked_by};
use crate::sync::{AtomicU64, RwLock};

/// A model checker builds a view for each order that it tries.
const SLOTS: usize = if cfg!(test) { 16 } else { 8192 };
/// Never touched: fills the slots of an entry with few tags.
const UNUSED: u16 = 0;
/// Touched by every edit: stands for the tags of an entry with many.
const ANY: u16 = 1;

fn slot(mark_hash: u64) -> u16 {
    (mark_hash % (SLOTS as u64 - 2)) as u16 + 2
}

/// Ids that differ only in letter case share a slot, since each is evicted with the others.
pub(super) fn slots(tags: &TagList) -> [u16; 3] {
    let mut slots = [UNUSED; 3];
    for (index, tag) in tags.iter().enumerate() {
        match slots.get_mut(index) {
            Some(place) => *place = slot(hash_as_mark(tag)),
            None => return [ANY; 3],
        }
    }
    slots
}

/// The log, behind a filter that spares most hits its lock.
///
/// A verdict of `Valid` counts only if the lease was held *before* it was asked for. In the other
/// order a renewal could fall between the two, and vouch for marks that it has since replaced.
pub(crate) struct View {
    pub lease: Lease,
    pub backstop: Backstop,
    /// The tick of the last change that may concern any entry.
    barrier: AtomicU64,
    /// The tick of the last change to any tag of each slot.
    touched: Box<[AtomicU64; SLOTS]>,
    /// Taking its lock writes to it, so it shares no cache line with what hits read.
    log: CachePadded<RwLock<Log>>,
}

/// A view whose lease has just been found held.
#[derive(Clone, Copy)]
pub(crate) struct Leased<'a>(&'a View);

impl Leased<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_valid(self, proof: &impl Tagged) -> bool {
        self.0.is_valid(proof)
    }

    /// The same for a record, which has no earlier check to go by. `tags` is the text of its list.
    pub fn vouches_for(self, tags: &str, stamp: Stamp) -> bool {
        let covering = hashes(tags);
        let verdict = self.0.log.read().verdict(stamp, &covering);
        matches!(verdict, Verdict::Valid(_))
    }
}

/// One tick's worth of changes.
pub(super) struct Edit<'a> {
    view: &'a View,
    pub log: &'a mut Log,
}

impl Edit<'_> {
    /// Sends entries that the mark `tag` may cover back to the log at their next hit. Returns its hash.
    pub fn touch(&self, tag: &str) -> u64 {
        let hash = hash(tag);
        if is_wide(tag) {
            self.touch_all();
        }
        for slot in [slot(hash), ANY] {
            self.view.touched[usize::from(slot)].store(self.log.tick, Release);
        }
        hash
    }

    fn touch_all(&self) {
        self.view.barrier.store(self.log.tick, Release);
        self.view.touched[usize::from(ANY)].store(self.log.tick, Release);
    }

    fn mark(&mut self, tags: &TagSet, position: Position) {
        for tag in marked_by(tags) {
            let hash = self.touch(&tag);
            self.log.mark(&tag, hash, position);
        }
    }
}

impl View {
    /// For a cache in one process, whose log is the only one.
    pub fn authoritative(max_marks: usize) -> Self {
        Self {
            lease: Lease::forever(),
            ..Self::follower(max_marks)
        }
    }

    /// For a cache that follows the log in Redis.
    pub fn follower(max_marks: usize) -> Self {
        Self {
            lease: Lease::lapsed(),
            backstop: Backstop::new(max_marks),
            barrier: AtomicU64::new(1),
            touched: Box::new(std::array::from_fn(|slot| {
                AtomicU64::new((slot == usize::from(ANY)).into())
            })),
            log: RwLock::new(Log::new(max_marks)).into(),
        }
    }

    /// Whether the process has ever had a lease.
    pub fn has_followed(&self) -> bool {
        self.lease.was_granted()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn leased(&self, now: Instant) -> Option<Leased<'_>> {
        self.lease.is_held(now).then_some(Leased(self))
    }

    /// Whether the lease is held, and the verdict.
    pub fn ask(&self, proof: &dyn Tagged) -> (bool, Verdict) {
        let is_leased = self.lease.is_held(clock::coarse());
        (is_leased, self.check(proof))
    }

    /// As far as this process has heard. To serve an entry, go through [`leased`](Self::leased).
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn is_valid(&self, proof: &impl Tagged) -> bool {
        self.is_untouched(proof.checks()) || matches!(self.check(proof), Verdict::Valid(_))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_untouched(&self, checks: &Checks) -> bool {
        let touched = |slot: u16| self.touched[usize::from(slot) % SLOTS].load(Acquire);
        let checked = checks.checked.load(Relaxed);
        // While nothing is evicted, hits read one slot, which stays in the processor's cache.
        touched(ANY) <= checked
            || self.barrier.load(Acquire) <= checked && {
                let [a, b, c] = checks.slots.map(touched);
                a.max(b).max(c) <= checked
            }
    }

    pub fn check(&self, proof: &dyn Tagged) -> Verdict {
        let log = self.log.read();
        let verdict = match self.is_untouched(proof.checks()) {
            true => Verdict::Valid(log.cursor()),
            false => log.verdict(proof.stamp(), &hashes(proof.tags().as_text())),
        };
        let Verdict::Valid(stamp) = verdict else {
            return verdict;
        };
        let checked = &proof.checks().checked;
        if checked.load(Relaxed) != log.tick {
            checked.store(log.tick, Relaxed);
        }
        // An adopted entry keeps the stamp of its own epoch.
        if stamp.epoch != proof.stamp().epoch {
            return verdict;
        }
        proof.advance(stamp.position);
        Verdict::Valid(proof.stamp())
    }

    /// Whether an entry with these tags would be invalid even if it were loaded now.
    pub fn is_held(&self, tags: impl FnOnce() -> TagList) -> bool {
        let log = self.log.read();
        let is_held = |tag| log.pending.contains_key(tag) || log.current.held.contains(tag);
        !(log.pending.is_empty() && log.current.held.is_empty())
            && hashes(tags().as_text()).iter().any(is_held)
    }

    /// The earliest stamp with which an entry of these tags is valid now. There is none while they are
    /// held, and no telling without a lease.
    pub fn oldest_valid(&self, tags: &TagList) -> Option<Stamp> {
        self.leased(clock::coarse())?;
        self.log.read().oldest_valid(&hashes(tags.as_text()))
    }

    /// The last eviction of these tags since `stamp`, as far as this process has heard.
    pub fn evicted_since(&self, tags: &TagList, stamp: Stamp) -> Option<Stamp> {
        let log = self.log.read();
        let position = log.last_mark(&hashes(tags.as_text()))?;
        (log.current.epoch == stamp.epoch && position > stamp.position)
            .then_some(Stamp { position, ..stamp })
    }

    /// When an entry must end at the latest, if its load began in the backstop's window.
    pub fn backstop_until(
        &self,
        tags: &TagList,
        stamp: Stamp,
        began: CacheTime,
    ) -> Option<CacheTime> {
        // The windows come with the marks, so those of positions past the cursor are not known yet.
        let cursor = self.cursor();
        let heard = if cursor.epoch == stamp.epoch {
            cursor.position
        } else {
            Position(0)
        };
        let is_ahead = stamp.position > heard && !tags.as_text().is_empty();
        let unheard = is_ahead.then(|| began + SHARED_WINDOW);
        unheard.max(self.backstop.window(tags, began).map(|window| window.until))
    }

    /// A stamp for a load that has not begun. An old one is safe: it only makes the entry a miss.
    pub fn head(&self) -> Stamp {
        let log = self.log.read();
        Stamp {
            epoch: log.current.epoch,
            position: log.head,
        }
    }

    pub fn cursor(&self) -> Stamp {
        self.log.read().cursor()
    }

    pub fn tick(&self) -> u64 {
        self.log.read().tick
    }

    pub(super) fn edit<T>(&self, edit: impl FnOnce(&mut Edit<'_>) -> T) -> T {
        let mut log = self.log.write();
        log.tick += 1;
        edit(&mut Edit {
            view: self,
            log: &mut log,
        })
    }

    /// Evicts from a log that is the only one.
    pub fn evict_here(&self, tags: &TagSet) {
        self.edit(|edit| {
            edit.log.cursor = edit.log.cursor.next();
            edit.mark(tags, edit.log.cursor);
        });
    }

    /// Applies this process's own eviction, even if earlier ones have yet to be heard of. False if it
    /// is of another epoch.
    pub fn apply_own(&self, tags: &TagSet, at: Stamp) -> bool {
        self.cursor().has_reached(at)
            || self.edit(|edit| {
                let is_current = edit.log.current.epoch == at.epoch;
                if is_current {
                    edit.mark(tags, at.position);
                }
                is_current
            })
    }

    /// Call it only after applying the reply to the renewal: the lease vouches for those marks.
    pub fn extend_lease(&self, sent: Sent) {
        self.lease.extend(sent);
    }

    /// Ignores an update that later ones have overtaken.
    pub fn apply(&self, update: &Update<'_>) {
        let (cursor, head) = (self.cursor(), update.head);
        let is_new_epoch = head.epoch != cursor.epoch;
        if cursor.has_reached(head) {
            return;
        }
        self.edit(|edit| {
            if is_new_epoch {
                // While the old lease runs, no eviction of its epoch has returned unheard, and an
                // evictor that finds the epoch over evicts again in the new one.
                let adopts = update.is_from_new_server && self.lease.is_held(clock::coarse());
                edit.log.begin_epoch(head.epoch, adopts);
            }
            if is_new_epoch || update.from > edit.log.cursor {
                edit.touch_all();
                edit.log.current.floor = edit.log.current.floor.max(update.from);
                edit.log.current.held.clear();
            }
            for (tag, position) in &update.marks {
                let hash = edit.touch(tag);
                edit.log.mark(tag, hash, *position);
                edit.log.current.held.remove(&hash);
            }
            let held = update.held.iter().map(|tag| hash(tag));
            edit.log.current.held.extend(held);
            edit.log.cursor = head.position;
            edit.log.head = edit.log.head.max(head.position);
        });
    }
}
