//! A concurrent table of entries, bounded in bytes.
//!
//! Readers go to the [`Table`] alone and take no lock. Writers take one lock, under which the
//! table and the [`Policy`] change together, so each hash in the table has one place in the policy.

mod ghosts;
mod policy;
mod queues;
mod retired;
mod table;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use policy::Policy;
pub(crate) use policy::Usage;
use retired::{Reclaimer, Retired};
use table::{Slot, Table, Writer};

/// What one hash costs beyond its entry's weight: the table's node (48) and buckets (about 28),
/// the policy's link (32) and ghost (4), and the allocator's header on the entry (16).
const OVERHEAD: usize = 128;

/// How many places a sweep looks at each time it takes the lock.
const SWEEP_STEP: usize = 128;

/// What [`Memory`] needs to know of an entry.
pub(crate) trait Resident: Send + Sync + 'static {
    /// A well-mixed hash that outsiders cannot predict.
    fn hash(&self) -> u64;
    /// The bytes of the entry's own allocation and of what it holds on the heap.
    fn weight(&self) -> usize;
    fn usage(&self) -> &Usage;
}

/// How far a pass of [`Memory::sweep`] has come.
#[derive(Default)]
pub(crate) struct Sweep {
    next: usize,
}

/// Holds at most one entry per hash, and forgets the least useful ones to stay within its capacity.
pub(crate) struct Memory<E: Resident + ?Sized> {
    table: Table<E>,
    capacity: usize,
    reclaimer: Reclaimer,
    writing: Apart<Mutex<Writing>>,
}

/// Keeps what writers change off the cache lines that readers load.
#[repr(align(128))]
struct Apart<T>(T);

#[derive(Default)]
struct Writing {
    books: Books,
    retired: Option<Retired>,
}

#[derive(Default)]
struct Books {
    policy: Policy,
    /// The slots without an entry, each of which is still charged [`OVERHEAD`].
    vacant: usize,
}

impl<E: Resident + ?Sized> Memory<E> {
    pub(crate) fn new(capacity_bytes: usize) -> Self {
        let reclaimer = Reclaimer::new(capacity_bytes);
        Self {
            table: Table::new(capacity_bytes, &reclaimer),
            reclaimer,
            capacity: capacity_bytes,
            writing: Apart(Mutex::default()),
        }
    }

    /// Shows `read` the entry of this hash, and records a use if it returns `Some`.
    #[inline]
    pub(crate) fn read<R>(&self, hash: u64, read: impl FnOnce(&Arc<E>) -> Option<R>) -> Option<R> {
        self.table.read(hash, |entry| {
            let result = read(entry)?;
            entry.usage().record();
            Some(result)
        })
    }

    /// Stores the entry in place of any other of its hash, and evicts to make it fit.
    pub(crate) fn insert(&self, entry: Arc<E>) {
        let hash = entry.hash();
        let charge = entry.weight().saturating_add(OVERHEAD);
        if charge > self.capacity {
            return self.write(|books, table| books.discard(table, hash));
        }
        self.write(|books, table| {
            let place = match table.get(hash) {
                Some(Slot { entry: old, place }) => {
                    match old {
                        Some(old) => entry.usage().inherit(old.usage()),
                        None => books.vacant -= 1,
                    }
                    table.retired.add(books.policy.recharge(*place, 0));
                    *place
                }
                None => books.policy.admit(hash),
            };
            while books.policy.exceeds(self.capacity - charge) {
                let usage = |hash| Some(table.get(hash)?.entry.as_ref()?.usage());
                let victim = books.policy.choose_victim(place, usage);
                books.discard(table, victim);
            }
            books.policy.recharge(place, charge);
            let entry = Some(entry);
            table.put(hash, Slot { entry, place });
        });
    }

    /// Removes this very entry, and leaves any that has replaced it.
    ///
    /// Its slot stays until it is swept or evicted. A removed key tends to come straight back, and
    /// papaya rebuilds a table after some dozens of removals of one key.
    pub(crate) fn remove(&self, entry: &Arc<E>) {
        let hash = entry.hash();
        self.write(|books, table| {
            if let Some(&Slot { place, .. }) = table.get(hash).filter(|slot| slot.holds(entry)) {
                table.retired.add(books.policy.recharge(place, OVERHEAD));
                table.put(hash, Slot { entry: None, place });
                books.vacant += 1;
            }
        });
    }

    /// Visits up to `budget` entries and removes those not kept. Returns true at the end of a pass,
    /// which has visited every entry that was there throughout and freed all that has left, on
    /// whichever thread. `keep` runs under no lock.
    pub(crate) fn sweep(
        &self,
        cursor: &mut Sweep,
        budget: usize,
        mut keep: impl FnMut(&E) -> bool,
    ) -> bool {
        let stop = cursor.next.saturating_add(budget);
        loop {
            let step = cursor.next..stop.min(cursor.next + SWEEP_STEP);
            cursor.next = step.end;
            let (hashes, places) = {
                let policy = &self.writing.0.lock().books.policy;
                (policy.hashes(step), policy.places())
            };
            let doomed: Vec<_> = hashes
                .into_iter()
                .filter_map(|hash| {
                    let visit = |entry: &Arc<E>| Some((!keep(entry)).then(|| Arc::clone(entry)));
                    match self.table.read(hash, visit) {
                        Some(None) => None,
                        seen => Some((hash, seen.flatten())),
                    }
                })
                .collect();
            let complete = cursor.next >= places;
            self.write(|books, table| {
                for (hash, seen) in &doomed {
                    let unchanged = |slot: &Slot<E>| match seen {
                        Some(entry) => slot.holds(entry),
                        None => slot.entry.is_none(),
                    };
                    if table.get(*hash).is_some_and(unchanged) {
                        books.discard(table, *hash);
                    }
                }
            });
            if complete {
                self.free_removed();
                *cursor = Sweep::default();
            }
            if complete || cursor.next == stop {
                return complete;
            }
        }
    }

    /// Frees what has left the table, without waiting for more to gather.
    pub(crate) fn free_removed(&self) {
        self.flush(self.writing.0.lock());
    }

    pub(crate) fn len(&self) -> usize {
        let books = &self.writing.0.lock().books;
        books.policy.len() - books.vacant
    }

    /// The weight of the entries, with what it costs to hold them.
    pub(crate) fn bytes(&self) -> usize {
        let books = &self.writing.0.lock().books;
        books.policy.bytes() - books.vacant * OVERHEAD
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    fn write(&self, change: impl FnOnce(&mut Books, &Writer<'_, E>)) {
        let mut writing = self.writing.0.lock();
        let Writing { books, retired } = &mut *writing;
        let retired = retired.get_or_insert_with(|| self.reclaimer.begin());
        change(books, &self.table.writer(retired));
        if self.reclaimer.is_due(retired) {
            self.flush(writing);
        }
    }

    fn flush(&self, mut writing: MutexGuard<'_, Writing>) {
        if let Some(retired) = writing.retired.take() {
            self.reclaimer.flush(&retired);
            // A value's `Drop` may be slow, or use the cache.
            drop(writing);
            drop(retired);
        }
    }
}

impl Books {
    fn discard<E: Resident + ?Sized>(&mut self, table: &Writer<'_, E>, hash: u64) {
        if let Some(slot) = table.remove(hash) {
            self.vacant -= usize::from(slot.entry.is_none());
            table.retired.add(self.policy.forget(slot.place));
        }
    }
}
