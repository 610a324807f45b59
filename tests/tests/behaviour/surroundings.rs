//! Keys and TTLs that depend on when and where a call is made.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use cache_runtime::cacheable;
use tokio::time::sleep;

use crate::source::{Source, Tenant};
use crate::world::{World, warns_once};

tokio::task_local! {
    static TENANT: &'static str;
}

fn tenant() -> &'static str {
    TENANT.try_with(|name| *name).unwrap_or("public")
}

async fn a_background_reload_never_stores_under_another_tenants_key(_: World) {
    #[cacheable(cluster = none, ttl = "10s", refresh = "1%", key(tenant()))]
    async fn keyed_theme() -> String {
        tenant().into()
    }
    #[cacheable(batch(id in ids), cluster = Tenant(tenant()), ttl = "100ms", stale = "1h")]
    async fn batched_themes(ids: &[u8]) -> HashMap<u8, String> {
        ids.iter().map(|&id| (id, tenant().into())).collect()
    }
    let calls = async {
        for _ in 0..8 {
            assert_eq!(keyed_theme().await, "acme");
            assert_eq!(batched_themes(&[1, 2]).await[&2], "acme");
            sleep(Duration::from_millis(60)).await;
        }
    };
    TENANT.scope("acme", calls).await;
    for function in ["keyed_theme", "batched_themes"] {
        warns_once(function, "background reload was discarded").await;
    }
}

async fn a_slow_load_does_not_carry_an_entry_past_a_deadline_in_its_arguments(_: World) {
    #[cacheable(cluster = none, ttl = deadline - Instant::now(), early = false, skip(source, deadline))]
    async fn offer(source: &Source, deadline: Instant) -> u64 {
        sleep(Duration::from_millis(300)).await;
        source.read().await
    }
    let (source, deadline) = (
        Source::default(),
        Instant::now() + Duration::from_millis(600),
    );
    offer(&source, deadline).await;
    tokio::time::sleep_until(deadline.into()).await;
    let later = deadline + Duration::from_secs(3600);
    assert!(source.caches(|| offer(&source, later)).await);
}

mod lowered {
    use super::*;

    /// The TTLs are left out of the keys, as constants that a deploy changes are.
    async fn the_readers_ttl_bounds_an_entry_that_was_stored_with_a_longer_one(world: World) {
        #[cacheable(cluster = none, ttl = ttl, skip(source, ttl))]
        async fn by_constant(source: &Source, ttl: Duration) -> u64 {
            source.read().await
        }
        tokio::task_local! {
            static TTL: Duration;
        }
        #[cacheable(cluster = none, ttl = |_| TTL.get(), skip(source))]
        async fn by_closure(source: &Source) -> u64 {
            source.read().await
        }
        let source = Source::default();
        let read = async |ttl| {
            let build = world.builder().build_id("1").connect().await.unwrap();
            let calls = async { [by_constant(&source, ttl).await, by_closure(&source).await] };
            let answers = build.scope(TTL.scope(ttl, calls)).await;
            assert_eq!(build.stats().corrupt, 0);
            answers
        };
        read(Duration::from_secs(3600)).await;
        source.write();
        sleep(Duration::from_millis(200)).await;
        assert_eq!(read(Duration::from_secs(600)).await, [0, 0]);
        assert_eq!(read(Duration::from_millis(150)).await, [1, 1]);
    }

    tests!(shared: the_readers_ttl_bounds_an_entry_that_was_stored_with_a_longer_one);
}

tests!(everywhere:
    a_background_reload_never_stores_under_another_tenants_key,
    a_slow_load_does_not_carry_an_entry_past_a_deadline_in_its_arguments,
);
