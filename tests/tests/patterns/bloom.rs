//! The Bloom filter guard. It may say "maybe" at any time, and "no" only if that is true.

use std::ops::Range;
use std::time::Duration;

use cache_runtime::{BloomFilter, Cache, Error};
use cache_tests::{Cluster, Proxy, Redis, eventually};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::support::{World, age, builder, everywhere};

const ABSENT: u64 = 987_654_321;

fn filter(cache: &Cache) -> BloomFilter {
    let filter = cache.bloom_filter("rows", 10_000, 0.01).unwrap();
    filter.longest_write(Duration::ZERO)
}

async fn build(filter: &BloomFilter, ids: Range<u64>) -> Result<(), Error> {
    let rebuild = filter.rebuild(async |scan| {
        ids.for_each(|id| scan.add(id));
        Ok(())
    });
    rebuild.await
}

async fn built(url: &str) -> BloomFilter {
    let filter = filter(&builder(url).connect().await.unwrap());
    build(&filter, 0..100).await.unwrap();
    assert!(!filter.may_contain(ABSENT).await);
    filter
}

async fn passing(filter: &BloomFilter, ids: Range<u64>) -> usize {
    let answers = join_all(ids.map(|id| filter.may_contain(id))).await;
    answers.into_iter().filter(|&passes| passes).count()
}

everywhere! {
    everything_passes_until_the_first_build_ends,
    every_id_passes_and_others_at_the_configured_rate,
    an_id_passes_before_its_write_runs,
    an_id_added_during_a_rebuild_survives_it,
    a_rebuild_waits_for_a_writer_that_then_dies,
    a_write_that_outlasts_a_rebuild_adds_its_id_again,
    a_failed_scan_leaves_the_previous_filter,
    rebuilds_at_the_same_time_both_succeed,
    a_build_with_another_capacity_shares_the_filter,
}

async fn everything_passes_until_the_first_build_ends(World { a, b, .. }: World) {
    let (a, b) = (filter(&a.cache), filter(&b.cache));
    a.adding([1], async {}).await.unwrap();
    assert!(!b.is_ready().await && b.may_contain(ABSENT).await);
    let rebuild = a.rebuild(async |_| {
        assert!(!b.is_ready().await && b.may_contain(ABSENT).await);
        Ok::<_, Error>(())
    });
    rebuild.await.unwrap();
    assert!(b.is_ready().await && !b.may_contain(ABSENT).await);
}

async fn every_id_passes_and_others_at_the_configured_rate(World { a, b, .. }: World) {
    let (a, b) = (filter(&a.cache), filter(&b.cache));
    build(&a, 0..8000).await.unwrap();
    a.adding(8000..10_000, async {}).await.unwrap();
    assert_eq!(passing(&b, 0..10_000).await, 10_000);
    let others = passing(&b, 10_000..60_000).await;
    println!("{others} of 50,000 other ids pass");
    assert!((400..600).contains(&others));
}

async fn an_id_passes_before_its_write_runs(World { a, b, .. }: World) {
    let (a, b) = (filter(&a.cache), filter(&b.cache));
    build(&a, 0..100).await.unwrap();
    let write = async move { a.adding([ABSENT], b.may_contain("987654321")).await };
    assert!(tokio::spawn(write).await.unwrap().unwrap());
}

async fn an_id_added_during_a_rebuild_survives_it(World { a, b, .. }: World) {
    let (a, b) = (filter(&a.cache), filter(&b.cache));
    build(&a, 0..100).await.unwrap();
    let rebuild = a.rebuild(async |scan| {
        (1..100).for_each(|id| scan.add(id));
        b.adding([200], async {}).await?;
        assert!(b.may_contain(200).await && !b.may_contain(ABSENT).await);
        Ok::<_, Error>(())
    });
    rebuild.await.unwrap();
    assert!(b.may_contain(200).await);
    assert!(!b.may_contain(0).await, "a deleted id is forgotten");
}

async fn a_rebuild_waits_for_a_writer_that_then_dies(World { a, b, .. }: World) {
    let (a, b, table) = (filter(&a.cache), filter(&b.cache), Mutex::new(Vec::new()));
    let a = a.longest_write(Duration::from_secs(1));
    let (added, has_added) = oneshot::channel();
    let writer = b.adding([7], async {
        added.send(()).unwrap();
        age(100).await;
        table.lock().push(7);
        std::future::pending::<()>().await;
    });
    let rebuild = async {
        has_added.await.unwrap();
        let scanned = a.rebuild(async |scan| {
            table.lock().iter().for_each(|id| scan.add(id));
            Ok::<_, Error>(())
        });
        scanned.await.unwrap();
    };
    tokio::select! {
        biased;
        _ = writer => unreachable!(),
        () = rebuild => assert!(a.is_ready().await && a.may_contain(7).await),
    }
}

async fn a_write_that_outlasts_a_rebuild_adds_its_id_again(World { a, b, .. }: World) {
    let (a, b) = (filter(&a.cache), filter(&b.cache));
    b.adding([ABSENT], build(&a, 0..100))
        .await
        .unwrap()
        .unwrap();
    assert!(a.is_ready().await && a.may_contain(ABSENT).await);
}

async fn a_failed_scan_leaves_the_previous_filter(World { a, .. }: World) {
    let a = filter(&a.cache);
    build(&a, 0..100).await.unwrap();
    let failed = a.rebuild(async |_| anyhow::bail!("the database is down"));
    failed.await.unwrap_err();
    assert_eq!(passing(&a, 0..100).await, 100);
    assert!(!a.may_contain(ABSENT).await);
}

async fn rebuilds_at_the_same_time_both_succeed(World { a, b, .. }: World) {
    let (a, b) = (filter(&a.cache), filter(&b.cache));
    let outer = a.rebuild(async |scan| {
        (0..100).for_each(|id| scan.add(id));
        build(&b, 0..100).await
    });
    outer.await.unwrap();
    assert_eq!(passing(&a, 0..100).await, 100);
}

async fn a_build_with_another_capacity_shares_the_filter(World { a, b, .. }: World) {
    let (a, b) = (
        filter(&a.cache),
        b.cache.bloom_filter("rows", 500_000, 0.001),
    );
    let b = b.unwrap().longest_write(Duration::ZERO);
    let overtaken = a.rebuild(async |_| build(&b, 0..100).await).await;
    assert!(matches!(overtaken, Err(Error::RebuildInterrupted(_))));
    a.adding([200], async {}).await.unwrap();
    assert_eq!(passing(&a, 0..300).await, 101);
    assert_eq!(passing(&b, 0..300).await, 101);
}

#[test]
fn a_size_that_makes_no_sense_is_refused() {
    for (capacity, rate) in [
        (0, 0.01),
        (u64::MAX, 0.01),
        (9, 0.0),
        (9, 1.0),
        (9, f64::NAN),
    ] {
        let error = Cache::memory().bloom_filter("rows", capacity, rate);
        assert!(error.unwrap_err().to_string().contains("expected"));
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn without_redis_everything_passes_and_no_write_runs() {
    let redis = Redis::start();
    built(&redis.url()).await;
    let proxy = Proxy::start(redis.port());
    proxy.refuse();
    let cache = builder(&proxy.url()).timeout(Duration::from_millis(200));
    let filter = filter(&cache.connect_lazy().unwrap());
    assert!(filter.may_contain(ABSENT).await);
    let write = filter.adding([ABSENT], async { unreachable!() });
    assert!(matches!(write.await, Err::<(), _>(Error::Unreachable(_))));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_filter_from_an_old_snapshot_is_not_believed() {
    let mut redis = Redis::start();
    let filter = built(&redis.url()).await;
    let snapshot = redis.snapshot();
    filter.adding([ABSENT], async {}).await.unwrap();
    redis.restart_from(&snapshot);
    let after = self::filter(&builder(&redis.url()).connect().await.unwrap());
    assert!(after.may_contain(ABSENT).await && !after.is_ready().await);
    build(&after, 0..100).await.unwrap();
    eventually("it is back in use", || filter.is_ready()).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_filter_from_before_a_failover_is_not_believed() {
    let redis = Redis::start();
    let replica = redis.replica();
    let filter = built(&redis.url()).await;
    let has_it = || async { replica.query::<bool>(&["EXISTS", "test:{bloom:rows}:current"]) };
    eventually("the replica has the filter", has_it).await;
    replica.promote();
    filter.adding([ABSENT], async {}).await.unwrap();
    let after = self::filter(&builder(&replica.url()).connect().await.unwrap());
    assert!(after.may_contain(ABSENT).await);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_filter_that_redis_dropped_is_not_begun_again_by_an_add() {
    let redis = Redis::start();
    let filter = built(&redis.url()).await;
    let lost = filter.rebuild(async |_| {
        redis.command(&["DEL", "test:{bloom:rows}:current", "test:{bloom:rows}:next"]);
        filter.adding([200], async {}).await
    });
    assert!(matches!(lost.await, Err(Error::RebuildInterrupted(_))));
    assert!(filter.may_contain(1).await && !filter.is_ready().await);
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "*bloom*"]), [""; 0]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_full_redis_still_takes_adds() {
    let redis = Redis::start();
    let filter = built(&redis.url()).await;
    redis.command(&["CONFIG", "SET", "maxmemory", "1"]);
    filter.adding([200], async {}).await.unwrap();
    assert!(matches!(build(&filter, 0..1).await, Err(Error::Refused(_))));
    assert!(filter.may_contain(200).await && !filter.may_contain(ABSENT).await);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn in_a_cluster_a_filter_that_moves_passes_everything_until_it_is_rebuilt() {
    let cluster = Cluster::start();
    let filter = built(&cluster.url()).await;
    cluster.migrate(cluster.slot("{bloom:rows}"));
    filter.adding([200], async {}).await.unwrap();
    assert!(filter.may_contain(ABSENT).await);
    build(&filter, 0..201).await.unwrap();
    assert!(filter.may_contain(200).await && !filter.may_contain(ABSENT).await);
}
