//! Evicting: by the size of the cluster, by the number of writers, and by the number of readers.

use std::time::{Duration, Instant};

use anyhow::Result;
use cache_runtime::{cacheable, evicts};
use cache_tests::{Distance, Redis, eventually_blocking};
use futures_util::{StreamExt, stream};

use crate::child::{Child, wait_for_parent};
use crate::recipe::Recipe;
use crate::report::{Better, Row};
use crate::timing::{RUNTIME, install, median, on_redis, race, throughput};
use crate::values::Project;

#[cacheable(cluster = Project(project), ttl = "5m")]
async fn item(project: u64, id: u64) -> u64 {
    id
}

#[evicts(Project(project))]
async fn write(project: u64) {}

/// In milliseconds, on a worker thread like any request.
fn time(work: impl Future<Output = ()> + Send + 'static) -> f64 {
    let timed = RUNTIME.spawn(async {
        let started = Instant::now();
        work.await;
        started.elapsed()
    });
    RUNTIME.block_on(timed).expect("no panic").as_secs_f64() * 1000.0
}

fn fill<F: Future>(size: u64, load: impl Fn(u64) -> F) {
    RUNTIME.block_on(
        stream::iter(0..size)
            .map(load)
            .buffer_unordered(256)
            .count(),
    );
}

pub fn by_size(_: &[String]) -> Result<()> {
    let redis = Redis::start();
    install(on_redis(&redis.url()).local_capacity(0))?;
    let recipe: &Recipe = Box::leak(Box::new(RUNTIME.block_on(Recipe::connect(&redis.url()))?));
    let keys = || redis.query::<u64>(&["DBSIZE"]);
    for (size, name, rounds) in [
        (10, "10", 41),
        (10_000, "10,000", 9),
        (200_000, "200,000", 3),
    ] {
        let empty = keys();
        let ours = || {
            // In the last round's cluster, the backstop would end some of the entries early.
            let project = fastrand::u64(..);
            fill(size, |id| item(project, id));
            let set = format!("bench:set:1:project:{project}");
            let listed = || redis.query::<u64>(&["ZCARD", &set]);
            eventually_blocking("the entries are listed", || listed() == size);
            let time = time(write(project));
            eventually_blocking("the entries are deleted", || keys() <= empty);
            time
        };
        let by_hand = || {
            fill(size, |id| recipe.get(1, id, move || id));
            time(recipe.evict(1))
        };
        let results = race(rounds, &[("ours", &ours), ("the recipe", &by_hand)]);
        Row::print(
            format!("Evicting a cluster of {name}"),
            "ms",
            Better::Less,
            &results,
        );
    }
    Ok(())
}

pub fn many_writers(distance: Distance) -> Result<()> {
    let redis = Redis::start();
    let url = distance.url(&redis)?;
    install(on_redis(&url).local_capacity(0))?;
    let recipe: &Recipe = Box::leak(Box::new(RUNTIME.block_on(Recipe::connect(&url))?));
    let results = race(
        9,
        &[
            ("ours", &|| throughput(64, |n| write(n % 10_000))),
            ("the recipe", &|| {
                throughput(64, move |n| recipe.evict(n % 10_000))
            }),
        ],
    );
    Row::print(
        distance.label("Evictions, 64 writers"),
        "k/s",
        Better::More,
        &results,
    );
    Ok(())
}

pub fn with_readers(_: &[String]) -> Result<()> {
    let redis = Redis::start();
    install(on_redis(&redis.url()))?;
    let mut readers = Vec::new();
    let print = |work: &str, time| Row::print(work, "ms", Better::Less, &[("ours", time)]);
    for count in [1, 8, 32] {
        while readers.len() < count {
            let mut reader = Child::start("reader", &[redis.url()])?;
            reader.expect_line()?;
            readers.push(reader);
        }
        let paced = |project| {
            std::thread::sleep(Duration::from_millis(5));
            time(write(project))
        };
        print(
            &format!("An eviction with {count} reader process(es)"),
            median((0..201).map(paced).collect()),
        );
    }
    readers.pop();
    print(
        "The first eviction after a reader is killed",
        time(write(1)),
    );
    print("The eviction after that", time(write(1)));
    Ok(())
}

pub fn reader(args: &[String]) -> Result<()> {
    let cache = RUNTIME.block_on(on_redis(&args[0]).connect())?;
    RUNTIME.block_on(cache.scope(item(1, 1)));
    eventually_blocking("the reader has a lease", || cache.stats().leased);
    wait_for_parent()
}
