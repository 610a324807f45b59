//! An entry depends on whatever its body used.

use cache_runtime::{Cache, cacheable, depends_on, each};
use cache_tests::eventually;
use futures_util::future::{LocalBoxFuture, ready};

use crate::source::{Catalog, Project, Source};
use crate::world::{World, warns_once};

/// An entry with no cluster of its own. It reads `outer` whenever it loads.
#[cacheable(cluster = none, ttl = "1h", wait = "1m", skip(outer, body))]
async fn around(outer: &Source, name: &str, body: LocalBoxFuture<'_, u64>) -> u64 {
    outer.read().await;
    body.await
}

async fn an_inner_miss_or_hit_passes_its_clusters_up_every_level(world: World) {
    let (source, outer, peer) = (Source::default(), Source::default(), world.peer().await);
    let call = || {
        let middle = around(&outer, "middle", Box::pin(source.detail(1)));
        around(&outer, "top", Box::pin(middle))
    };
    for filler in [None, Some(&world.cache), Some(&peer)] {
        if let Some(filler) = filler {
            filler.scope(source.detail(1)).await;
        }
        assert!(outer.caches(call).await);
        source.rename(2).await;
        assert!(outer.is_hit(peer.scope(call())).await);
        source.rename(1).await;
    }
    assert_eq!(peer.scope(call()).await, 6);
}

async fn an_inner_call_that_waited_for_another_passes_its_clusters_up(_: World) {
    let (source, outer) = (Source::default(), Source::default());
    let call = || around(&outer, "", Box::pin(source.detail(1)));
    source.stall(1);
    let mut leader = Box::pin(source.detail(1));
    source.drive(&mut leader, 1).await;
    let mut waiter = Box::pin(call());
    outer.drive(&mut waiter, 1).await;
    source.resume();
    assert_eq!(tokio::join!(leader, waiter), (0, 0));
    assert!(outer.is_hit(call()).await);
    assert_eq!(source.rename(1).await, call().await);
}

async fn the_outer_entrys_clusters_do_not_reach_the_inner_one(world: World) {
    let source = Source::default();
    let body = async {
        depends_on(Catalog);
        source.detail(1).await
    };
    around(&source, "", Box::pin(body)).await;
    world.cache.evict(Catalog).await.unwrap();
    assert!(source.is_hit(source.detail(1)).await);
}

async fn an_outer_entry_expires_with_an_inner_one(_: World) {
    let (source, outer) = (Source::default(), Source::default());
    let call = || around(&outer, "", Box::pin(source.page(1, 0, 300)));
    call().await;
    source.write();
    eventually("it expires", async || call().await == 1).await;
}

async fn an_inner_error_or_none_passes_its_clusters_up(_: World) {
    #[cacheable(cluster = Project(id), ttl = "1h")]
    async fn find(id: u64) -> Result<Option<u64>, ()> {
        depends_on(Project(id + 10));
        if id == 1 { Err(()) } else { Ok(None) }
    }
    let outer = Source::default();
    let body = async || find(1).await.or(find(2).await).unwrap().unwrap_or(0);
    let call = || around(&outer, "", Box::pin(body()));
    for id in [1, 2, 11, 12] {
        assert!(outer.caches(call).await);
        outer.rename(id).await;
    }
    assert!(outer.caches(call).await);
}

async fn depending_on_a_kind_is_depending_on_each_of_its_clusters(world: World) {
    #[cacheable(cluster = Project::all(), ttl = "1h", skip(source))]
    async fn total(source: &Source) -> u64 {
        source.read().await
    }
    let source = Source::default();
    let body = async || {
        depends_on(Project::all());
        0
    };
    let both = async || {
        (
            total(&source).await,
            around(&source, "", Box::pin(body())).await,
        )
    };
    both().await;
    world.cache.evict(Catalog).await.unwrap();
    both().await;
    assert_eq!(source.reads(), 2);
    source.rename(77).await;
    both().await;
    world.cache.evict(Project::all()).await.unwrap();
    both().await;
    assert_eq!(source.reads(), 6);
}

async fn an_entry_can_depend_on_thousands_of_clusters(_: World) {
    let outer = Source::default();
    for count in [5, 1_000, 5_000] {
        let name = count.to_string();
        let body = async || {
            depends_on(each((0..count).map(Project)));
            0
        };
        let call = || around(&outer, &name, Box::pin(body()));
        assert!(outer.caches(call).await);
        outer.rename(count - 1).await;
        assert!(outer.caches(call).await);
    }
}

async fn depends_on_does_nothing_outside_a_cached_body(_: World) {
    let outer = Source::default();
    depends_on(Project(1));
    let call = || around(&outer, "", Box::pin(ready(0)));
    call().await;
    outer.rename(1).await;
    assert!(outer.is_hit(call()).await);
}

async fn an_entry_built_from_another_caches_never_outlives_it(_: World) {
    #[cacheable(cluster = none, ttl = "1h", skip(source, other))]
    async fn two_caches(source: &Source, other: &Cache) -> u64 {
        other.scope(source.detail(1)).await
    }
    let (source, other) = (Source::default(), Cache::memory());
    let call = || two_caches(&source, &other);
    for _ in 0..2 {
        call().await;
        assert_eq!(other.scope(source.rename(1)).await, call().await);
    }
    warns_once("two_caches", "another cache").await;
}

tests!(everywhere:
    an_inner_miss_or_hit_passes_its_clusters_up_every_level,
    an_inner_call_that_waited_for_another_passes_its_clusters_up,
    the_outer_entrys_clusters_do_not_reach_the_inner_one,
    an_outer_entry_expires_with_an_inner_one,
    an_inner_error_or_none_passes_its_clusters_up,
    depending_on_a_kind_is_depending_on_each_of_its_clusters,
    an_entry_can_depend_on_thousands_of_clusters,
    depends_on_does_nothing_outside_a_cached_body,
    an_entry_built_from_another_caches_never_outlives_it,
);
