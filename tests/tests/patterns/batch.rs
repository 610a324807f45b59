//! `batch(id in ids)`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use cache_runtime::{Cache, bypass, cacheable, depends_on};
use cache_tests::{Cluster, Proxy, Redis, eventually};
use futures_util::future::join_all;

use crate::support::{Fault, Node, Owner, ROWS, Row, World, age, builder, everywhere};

type Rows = Result<HashMap<u64, u64>, Fault>;

impl Node {
    #[cacheable(batch(id in ids), cluster = Row(*id), ttl = "1h", wait = "1m", skip(self), cache = self.cache)]
    async fn rows(&self, ids: Vec<u64>) -> Rows {
        self.table.select(&ids).await
    }

    #[cacheable(batch(id in ids), cluster = Row(*id), ttl = "1h", none_ttl = "1h", skip(self), cache = self.cache)]
    async fn owned_rows(&self, owner: u64, ids: &[u64]) -> Rows {
        depends_on(Owner(owner));
        self.table.select(ids).await
    }

    #[cacheable(batch(id in ids), cluster = none, ttl = "1h", skip(self), cache = self.cache)]
    async fn rows_of_owners(&self, ids: &[u64]) -> Rows {
        ids.iter().for_each(|&id| depends_on(Owner(id)));
        self.table.select(ids).await
    }

    #[cacheable(batch(id in ids), cluster = Row(*id), ttl = "50ms", stale_if_error = "1h", skip(self), cache = self.cache)]
    async fn rows_or_older(&self, ids: &[u64]) -> Rows {
        self.table.select(ids).await
    }

    #[cacheable(batch(id in ids), cluster = Row(*id), ttl = "50ms", stale = "1h", skip(self), cache = self.cache)]
    async fn stale_rows(&self, ids: &[u64]) -> Rows {
        self.table.select(ids).await
    }

    #[cacheable(batch(id in ids), cluster = Row(*id), ttl = "1h", wait = "50ms", overload = fail, skip(self), cache = self.cache)]
    async fn impatient_rows(&self, ids: &[u64]) -> Rows {
        self.table.select(ids).await
    }

    #[cacheable(cluster = none, ttl = "1h", skip(self), cache = self.cache)]
    async fn sum(&self, ids: Vec<u64>) -> Result<u64, Fault> {
        Ok(self.rows(ids).await?.values().sum())
    }
}

fn rows<const N: usize>(pairs: [(u64, u64); N]) -> Rows {
    Ok(pairs.into())
}

everywhere! {
    the_body_gets_each_missing_id_once_and_in_order,
    evicting_one_id_reloads_only_that_id,
    an_absent_id_is_cached_only_with_none_ttl,
    what_the_body_depends_on_evicts_every_id_that_it_loaded,
    a_dependency_for_each_of_many_ids_still_evicts,
    a_batch_passes_its_clusters_to_the_entry_around_it,
    a_load_that_raced_an_eviction_is_not_served,
    a_batch_waits_for_ids_that_another_is_loading,
    a_cancelled_batch_leaves_its_ids_to_the_next,
    batches_that_overlap_in_any_order_all_finish,
    a_failure_is_returned_and_stores_nothing,
    older_values_answer_a_failure_only_if_every_id_has_one,
    stale_ids_are_served_and_reloaded_by_one_body,
    an_overloaded_batch_can_fail,
    a_bypassed_batch_neither_reads_nor_fills,
}

async fn the_body_gets_each_missing_id_once_and_in_order(World { a, b, table }: World) {
    table.set(3, 30);
    assert_eq!(a.rows(vec![]).await, rows([]));
    assert_eq!(a.rows(vec![3, 1, 3]).await, rows([(1, 0), (3, 30)]));
    let all = rows([(1, 0), (2, 0), (3, 30), (4, 0)]);
    assert_eq!(b.rows(vec![4, 3, 2, 1]).await, all);
    assert_eq!(a.rows(vec![1, 2, 3, 4]).await, all);
    assert_eq!(table.queries(), [[3, 1], [4, 2]]);
}

async fn evicting_one_id_reloads_only_that_id(World { a, b, table }: World) {
    a.rows(vec![1, 2]).await.unwrap();
    table.set(1, 10);
    b.cache.evict(Row(1)).await.unwrap();
    assert_eq!(a.rows(vec![1, 2]).await, rows([(1, 10), (2, 0)]));
    assert_eq!(table.queries(), [vec![1, 2], vec![1]]);
}

async fn an_absent_id_is_cached_only_with_none_ttl(World { a, b, table }: World) {
    for node in [&a, &b] {
        assert_eq!(node.rows(vec![1, ROWS]).await, rows([(1, 0)]));
    }
    assert_eq!(table.queries(), [vec![1, ROWS], vec![ROWS]]);
    for node in [&a, &b] {
        assert_eq!(node.owned_rows(7, &[ROWS]).await, rows([]));
    }
    assert_eq!(table.count(), 3);
    table.set(ROWS, 5);
    a.cache.evict(Row(ROWS)).await.unwrap();
    assert_eq!(b.owned_rows(7, &[ROWS]).await, rows([(ROWS, 5)]));
}

async fn what_the_body_depends_on_evicts_every_id_that_it_loaded(World { a, b, table }: World) {
    for owner in [7, 8] {
        a.owned_rows(owner, &[1, 2]).await.unwrap();
    }
    table.set(2, 20);
    b.cache.evict(Owner(7)).await.unwrap();
    assert_eq!(a.owned_rows(7, &[1, 2]).await, rows([(1, 0), (2, 20)]));
    assert_eq!(a.owned_rows(8, &[1, 2]).await, rows([(1, 0), (2, 0)]));
    assert_eq!(table.queries(), [[1, 2]; 3]);
}

async fn a_dependency_for_each_of_many_ids_still_evicts(World { a, b, table }: World) {
    let ids: Vec<_> = (0..1000).collect();
    a.rows_of_owners(&ids).await.unwrap();
    assert!(a.cache.stats().bytes < 1000 * 1000, "tags were copied");
    b.rows_of_owners(&ids).await.unwrap();
    assert_eq!(table.count(), 1);
    table.set(500, 1);
    b.cache.evict(Owner(500)).await.unwrap();
    assert_eq!(a.rows_of_owners(&[500]).await, rows([(500, 1)]));
}

async fn a_batch_passes_its_clusters_to_the_entry_around_it(World { a, b, table }: World) {
    a.rows(vec![1]).await.unwrap();
    assert_eq!(a.sum(vec![1, 2]).await, Ok(0));
    for (id, sum) in [(1, 5), (2, 10)] {
        table.set(id, 5);
        b.cache.evict(Row(id)).await.unwrap();
        assert_eq!(a.sum(vec![1, 2]).await, Ok(sum));
    }
}

async fn a_load_that_raced_an_eviction_is_not_served(World { a, b, table }: World) {
    let stall = table.stall().await;
    let early = tokio::spawn({
        let a = a.clone();
        async move { a.rows(vec![1, 2]).await }
    });
    table.has_had(1).await;
    table.set(2, 20);
    b.cache.evict(Row(2)).await.unwrap();
    let release = async {
        age(20).await;
        drop(stall);
    };
    let (here, there, ()) = tokio::join!(a.rows(vec![1, 2]), b.rows(vec![1, 2]), release);
    assert_eq!(early.await.unwrap(), rows([(1, 0), (2, 0)]));
    assert_eq!([here, there], [(); 2].map(|()| rows([(1, 0), (2, 20)])));
}

async fn a_batch_waits_for_ids_that_another_is_loading(World { a, b, table }: World) {
    let stall = table.stall().await;
    let first = tokio::spawn(async move { a.rows(vec![1, 2]).await });
    table.has_had(1).await;
    let second = tokio::spawn(async move { b.rows(vec![3, 2]).await });
    age(100).await;
    drop(stall);
    assert_eq!(first.await.unwrap(), rows([(1, 0), (2, 0)]));
    assert_eq!(second.await.unwrap(), rows([(2, 0), (3, 0)]));
    assert_eq!(table.queries(), [vec![1, 2], vec![3]]);
}

async fn a_cancelled_batch_leaves_its_ids_to_the_next(World { a, b, table }: World) {
    let stall = table.stall().await;
    let first = tokio::spawn(async move { a.rows(vec![1, 2]).await });
    table.has_had(1).await;
    let second = tokio::spawn(async move { b.rows(vec![2, 1]).await });
    age(20).await;
    first.abort();
    table.has_had(2).await;
    drop(stall);
    assert_eq!(second.await.unwrap(), rows([(1, 0), (2, 0)]));
}

async fn batches_that_overlap_in_any_order_all_finish(World { a, b, table }: World) {
    table.set_delay(Duration::from_millis(5));
    let mut random = fastrand::Rng::with_seed(5);
    let batches = (0..16).map(|index| {
        let node = [&a, &b][index % 2].clone();
        let mut ids = random.choose_multiple(0..60u64, 20);
        random.shuffle(&mut ids);
        tokio::spawn(async move { node.rows(ids).await.unwrap().len() })
    });
    // `wait` is a minute, so a deadlock would not be broken in time.
    let all = tokio::time::timeout(Duration::from_secs(30), join_all(batches));
    for count in all.await.unwrap() {
        assert_eq!(count.unwrap(), 20);
    }
    let loaded = table.queries().concat().len();
    assert!(
        loaded < 320,
        "{loaded} of the 320 ids asked for were loaded"
    );
}

async fn a_failure_is_returned_and_stores_nothing(World { a, table, .. }: World) {
    a.rows(vec![1]).await.unwrap();
    table.set_down(true);
    assert_eq!(a.owned_rows(7, &[2]).await, Err(Fault::Down));
    assert_eq!(a.rows(vec![1, 2]).await, Err(Fault::Down));
    table.set_down(false);
    assert_eq!(a.owned_rows(7, &[2]).await, rows([(2, 0)]));
}

async fn older_values_answer_a_failure_only_if_every_id_has_one(World { a, b, table }: World) {
    a.rows_or_older(&[1, 2]).await.unwrap();
    age(60).await;
    table.set_down(true);
    assert_eq!(b.rows_or_older(&[1, 2]).await, rows([(1, 0), (2, 0)]));
    assert_eq!(table.count(), 2);
    assert_eq!(b.rows_or_older(&[1, 3]).await, Err(Fault::Down));
    a.cache.evict(Row(2)).await.unwrap();
    assert_eq!(b.rows_or_older(&[1, 2]).await, Err(Fault::Down));
}

async fn stale_ids_are_served_and_reloaded_by_one_body(World { a, table, .. }: World) {
    a.stale_rows(&[1, 2]).await.unwrap();
    table.set(1, 10);
    age(60).await;
    let stall = table.stall().await;
    assert_eq!(a.stale_rows(&[1, 2]).await, rows([(1, 0), (2, 0)]));
    table.has_had(2).await;
    assert_eq!(table.queries(), [[1, 2]; 2]);
    drop(stall);
    let is_new = || async { a.stale_rows(&[1]).await == rows([(1, 10)]) };
    eventually("the reload is served", is_new).await;
}

async fn an_overloaded_batch_can_fail(World { a, b, table }: World) {
    let _stall = table.stall().await;
    let first = tokio::spawn(async move { a.impatient_rows(&[1]).await });
    table.has_had(1).await;
    assert_eq!(b.impatient_rows(&[1, 2]).await, Err(Fault::Refused));
    assert_eq!(table.count(), 1);
    first.abort();
}

async fn a_bypassed_batch_neither_reads_nor_fills(World { a, table, .. }: World) {
    a.rows(vec![1]).await.unwrap();
    table.set(1, 10);
    assert_eq!(bypass(a.rows(vec![1, 2])).await, rows([(1, 10), (2, 0)]));
    assert_eq!(a.rows(vec![1, 2]).await, rows([(1, 0), (2, 0)]));
    assert_eq!(table.queries(), [vec![1], vec![1, 2], vec![2]]);
}

#[tokio::test]
async fn ids_can_be_strings_in_a_set_and_the_output_a_plain_map() {
    #[cacheable(batch(word in words), cluster = none, ttl = |length| Duration::from_secs(*length as u64), skip(seen))]
    async fn lengths(words: &BTreeSet<String>, seen: &mut usize) -> BTreeMap<String, usize> {
        *seen += words.len();
        words.iter().map(|w| (w.clone(), w.len())).collect()
    }

    let (words, mut seen) = (["seventy".into(), "eighty-eight".into()].into(), 0);
    let twice = async {
        let first = lengths(&words, &mut seen).await;
        assert_eq!(lengths(&words, &mut seen).await, first);
        assert_eq!(first["seventy"], 7);
    };
    Cache::memory().scope(twice).await;
    assert_eq!(seen, 2);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_hundred_thousand_ids_go_in_bounded_commands() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let connect = async |url: String| {
        let builder = builder(&url).local_capacity(0);
        builder.connect().await.unwrap()
    };
    let World { a, b, table } = World::of(connect(redis.url()).await, connect(proxy.url()).await);
    let ids: Vec<_> = (0..100_000).collect();
    assert_eq!(a.rows(ids.clone()).await.unwrap().len(), ids.len());
    assert_eq!(b.rows(ids.clone()).await.unwrap().len(), ids.len());
    assert_eq!(table.count(), 1);
    let reads = proxy.requests_of("MGET");
    assert!((100..20_000).contains(&reads), "{reads} reads");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_redis_that_hangs_costs_a_large_batch_one_deadline() {
    let redis = Redis::start();
    let deadline = Duration::from_secs(1);
    let cache = builder(&redis.url())
        .timeout(deadline)
        .connect_lazy()
        .unwrap();
    let World { a, .. } = World::of(cache.clone(), cache);
    a.rows(vec![0]).await.unwrap();
    redis.pause();
    let start = Instant::now();
    assert_eq!(a.rows((0..12_000).collect()).await.unwrap().len(), 12_000);
    assert!(start.elapsed() < deadline * 10);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_batch_spans_the_nodes_of_a_cluster() {
    let cluster = Cluster::start();
    let connect = async || builder(&cluster.url()).connect().await.unwrap();
    let World { a, b, table } = World::of(connect().await, connect().await);
    a.rows((0..300).collect()).await.unwrap();
    a.cache.evict(Row(7)).await.unwrap();
    assert_eq!(b.rows((0..301).collect()).await.unwrap().len(), 301);
    assert_eq!(table.queries()[1..], [[7, 300]]);
}
