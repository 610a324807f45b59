//! The prompts of one scope, searched by meaning.
//!
//! The search is a scan of sign bits followed by exact scoring of the nearest. A graph would answer sooner,
//! but every process that starts would need many seconds to build it, and expiry would wear holes in it.

mod lessons;

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use lessons::Lessons;
use simsimd::BinarySimilarity;

use crate::Matcher;
use crate::matcher::Likeness;
use crate::meaning::Meaning;

/// How many of the nearest sketches have their vectors compared.
const SHORTLIST: usize = 256;
/// How many of the nearest vectors have their words compared.
const FINALISTS: usize = 16;
/// Vectors at the least cosine that can match differ in a quarter of their signs, give or take a fortieth.
const MAX_DIFFERING_SIGNS: f64 = 0.35;
/// The same margin for the first 128 signs alone, which vary more.
const MAX_DIFFERING_FIRST_SIGNS: f64 = 0.42;
/// Bytes of an entry beside its vector and words, with the tables' slack.
const OVERHEAD: usize = 320;

/// Identifies a prompt within its scope and exact part.
pub(crate) type EntryId = [u8; 32];

/// The signs of a vector's first 512 dimensions: one cache line.
type Sketch = [u8; 64];

fn sketch(vector: &[i8]) -> Sketch {
    let mut sketch = [0; 64];
    for (byte, eight) in sketch.iter_mut().zip(vector.chunks(8)) {
        *byte = eight.iter().fold(0, |bits, &x| bits << 1 | u8::from(x > 0));
    }
    sketch
}

fn first_signs(sketch: &Sketch) -> u128 {
    u128::from_le_bytes(sketch.as_chunks().0[0])
}

/// Says where an answer may be. Only the cache knows whether it still is.
struct Hint {
    id: EntryId,
    meaning: Meaning,
    expires: Instant,
    lessons: Lessons,
}

impl Hint {
    fn bytes(&self) -> usize {
        size_of_val(&*self.meaning.vector) + size_of_val(&*self.meaning.words)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Candidate {
    pub id: EntryId,
    pub likeness: Likeness,
    /// Whether the score is high enough for this entry.
    pub serves: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub entries: usize,
    pub bytes: usize,
}

/// A queue, oldest first, in which a removed entry leaves a gap until it reaches the front.
#[derive(Default)]
pub(crate) struct Index {
    hints: VecDeque<Option<Hint>>,
    sketches: VecDeque<Sketch>,
    /// Apart from the sketches, so that most entries are ruled out by reading 16 bytes.
    first_signs: VecDeque<u128>,
    /// Places, counted from the first entry ever added.
    places: HashMap<EntryId, usize>,
    front: usize,
    hint_bytes: usize,
}

impl Index {
    pub fn bytes(&self) -> usize {
        self.hint_bytes + self.hints.len() * OVERHEAD
    }

    /// Adds an entry, or extends the life of a known one.
    pub fn insert(&mut self, id: EntryId, meaning: Meaning, expires: Instant, limits: Limits) {
        if let Some(known) = self.get_mut(&id) {
            known.expires = known.expires.max(expires);
            return;
        }
        let hint = Hint {
            id,
            meaning,
            expires,
            lessons: Lessons::NONE,
        };
        self.hint_bytes += hint.bytes();
        self.places.insert(id, self.front + self.hints.len());
        let sketch = sketch(&hint.meaning.vector);
        self.first_signs.push_back(first_signs(&sketch));
        self.sketches.push_back(sketch);
        self.hints.push_back(Some(hint));
        while self.hints.len() > limits.entries || self.bytes() > limits.bytes {
            self.pop();
        }
    }

    pub fn remove(&mut self, id: &EntryId) {
        if let Some(hint) = self
            .places
            .remove(id)
            .and_then(|place| self.hints[place - self.front].take())
        {
            self.hint_bytes -= hint.bytes();
        }
    }

    pub fn remove_expired(&mut self, now: Instant) {
        let expired = self
            .hints
            .iter()
            .flatten()
            .filter(|hint| hint.expires <= now);
        for id in expired.map(|hint| hint.id).collect::<Vec<_>>() {
            self.remove(&id);
        }
        while self.hints.front().is_some_and(Option::is_none) {
            self.pop();
        }
    }

    pub fn learn(&mut self, id: &EntryId, score: f32, agreed: bool) {
        if let Some(hint) = self.get_mut(id) {
            hint.lessons.learn(score, agreed);
        }
    }

    /// The entries that nothing rules out: those that serve first, then those that need no judge, then the nearest.
    pub fn search(&self, meaning: &Meaning, matcher: &Matcher, now: Instant) -> Vec<Candidate> {
        let live = self
            .shortlist(&meaning.vector)
            .filter(|hint| now < hint.expires);
        let mut nearest: Vec<_> = live
            .map(|hint| (hint.meaning.similarity(meaning), hint))
            .collect();
        nearest.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let compare = |&(_, hint): &(f32, &Hint)| {
            let likeness = Likeness::of(&hint.meaning, meaning)?;
            Some(Candidate {
                id: hint.id,
                likeness,
                serves: hint
                    .lessons
                    .serves(likeness.similarity, matcher.threshold()),
            })
        };
        let mut candidates: Vec<_> = nearest.iter().take(FINALISTS).filter_map(compare).collect();
        candidates.sort_by_key(|candidate| (!candidate.serves, candidate.likeness.needs_judge));
        candidates
    }

    fn shortlist(&self, vector: &[i8]) -> impl Iterator<Item = &Hint> {
        let wanted = sketch(vector);
        let cutoff = |signs: usize, share: f64| match self.hints.len() > SHORTLIST {
            true => vector.len().min(signs) as f64 * share,
            false => signs as f64,
        };
        let first_cutoff = cutoff(128, MAX_DIFFERING_FIRST_SIGNS) as u32;
        let cutoff = cutoff(8 * size_of::<Sketch>(), MAX_DIFFERING_SIGNS);
        let (wanted_first, mut near) = (first_signs(&wanted), Vec::new());
        for (place, first) in self.first_signs.iter().enumerate() {
            if (first ^ wanted_first).count_ones() <= first_cutoff
                && let Some(distance) = u8::hamming(&self.sketches[place], &wanted)
                && distance <= cutoff
            {
                near.push((distance as u32, place));
            }
        }
        if near.len() > SHORTLIST {
            near.select_nth_unstable(SHORTLIST);
            near.truncate(SHORTLIST);
        }
        near.into_iter()
            .filter_map(|(_, place)| self.hints[place].as_ref())
    }

    fn get_mut(&mut self, id: &EntryId) -> Option<&mut Hint> {
        self.hints[self.places.get(id)? - self.front].as_mut()
    }

    fn pop(&mut self) {
        if let Some(hint) = self.hints.pop_front().flatten() {
            self.places.remove(&hint.id);
            self.hint_bytes -= hint.bytes();
        }
        self.sketches.pop_front();
        self.first_signs.pop_front();
        self.front += 1;
    }
}
