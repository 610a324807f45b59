//! A queue in this process. It has one flusher, so nobody competes for the turn.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::SetAside;
use super::encoding::OVERHEAD;
use super::store::{Backlog, Claim, ClaimRequest, Outcome, SPLIT_PARTS, Status, Work};
use crate::{clock, random};

#[derive(Default)]
pub(super) struct MemoryStore {
    capacity: usize,
    unsealed: VecDeque<Write>,
    /// The batches of both maps are keyed by sequence.
    due: BTreeMap<u64, SealedBatch>,
    aside: BTreeMap<u64, SealedBatch>,
    /// The size of all writes, and of those that are set aside.
    bytes: usize,
    aside_bytes: usize,
    last_position: u64,
    paused_until: clock::Instant,
}

#[derive(Clone)]
struct Write {
    position: u64,
    pushed_at: clock::Instant,
    bytes: Vec<u8>,
}

struct SealedBatch {
    id: String,
    status: Status,
    attempts: u32,
    writes: Vec<Write>,
}

impl Write {
    fn size(&self) -> usize {
        self.bytes.len() + OVERHEAD
    }

    fn age(&self) -> Duration {
        clock::precise() - self.pushed_at
    }
}

impl SealedBatch {
    fn new(status: Status, writes: Vec<Write>) -> Self {
        Self {
            id: format!("{:016x}{:016x}", random::id(), random::id()),
            status,
            attempts: 0,
            writes,
        }
    }

    fn size(&self) -> usize {
        self.writes.iter().map(Write::size).sum()
    }

    fn age(&self) -> Duration {
        self.writes.first().map_or(Duration::ZERO, Write::age)
    }

    fn contents(&self) -> Vec<Vec<u8>> {
        Vec::from_iter(self.writes.iter().map(|write| write.bytes.clone()))
    }
}

impl MemoryStore {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            ..Self::default()
        }
    }

    pub fn push(&mut self, write: &[u8]) -> bool {
        let bytes = self.bytes + write.len() + OVERHEAD;
        let fits = bytes - self.aside_bytes <= self.capacity;
        if fits {
            self.bytes = bytes;
            // Positions follow the clock, so that sequences still grow after a restart.
            self.last_position = (self.last_position + 1).max(clock::wall().as_micros());
            self.unsealed.push_back(Write {
                position: self.last_position,
                pushed_at: clock::precise(),
                bytes: write.into(),
            });
        }
        fits
    }

    /// The turn at a batch is its sequence.
    pub fn claim(&mut self, request: ClaimRequest) -> Work {
        if !clock::until(self.paused_until).is_zero() {
            return Work::Busy;
        }
        let (aside, aside_bytes) = (self.aside.len(), self.aside_bytes);
        let claim = |id, sequence, attempt, age, writes| Claim {
            turn: sequence,
            is_incomplete: false,
            id,
            sequence,
            attempt,
            was_abandoned: false,
            age,
            aside,
            aside_bytes,
            writes,
        };
        if let Some((&sequence, batch)) = self.due.iter().next() {
            let (id, attempt) = (batch.id.clone(), batch.attempts.saturating_add(1));
            return Work::Batch(claim(id, sequence, attempt, batch.age(), batch.contents()));
        }
        let is_full =
            self.unsealed.len() >= request.count || self.bytes - aside_bytes >= request.bytes;
        let is_ripe = |oldest: &&Write| is_full || oldest.age() >= request.age;
        let Some(oldest) = self.unsealed.front().filter(is_ripe) else {
            return Work::Idle;
        };
        let (mut writes, mut bytes) = (Vec::new(), 0);
        for write in self.unsealed.iter().take(request.read_count) {
            if bytes >= request.bytes {
                break;
            }
            bytes += write.size();
            writes.push(write.bytes.clone());
        }
        let (position, age) = (oldest.position, oldest.age());
        Work::Unsealed(claim(String::new(), position, 1, age, writes))
    }

    pub fn settle(&mut self, turn: u64, outcome: Outcome) {
        match (outcome, self.due.remove(&turn)) {
            (Outcome::Seal { count, status }, _) => {
                let writes = self.unsealed.drain(..count).collect();
                self.keep(SealedBatch::new(status, writes));
            }
            (Outcome::Retry { pause, counts }, batch) => {
                self.paused_until = clock::after(pause);
                if let Some(mut batch) = batch {
                    batch.attempts = batch.attempts.saturating_add(counts.into());
                    self.keep(batch);
                }
            }
            (Outcome::Flushed, Some(batch)) => self.bytes -= batch.size(),
            (Outcome::SetAside(status), Some(batch)) => self.keep(SealedBatch { status, ..batch }),
            (Outcome::Split, Some(SealedBatch { writes, .. })) => {
                for part in writes.chunks(writes.len().div_ceil(SPLIT_PARTS)) {
                    self.keep(SealedBatch::new(Status::Due, part.to_vec()));
                }
            }
            (_, None) => {}
        }
    }

    fn keep(&mut self, batch: SealedBatch) {
        let sequence = batch.writes.last().map_or(0, |write| write.position);
        if batch.status == Status::Due {
            self.due.insert(sequence, batch);
        } else {
            self.aside_bytes += batch.size();
            self.aside.insert(sequence, batch);
        }
    }

    pub fn backlog(&self, mark: Option<u64>) -> Backlog {
        let mark = mark.unwrap_or(self.last_position);
        let is_marked = |write: &Write| write.position <= mark;
        let due = (self.due.values()).map(|batch| batch.writes.partition_point(is_marked));
        let batches = || self.due.values().chain(self.aside.values());
        let sealed: usize = batches().map(|batch| batch.writes.len()).sum();
        let ages = (batches().map(SealedBatch::age)).chain(self.unsealed.front().map(Write::age));
        Backlog {
            mark,
            due: (due.sum::<usize>() + self.unsealed.partition_point(is_marked)) as u64,
            count: (sealed + self.unsealed.len()) as u64,
            age: ages.max().unwrap_or_default(),
            is_recovering: false,
        }
    }

    pub fn set_aside(&self) -> Vec<SetAside> {
        Vec::from_iter(self.aside.values().map(|batch| SetAside {
            id: batch.id.clone(),
            writes: batch.writes.len() as u64,
            age: batch.age(),
            is_undecodable: batch.status == Status::Undecodable,
            is_incomplete: false,
        }))
    }

    pub fn read(&self, id: &str) -> Vec<Vec<u8>> {
        let mut batches = self.due.values().chain(self.aside.values());
        let batch = batches.find(|batch| batch.id == id);
        batch.map(SealedBatch::contents).unwrap_or_default()
    }

    pub fn release(&mut self, id: &str, is_wanted: bool) -> bool {
        let Some((_, mut batch)) = self.aside.extract_if(.., |_, batch| batch.id == id).next()
        else {
            return false;
        };
        self.aside_bytes -= batch.size();
        (batch.status, batch.attempts) = (Status::Due, 0);
        match is_wanted {
            true => self.keep(batch),
            false => self.bytes -= batch.size(),
        }
        true
    }
}
