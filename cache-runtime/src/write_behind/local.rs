//! A queue in this process. It has one flusher, so nobody competes for the turn.

use std::collections::VecDeque;
use std::time::Duration;

use super::record::{self, OVERHEAD};
use super::store::{Ask, Claim, Note, Outcome, Place, Survey, new_id};
use crate::clock;

#[derive(Default)]
pub(super) struct Local {
    capacity: usize,
    /// Each with the time of its push.
    writes: VecDeque<(u64, Box<[u8]>)>,
    bytes: usize,
    sealed: u64,
    sequence: u64,
    current: Option<Sealed>,
    attempt: u32,
    paused_until: u64,
    /// Set aside, put back or split off.
    others: Vec<Sealed>,
}

struct Sealed {
    id: String,
    place: Place,
    sequence: u64,
    first: u64,
    count: u64,
    born: u64,
    records: Vec<u8>,
}

fn age(born: u64) -> Duration {
    Duration::from_nanos(clock::precise().saturating_sub(born))
}

impl Local {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            ..Self::default()
        }
    }

    pub fn push(&mut self, write: &[u8]) -> bool {
        let sealed = self.current.as_ref().map_or(0, |batch| batch.records.len());
        let bytes = self.bytes + write.len() + OVERHEAD;
        let fits = bytes + sealed <= self.capacity;
        if fits {
            self.bytes = bytes;
            self.writes.push_back((clock::precise(), write.into()));
        }
        fits
    }

    pub fn claim(&mut self, ask: Ask) -> Option<Claim> {
        clock::until(self.paused_until).is_zero().then_some(())?;
        if self.current.is_none() {
            let back = self.others.iter().position(|batch| batch.place.is_due());
            let back = back.map(|index| self.others.remove(index));
            self.current = back.or_else(|| self.seal(ask));
            self.attempt = 0;
        }
        let batch = self.current.as_ref()?;
        self.attempt = self.attempt.saturating_add(1);
        Some(Claim {
            turn: 0,
            id: batch.id.clone(),
            sequence: batch.sequence,
            attempt: self.attempt,
            is_new: batch.place == Place::New,
            was_abandoned: false,
            others: self
                .others
                .iter()
                .filter(|other| other.place != Place::New)
                .count(),
            records: batch.records.clone(),
        })
    }

    fn seal(&mut self, ask: Ask) -> Option<Sealed> {
        let (born, first) = (self.writes.front()?.0, self.sealed);
        (age(born) >= ask.age || self.writes.len() >= ask.count || self.bytes >= ask.bytes)
            .then_some(())?;
        let mut records = Vec::new();
        while self.sealed - first < ask.count as u64
            && records.len() < ask.bytes
            && let Some((_, write)) = self.writes.pop_front()
        {
            record::append(&mut records, &write);
            self.sealed += 1;
        }
        self.bytes -= records.len();
        self.sequence = (self.sequence + 1).max(clock::wall() / 1000);
        Some(Sealed {
            id: new_id(),
            place: Place::New,
            sequence: self.sequence,
            first,
            count: self.sealed - first,
            born,
            records,
        })
    }

    pub fn settle(&mut self, _flusher: u64, _turn: u64, outcome: &Outcome) {
        let Some(mut batch) = self.current.take() else {
            return;
        };
        match outcome {
            Outcome::Flushed => {}
            Outcome::Failed => self.keep(batch, Place::Failed),
            Outcome::Undecodable => self.keep(batch, Place::Undecodable),
            Outcome::Retry { pause, counts } => {
                self.paused_until = clock::after(*pause);
                self.attempt -= u32::from(!counts);
                self.current = Some(batch);
            }
            Outcome::Split { head, tail, count } => {
                self.sequence = self.sequence.max(batch.sequence + batch.count);
                (batch.records, batch.count) = (head.clone(), batch.count - count);
                let rest = Sealed {
                    id: new_id(),
                    sequence: batch.sequence + batch.count,
                    first: batch.first + batch.count,
                    count: *count,
                    records: tail.clone(),
                    ..batch
                };
                self.keep(rest, Place::New);
                (self.current, self.attempt) = (Some(batch), 0);
            }
        }
    }

    fn keep(&mut self, batch: Sealed, place: Place) {
        self.others.push(Sealed { place, ..batch });
        self.others.sort_by_key(|batch| batch.sequence);
    }

    pub fn survey(&self) -> Survey {
        let note = |batch: &Sealed| Note {
            id: batch.id.clone(),
            place: batch.place,
            first: batch.first,
            count: batch.count,
            age: age(batch.born),
        };
        Survey {
            sealed: self.sealed,
            waiting: self.writes.len() as u64,
            age: (self.writes.front()).map_or(Duration::ZERO, |write| age(write.0)),
            batches: self.others.iter().chain(&self.current).map(note).collect(),
        }
    }

    pub fn read(&self, id: &str) -> Option<Vec<u8>> {
        let mut all = self.others.iter().chain(&self.current);
        Some(all.find(|batch| batch.id == id)?.records.clone())
    }

    pub fn release(&mut self, id: &str, is_wanted: bool) -> bool {
        let is_it = |batch: &Sealed| batch.id == id && !batch.place.is_due();
        let Some(index) = self.others.iter().position(is_it) else {
            return false;
        };
        match is_wanted {
            true => self.others[index].place = Place::Back,
            false => drop(self.others.remove(index)),
        }
        true
    }
}
