//! All that is kept of a prompt: its vector and its hashed words.

use serde::{Deserialize, Serialize};
use simsimd::SpatialSimilarity;

use crate::{
    Embedder, Error,
    wording::{self, Word},
};

/// Bounds the work on a prompt before its words are counted.
const MAX_PROMPT_BYTES: usize = 8 << 10;

const MAX_DIMENSIONS: usize = 8192;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Meaning {
    /// A byte a dimension, which moves a cosine by about 0.0001.
    pub vector: Box<[i8]>,
    pub words: Box<[Word]>,
}

impl Meaning {
    /// `None` for a prompt that can match only exactly.
    pub async fn of(embedder: &impl Embedder, prompt: &str) -> Result<Option<Self>, Error> {
        let Some(words) = Some(prompt)
            .filter(|prompt| prompt.len() <= MAX_PROMPT_BYTES)
            .and_then(wording::read)
        else {
            return Ok(None);
        };
        let Some(vector) = embedder.embed(prompt).await? else {
            return Ok(None);
        };
        Ok(Some(Self {
            vector: quantize(&vector)?,
            words: words.into(),
        }))
    }

    /// The cosine of the two vectors, or 0 if their lengths differ.
    pub fn similarity(&self, other: &Self) -> f32 {
        i8::cosine(&self.vector, &other.vector)
            .map_or(0.0, |distance| (1.0 - distance as f32).min(1.0))
    }
}

fn quantize(vector: &[f32]) -> Result<Box<[i8]>, Error> {
    if vector.len() > MAX_DIMENSIONS {
        return Err(Error::Embed(format!(
            "its vector has more than {MAX_DIMENSIONS} dimensions"
        )));
    }
    let peak = vector.iter().fold(0.0, |peak: f32, x| peak.max(x.abs()));
    if peak == 0.0 || !vector.iter().all(|x| x.is_finite()) {
        return Err(Error::Embed(
            "its vector is empty, all zeros or not finite".into(),
        ));
    }
    Ok(vector
        .iter()
        .map(|x| (x / peak * 127.0).round() as i8)
        .collect())
}
