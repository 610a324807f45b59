//! Chooses what to displace, after S3-FIFO (Yang and others, SOSP 2023).
//!
//! A new hash waits in a short probation queue. If it is used there it moves to the main queue;
//! if not it is displaced and leaves a ghost, which admits it straight to the main queue should it
//! return. In the main queue each recorded use buys one more round. A hit moves nothing.

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::ghosts::Ghosts;
use super::queues::{PLACE_BITS, Place, Queue, Queues};
use super::{Resident, charge_of};

const USE_BITS: u32 = Place::BITS - PLACE_BITS;
const MAX_USES: u32 = (1 << USE_BITS) - 1;
const MAX_PLACES: usize = 1 << PLACE_BITS;
/// Probation gives up entries while it holds more than one byte in this many.
const PROBATION_SHARE: usize = 10;
const GHOSTS_PER_ENTRY: usize = 2;
/// Bounds the pause of one displacement when nearly every entry is in use.
const MAX_REPRIEVES: usize = 256;

/// Where an entry is in the queues, and in the lowest bits how much it has been used of late.
#[derive(Default)]
pub(crate) struct Usage(AtomicU32);

impl Usage {
    /// The count saturates, so a hot entry's readers write nothing. A race may lose a use.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn record(&self) {
        let old = self.0.load(Relaxed);
        if old & MAX_USES < MAX_USES {
            let _ = self.0.compare_exchange_weak(old, old + 1, Relaxed, Relaxed);
        }
    }

    pub(super) fn inherit(&self, replaced: &Self) {
        self.set(self.place(), replaced.uses());
    }

    pub(super) fn place(&self) -> Place {
        self.0.load(Relaxed) >> USE_BITS
    }

    pub(super) fn set_place(&self, place: Place) {
        self.set(place, self.uses());
    }

    /// Spends one use, if there is any.
    fn spend(&self) -> bool {
        let uses = self.uses().checked_sub(1);
        uses.map(|uses| self.set(self.place(), uses)).is_some()
    }

    fn uses(&self) -> u32 {
        self.0.load(Relaxed) & MAX_USES
    }

    /// Only the writer calls this.
    fn set(&self, place: Place, uses: u32) {
        self.0.store(place << USE_BITS | uses, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Policy {
    queues: Queues,
    ghosts: Ghosts,
    /// What the entries in probation and in the main queue are charged.
    bytes: [usize; 2],
}

impl Policy {
    pub(super) fn len(&self) -> usize {
        self.queues.ring(Queue::Probation).len + self.queues.ring(Queue::Main).len
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.iter().sum()
    }

    pub(super) fn exceeds(&self, bytes: usize) -> bool {
        self.bytes() > bytes || self.len() >= MAX_PLACES - 1
    }

    /// Every place ever handed out is below this.
    pub(super) fn places(&self) -> usize {
        self.queues.places()
    }

    pub(super) fn hashes(&self, places: Range<usize>) -> Vec<u64> {
        self.queues.hashes(places)
    }

    /// Gives a new hash its place, charged nothing so far.
    pub(super) fn admit(&mut self, hash: u64) -> Place {
        let queue = match self.ghosts.take(hash) {
            true => Queue::Main,
            false => Queue::Probation,
        };
        self.queues.push(hash, queue)
    }

    /// Charges an entry to the queue that its place is in.
    pub(super) fn charge(&mut self, entry: &impl Resident) {
        *self.bytes_at(entry.usage().place()) += charge_of(entry);
    }

    /// Undoes `charge`, and returns the amount.
    pub(super) fn refund(&mut self, entry: &impl Resident) -> usize {
        let charge = charge_of(entry);
        *self.bytes_at(entry.usage().place()) -= charge;
        charge
    }

    fn bytes_at(&mut self, place: Place) -> &mut usize {
        &mut self.bytes[self.queues.link(place).queue() as usize]
    }

    /// Frees an entry's place, and returns its charge.
    pub(super) fn forget(&mut self, entry: &impl Resident) -> usize {
        let charge = self.refund(entry);
        self.queues.requeue(entry.usage().place(), Queue::Spare);
        charge
    }

    /// The hash to displace for the sake of `incoming`, which is charged nothing and is not the only one.
    pub(super) fn choose_victim<E: Deref<Target: Resident + Sized>>(
        &mut self,
        incoming: Place,
        find: impl Fn(u64) -> Option<E>,
    ) -> u64 {
        let mut reprieves = 0;
        loop {
            // The queue that is chosen holds some bytes, so it has an entry other than `incoming`.
            let queue = match self.bytes[Queue::Probation as usize] {
                bytes if bytes > self.bytes() / PROBATION_SHARE => Queue::Probation,
                _ => Queue::Main,
            };
            let place = self.queues.ring(queue).oldest;
            if place == incoming {
                self.queues.requeue(place, queue);
                continue;
            }
            let hash = self.queues.link(place).hash;
            if reprieves < MAX_REPRIEVES
                && let Some(entry) = find(hash).filter(|entry| entry.usage().spend())
            {
                self.refund(&*entry);
                self.queues.requeue(place, Queue::Main);
                self.charge(&*entry);
                reprieves += 1;
                continue;
            }
            if queue == Queue::Probation {
                self.ghosts.add(hash, self.len() * GHOSTS_PER_ENTRY);
            }
            return hash;
        }
    }
}
