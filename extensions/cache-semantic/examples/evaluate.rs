//! Caches each pair's `a` in a scope of its own, asks `b`, and prints the share of each label that hit.
//!
//! ```sh
//! cargo run --release -p cache-semantic --features tls-ring --example evaluate -- [--judge] PAIRS.jsonl
//! ```
//!
//! Each line of the file is `{"a": "...", "b": "...", "same": true}`.
//!
//! The manual's rates are per pair, with all-MiniLM-L6-v2, on two sets:
//!
//! - `tests/model-labelled-pairs.jsonl`. A model wrote and labelled these after the rules were finished, and aimed
//!   the different ones at weak spots.
//! - The second 3,000 of 6,000 Quora Question Pairs, with Quora's labels, as sampled by GPTCache. The judge's weights
//!   and threshold come from the first 3,000. Its gain over a fixed cosine threshold is 1.38 times on the second half
//!   (90% interval 1.2 to 1.8), and 1.12 on the first.

mod common;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use cache_runtime::Cluster;
use cache_semantic::{
    Embedder, Error, LocalJudge, LocalModel, Matcher, Pair, SemanticCache, Source,
};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;

#[derive(Cluster)]
struct Trial(usize);

/// Keeps the vectors that the cache asks for, so that the baseline need not embed again.
#[derive(Clone)]
struct Recording {
    model: LocalModel,
    vectors: Arc<Mutex<HashMap<String, Vec<f32>>>>,
}

impl Embedder for Recording {
    fn id(&self) -> &str {
        self.model.id()
    }

    async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
        let vector = self.model.embed(text).await?;
        self.vectors
            .lock()
            .extend(vector.clone().map(|vector| (text.to_owned(), vector)));
        Ok(vector)
    }
}

impl Recording {
    fn cosine(&self, pair: &Pair) -> f32 {
        let vectors = self.vectors.lock();
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let both = vectors.get(&pair.a).zip(vectors.get(&pair.b));
        both.map_or(0.0, |(a, b)| dot(a, b) / (dot(a, a) * dot(b, b)).sqrt())
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (judge_flags, arguments): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|argument| argument == "--judge");
    let pairs = common::read_pairs(
        arguments
            .first()
            .context("usage: evaluate [--judge] PAIRS.jsonl [MODEL [THRESHOLD]]")?,
    )?;
    let embedder = Recording {
        model: common::load_model(arguments.get(1)).await?,
        vectors: Arc::default(),
    };
    // A busy machine must not turn hits into misses.
    let hour = Duration::from_secs(3600);
    let mut builder = SemanticCache::builder(embedder.clone(), hour)
        .embed_timeout(hour)
        .judge_timeout(hour);
    if !judge_flags.is_empty() {
        builder = builder.judge(LocalJudge::from_hub().await?);
    }
    if let Some(threshold) = arguments.get(2) {
        builder = builder.matcher(Matcher::new(
            threshold
                .parse()
                .context("the threshold is a number such as 0.9")?,
        ));
    }
    let cache = &builder.build();

    let trials = stream::iter(pairs.iter().enumerate()).map(|(number, pair)| async move {
        let ask = |prompt| cache.ask(Trial(number), (), prompt, || async { anyhow::Ok(number) });
        ask(&pair.a).await?;
        anyhow::Ok(ask(&pair.b).await?.source != Source::Miss)
    });
    let mut trials = trials.buffered(std::thread::available_parallelism()?.get());
    let mut hits = Vec::new();
    while let Some(hit) = trials.next().await {
        hits.push(hit?);
        common::show_progress(hits.len(), pairs.len());
    }

    let mut wrong: Vec<f32> = pairs
        .iter()
        .filter(|pair| !pair.same)
        .map(|pair| embedder.cosine(pair))
        .collect();
    wrong.sort_by(|a, b| b.total_cmp(a));
    let errors = pairs
        .iter()
        .zip(&hits)
        .filter(|&(pair, &hit)| hit && !pair.same)
        .count();
    if let Some(&threshold) = wrong.get(errors) {
        let fixed: Vec<bool> = pairs
            .iter()
            .map(|pair| embedder.cosine(pair) > threshold)
            .collect();
        println!(
            "the best fixed threshold at this error, {threshold:.4}: {}",
            shares(&pairs, &fixed)
        );
    }
    println!("{}", shares(&pairs, &hits));
    Ok(())
}

fn shares(pairs: &[Pair], hits: &[bool]) -> String {
    let [same, different] = [true, false].map(|label| {
        let hits: Vec<_> = pairs
            .iter()
            .zip(hits)
            .filter(|(pair, _)| pair.same == label)
            .collect();
        hits.iter().filter(|(_, hit)| **hit).count() as f64 / hits.len().max(1) as f64
    });
    format!(r#"{{"same_served": {same:.4}, "different_served": {different:.4}}}"#)
}
