//! Write-behind pushes a second, in this build and in another, which take turns on one Redis.
//!
//! Copy this file into a checkout of the other commit, build it there, and pass that program's path:
//!
//! ```sh
//! cargo run --release --no-default-features --bin pushes -- path/to/the/other/pushes
//! ```

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Ok, Result, ensure};
use cache_runtime::Cache;
use cache_runtime::write_behind::Batch;
use cache_tests::Redis;
use futures_util::future::try_join_all;

const ROUNDS: usize = 9;
/// Longer than the queue's interval, so that each round includes flushes.
const SPAN: Duration = Duration::from_millis(1500);

/// Pushes from `tasks` tasks into a queue with the default settings, and returns the rate.
#[tokio::main]
async fn measure(url: &str, tasks: u64) -> Result<f64> {
    let cache = Cache::builder().namespace("pushes").redis(url);
    let cache = cache.connect().await?;
    let flush = async |_: Batch<u64, u64>| Ok(());
    let queue = cache.write_behind("views");
    let queue = &queue.start(|sum, more| *sum += more, flush).await?;
    let start = Instant::now();
    let push = |task| async move {
        let mut count = 0;
        while start.elapsed() < SPAN {
            queue.push((task + count) % 1000, 1).await?;
            count += 1;
        }
        Ok(count)
    };
    let count: u64 = try_join_all((0..tasks).map(push)).await?.iter().sum();
    let rate = count as f64 / start.elapsed().as_secs_f64();
    cache.shutdown().await?;
    Ok(rate)
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

fn compare(other: &str) -> Result<()> {
    let (redis, programs) = (Redis::start(), [std::env::current_exe()?, other.into()]);
    println!("| Concurrent pushes | This build | The other | Median ratio |\n|---|---|---|---|");
    for tasks in ["1", "32", "512"] {
        let mut rates = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            for index in [round % 2, 1 - round % 2] {
                redis.command(&["FLUSHALL"]);
                let mut child = Command::new(&programs[index]);
                let output = child.args([&redis.url(), tasks]).output()?;
                let complaint = String::from_utf8_lossy(&output.stderr);
                ensure!(output.status.success(), "{child:?} failed: {complaint}");
                rates[index].push(String::from_utf8(output.stdout)?.trim().parse()?);
            }
        }
        let ratios = rates[0].iter().zip(&rates[1]).map(|(a, b)| a / b);
        let ratio = median(ratios.collect());
        let [ours, theirs] = rates.map(median);
        println!("| {tasks} | {ours:.0}/s | {theirs:.0}/s | {ratio:.2} |");
    }
    Ok(())
}

fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1));
    if let [url, tasks] = &args[..] {
        println!("{}", measure(url, tasks.parse()?)?);
        return Ok(());
    }
    compare(args.first().context("pass the path of the other build")?)
}
