//! `when`, `batch` over rows, and `was_hit`.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{cacheable, was_hit};

use crate::{Project, run};

#[tokio::test]
async fn a_call_that_when_rules_out_neither_reads_nor_fills_the_cache() {
    #[cacheable(cluster = none, ttl = "1h", when = !is_fresh, skip(is_fresh))]
    async fn one(is_fresh: bool) -> u64 {
        run()
    }
    #[cacheable(cluster = none, ttl = "1h")]
    async fn outer() -> u64 {
        one(true).await
    }
    #[cacheable(cluster = none, ttl = "1h", batch(id in ids), when = *id > 1)]
    async fn many(ids: &[u64]) -> HashMap<u64, u64> {
        let run = run();
        ids.iter().map(|&id| (id, run)).collect()
    }

    let _cache = TestCache::new().enter();
    for (is_fresh, expected) in [(true, 1), (false, 2), (true, 3), (false, 2)] {
        assert_eq!(one(is_fresh).await, expected);
    }
    assert_eq!([outer().await, outer().await], [4, 5]);
    assert_eq!(many(&[1, 2]).await, [(1, 6), (2, 6)].into());
    assert_eq!(many(&[1, 2]).await, [(1, 7), (2, 6)].into());
}

#[derive(Clone, Debug, PartialEq)]
struct Task {
    project: u64,
    run: u64,
}

/// Project `n` has `n` tasks, and the query returns the last project's first.
fn query(ids: &[u64]) -> Vec<Task> {
    let run = run();
    let tasks = |&project: &u64| vec![Task { project, run }; project as usize];
    ids.iter().rev().flat_map(tasks).collect()
}

fn summary(tasks: &[Task]) -> Vec<(u64, u64)> {
    tasks.iter().map(|task| (task.project, task.run)).collect()
}

#[tokio::test]
async fn a_batch_of_rows_loads_only_the_missing_ids_and_keeps_their_order() {
    #[cacheable(cluster = Project(*id), ttl = "1h", batch(id in ids, by = |task| task.project))]
    async fn tasks(ids: Vec<u64>) -> io::Result<Vec<Task>> {
        if ids.contains(&9) {
            return Err(io::Error::other("the query failed"));
        }
        Ok(query(&ids))
    }

    let cache = TestCache::new().enter();
    let tasks_of = async |ids: &[u64]| summary(&tasks(ids.into()).await.unwrap());
    assert_eq!(tasks_of(&[2, 0]).await, [(2, 1), (2, 1)]);
    assert_eq!(tasks_of(&[1, 2, 1]).await, [(1, 2), (2, 1), (2, 1)]);
    assert!(tasks(vec![1, 9]).await.is_err());
    cache.evict(Project(2)).await.unwrap();
    assert_eq!(tasks_of(&[2, 1]).await, [(2, 3), (2, 3), (1, 2)]);
}

#[test]
fn a_synchronous_function_can_be_a_batch() {
    #[cacheable(cluster = none, ttl = "1h", batch(id in ids, by = |task| task.project))]
    fn tasks(ids: &[u64]) -> Vec<Task> {
        query(ids)
    }

    let _cache = TestCache::new().enter();
    assert_eq!(summary(&tasks(&[1])), [(1, 1)]);
    assert_eq!(summary(&tasks(&[1, 2])), [(1, 1), (2, 2), (2, 2)]);
}

#[tokio::test]
async fn was_hit_is_false_only_if_the_caller_waited_for_a_body() {
    #[cacheable(cluster = none, ttl = "1m", stale = "1h")]
    async fn read() -> u64 {
        run()
    }

    let cache = TestCache::new().enter();
    assert_eq!(was_hit(was_hit(read())).await, ((1, false), false));
    assert_eq!(was_hit(read()).await, (1, true));
    cache.advance(Duration::from_secs(120));
    let while_it_reloads = async {
        let stale = read().await;
        tokio::task::yield_now().await;
        stale
    };
    assert_eq!(was_hit(while_it_reloads).await, (1, true));
    assert_eq!(was_hit(read()).await, (2, true));
}
