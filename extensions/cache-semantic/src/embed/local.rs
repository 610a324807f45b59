use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::{Device, Tensor};
use candle_transformers::models::bert::{self, BertModel};
use serde::Deserialize;
use serde_json::Value;
use tokenizers::{ModelWrapper, Tokenizer};

use super::Embedder;
use crate::Error;
use crate::model::{
    CONFIG, Runner, TOKENIZER, WEIGHTS, hub, read_json, read_tokenizer, read_weights, unusable,
};

const MODULES: &str = "modules.json";
const POOLING: &str = "1_Pooling/config.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
const TRANSFORMER_CONFIG: &str = "sentence_bert_config.json";

/// A sentence-transformers model of the BERT family, run on this machine's CPU, off the async threads.
///
/// Clones share the loaded model.
///
/// ```no_run
/// # async fn example() -> Result<(), cache_semantic::Error> {
/// use cache_semantic::LocalModel;
///
/// let english = LocalModel::from_hub(LocalModel::ENGLISH).await?;
/// let shipped = LocalModel::from_folder("/opt/models/minilm").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct LocalModel(Arc<Runner<Model>>);

impl LocalModel {
    /// The recommended model for English, at a fixed revision.
    pub const ENGLISH: &str =
        "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41";

    /// A model for some fifty languages, at a fixed revision.
    pub const MULTILINGUAL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42";

    /// Loads `owner/model` or `owner/model@revision` from Hugging Face. The files are kept under `HF_HOME`, so
    /// only the first call needs the network and the feature `tls`. `HF_ENDPOINT` and `HF_TOKEN` are honoured.
    pub async fn from_hub(name: &str) -> Result<Self, Error> {
        let files = [
            CONFIG,
            MODULES,
            POOLING,
            TRANSFORMER_CONFIG,
            TOKENIZER,
            WEIGHTS,
        ];
        let folder = hub::fetch(name, &files).await?;
        if read_window(&folder).is_err() {
            hub::fetch(name, &[TOKENIZER_CONFIG]).await?;
        }
        Self::from_folder(folder).await
    }

    /// Loads a folder that sentence-transformers saved, with its weights as safetensors.
    pub async fn from_folder(folder: impl Into<PathBuf>) -> Result<Self, Error> {
        Runner::load(folder.into(), Model::load).await.map(Self)
    }
}

impl Embedder for LocalModel {
    fn id(&self) -> &str {
        &self.0.model.id
    }

    async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
        let text = text.to_owned();
        let vector = self.0.run(move |model| model.embed(&text)).await;
        vector.map_err(|error| Error::Embed(error.to_string()))
    }
}

impl fmt::Debug for LocalModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalModel").field(&self.id()).finish()
    }
}

struct Model {
    id: String,
    bert: BertModel,
    tokenizer: Tokenizer,
    unknown_token: Option<u32>,
    window: usize,
    pooling: Pooling,
}

#[derive(Deserialize)]
struct Module {
    r#type: String,
}

#[derive(Clone, Copy, Debug)]
enum Pooling {
    FirstToken,
    Mean,
}

impl Model {
    fn load(folder: &Path) -> Result<Self, Error> {
        let config: bert::Config = read_json(&folder.join(CONFIG))?;
        if config.model_type.as_deref() != Some("bert") {
            return Err(unusable(folder, "only models of type `bert` are supported"));
        }
        for Module { r#type } in read_json::<Vec<Module>>(&folder.join(MODULES))? {
            if !matches!(
                r#type.rsplit('.').next(),
                Some("Transformer" | "Pooling" | "Normalize")
            ) {
                return Err(unusable(
                    folder,
                    format_args!("its module {type:?} is not supported"),
                ));
            }
        }
        let pooling = read_pooling(folder)?;
        let window = read_window(folder)?.min(config.max_position_embeddings);
        let tokenizer = read_tokenizer(folder)?;
        let unknown_token = tokenizer.token_to_id(match tokenizer.get_model() {
            ModelWrapper::WordPiece(model) => &model.unk_token,
            _ => "<unk>",
        });
        let (bert, digest) = read_weights(folder, |weights| BertModel::load(weights, &config))?;
        Ok(Self {
            id: format!("bert-{pooling:?}-{digest}"),
            bert,
            tokenizer,
            unknown_token,
            window,
            pooling,
        })
    }

    fn embed(&self, text: &str) -> tokenizers::Result<Option<Vec<f32>>> {
        let encoding = self.tokenizer.encode_fast(text, true)?;
        let tokens = encoding.get_ids();
        // All words outside the vocabulary become one token, which hides a difference as truncating would.
        if tokens.len() > self.window
            || self
                .unknown_token
                .is_some_and(|unknown| tokens.contains(&unknown))
        {
            return Ok(None);
        }
        let tokens = Tensor::new(tokens, &Device::Cpu)?.unsqueeze(0)?;
        let states = self
            .bert
            .forward(&tokens, &tokens.zeros_like()?, None)?
            .squeeze(0)?;
        let pooled = match self.pooling {
            Pooling::FirstToken => states.get(0)?,
            Pooling::Mean => states.mean(0)?,
        };
        Ok(Some(pooled.to_vec1()?))
    }
}

/// sentence-transformers names the modes in `pooling_mode` since 5.4, and had a flag for each before.
fn read_pooling(folder: &Path) -> Result<Pooling, Error> {
    let config: serde_json::Map<String, Value> = read_json(&folder.join(POOLING))?;
    let modes: Vec<_> = match config.get("pooling_mode") {
        Some(Value::Array(modes)) => modes.iter().filter_map(Value::as_str).collect(),
        Some(mode) => mode.as_str().into_iter().collect(),
        None => config
            .iter()
            .filter(|(_, is_set)| **is_set == true)
            .filter_map(|(flag, _)| flag.strip_prefix("pooling_mode_"))
            .collect(),
    };
    match modes[..] {
        ["cls" | "cls_token"] => Ok(Pooling::FirstToken),
        ["mean" | "mean_tokens"] => Ok(Pooling::Mean),
        _ => Err(unusable(
            folder,
            format_args!(
                "it pools by {modes:?}, and only the mean or the first token is supported"
            ),
        )),
    }
}

/// The number of tokens that the model reads. Since 5.4, sentence-transformers leaves it to the tokenizer.
fn read_window(folder: &Path) -> Result<usize, Error> {
    // A tokenizer without a limit gives 1e30, which fits no integer.
    let number = |file, key| Ok::<_, Error>(read_json::<Value>(&folder.join(file))?[key].as_f64());
    let window = match number(TRANSFORMER_CONFIG, "max_seq_length")? {
        Some(window) => Some(window),
        None => number(TOKENIZER_CONFIG, "model_max_length")?,
    };
    Ok(window.map_or(usize::MAX, |tokens| tokens as usize))
}
