//! Orders that arise only while a renewal is on its way, made by calling the view as Redis would.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::validity::{Position, Stamp, Update};
use crate::{Cache, Cluster, Targets, cacheable};

#[derive(Cluster)]
struct Row(u64);

#[cacheable(cluster = Row(1), ttl = "1h", skip(version))]
async fn inner(version: &AtomicU64) -> u64 {
    version.load(SeqCst)
}

#[cacheable(cluster = none, ttl = "1h", skip(version))]
async fn outer(version: &AtomicU64) -> u64 {
    inner(version).await
}

#[tokio::test]
async fn an_outer_entry_is_as_old_as_the_inner_one_that_it_was_built_from() {
    let (cache, version) = (Cache::memory(), AtomicU64::new(0));
    let view = &cache.0.view;
    let head = Stamp {
        position: Position(2),
        ..view.cursor()
    };
    assert_eq!(cache.scope(inner(&version)).await, 0);

    // Another process evicts the row at 1. Before that is heard of, this one evicts another at 2.
    version.store(1, SeqCst);
    assert!(view.apply_own(&Targets::of(&Row(2)).tags, head));
    assert_eq!(cache.scope(outer(&version)).await, 0);

    view.apply(&Update {
        head,
        from: Position(0),
        marks: vec![("row:1", Position(1)), ("row:2", Position(2))],
        held: Vec::new(),
        is_from_new_server: false,
    });
    assert_eq!(cache.scope(outer(&version)).await, 1);
}
