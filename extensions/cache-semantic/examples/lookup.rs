//! Times semantic hits among 100,000 entries of one scope, leaving the embedding out, and counts those found.
//!
//! ```sh
//! cargo run --release -p cache-semantic --example lookup
//! ```
//!
//! The cache is in the process, and the vectors are synthetic: 384 dimensions, in 100 crowded topics. The manual's
//! median comes from one AMD EPYC core, where the 99th percentile was 1.5 ms. Redis would add a round trip for the
//! index, one to read an answer that is not in memory, and those of storing an entry.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use cache_runtime::Cache;
use cache_semantic::{Embedder, Error, Global, SemanticCache, Source};

const ENTRIES: usize = 100_000;
const TOPICS: usize = 100;
const LOOKUPS: usize = 2_000;
const DIMENSIONS: usize = 384;
/// Between two entries of one topic. Crowded topics are what makes an approximate search lose entries.
const TOPIC_COSINE: f32 = 0.8;
/// Between a lookup and its entry: about that of a plain rephrasing.
const LOOKUP_COSINE: f32 = 0.92;

struct Prepared(HashMap<String, Vec<f32>>);

impl Embedder for Prepared {
    fn id(&self) -> &str {
        "prepared"
    }

    async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, Error> {
        Ok(self.0.get(text).cloned())
    }
}

fn random_vector(random: &mut fastrand::Rng) -> Vec<f32> {
    let vector: Vec<f32> = (0..DIMENSIONS)
        .map(|_| random.f32() + random.f32() + random.f32() - 1.5)
        .collect();
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    vector.iter().map(|x| x / length).collect()
}

fn near(vector: &[f32], cosine: f32, random: &mut fastrand::Rng) -> Vec<f32> {
    let sine = (1.0 - cosine * cosine).sqrt();
    vector
        .iter()
        .zip(random_vector(random))
        .map(|(x, noise)| cosine * x + sine * noise)
        .collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let stored = |entry| format!("How do I change the delivery address of order {entry}?");
    let asked = |entry| format!("How can I change the delivery address of order {entry}?");
    let wanted = || (0..ENTRIES).step_by(ENTRIES / LOOKUPS);

    let random = &mut fastrand::Rng::with_seed(1);
    let topics: Vec<_> = (0..TOPICS).map(|_| random_vector(random)).collect();
    let mut vectors = HashMap::new();
    for entry in 0..ENTRIES {
        vectors.insert(
            stored(entry),
            near(&topics[random.usize(..TOPICS)], TOPIC_COSINE.sqrt(), random),
        );
    }
    for entry in wanted() {
        vectors.insert(
            asked(entry),
            near(&vectors[&stored(entry)], LOOKUP_COSINE, random),
        );
    }

    Cache::builder()
        .local_capacity(256 << 20)
        .connect()
        .await?
        .install()?;
    let cache = SemanticCache::new(Prepared(vectors), Duration::from_secs(3600));
    for entry in 0..ENTRIES {
        cache
            .ask(Global, (), &stored(entry), || async { anyhow::Ok(entry) })
            .await?;
        if entry.is_multiple_of(10_000) {
            eprintln!("{entry} of {ENTRIES} entries");
        }
    }

    let (mut times, mut found) = (Vec::new(), 0);
    for entry in wanted() {
        let (prompt, started) = (asked(entry), Instant::now());
        let answer = cache
            .ask(Global, (), &prompt, || async { anyhow::Ok(usize::MAX) })
            .await?;
        times.push(started.elapsed());
        found += usize::from(answer.source != Source::Miss && answer.value == entry);
    }
    times.sort();
    let percentile = |percent: usize| times[LOOKUPS * percent / 100];
    println!(
        "found {found} of {LOOKUPS}; median {:.2?}, p90 {:.2?}, p99 {:.2?}",
        percentile(50),
        percentile(90),
        percentile(99)
    );
    Ok(())
}
