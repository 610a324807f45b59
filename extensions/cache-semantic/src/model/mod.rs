//! What the local embedder and the local judge share: reading a model's files, and running it off the async threads.

pub(crate) mod hub;

use std::fmt;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use serde::de::DeserializeOwned;
use tokenizers::Tokenizer;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::Error;

pub(crate) const CONFIG: &str = "config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";

/// A loaded model, which runs in tokio's blocking pool.
pub(crate) struct Runner<M> {
    pub model: M,
    /// Keeps a burst of prompts from taking the whole pool.
    cores: Arc<Semaphore>,
}

impl<M: Send + Sync + 'static> Runner<M> {
    pub async fn load(
        folder: PathBuf,
        load: fn(&Path) -> Result<M, Error>,
    ) -> Result<Arc<Self>, Error> {
        let loading = spawn_blocking({
            let folder = folder.clone();
            move || load(&folder)
        });
        let model = loading.await.map_err(|error| unusable(&folder, error))??;
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Arc::new(Self {
            model,
            cores: Arc::new(Semaphore::new(cores)),
        }))
    }

    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&M) -> tokenizers::Result<T> + Send + 'static,
    ) -> tokenizers::Result<T> {
        let (core, runner) = (self.cores.clone().acquire_owned().await?, self.clone());
        let running = spawn_blocking(move || {
            let _core = core;
            job(&runner.model)
        });
        running.await?
    }
}

/// The folder's tokenizer, set neither to pad nor to truncate.
pub(crate) fn read_tokenizer(folder: &Path) -> Result<Tokenizer, Error> {
    let path = folder.join(TOKENIZER);
    let mut tokenizer = Tokenizer::from_file(&path).map_err(|error| unusable(&path, error))?;
    tokenizer
        .with_padding(None)
        .with_truncation(None)
        .map_err(|error| unusable(&path, error))?;
    Ok(tokenizer)
}

/// The network that `build` makes of the folder's weights, and their digest. The digest identifies the model,
/// since a name or a path may come to stand for other weights.
pub(crate) fn read_weights<N>(
    folder: &Path,
    build: impl FnOnce(VarBuilder) -> candle_core::Result<N>,
) -> Result<(N, String), Error> {
    let path = folder.join(WEIGHTS);
    let weights = std::fs::read(&path).map_err(|error| unusable(&path, error))?;
    let digest = format!("{:.32}", blake3::hash(&weights).to_hex());
    let network = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)
        .and_then(build)
        .map_err(|error| unusable(&path, error))?;
    Ok((network, digest))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let bytes = std::fs::read(path).map_err(|error| unusable(path, error))?;
    serde_json::from_slice(&bytes).map_err(|error| unusable(path, error))
}

pub(crate) fn unusable(path: &Path, cause: impl fmt::Display) -> Error {
    Error::Load {
        what: path.display().to_string(),
        cause: cause.to_string(),
    }
}
