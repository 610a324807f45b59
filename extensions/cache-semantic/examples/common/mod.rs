//! What the `calibrate` and `evaluate` examples share.

use std::path::Path;

use anyhow::Context;
use cache_semantic::{LocalModel, Pair};

pub fn read_pairs(path: &str) -> anyhow::Result<Vec<Pair>> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read {path} as UTF-8 text"))?;
    let lines = text
        .trim_start_matches('\u{feff}')
        .lines()
        .zip(1..)
        .filter(|(line, _)| !line.trim().is_empty());
    let parse = |(line, number)| {
        serde_json::from_str(line).with_context(|| {
            format!(r#"{path}:{number}: expected {{"a": "..", "b": "..", "same": true}}"#)
        })
    };
    let pairs: Vec<Pair> = lines.map(parse).collect::<Result<_, _>>()?;
    anyhow::ensure!(!pairs.is_empty(), "{path} has no pairs");
    Ok(pairs)
}

/// `name` is a folder or a model on Hugging Face.
pub async fn load_model(name: Option<&String>) -> anyhow::Result<LocalModel> {
    let name = name.map_or(LocalModel::ENGLISH, String::as_str);
    eprintln!("loading {name}");
    Ok(match Path::new(name).is_dir() {
        true => LocalModel::from_folder(name).await?,
        false => LocalModel::from_hub(name).await?,
    })
}

pub fn show_progress(done: usize, total: usize) {
    if done.is_multiple_of(100) || done == total {
        eprintln!("{done} of {total} pairs");
    }
}
