//! The commands that ask the running processes.

use std::time::{Duration, Instant};

use cache_runtime::extension::Heartbeat;
use cache_runtime::{Cache, Cluster, Unavailable, cacheable, evicts};
use cache_tests::{Proxy, Redis, eventually};
use serde_json::{Value, json};

use crate::support::*;

/// In seconds. `cachectl` estimates Redis's time from a few replies.
const CLOCK_ERROR: f64 = 0.2;

#[derive(Cluster)]
#[cluster(strict)]
struct Role(u64);

#[evicts(Project(1), Role(1), cache = cache)]
async fn write(cache: &Cache, meanwhile: impl FnOnce()) -> Result<(), Unavailable> {
    meanwhile();
    Ok(())
}

#[derive(Clone)]
struct Opaque;

#[cacheable(cluster = Tenant("a".into()), ttl = "1h", skip(cache), cache = cache)]
async fn opaque(cache: &Cache) -> Opaque {
    Opaque
}

/// Runs a command that counts for a window, with `work` inside that window.
async fn while_counting(redis: &Redis, caches: u64, name: &str, work: impl Future) -> Value {
    let command = Running::start(&redis.url(), &[name, "--for", "3s", "--json"]);
    assert_says(&command.line(), &["Counting for 3s"]);
    await_census(redis, caches).await;
    work.await;
    command.rest().parse().unwrap()
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn why_dates_the_last_eviction_and_shows_the_writes_under_way() {
    let redis = Redis::start();
    let (url, cache) = (redis.url(), service(&redis.url(), "shop").await);
    detail(&cache, 1).await;
    await_listed(&redis, "project:1", 1).await;
    let text = cachectl(&url, &["why", "project:1"]);
    assert_says(
        &text,
        &["evicted not since", "detail", "cachectl evict project:1"],
    );

    let before = Instant::now();
    cache.evict(Project::all()).await.unwrap();
    let after = Instant::now();
    cache.evict(Project(2)).await.unwrap();
    tokio::time::sleep(Duration::from_millis(500)).await;
    let least = after.elapsed().as_secs_f64();
    let eviction = &as_json(&url, &["why", "project:1"])["last_eviction"];
    assert_eq!(eviction["target"], "project:*");
    let age = |name: &str| eviction[name].as_f64().unwrap();
    assert!(
        age("min_age_seconds") <= before.elapsed().as_secs_f64() + CLOCK_ERROR,
        "{eviction}"
    );
    assert!(age("max_age_seconds") >= least, "{eviction}");
    let own = as_json(&url, &["why", "project:2"]);
    assert_eq!(own["last_eviction"]["target"], "project:2");

    let look = || {
        for (target, intents, holds) in [("project:1", 1, 0), ("role:*", 1, 1), ("role:2", 0, 0)] {
            let found = as_json(&url, &["why", target]);
            assert_eq!(
                [&found["intents"], &found["holds"]],
                [intents, holds],
                "{target}"
            );
        }
    };
    write(&cache, look).await.unwrap();
    let text = cachectl(&url, &["why", "projcet:1"]);
    assert_says(&text, &["did you mean project:1?"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_worker_tells_redis_only_of_its_start_and_is_missed_when_its_process_has_gone() {
    let redis = Redis::start();
    let (url, cache) = (redis.url(), service(&redis.url(), "shop").await);
    let heartbeat = Heartbeat::new(&cache, "follower", "a\x1b slot");
    heartbeat.working(Duration::ZERO);
    let record = || redis.query::<Vec<String>>(&["HGETALL", "shop:workers:{shop}"]);
    eventually("it is recorded", || async { !record().is_empty() }).await;
    let recorded = record();
    heartbeat.working(Duration::from_secs(90));
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(record(), recorded);

    redis.command(&["FLUSHALL"]);
    cache.evict(Project(1)).await.unwrap();
    eventually("it is recorded again", || async { !record().is_empty() }).await;

    let why = || cachectl(&url, &["why", "project:1"]);
    assert_says(&why(), &["the follower of 'a\\u{1b} slot' is 1m 3"]);
    heartbeat.failing();
    assert_says(&why(), &["is failing, and is 1m 3"]);
    drop((heartbeat, cache));
    await_no_listener(&redis).await;
    let report = cachectl(&url, &["doctor"]);
    assert_says(
        &report,
        &["warn workers", "is not running", "start it again"],
    );
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn functions_adds_up_the_calls_of_all_processes_and_says_whose_values_are_shared() {
    let redis = Redis::start();
    let url = redis.url();
    let (one, other) = (service(&url, "shop").await, service(&url, "shop").await);
    detail(&one, 1).await;
    await_listed(&redis, "project:1", 1).await;
    in_memory(&one, 1).await;
    opaque(&other).await;
    let work = async {
        for (cache, id) in [(&one, 1), (&other, 1), (&other, 1), (&other, 2)] {
            detail(cache, id).await;
        }
    };
    let found = while_counting(&redis, 2, "functions", work).await;
    assert_eq!([&found["processes"], &found["unanswered"]], [2, 0]);
    let functions = found["functions"].as_array().unwrap();
    let field = |name: &str| Value::from_iter(functions.iter().map(|row| row[name].clone()));
    let paths = ["support::detail", "ask::opaque", "support::in_memory"];
    assert_eq!(
        field("path"),
        json!(paths.map(|end| format!("operator::{end}")))
    );
    assert_eq!(field("shared"), json!([true, false, false]));
    assert_eq!(functions[0]["recent"]["hit_rate"], 0.75);
    assert_eq!(functions[0]["total"]["hit_rate"], 0.6);

    let text = cachectl(&url, &["functions", "--for", "1s"]);
    let warning = "warning: operator::ask::opaque: cached in this process only";
    assert_says(&text, &["detail 0.0 0.0 - 60.0% shared project:*", warning]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn readers_names_the_host_that_writes_wait_for() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let (writer, reader) = (
        service(&redis.url(), "shop").await,
        service(&proxy.url(), "shop").await,
    );
    writer.evict(Project(1)).await.unwrap();
    proxy.delay(Duration::from_millis(25));
    let has_lease = || async {
        in_memory(&reader, 1).await;
        reader.stats().leased
    };
    let work = async {
        eventually("it has a lease", has_lease).await;
        writer.evict(Project(1)).await.unwrap();
    };
    let found = while_counting(&redis, 2, "readers", work).await;
    let host = &found["hosts"][0];
    assert_eq!(host["recent"]["evictions"], 1, "{found}");
    assert!(host["recent"]["seconds"].as_f64() >= Some(0.02), "{found}");
    let problem = found["problems"][0]["found"].as_str().unwrap();
    assert!(problem.contains(host["name"].as_str().unwrap()), "{found}");
}
