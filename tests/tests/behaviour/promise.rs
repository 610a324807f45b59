//! No call that starts after an eviction has returned sees the old value.

use std::pin::pin;

use cache_runtime::{cacheable, depends_on, evicts};

use crate::source::{Catalog, HOUR, Project, Source};
use crate::world::{World, wait_behind};

async fn evicting_one_project_leaves_the_others_cached(_: World) {
    let source = Source::default();
    assert_eq!(source.evicted_by(source.rename(4)).await, [4]);
}

async fn an_update_ends_the_detail_the_list_and_the_statistics(world: World) {
    #[evicts(Project(id), Catalog)]
    async fn update(source: &Source, id: u64) {
        source.write();
    }
    let source = Source::default();
    let pages = async || {
        let statistics = source.page(1, 0, HOUR).await;
        [source.detail(1).await, source.list().await, statistics]
    };
    assert!(source.caches(pages).await);
    update(&source, 1).await;
    assert_eq!(pages().await, [1; 3]);
    world.peer().await.scope(update(&source, 1)).await;
    world.becomes_empty().await;
    assert_eq!(pages().await, [2; 3]);
}

async fn every_reader_sees_each_of_a_series_of_writes(world: World) {
    let (source, caches) = (Source::default(), [world.peer().await, world.cache]);
    for round in 0..40 {
        let written = caches[round / 2 % 2].scope(source.rename(1)).await;
        for cache in [&caches[round % 2], &caches[1 - round % 2]] {
            assert_eq!(cache.scope(source.detail(1)).await, written);
        }
    }
    assert_eq!(source.reads(), 40);
}

async fn a_load_that_raced_a_write_is_not_served(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    for (id, writer) in [(0, &world.cache), (1, &peer)] {
        source.stall(1);
        let mut load = pin!(source.detail(id));
        source.drive(&mut load, source.reads() + 1).await;
        let written = writer.scope(source.rename(id)).await;
        source.resume();
        assert_eq!(load.await, written - 1);
        assert_eq!(source.detail(id).await, written);
        assert_eq!(peer.scope(source.detail(id)).await, written);
    }
}

async fn a_call_after_a_write_does_not_join_a_load_from_before_it(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    source.stall(1);
    let mut first = pin!(source.detail(1));
    source.drive(&mut first, 1).await;
    peer.scope(source.rename(1)).await;
    let mut later = pin!(async { tokio::join!(source.detail(1), peer.scope(source.detail(1))) });
    wait_behind(&mut first, &mut later).await;
    source.resume();
    assert_eq!(tokio::join!(first, later), (0, (1, 1)));
    // The first load leaves no entry, so each process may then load for itself.
    assert!(source.reads() <= 3);
}

async fn a_write_counts_even_if_the_load_names_its_cluster_only_afterwards(_: World) {
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn owner(source: &Source) -> u64 {
        let revision = source.read().await;
        depends_on(Project(1));
        revision
    }
    let source = Source::default();
    source.stall(1);
    let mut load = pin!(owner(&source));
    source.drive(&mut load, 1).await;
    source.rename(1).await;
    source.resume();
    assert_eq!(load.await, 0);
    assert_eq!(owner(&source).await, 1);
}

async fn an_outer_load_does_not_keep_an_inner_hit_that_was_evicted_meanwhile(_: World) {
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn outer(source: &Source) -> u64 {
        let inner = source.detail(1).await;
        source.read().await;
        inner
    }
    let source = Source::default();
    source.detail(1).await;
    source.stall(1);
    let mut load = pin!(outer(&source));
    source.drive(&mut load, 2).await;
    source.rename(1).await;
    source.resume();
    assert_eq!(load.await, 0);
    assert_eq!(outer(&source).await, 1);
}

async fn an_eviction_is_not_forgotten_when_its_mark_is_trimmed(world: World) {
    let cache = world.builder().max_marks(4).connect().await.unwrap();
    let source = Source::default();
    let test = async {
        source.stall(1);
        let mut load = pin!(source.detail(0));
        source.drive(&mut load, 1).await;
        for id in 0..20 {
            source.rename(id).await;
        }
        source.resume();
        assert_eq!(load.await, 0);
        assert_eq!(source.detail(0).await, 20);
    };
    cache.scope(test).await;
}

tests!(everywhere:
    evicting_one_project_leaves_the_others_cached,
    an_update_ends_the_detail_the_list_and_the_statistics,
    every_reader_sees_each_of_a_series_of_writes,
    a_load_that_raced_a_write_is_not_served,
    a_call_after_a_write_does_not_join_a_load_from_before_it,
    a_write_counts_even_if_the_load_names_its_cluster_only_afterwards,
    an_outer_load_does_not_keep_an_inner_hit_that_was_evicted_meanwhile,
    an_eviction_is_not_forgotten_when_its_mark_is_trimmed,
);
