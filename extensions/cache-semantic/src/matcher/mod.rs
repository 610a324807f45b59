//! Decides whether one prompt's answer may serve another.

mod align;
mod calibrate;

pub use calibrate::{Calibration, Pair};

use self::align::Alignment;
use crate::meaning::Meaning;

/// Prompts further apart than this never match, and the index does not look for them.
const MIN_SIMILARITY: f32 = 0.7;

/// Sets how close two prompts' vectors have to be for their words to be compared.
///
/// The vectors only find candidates. A candidate is served if the two prompts align word for word, apart from
/// differences that are known to be harmless, or if a [`Judge`](crate::Judge) accepts it. The default threshold
/// is a cosine of 0.7.
///
/// ```
/// assert_eq!(cache_semantic::Matcher::new(0.93).threshold(), 0.93);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Matcher {
    threshold: f32,
}

impl Matcher {
    /// Serves from this cosine. Whatever the threshold, the cosine has to reach 0.7.
    pub const fn new(threshold: f32) -> Self {
        Self { threshold }
    }

    /// Asks for a cosine of 0.9.
    pub const fn cautious() -> Self {
        Self::new(0.9)
    }

    /// The cosine from which a prompt is served.
    pub const fn threshold(&self) -> f32 {
        self.threshold
    }
}

impl Default for Matcher {
    fn default() -> Self {
        Self::new(MIN_SIMILARITY)
    }
}

/// How two prompts compare that nothing rules out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Likeness {
    pub similarity: f32,
    pub needs_judge: bool,
}

impl Likeness {
    /// `None` if the two prompts cannot match at any threshold, or with any judge.
    pub fn of(a: &Meaning, b: &Meaning) -> Option<Self> {
        let similarity = Some(a.similarity(b)).filter(|&cosine| cosine >= MIN_SIMILARITY)?;
        let alignment = align::align(&a.words, &b.words);
        (alignment != Alignment::Conflict).then_some(Self {
            similarity,
            needs_judge: alignment == Alignment::Unknown,
        })
    }
}
