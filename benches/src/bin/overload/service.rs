//! One process of a contender, which makes its share of the calls on schedule, whether or not the
//! earlier ones have been answered.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use cache_runtime::{Cache, Cluster, cacheable, evicts};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::cases::{Arrival, Case, DEADLINE};
use crate::child::wait_for_parent;
use crate::source::Client;

#[derive(Cluster)]
struct Table;

#[derive(Cluster)]
struct Unrelated;

#[cacheable(cluster = Table, ttl = "5m", skip(client, arrival))]
async fn row(client: &Client, key: u64, arrival: Duration) -> Result<Option<u64>> {
    client.row(key, arrival).await
}

#[evicts(Table)]
async fn update() {}

#[cacheable(cluster = Unrelated, ttl = "5m")]
async fn other_work() -> u64 {
    0
}

enum Contender {
    Plain,
    Moka(moka::future::Cache<u64, u64>),
    Ours,
}

impl Contender {
    async fn start(name: &str, url: &str) -> Result<Self> {
        Ok(match name {
            "plain" => Self::Plain,
            "moka" => Self::Moka(moka::future::Cache::new(10_000)),
            "ours" => {
                let cache = Cache::builder().namespace("overload").redis(url);
                let cache = cache.connect().await?;
                cache.install()?;
                // A new namespace's first eviction waits for a lease, which is no part of any case.
                cache.evict(Unrelated).await?;
                other_work().await;
                Self::Ours
            }
            _ => bail!("no such contender: {name}"),
        })
    }

    /// Whether the call was answered without an error.
    async fn read(&self, client: &Client, key: u64, arrival: Duration) -> bool {
        match self {
            Self::Plain => client.row(key, arrival).await.is_ok(),
            Self::Ours => row(client, key, arrival).await.is_ok(),
            Self::Moka(cache) => {
                // As with ours, neither an error nor a missing row is stored.
                let load = async {
                    client
                        .row(key, arrival)
                        .await
                        .map_err(Some)?
                        .ok_or(None::<anyhow::Error>)
                };
                let found = cache.try_get_with(key, load).await;
                found.err().is_none_or(|error| error.is_none())
            }
        }
    }

    async fn write(&self) {
        match self {
            Self::Plain => {}
            Self::Moka(cache) => cache.invalidate_all(),
            Self::Ours => update().await,
        }
    }
}

/// Prints a line for each read: its arrival, lag and latency in microseconds, and whether it succeeded.
#[tokio::main(flavor = "current_thread")]
pub async fn serve(contender: &str, args: &[String]) -> Result<()> {
    let [case, index, processes, source, url] = args else {
        bail!("unexpected arguments: {args:?}");
    };
    let case = Case::named(case).context("no such case")?;
    let client = &*Box::leak(Box::new(Client::connect(source).await?));
    let contender = &*Box::leak(Box::new(Contender::start(contender, url).await?));
    wait_for_parent()?;
    let start = Instant::now();
    let arrivals = case.arrivals().into_iter();
    let mut reads = Vec::new();
    for arrival in arrivals.skip(index.parse()?).step_by(processes.parse()?) {
        match arrival {
            Arrival::Read { at, key } => reads.push(tokio::spawn(async move {
                sleep_until(start + at).await;
                let lag = (start + at).elapsed();
                let read = contender.read(client, key, at);
                let is_good = timeout_at(start + at + DEADLINE, read).await == Ok(true);
                ([at, lag, (start + at).elapsed()], is_good)
            })),
            Arrival::Write { at } => drop(tokio::spawn(async move {
                sleep_until(start + at).await;
                contender.write().await;
            })),
        }
    }
    for (times, is_good) in futures_util::future::try_join_all(reads).await? {
        let [at, lag, latency] = times.map(|time| time.as_micros());
        println!("{at} {lag} {latency} {is_good}");
    }
    // A process that left early would hold up the others' locks and writes.
    wait_for_parent()
}
