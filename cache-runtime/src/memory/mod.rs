//! A concurrent table of entries, bounded in bytes.
//!
//! Readers go to the [`Table`] alone and take no lock. Writers take one lock, under which the
//! table and the [`Policy`] change together, so each hash in the table has one place in the policy.

mod ghosts;
mod policy;
mod queues;
mod quota;
mod table;
#[cfg(test)]
mod tests;

use parking_lot::Mutex;

use policy::Policy;
pub(crate) use policy::Usage;
pub(crate) use quota::Quota;
use quota::Quotas;
pub(crate) use table::ThinPointer;
use table::{Changes, Pinned, Table};

/// What one hash costs beyond its entry's weight: its share of the buckets (13 to 26), and the
/// policy's link (16) and ghost (4).
const OVERHEAD: usize = 48;

/// Each batch of frees issues a `membarrier`, which interrupts every running thread. So removed entries
/// are gathered until they hold this much.
const MAX_RETIRED_BYTES: usize = 64 << 10;

/// How many places a sweep looks at each time it takes the lock.
const SWEEP_STEP: usize = 128;

/// What [`Memory`] needs to know of an entry.
pub(crate) trait Resident: ThinPointer {
    /// A well-mixed hash that outsiders cannot predict.
    fn hash(&self) -> u64;
    /// The bytes of the entry's own allocation and of what it holds on the heap. It never changes.
    fn weight(&self) -> usize;
    fn usage(&self) -> &Usage;

    /// The bound on the number of such entries, if they have one beside the bound in bytes.
    fn quota(&self) -> Option<Quota> {
        None
    }

    /// Called on an entry whose quota made an older one leave.
    fn on_quota_reached(&self) {}
}

fn charge_of(entry: &impl Resident) -> usize {
    entry.weight().saturating_add(OVERHEAD)
}

/// How far a pass of [`Memory::sweep`] has come.
#[derive(Default)]
pub(crate) struct Sweep {
    next: usize,
}

/// Holds at most one entry per hash, and forgets the least useful ones to stay within its capacity.
pub(crate) struct Memory<E: Resident> {
    table: Table<E>,
    capacity: usize,
    books: Apart<Mutex<Books>>,
}

/// Keeps what writers change off the cache lines that readers load.
#[repr(align(128))]
struct Apart<T>(T);

struct Books {
    policy: Policy,
    changes: Changes,
    quotas: Quotas,
}

/// The table and the policy, under the lock.
struct Writer<'a, E: Resident> {
    table: &'a Pinned<'a, E>,
    policy: &'a mut Policy,
    changes: &'a mut Changes,
    quotas: &'a mut Quotas,
}

impl<E: Resident> Memory<E> {
    pub(crate) fn new(capacity_bytes: usize) -> Self {
        let (table, changes) = Table::new(capacity_bytes);
        let policy = Policy::default();
        Self {
            table,
            capacity: capacity_bytes,
            books: Apart(Mutex::new(Books {
                policy,
                changes,
                quotas: Quotas::default(),
            })),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn pin(&self) -> Pinned<'_, E> {
        self.table.pin()
    }

    /// Shows `read` the entry of this hash, and records a use if it returns `Some`.
    pub(crate) fn read<R>(&self, hash: u64, read: impl FnOnce(&E) -> Option<R>) -> Option<R> {
        let table = self.table.pin();
        let entry = table.get(hash)?;
        let result = read(&entry)?;
        entry.usage().record();
        Some(result)
    }

    /// Stores the entry in place of any other of its hash, and displaces others to make it fit.
    pub(crate) fn insert(&self, entry: E) {
        let hash = entry.hash();
        let Some(room) = self.capacity.checked_sub(charge_of(&entry)) else {
            return self.write(|writer| writer.discard(hash));
        };
        let mut crowding = None;
        self.write(|writer| {
            let table = writer.table;
            if let Some(oldest) = entry
                .quota()
                .and_then(|quota| writer.quotas.admit(quota, hash))
                && table.get(oldest).is_some()
            {
                writer.discard(oldest);
                crowding = Some(entry.clone());
            }
            let place = match table.get(hash) {
                Some(old) => {
                    writer.changes.retired_bytes += writer.policy.refund(&*old);
                    entry.usage().inherit(old.usage());
                    old.usage().place()
                }
                None => writer.policy.admit(hash),
            };
            while writer.policy.exceeds(room) {
                let victim = writer.policy.choose_victim(place, |hash| table.get(hash));
                writer.discard(victim);
            }
            entry.usage().set_place(place);
            writer.policy.charge(&entry);
            table.put(entry, writer.changes);
        });
        if let Some(entry) = crowding {
            entry.on_quota_reached();
            // The entry that left may hold far more than it was charged.
            self.free_removed();
        }
    }

    /// Removes this very entry, and leaves any that has replaced it.
    pub(crate) fn remove(&self, entry: &E) {
        self.write(|writer| writer.discard_if_there(entry));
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
                let policy = &self.books.0.lock().policy;
                (policy.hashes(step), policy.places())
            };
            let judge = |hash| {
                let table = self.table.pin();
                let entry = table.get(hash)?;
                (!keep(&entry)).then(|| E::clone(&entry))
            };
            let doomed: Vec<_> = hashes.into_iter().filter_map(judge).collect();
            self.write(|writer| doomed.iter().for_each(|e| writer.discard_if_there(e)));
            let complete = cursor.next >= places;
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
        let _retired = self.table.take_retired(&mut self.books.0.lock().changes);
    }

    pub(crate) fn len(&self) -> usize {
        self.books.0.lock().policy.len()
    }

    /// The weight of the entries, with what it costs to hold them.
    pub(crate) fn bytes(&self) -> usize {
        self.books.0.lock().policy.bytes()
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    fn write(&self, change: impl FnOnce(&mut Writer<'_, E>)) {
        let table = &self.table.pin();
        let mut books = self.books.0.lock();
        let Books {
            policy,
            changes,
            quotas,
        } = &mut *books;
        change(&mut Writer {
            table,
            policy,
            changes,
            quotas,
        });
        let is_due = changes.retired_bytes > MAX_RETIRED_BYTES.min(self.capacity / 8);
        let _retired = is_due.then(|| self.table.take_retired(changes));
        // A value's `Drop` may be slow, or use the cache.
        drop(books);
    }
}

impl<E: Resident> Writer<'_, E> {
    fn discard(&mut self, hash: u64) {
        if let Some(entry) = self.table.remove(hash, self.changes) {
            self.changes.retired_bytes += self.policy.forget(&*entry);
        }
    }

    fn discard_if_there(&mut self, entry: &E) {
        let held = self.table.get(entry.hash());
        if held.is_some_and(|held| std::ptr::eq(held.usage(), entry.usage())) {
            self.discard(entry.hash());
        }
    }
}
