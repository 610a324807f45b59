use std::{
    fmt,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Arc,
};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{self, BertModel};
use serde::{Deserialize, de::DeserializeOwned};
use tokenizers::{ModelWrapper, Tokenizer};
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{Embedder, hub};
use crate::{Error, Matcher};

const CONFIG: &str = "config.json";
const MODULES: &str = "modules.json";
const POOLING: &str = "1_Pooling/config.json";
const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
const WINDOW: &str = "sentence_bert_config.json";

/// The thresholds that the `calibrate` example finds, as the manual describes.
const CALIBRATED: [(&str, f32); 2] = [
    ("bert-mean-8087e9bf97c265f8435ed268733ecf37", 0.9206), // ENGLISH
    ("bert-mean-5a37b8eae6a1199539544c5b5ff0cceb", 0.9300), // MULTILINGUAL
];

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
pub struct LocalModel {
    model: Arc<Model>,
    /// Keeps a burst of prompts from taking tokio's whole blocking pool.
    cores: Arc<Semaphore>,
}

impl LocalModel {
    /// The recommended model for English. It comes with a calibrated matcher.
    pub const ENGLISH: &str = "sentence-transformers/all-MiniLM-L6-v2";

    /// A model for some fifty languages. Its matcher is calibrated on English questions.
    pub const MULTILINGUAL: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";

    /// Loads `owner/model` from Hugging Face. The files are kept under `HF_HOME`, so only the first call needs
    /// the network. `HF_ENDPOINT` and `HF_TOKEN` are honoured.
    pub async fn from_hub(name: &str) -> Result<Self, Error> {
        Self::from_folder(
            hub::fetch(
                name,
                &[CONFIG, MODULES, POOLING, WINDOW, TOKENIZER, WEIGHTS],
            )
            .await?,
        )
        .await
    }

    /// Loads a folder that sentence-transformers saved, with its weights as safetensors.
    pub async fn from_folder(folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let folder = folder.into();
        let loading = spawn_blocking({
            let folder = folder.clone();
            move || Model::load(&folder)
        });
        let model = loading.await.map_err(|error| unusable(&folder, error))??;
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self {
            model: Arc::new(model),
            cores: Arc::new(Semaphore::new(cores)),
        })
    }
}

impl Embedder for LocalModel {
    fn id(&self) -> &str {
        &self.model.id
    }

    async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
        let failed = |error: &dyn fmt::Display| Error::Embed(error.to_string());
        let core = Arc::clone(&self.cores)
            .acquire_owned()
            .await
            .map_err(|error| failed(&error))?;
        let (model, text) = (Arc::clone(&self.model), text.to_owned());
        let embedding = spawn_blocking(move || {
            let _core = core;
            model.embed(&text)
        });
        embedding
            .await
            .map_err(|error| failed(&error))?
            .map_err(|error| failed(&error))
    }

    fn matcher(&self) -> Matcher {
        let shipped = CALIBRATED.iter().find(|(id, _)| *id == self.id());
        shipped.map_or(Matcher::cautious(), |&(_, threshold)| {
            Matcher::new(threshold)
        })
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
struct Window {
    max_seq_length: usize,
}

#[derive(Deserialize)]
struct Module {
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pooling {
    pooling_mode_cls_token: bool,
    pooling_mode_mean_tokens: bool,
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
        let pooling: Pooling = read_json(&folder.join(POOLING))?;
        if pooling.pooling_mode_cls_token == pooling.pooling_mode_mean_tokens {
            return Err(unusable(
                folder,
                "it has to pool by either the mean or the first token",
            ));
        }
        let window = read_json::<Window>(&folder.join(WINDOW))?
            .max_seq_length
            .min(config.max_position_embeddings);

        let path = folder.join(TOKENIZER);
        let mut tokenizer = Tokenizer::from_file(&path).map_err(|error| unusable(&path, error))?;
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(|error| unusable(&path, error))?;
        let unknown_token = tokenizer.token_to_id(match tokenizer.get_model() {
            ModelWrapper::WordPiece(model) => &model.unk_token,
            _ => "<unk>",
        });

        let path = folder.join(WEIGHTS);
        let weights = std::fs::read(&path).map_err(|error| unusable(&path, error))?;
        // By content: a name or a path may come to stand for other weights.
        let pooled = if pooling.pooling_mode_cls_token {
            "first"
        } else {
            "mean"
        };
        let id = format!("bert-{pooled}-{:.32}", blake3::hash(&weights).to_hex());
        let bert = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)
            .and_then(|weights| BertModel::load(weights, &config))
            .map_err(|error| unusable(&path, error))?;
        Ok(Self {
            id,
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
        let pooled = if self.pooling.pooling_mode_cls_token {
            states.get(0)?
        } else {
            states.mean(0)?
        };
        Ok(Some(pooled.to_vec1()?))
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    serde_json::from_slice(&bytes).map_err(|error| unusable(path, error))
}

fn unusable(path: &Path, cause: impl fmt::Display) -> Error {
    Error::Load {
        what: path.display().to_string(),
        cause: cause.to_string(),
    }
}
