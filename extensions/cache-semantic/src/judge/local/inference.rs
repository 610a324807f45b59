//! A RoBERTa cross-encoder for natural language inference: does one text entail another, or contradict it?

use std::path::Path;

use candle_core::{Device, Tensor};
use candle_transformers::models::xlm_roberta::{Config, XLMRobertaForSequenceClassification};
use serde::Deserialize;
use tokenizers::Tokenizer;

use crate::Error;
use crate::model::{CONFIG, read_json, read_tokenizer, read_weights};

/// Contradiction, entailment and neutral.
const LABELS: usize = 3;
/// RoBERTa keeps its first positions for padding.
const RESERVED_POSITIONS: usize = 2;

pub(super) struct InferenceModel {
    pub digest: String,
    network: XLMRobertaForSequenceClassification,
    tokenizer: Tokenizer,
    window: usize,
    labels: Labels,
}

/// Two log-probabilities.
pub(super) struct Inference {
    pub entailment: f32,
    pub contradiction: f32,
}

#[derive(Deserialize)]
struct Classifier {
    label2id: Labels,
    #[serde(flatten)]
    config: Config,
}

/// The places of the labels in the network's output.
#[derive(Deserialize)]
struct Labels {
    entailment: usize,
    contradiction: usize,
}

impl InferenceModel {
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let Classifier { label2id, config } = read_json(&folder.join(CONFIG))?;
        let (network, digest) = read_weights(folder, |weights| {
            XLMRobertaForSequenceClassification::new(LABELS, &config, weights)
        })?;
        Ok(Self {
            digest,
            network,
            tokenizer: read_tokenizer(folder)?,
            window: config
                .max_position_embeddings
                .saturating_sub(RESERVED_POSITIONS),
            labels: label2id,
        })
    }

    /// `None` if the two texts do not fit the model's window.
    pub fn infer(&self, premise: &str, hypothesis: &str) -> tokenizers::Result<Option<Inference>> {
        let encoding = self.tokenizer.encode_fast((premise, hypothesis), true)?;
        if encoding.len() > self.window {
            return Ok(None);
        }
        let tokens = Tensor::new(encoding.get_ids(), &Device::Cpu)?.unsqueeze(0)?;
        let logits = self
            .network
            .forward(&tokens, &tokens.ones_like()?, &tokens.zeros_like()?)?;
        let scores = candle_nn::ops::log_softmax(&logits.squeeze(0)?, 0)?;
        Ok(Some(Inference {
            entailment: scores.get(self.labels.entailment)?.to_scalar()?,
            contradiction: scores.get(self.labels.contradiction)?.to_scalar()?,
        }))
    }
}
