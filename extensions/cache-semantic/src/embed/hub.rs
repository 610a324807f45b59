//! Fetching a model's files from Hugging Face, once.

use std::{
    env,
    path::{Path, PathBuf},
};

use tokio::io::AsyncWriteExt;

use super::http;
use crate::Error;

/// The folder that holds `files` of the repository `name`, after downloading those that it lacks.
pub(super) async fn fetch(name: &str, files: &[&str]) -> Result<PathBuf, Error> {
    let failed = |cause: &str| Error::Load {
        what: format!("the model {name:?}"),
        cause: cause.into(),
    };
    if !is_repository(name) {
        return Err(failed(
            "a model is named `owner/model`; for a folder, use `LocalModel::from_folder`",
        ));
    }
    let home = env::var_os("HF_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache/huggingface")))
        .ok_or_else(|| failed("there is no home directory to keep it in; set HF_HOME"))?;
    let folder = home.join("cache-semantic").join(name);
    let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for file in files {
        let path = folder.join(file);
        if !path.exists() {
            tracing::info!(model = name, file, "downloading");
            let url = format!(
                "{}/{name}/resolve/main/{file}",
                endpoint.trim_end_matches('/')
            );
            download(&url, &path)
                .await
                .map_err(|cause| failed(&format!("downloading {file}: {cause}")))?;
        }
    }
    Ok(folder)
}

/// The name becomes part of a path and of a URL, so it may not step out of either.
fn is_repository(name: &str) -> bool {
    let plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    name.split_once('/')
        .is_some_and(|(owner, model)| plain(owner) && plain(model))
}

async fn download(url: &str, path: &Path) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut request = http::client()?.get(url);
    if let Ok(token) = env::var("HF_TOKEN") {
        request = request.bearer_auth(token.trim());
    }
    let mut response = request
        .send()
        .await
        .and_then(reqwest::Response::error_for_status)
        .map_err(http::describe)?;
    let folder = path.parent().unwrap_or(path);
    tokio::fs::create_dir_all(folder).await?;
    // Renamed when complete, so that neither a crash nor a second process meets half a file.
    let (file, partial) = tempfile::NamedTempFile::new_in(folder)?.into_parts();
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = response.chunk().await.map_err(http::describe)? {
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    file.sync_all().await?;
    Ok(partial.persist(path)?)
}
