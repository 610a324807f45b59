//! The bookkeeping of a cluster stays the size of its live entries, and is cleared in small steps.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use cache_runtime::transaction::evict_committed;
use cache_tests::{Redis, eventually};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Deserializer, Serialize};

use crate::source::{HOUR, Project, Source};
use crate::world::{REDIS, World, on};

async fn after_the_ttl_nothing_is_left(world: World) {
    let source = Source::default();
    eventually("the entries are seen alive", async || {
        join_all((0..20).map(|page| source.page(page % 3, page, 500))).await;
        world.cache.stats().entries + world.keys("1:*").len() >= 20
    })
    .await;
    world.becomes_empty().await;
}

async fn a_long_entry_outlives_a_short_one_that_joins_its_cluster(world: World) {
    let source = Source::default();
    source.page(1, 0, HOUR).await;
    source.page(1, 1, 50).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert!(source.is_hit(source.page(1, 0, HOUR)).await);
    source.rename(1).await;
    eventually("its key is gone", async || world.keys("1:*").is_empty()).await;
    assert_eq!(source.page(1, 0, HOUR).await, 1);
}

tests!(everywhere:
    after_the_ttl_nothing_is_left,
    a_long_entry_outlives_a_short_one_that_joins_its_cluster,
);

mod listing {
    use super::*;

    async fn a_set_that_is_never_evicted_sheds_its_expired_members(world: World) {
        let (source, set) = (
            Source::default(),
            format!("{}:set:1:project:1", world.namespace),
        );
        // It keeps the set itself from expiring.
        source.page(1, 0, HOUR).await;
        for round in 0..5 {
            join_all((0..40).map(|page| source.page(1, round * 40 + page, 30))).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        // Only a write prunes, and short entries that were listed late may outlive the first.
        let live = Cell::new(1);
        eventually("only the live ones are listed", async || {
            source.page(1, live.replace(live.get() + 1), HOUR).await;
            tokio::time::sleep(Duration::from_millis(300)).await;
            REDIS.query::<u64>(&["ZCARD", &set]) == live.get()
        })
        .await;
        let encoding: String = REDIS.query(&["OBJECT", "ENCODING", &set]);
        assert_eq!(encoding, "listpack");
    }

    async fn the_drain_spares_entries_loaded_after_the_eviction(world: World) {
        let source = Source::default();
        source.page(1, 0, HOUR).await;
        source.page(1, 1, HOUR).await;
        evict_committed(&world.cache, Project(1)).await.unwrap();
        source.page(1, 1, HOUR).await;
        eventually("the old key is gone", async || world.keys("1:*").len() == 1).await;
        let peer = world.peer().await;
        assert!(source.is_hit(peer.scope(source.page(1, 1, HOUR))).await);
        // It is still listed, so the next eviction finds it.
        source.rename(1).await;
        eventually("its key is gone", async || world.keys("1:*").is_empty()).await;
    }

    tests!(shared:
        a_set_that_is_never_evicted_sheds_its_expired_members,
        the_drain_spares_entries_loaded_after_the_eviction,
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
#[expect(
    clippy::await_holding_lock,
    reason = "the lock is there to block a task"
)]
async fn an_entry_that_is_stored_after_its_clusters_drain_is_deleted_too() {
    /// A large value is decoded for its check after its caller has returned, and this holds that up.
    static GATE: Mutex<()> = Mutex::new(());
    #[derive(Clone, PartialEq, Serialize)]
    struct Large(String);
    impl<'de> Deserialize<'de> for Large {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            let text = String::deserialize(input)?;
            if text.len() == 10_000 {
                drop(GATE.lock());
            }
            Ok(Self(text))
        }
    }
    #[cache_runtime::cacheable(cluster = [Project(1), Project(2)], ttl = "1h")]
    async fn large() -> Large {
        Large("a".repeat(10_000))
    }
    let (redis, source) = (Redis::start(), Source::default());
    let connect = || on(&redis.url(), "shop").connect();
    let (reader, writer) = (connect().await.unwrap(), connect().await.unwrap());
    for id in [1, 2] {
        reader.scope(source.page(id, 0, HOUR)).await;
    }
    let listed = |id| redis.query::<u64>(&["ZCARD", &format!("shop:set:1:project:{id}")]);
    let is_ready = async || reader.stats().leased && listed(1) == 1 && listed(2) == 1;
    eventually("it has a lease, and its entries are listed", is_ready).await;

    let closed = GATE.lock().unwrap();
    reader.scope(large()).await;
    evict_committed(&writer, Project(1)).await.unwrap();
    eventually("the cluster is drained", async || listed(1) == 0).await;
    drop(closed);

    eventually("the entry is listed", async || listed(2) == 2).await;
    let entries = || redis.query::<Vec<String>>(&["KEYS", "shop:1:*"]);
    eventually(
        "only the other cluster's page is left",
        async || matches!(&entries()[..], [key] if key.contains(":page:")),
    )
    .await;
}

/// `CACHE_TEST_CLUSTER_SIZE` sets another size, and `--nocapture` shows the times.
#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_large_cluster_is_evicted_in_small_commands_and_its_memory_comes_back() {
    #[cache_runtime::cacheable(cluster = Project(id), ttl = "1h")]
    async fn item(id: u64, number: u64) -> u64 {
        number
    }
    #[cache_runtime::cacheable(cluster = Project(0), ttl = "1h", local)]
    async fn local() {}
    let size = std::env::var("CACHE_TEST_CLUSTER_SIZE").map_or(20_000, |n| n.parse().unwrap());
    let redis = Redis::with(&["slowlog-max-len 1000000"]);
    let builder = on(&redis.url(), "shop").local_capacity(0);
    let cache = builder.connect().await.unwrap();
    cache.evict(Project(0)).await.unwrap();
    // An entry that is loaded before the process has heard of that eviction lasts only for the backstop.
    cache.scope(local()).await;
    eventually("it has a lease", async || cache.stats().leased).await;
    let bytes = || redis.info("used_memory").unwrap().parse::<u64>().unwrap();
    let empty = bytes();
    let count = |id| redis.query::<u64>(&["ZCARD", &format!("shop:set:1:project:{id}")]);
    for (id, size) in [(1, 10), (2, size)] {
        let calls = stream::iter(0..size).map(|number| item(id, number));
        cache.scope(calls.buffer_unordered(1000).count()).await;
        eventually("all are listed", async || count(id) == size).await;
    }
    let full = bytes();

    redis.command(&["CONFIG", "SET", "slowlog-log-slower-than", "0"]);
    for id in [1, 2] {
        let started = Instant::now();
        cache.evict(Project(id)).await.unwrap();
        println!("evicting cluster {id} took {:?}", started.elapsed());
    }
    let started = Instant::now();
    for share in 1..=10 {
        let is_reached = async || cache.stats().keys_deleted >= (size + 10) * share / 10;
        eventually("the keys are deleted", is_reached).await;
    }
    println!("deleting the keys took {:?}", started.elapsed());
    redis.command(&["CONFIG", "SET", "slowlog-log-slower-than", "-1"]);

    type Logged = (u64, u64, u64, Vec<Vec<u8>>, String, String);
    let log: Vec<Logged> = redis.query(&["SLOWLOG", "GET", "-1"]);
    let mut times: Vec<_> = log
        .iter()
        .filter(|command| command.3[0].starts_with(b"EVAL"))
        .map(|command| command.2)
        .collect();
    times.sort_unstable();
    let [median, most, slowest] = [5, 9, 10].map(|tenths| times[(times.len() - 1) * tenths / 10]);
    println!(
        "{} scripts: median {median} µs, 9 in 10 under {most} µs, slowest {slowest} µs",
        times.len()
    );
    assert!(times.len() as u64 >= size / 500, "the steps are large");
    redis.command(&["SLOWLOG", "RESET"]);

    assert!(redis.query::<u64>(&["DBSIZE"]) <= 9);
    eventually("the memory is back", async || {
        bytes().saturating_sub(empty) < (full - empty) / 3
    })
    .await;
    println!("bytes: {empty} empty, {full} full, {} drained", bytes());
    for walk in ["keys", "scan", "zscan"] {
        assert_eq!(redis.info(&format!("cmdstat_{walk}")), None);
    }
}
