//! Deciding whether one prompt's answer serves another.

mod calibrate;
mod guards;

pub use calibrate::{Calibration, Pair};

use crate::meaning::Meaning;
use crate::wording::{Kind, Word, contains};

/// Prompts further apart than this never match, and the index does not look for them.
const MIN_SIMILARITY: f32 = 0.7;

/// Taken off the cosine if either prompt has a topic word that the other lacks.
const EXTRA_TOPIC: f32 = 0.02;
/// Taken off as well if that word lengthens a list, as in "pros and cons" against "pros".
const LONGER_LIST: f32 = 0.03;
/// With more topic words than this, one more barely moves the vector, so the cosine says nothing about it.
const MAX_TOPICS_WITH_EXTRA: usize = 10;

/// Decides whether two prompts ask the same thing.
///
/// Every matcher refuses prompts that differ in a number, a name, a negation or a direction, or in which one
/// word stands in for another. It scores the rest by their cosine, less up to 0.05 for words that only one
/// has, and serves those that reach its threshold.
///
/// ```
/// assert_eq!(cache_semantic::Matcher::new(0.93).threshold(), 0.93);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matcher {
    threshold: f32,
    allows_extra_topics: bool,
}

/// How alike two prompts are that nothing rules out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Likeness {
    pub score: f32,
    pub similarity: f32,
}

impl Matcher {
    /// Serves from this score, which [`calibrate`](Self::calibrate) finds for you. Whatever the threshold, the
    /// cosine has to reach 0.7.
    pub const fn new(threshold: f32) -> Self {
        Self {
            threshold,
            allows_extra_topics: true,
        }
    }

    /// Asks for a cosine of 0.9 and the same topic words, in any inflection. Models disagree widely on what a
    /// cosine means, so this is the default for one that has not been calibrated.
    pub const fn cautious() -> Self {
        Self {
            threshold: 0.9,
            allows_extra_topics: false,
        }
    }

    /// The score from which a prompt is served.
    pub const fn threshold(&self) -> f32 {
        self.threshold
    }

    /// `None` if the two cannot match at any threshold.
    pub(crate) fn compare(&self, a: &Meaning, b: &Meaning) -> Option<Likeness> {
        let similarity = a.similarity(b);
        let (a, b) = (&*a.words, &*b.words);
        if similarity < MIN_SIMILARITY || guards::conflict(a, b) {
            return None;
        }
        let mut score = similarity;
        if a.iter().any(|word| is_extra(word, b)) || b.iter().any(|word| is_extra(word, a)) {
            let topics = |words: &[Word]| words.iter().filter(|word| word.is_topic()).count();
            if !self.allows_extra_topics || topics(a).min(topics(b)) > MAX_TOPICS_WITH_EXTRA {
                return None;
            }
            score -= EXTRA_TOPIC;
            if lengthens_a_list(a, b) || lengthens_a_list(b, a) {
                score -= LONGER_LIST;
            }
        }
        Some(Likeness { score, similarity })
    }
}

fn is_extra(word: &Word, other: &[Word]) -> bool {
    word.is_topic() && !contains(other, word)
}

fn lengthens_a_list(a: &[Word], b: &[Word]) -> bool {
    a.windows(2).any(|two| {
        two.iter().any(|word| word.kind == Kind::Join) && two.iter().any(|word| is_extra(word, b))
    })
}
