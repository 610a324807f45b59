//! Loads two instances over HTTP with 95% reads: uncached, with a Redis recipe, and with the cache.
//!
//! ```sh
//! cargo run --release -p projects-service --example load -- [seconds] [clients]
//! cargo run --release -p projects-service --example load -- soak [minutes]
//! ```

#[path = "../../tests/service/client.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod client;
mod recipe;
mod soak;
mod workload;

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use cache_tests::{Postgres, Redis, Role};

use client::Client;
use workload::Subject;

fn main() -> anyhow::Result<()> {
    if let Some(role) = Role::current() {
        let recipe = role.name.strip_prefix("recipe ").map(str::to_owned);
        let is_soak = role.name == "soak";
        client::be_an_instance(role, async |app| match recipe {
            Some(redis) => recipe::around(app, &redis).await,
            None if is_soak => soak::around(app),
            None => app,
        });
        return Ok(());
    }
    let argument = |n, default| {
        std::env::args()
            .nth(n)
            .map_or(Ok(default), |text| text.parse())
    };
    if std::env::args().nth(1).is_some_and(|mode| mode == "soak") {
        return soak::run(argument(2, 20).context("expected a number of minutes")?);
    }
    let seconds: u64 = argument(1, 10).context("expected a number of seconds")?;
    let clients = argument(2, 16).context("expected a number of clients")?;
    ensure!((1..=3600).contains(&seconds), "expected 1 to 3,600 seconds");
    ensure!((1..=1000).contains(&clients), "expected 1 to 1,000 clients");

    let postgres = Postgres::with(&["shared_preload_libraries=pg_stat_statements"]);
    println!("| Mode | Requests/s | p50, ms | p99, ms | Statements per 100 requests | Stale |");
    println!("|---|---|---|---|---|---|");
    for mode in ["uncached", "recipe", "cache-runtime"] {
        let (redis, database) = (Redis::start(), postgres.database());
        client::set_up(&database.url());
        database.sql("CREATE EXTENSION pg_stat_statements");
        let url = redis.url();
        let shared = (mode == "cache-runtime").then_some(&*url);
        let start = |()| client::start(&format!("{mode} {url}"), &database.url(), shared);
        let [(_one, one), (_other, other)] = [(); 2].map(start);
        let (instances, subjects) = ([one, other], Vec::from_iter(workload::subjects()));

        // Opens the connections and fills the caches.
        run(&instances, &subjects, clients, 2);
        database.sql("SELECT pg_stat_statements_reset()");
        let began = Instant::now();
        let mut answers = run(&instances, &subjects, clients, seconds);
        let count = answers.len() as f64;
        let rate = count / began.elapsed().as_secs_f64();
        let statements: f64 = database
            .sql("SELECT sum(calls) FROM pg_stat_statements")
            .parse()?;

        answers.sort();
        let [p50, p99] = [50, 99].map(|p| answers[answers.len() * p / 100].0.as_secs_f64() * 1e3);
        let stale = answers.iter().filter(|(_, is_stale)| *is_stale).count();
        let statements = statements / count * 100.0;
        println!("| {mode} | {rate:.0} | {p50:.2} | {p99:.2} | {statements:.1} | {stale} |");
    }
    Ok(())
}

/// How long each request took, and whether its response was stale.
fn run(
    instances: &[Client],
    subjects: &[Subject],
    clients: u64,
    seconds: u64,
) -> Vec<(Duration, bool)> {
    let end = Instant::now() + Duration::from_secs(seconds);
    let client = || {
        // Connections of its own, so that clients do not compete for a pool.
        let instances = Vec::from_iter(instances.iter().map(Client::another));
        let mut answers = Vec::new();
        while Instant::now() < end {
            let instance = fastrand::choice(&instances).unwrap();
            let (subject, sent) = (fastrand::choice(subjects).unwrap(), Instant::now());
            let is_stale = if fastrand::u8(..100) < 95 {
                subject.read_is_stale(instance)
            } else {
                subject.write(instance);
                false
            };
            answers.push((sent.elapsed(), is_stale));
        }
        answers
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..clients).map(|_| scope.spawn(client)));
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    })
}
