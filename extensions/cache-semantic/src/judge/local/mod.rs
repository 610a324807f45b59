//! A judge that weighs a cosine, an inference model's opinion and the prompts' words.

mod inference;
mod overlap;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use simsimd::SpatialSimilarity;

use self::inference::InferenceModel;
use self::overlap::Overlap;
use super::Judge;
use crate::model::{CONFIG, Runner, TOKENIZER, WEIGHTS, hub};
use crate::{Embedder, Error, LocalModel};

const INFERENCE_MODEL: &str =
    "cross-encoder/nli-MiniLM2-L6-H768@b95119ce93d3e065de6214e38cd4a97b0f2f2c6d";

/// Changes with the weights below and with the rules of `overlap`, so that earlier verdicts are not reused.
const VERSION: u8 = 1;

/// The regression saw no pair with a lower cosine, and the inference model is not run for one.
const MIN_SIMILARITY: f32 = 0.85;

// A logistic regression on the first 3,000 Quora pairs that the manual describes gave these weights.
const INTERCEPT: f32 = -1.076;
const CLOSENESS: f32 = 0.955;
const ENTAILMENT: f32 = 0.067;
const CONTRADICTION: f32 = -0.258;
const MISSING_NAME: f32 = -0.642;
const SHARED_WORDS: f32 = -1.471;

/// From these log-odds, the cache served 2% of the different pairs under tenfold cross-validation.
const THRESHOLD: f32 = 1.55;

/// A [`Judge`] for short English prompts that runs on this machine's CPU, off the async threads.
///
/// It gives more hits than the words alone, and more wrong ones: the manual has the figures. It brings its own
/// embedder, so it works beside any other. Clones share the loaded models.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn example() -> Result<(), cache_semantic::Error> {
/// use cache_semantic::{LocalJudge, LocalModel, SemanticCache};
///
/// let embedder = LocalModel::from_hub(LocalModel::ENGLISH).await?;
/// let answers = SemanticCache::<String>::builder(embedder, Duration::from_secs(3600))
///     .judge(LocalJudge::from_hub().await?)
///     .build();
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct LocalJudge {
    id: String,
    embedder: LocalModel,
    inference: Arc<Runner<InferenceModel>>,
}

impl LocalJudge {
    /// Loads [`LocalModel::ENGLISH`] and `cross-encoder/nli-MiniLM2-L6-H768`, as [`LocalModel::from_hub`] does.
    pub async fn from_hub() -> Result<Self, Error> {
        let folder = hub::fetch(INFERENCE_MODEL, &[CONFIG, TOKENIZER, WEIGHTS]).await?;
        Self::new(LocalModel::from_hub(LocalModel::ENGLISH).await?, folder).await
    }

    /// Loads copies of the two models that [`from_hub`](Self::from_hub) names. The judge is calibrated for no others.
    pub async fn from_folders(
        embedder: impl Into<PathBuf>,
        cross_encoder: impl Into<PathBuf>,
    ) -> Result<Self, Error> {
        Self::new(
            LocalModel::from_folder(embedder).await?,
            cross_encoder.into(),
        )
        .await
    }

    async fn new(embedder: LocalModel, cross_encoder: PathBuf) -> Result<Self, Error> {
        let inference = Runner::load(cross_encoder, InferenceModel::load).await?;
        Ok(Self {
            id: format!(
                "local-{VERSION} {} {}",
                embedder.id(),
                inference.model.digest
            ),
            embedder,
            inference,
        })
    }

    /// The log-odds that the prompts mean the same, or `None` if the judge refuses them outright.
    async fn log_odds(&self, a: &str, b: &str) -> Result<Option<f32>, Error> {
        let Some(overlap) = Overlap::of(a, b) else {
            return Ok(None);
        };
        let vectors = self.embedder.embed(a).await?;
        let vectors = vectors.zip(self.embedder.embed(b).await?);
        let distance = vectors.and_then(|(a, b)| f32::cosine(&a, &b));
        let similarity = distance.map_or(0.0, |distance| 1.0 - distance as f32);
        if similarity < MIN_SIMILARITY {
            return Ok(None);
        }
        let (a, b) = (a.to_owned(), b.to_owned());
        let both_ways = self
            .inference
            .run(move |model| Ok(model.infer(&a, &b)?.zip(model.infer(&b, &a)?)));
        let both_ways = both_ways
            .await
            .map_err(|error| Error::Judge(error.to_string()))?;
        Ok(both_ways.map(|(forth, back)| {
            INTERCEPT
                + CLOSENESS * -(1.01 - similarity).ln()
                + ENTAILMENT * forth.entailment.min(back.entailment)
                + CONTRADICTION * forth.contradiction.max(back.contradiction)
                + MISSING_NAME * f32::from(overlap.lacks_a_name)
                + SHARED_WORDS * overlap.shared
        }))
    }
}

impl Judge for LocalJudge {
    fn id(&self) -> &str {
        &self.id
    }

    async fn is_same(&self, cached: &str, asked: &str) -> Result<bool, Error> {
        let log_odds = self.log_odds(cached, asked).await?;
        Ok(log_odds.is_some_and(|log_odds| log_odds >= THRESHOLD))
    }
}

impl fmt::Debug for LocalJudge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalJudge").field(&self.id).finish()
    }
}
