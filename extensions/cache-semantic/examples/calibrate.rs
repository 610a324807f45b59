//! Finds the threshold for an error rate from labelled pairs.

mod common;

use anyhow::Context;
use cache_semantic::{Embedder, Matcher};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, error_rate, rest @ ..] = &arguments[..] else {
        anyhow::bail!("usage: calibrate PAIRS.jsonl ERROR_RATE [MODEL]");
    };
    let error_rate = error_rate
        .parse()
        .context("the error rate is a share, as 0.02 is for 2%")?;
    let pairs = common::read_pairs(path)?;
    let model = common::load_model(rest.first()).await?;

    let counted = pairs.iter().zip(1..).map(|(pair, number)| {
        common::show_progress(number, pairs.len());
        pair
    });
    let found = Matcher::calibrate(&model, counted, error_rate).await?;
    eprintln!(
        "{}: serves {:.4} of the same pairs and {:.4} of the different ones",
        model.id(),
        found.same_served,
        found.different_served
    );
    println!("{}", found.matcher.threshold());
    Ok(())
}
