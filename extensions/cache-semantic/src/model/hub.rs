//! Fetches a model's files from Hugging Face, once.
//!
//! The crate `hf-hub` would do this, but it turns on a TLS provider for the whole program.

use std::env;
use std::path::{Path, PathBuf};

use reqwest::{Response, Url};
use tokio::io::AsyncWriteExt;

use crate::{Error, http};

/// How often a download is tried again after a 429.
const RETRIES: u32 = 4;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The folder that holds `files` of `owner/model` or `owner/model@revision`, after downloading those it lacks.
pub(crate) async fn fetch(name: &str, files: &[&str]) -> Result<PathBuf, Error> {
    let failed = |cause: &str| Error::Load {
        what: format!("the model {name:?}"),
        cause: cause.into(),
    };
    let (repository, revision) = name.split_once('@').unwrap_or((name, "main"));
    let (owner, model) = repository.split_once('/').unwrap_or_default();
    if ![owner, model, revision].into_iter().all(is_plain) {
        return Err(failed(
            "a model is named `owner/model` or `owner/model@revision`; for a folder, use `from_folder`",
        ));
    }
    let home = env::var_os("HF_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache/huggingface")))
        .ok_or_else(|| failed("there is no home directory to keep it in; set HF_HOME"))?;
    let folder = home.join("cache-semantic").join(name);
    let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let endpoint = endpoint.trim_end_matches('/');
    for file in files {
        let path = folder.join(file);
        if !path.exists() {
            tracing::info!(model = name, file, "downloading");
            let url = format!("{endpoint}/{repository}/resolve/{revision}/{file}");
            download(&url, &path)
                .await
                .map_err(|cause| failed(&format!("downloading {file}: {cause}")))?;
        }
    }
    Ok(folder)
}

/// Each part of a name goes into a path and a URL, so it may not step out of either.
fn is_plain(part: &str) -> bool {
    part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

async fn download(url: &str, path: &Path) -> Result<(), Cause> {
    let url = Url::parse(url).map_err(|error| format!("HF_ENDPOINT is not a URL: {error}"))?;
    let mut response = get(url).await?;
    let folder = path.parent().unwrap_or(path);
    tokio::fs::create_dir_all(folder).await?;
    // The file is renamed when it is complete, so that neither a crash nor a second process meets half of it.
    // It is created as any other, because tempfile's own mode would hide it from a service that runs as another
    // user than the one who built its image.
    let (file, partial) = tempfile::Builder::new()
        .make_in(folder, |path| std::fs::File::create_new(path))?
        .into_parts();
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = response.chunk().await.map_err(http::describe)? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    file.sync_all().await?;
    Ok(partial.persist(path)?)
}

async fn get(url: Url) -> Result<Response, Cause> {
    let (client, mut retries) = (http::client(&url)?, 0);
    loop {
        let mut request = client.get(url.clone());
        if let Ok(token) = env::var("HF_TOKEN") {
            request = request.bearer_auth(token.trim());
        }
        let response = request.send().await.map_err(http::describe)?;
        match http::backoff(&response, retries).filter(|_| retries < RETRIES) {
            Some(pause) => tokio::time::sleep(pause).await,
            None => return Ok(response.error_for_status().map_err(http::describe)?),
        }
        retries += 1;
    }
}
