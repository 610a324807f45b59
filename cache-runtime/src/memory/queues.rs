//! The policy's two queues, linked through one vector so that a hash never changes its place.

use std::ops::Range;

/// An index into the links.
pub(super) type Place = u32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Queue {
    Probation,
    Main,
    /// The places that hold no hash.
    Spare,
}

/// The bits of a place. A link keeps its queue in the two above them.
pub(super) const PLACE_BITS: u32 = Place::BITS - 2;

/// There is one for each entry, so it takes two words.
pub(super) struct Link {
    pub(super) hash: u64,
    older: Place,
    queue_and_newer: u32,
}

impl Link {
    pub(super) fn queue(&self) -> Queue {
        [Queue::Probation, Queue::Main, Queue::Spare][(self.queue_and_newer >> PLACE_BITS) as usize]
    }

    fn newer(&self) -> Place {
        self.queue_and_newer % (1 << PLACE_BITS)
    }

    fn set(&mut self, queue: Queue, newer: Place) {
        self.queue_and_newer = (queue as u32) << PLACE_BITS | newer;
    }
}

/// A circle of links, in which the newest comes just before the oldest.
#[derive(Default)]
pub(super) struct Ring {
    pub(super) oldest: Place,
    pub(super) len: usize,
}

#[derive(Default)]
pub(super) struct Queues {
    links: Vec<Link>,
    rings: [Ring; 3],
}

impl Queues {
    pub(super) fn ring(&self, queue: Queue) -> &Ring {
        &self.rings[queue as usize]
    }

    pub(super) fn link(&self, place: Place) -> &Link {
        &self.links[place as usize]
    }

    pub(super) fn places(&self) -> usize {
        self.links.len()
    }

    pub(super) fn hashes(&self, places: Range<usize>) -> Vec<u64> {
        let links = self.links.iter().take(places.end).skip(places.start);
        let used = links.filter(|link| link.queue() != Queue::Spare);
        used.map(|link| link.hash).collect()
    }

    /// Adds a hash as the newest of a queue.
    pub(super) fn push(&mut self, hash: u64, queue: Queue) -> Place {
        let spare = self.ring(Queue::Spare);
        if spare.len > 0 {
            let place = spare.oldest;
            self.links[place as usize].hash = hash;
            self.requeue(place, queue);
            return place;
        }
        let place = self.links.len() as Place;
        self.links.push(Link {
            hash,
            older: place,
            queue_and_newer: 0,
        });
        self.attach(place, queue);
        place
    }

    /// Makes a place the newest of a queue.
    pub(super) fn requeue(&mut self, place: Place, queue: Queue) {
        self.detach(place);
        self.attach(place, queue);
    }

    fn detach(&mut self, place: Place) {
        let link = &self.links[place as usize];
        let (older, newer) = (link.older, link.newer());
        let ring = &mut self.rings[link.queue() as usize];
        ring.len -= 1;
        if ring.oldest == place {
            ring.oldest = newer;
        }
        self.join(older, newer);
    }

    fn attach(&mut self, place: Place, queue: Queue) {
        let link = &mut self.links[place as usize];
        let ring = &mut self.rings[queue as usize];
        link.set(queue, place);
        if ring.len == 0 {
            ring.oldest = place;
            link.older = place;
        }
        ring.len += 1;
        let oldest = ring.oldest;
        self.join(self.link(oldest).older, place);
        self.join(place, oldest);
    }

    fn join(&mut self, older: Place, newer: Place) {
        let link = &mut self.links[older as usize];
        link.set(link.queue(), newer);
        self.links[newer as usize].older = older;
    }
}
