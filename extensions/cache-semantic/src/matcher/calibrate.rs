//! Choosing a threshold from labelled pairs.

use serde::{Deserialize, Serialize};

use super::{Likeness, Matcher};
use crate::meaning::Meaning;
use crate::{Embedder, Error};

/// Standard errors between the error seen on the pairs and the one accepted: 90% confidence, one-sided.
const MARGIN: f64 = 1.28;

/// Two prompts, and whether one answer serves both. As JSON: `{"a": "..", "b": "..", "same": true}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    /// The prompt whose answer is cached.
    pub a: String,
    /// The prompt that is asked afterwards.
    pub b: String,
    /// Whether `a`'s answer is right for `b`.
    pub same: bool,
}

/// What [`Matcher::calibrate`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Calibration {
    /// The matcher. Keep its threshold, and pass that to [`Matcher::new`].
    pub matcher: Matcher,
    /// The share of the same pairs that it serves.
    pub same_served: f64,
    /// The share of the different pairs that it serves.
    pub different_served: f64,
}

impl Matcher {
    /// Finds the lowest threshold at which `embedder`, on your prompts, serves at most `error_rate` of the pairs
    /// that are labelled different. It keeps a margin for chance, which shrinks as the pairs grow in number.
    ///
    /// No judge takes part. If the words alone keep to the error rate, the result is the default matcher.
    ///
    /// Make the different pairs near misses: unrelated prompts are easy, and would flatter the error rate.
    ///
    /// ```no_run
    /// # use cache_semantic::{Embedder, Error, Matcher, Pair};
    /// # async fn example(embedder: impl Embedder, pairs: Vec<Pair>) -> Result<(), Error> {
    /// let calibration = Matcher::calibrate(&embedder, &pairs, 0.01).await?;
    /// println!("serves {:.0}% of the rephrasings", calibration.same_served * 100.0);
    /// # Ok(()) }
    /// ```
    pub async fn calibrate<'a>(
        embedder: &impl Embedder,
        pairs: impl IntoIterator<Item = &'a Pair>,
        error_rate: f64,
    ) -> Result<Calibration, Error> {
        if !(error_rate > 0.0 && error_rate < 1.0) {
            return Err(Error::Calibrate(format!(
                "the error rate is {error_rate}, not a share between 0 and 1, as 0.02 is for 2%"
            )));
        }
        let (mut same, mut different) = (Vec::new(), Vec::new());
        for pair in pairs {
            let both = Meaning::of(embedder, &pair.a)
                .await?
                .zip(Meaning::of(embedder, &pair.b).await?);
            let score = both
                .and_then(|(a, b)| Likeness::of(&a, &b))
                .filter(|likeness| !likeness.needs_judge)
                .map(|likeness| likeness.similarity);
            if pair.same { &mut same } else { &mut different }.push(score);
        }

        let expected = different.len() as f64 * error_rate;
        let allowed = expected - MARGIN * (expected * (1.0 - error_rate)).sqrt();
        if allowed < 1.0 || same.is_empty() {
            return Err(Error::Calibrate(format!(
                "{} same and {} different pairs are too few to show an error rate of {error_rate}; it takes about {:.0} of each",
                same.len(),
                different.len(),
                4.0 / error_rate,
            )));
        }
        let mut wrong: Vec<f32> = different.iter().flatten().copied().collect();
        wrong.sort_by(|a, b| b.total_cmp(a));
        // The threshold is rounded, so that it can be copied from a printout.
        let threshold = wrong
            .get(allowed as usize)
            .map_or(Self::default().threshold, |first_refused| {
                ((first_refused * 1e4).floor() + 1.0) / 1e4
            });
        let served = |scores: &[Option<f32>]| {
            scores
                .iter()
                .flatten()
                .filter(|&&score| score >= threshold)
                .count() as f64
                / scores.len() as f64
        };
        Ok(Calibration {
            matcher: Self::new(threshold),
            same_served: served(&same),
            different_served: served(&different),
        })
    }
}
