//! Chooses what to displace, after S3-FIFO (Yang and others, SOSP 2023).
//!
//! A new hash waits in a short probation queue. If it is used there it moves to the main queue;
//! if not it is displaced and leaves a ghost, which admits it straight to the main queue should it
//! return. In the main queue each recorded use buys one more round. A hit moves nothing.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use super::ghosts::Ghosts;
use super::queues::{Place, Queue, Queues};

const MAX_USES: u8 = 3;
/// Probation gives up entries while it holds more than one byte in this many.
const PROBATION_SHARE: usize = 10;
const GHOSTS_PER_ENTRY: usize = 2;
/// Bounds the pause of one displacement when nearly every entry is in use.
const MAX_REPRIEVES: usize = 256;

/// How much an entry has been used of late, and where it is in the queues.
#[derive(Default)]
pub(crate) struct Usage {
    uses: AtomicU8,
    place: AtomicU32,
}

impl Usage {
    /// The count saturates, so a hot entry's readers write nothing. A race may lose a use.
    #[inline]
    pub(crate) fn record(&self) {
        let uses = self.get();
        if uses < MAX_USES {
            self.set(uses + 1);
        }
    }

    pub(super) fn inherit(&self, replaced: &Self) {
        self.set(replaced.get());
    }

    pub(super) fn place(&self) -> Place {
        self.place.load(Relaxed)
    }

    pub(super) fn set_place(&self, place: Place) {
        self.place.store(place, Relaxed);
    }

    #[inline]
    fn get(&self) -> u8 {
        self.uses.load(Relaxed)
    }

    #[inline]
    fn set(&self, uses: u8) {
        self.uses.store(uses, Relaxed);
    }
}

#[derive(Default)]
pub(super) struct Policy {
    queues: Queues,
    ghosts: Ghosts,
}

impl Policy {
    pub(super) fn len(&self) -> usize {
        self.queues.ring(Queue::Probation).len + self.queues.ring(Queue::Main).len
    }

    pub(super) fn bytes(&self) -> usize {
        self.queues.ring(Queue::Probation).bytes + self.queues.ring(Queue::Main).bytes
    }

    pub(super) fn exceeds(&self, bytes: usize) -> bool {
        self.bytes() > bytes || self.len() >= Place::MAX as usize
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

    /// Returns the former charge.
    pub(super) fn recharge(&mut self, place: Place, charge: u32) -> usize {
        self.queues.recharge(place, charge)
    }

    /// Frees a place, and returns its charge.
    pub(super) fn forget(&mut self, place: Place) -> usize {
        let charge = self.queues.recharge(place, 0);
        self.queues.requeue(place, Queue::Spare);
        charge
    }

    /// The hash to displace for the sake of `incoming`, which is charged nothing and is not the only one.
    pub(super) fn choose_victim<'a>(
        &mut self,
        incoming: Place,
        usage: impl Fn(u64) -> Option<&'a Usage>,
    ) -> u64 {
        let mut reprieves = 0;
        loop {
            // The queue that is chosen holds some bytes, so it has an entry other than `incoming`.
            let queue = match self.queues.ring(Queue::Probation).bytes {
                bytes if bytes > self.bytes() / PROBATION_SHARE => Queue::Probation,
                _ => Queue::Main,
            };
            let place = self.queues.ring(queue).oldest;
            if place == incoming {
                self.queues.requeue(place, queue);
                continue;
            }
            let hash = self.queues.link(place).hash;
            match usage(hash).filter(|usage| usage.get() > 0 && reprieves < MAX_REPRIEVES) {
                Some(usage) => {
                    usage.set(usage.get().saturating_sub(1));
                    self.queues.requeue(place, Queue::Main);
                    reprieves += 1;
                }
                None => {
                    if queue == Queue::Probation {
                        self.ghosts.add(hash, self.len() * GHOSTS_PER_ENTRY);
                    }
                    return hash;
                }
            }
        }
    }
}
