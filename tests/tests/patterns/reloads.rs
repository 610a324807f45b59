//! What happens around an expiry: early reload, `refresh`, `stale` and `stale_if_error`.

use std::time::{Duration, Instant};

use cache_runtime::{Cache, cacheable};
use cache_tests::{Redis, eventually};

use crate::support::{Fault, Node, Row, World, age, everywhere};

impl Node {
    #[cacheable(cluster = Row(id), ttl = "3s", skip(self), cache = self.cache)]
    async fn early(&self, id: u64) -> Result<u64, Fault> {
        self.table.get(id).await
    }

    /// Due after 200 ms at most, and then good for a long time.
    #[cacheable(cluster = Row(id), ttl = "20s", refresh = "1%", skip(self), cache = self.cache)]
    async fn ahead(&self, id: u64) -> Result<u64, Fault> {
        self.table.get(id).await
    }

    #[cacheable(cluster = Row(id), ttl = "50ms", stale = "1h", skip(self), cache = self.cache)]
    async fn stale(&self, id: u64) -> Result<u64, Fault> {
        self.table.get(id).await
    }

    #[cacheable(cluster = Row(id), ttl = "30ms", stale = "30ms", skip(self), cache = self.cache)]
    async fn briefly_stale(&self, id: u64) -> Result<u64, Fault> {
        self.table.get(id).await
    }

    #[cacheable(cluster = Row(id), ttl = "50ms", stale_if_error = "1h", skip(self), cache = self.cache)]
    async fn or_older(&self, id: u64) -> Result<u64, Fault> {
        self.table.get(id).await
    }

    #[cacheable(cluster = none, ttl = "1h", skip(self), cache = self.cache)]
    async fn around_stale(&self, id: u64) -> Result<u64, Fault> {
        self.stale(id).await
    }
}

everywhere! {
    one_caller_reloads_early_and_gets_the_valid_value_if_that_fails,
    refresh_reloads_a_key_that_is_read_once_and_in_the_background,
    stale_serves_the_expired_value_during_one_reload,
    stale_never_serves_an_evicted_value,
    a_reload_that_raced_an_eviction_is_not_served,
    stale_ends_with_its_window,
    a_failed_reload_keeps_the_value_and_backs_off,
    an_entry_built_from_an_expired_one_is_not_kept,
    stale_if_error_serves_an_expired_value_but_not_an_evicted_one,
}

async fn one_caller_reloads_early_and_gets_the_valid_value_if_that_fails(world: World) {
    let World { a, table, .. } = world;
    table.set_delay(Duration::from_millis(400));
    a.early(1).await.unwrap();
    table.set_delay(Duration::ZERO);
    table.set_down(true);
    while table.count() == 1 {
        assert_eq!(a.early(1).await, Ok(0));
        age(1).await;
    }
    table.set_down(false);
    table.set(1, 5);
    eventually("it is reloaded", || async { a.early(1).await == Ok(5) }).await;
}

async fn refresh_reloads_a_key_that_is_read_once_and_in_the_background(world: World) {
    let World { a, b, table } = world;
    for id in [1, 2] {
        a.ahead(id).await.unwrap();
    }
    table.set(1, 5);
    age(250).await;
    assert_eq!(table.count(), 2, "nothing is reloaded unless it is read");
    let stall = table.stall().await;
    for node in [&a, &b].repeat(15) {
        assert_eq!(node.ahead(1).await, Ok(0));
        age(10).await;
    }
    table.has_had(3).await;
    assert_eq!(table.queries(), [[1], [2], [1]]);
    drop(stall);
    for node in [&a, &b] {
        eventually("it is reloaded", || async { node.ahead(1).await == Ok(5) }).await;
    }
}

async fn stale_serves_the_expired_value_during_one_reload(World { a, b, table }: World) {
    a.stale(1).await.unwrap();
    table.set(1, 5);
    age(60).await;
    let stall = table.stall().await;
    for node in [&a, &b].repeat(15) {
        assert_eq!(node.stale(1).await, Ok(0));
        age(10).await;
    }
    table.has_had(2).await;
    assert_eq!(table.count(), 2);
    assert!(a.cache.stats().expired_served > 0);
    drop(stall);
    eventually("it is reloaded", || async { b.stale(1).await == Ok(5) }).await;
}

async fn stale_never_serves_an_evicted_value(World { a, b, table }: World) {
    a.stale(1).await.unwrap();
    age(60).await;
    table.set(1, 5);
    b.cache.evict(Row(1)).await.unwrap();
    assert_eq!(a.stale(1).await, Ok(5));
}

async fn a_reload_that_raced_an_eviction_is_not_served(World { a, b, table }: World) {
    a.stale(1).await.unwrap();
    age(60).await;
    let stall = table.stall().await;
    a.stale(1).await.unwrap();
    table.has_had(2).await;
    table.set(1, 5);
    b.cache.evict(Row(1)).await.unwrap();
    let release = async {
        age(20).await;
        drop(stall);
    };
    assert_eq!(
        tokio::join!(a.stale(1), b.stale(1), release),
        (Ok(5), Ok(5), ())
    );
}

async fn stale_ends_with_its_window(World { a, table, .. }: World) {
    a.briefly_stale(1).await.unwrap();
    table.set(1, 5);
    age(70).await;
    assert_eq!(a.briefly_stale(1).await, Ok(5));
}

async fn a_failed_reload_keeps_the_value_and_backs_off(World { a, b, table }: World) {
    a.stale(1).await.unwrap();
    age(60).await;
    table.set_down(true);
    let start = Instant::now();
    for node in [&a, &b].repeat(100) {
        assert_eq!(node.stale(1).await, Ok(0));
        age(3).await;
    }
    let (reloads, most) = (table.count() - 1, start.elapsed().as_millis() / 250 + 2);
    assert!((1..=most as usize).contains(&reloads), "{reloads} reloads");
    table.set(1, 5);
    table.set_down(false);
    eventually("it is reloaded", || async { a.stale(1).await == Ok(5) }).await;
}

async fn an_entry_built_from_an_expired_one_is_not_kept(World { a, table, .. }: World) {
    a.stale(1).await.unwrap();
    table.set(1, 5);
    age(60).await;
    assert_eq!(a.around_stale(1).await, Ok(0));
    let is_new = || async { a.around_stale(1).await == Ok(5) };
    eventually("the outer entry has the new value", is_new).await;
}

async fn stale_if_error_serves_an_expired_value_but_not_an_evicted_one(world: World) {
    let World { a, b, table } = world;
    a.or_older(1).await.unwrap();
    table.set(1, 5);
    age(60).await;
    assert_eq!(a.or_older(1).await, Ok(5), "the source comes first");
    age(60).await;
    table.set_down(true);
    assert_eq!([a.or_older(1).await, b.or_older(1).await], [Ok(5), Ok(5)]);
    b.cache.evict(Row(1)).await.unwrap();
    assert_eq!(a.or_older(1).await, Err(Fault::Down));
}

#[tokio::test]
async fn background_reloads_are_bounded() {
    let World { a, table, .. } = World::in_memory();
    for id in 0..200 {
        a.stale(id).await.unwrap();
    }
    age(60).await;
    let _stall = table.stall().await;
    for id in 0..200 {
        assert_eq!(a.stale(id).await, Ok(0));
    }
    table.has_had(200 + 64).await;
    age(20).await;
    assert_eq!(table.count(), 200 + 64);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn ten_thousand_keys_filled_together_do_not_expire_together() {
    #[cacheable(batch(id in ids), cluster = none, ttl = "1000s", skip(cache), cache = cache)]
    async fn fill(cache: &Cache, ids: Vec<u64>) -> std::collections::HashMap<u64, u64> {
        ids.into_iter().map(|id| (id, id)).collect()
    }

    let redis = Redis::start();
    let World { a, .. } = World::on(&redis).await;
    fill(&a.cache, (0..10_000).collect()).await;
    let script = "local t = {} for i, key in ipairs(redis.call('KEYS', '*:fill:*')) do \
                  t[i] = redis.call('TTL', key) end return t";
    let ttls: Vec<usize> = redis.query(&["EVAL", script, "0"]);
    assert_eq!(ttls.len(), 10_000);
    let mut per_second = [0; 1001];
    ttls.iter().for_each(|&ttl| per_second[ttl] += 1);
    assert!(per_second.iter().all(|&count| count < 200));
}
