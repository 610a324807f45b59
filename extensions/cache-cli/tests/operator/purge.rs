use std::time::Duration;

use cache_runtime::{Cache, Error};
use cache_tests::{Cluster, Redis};
use futures_util::future::join_all;

use crate::support::*;

async fn fill(cache: &Cache, count: u64) -> Vec<u64> {
    join_all((0..count).map(|id| detail(cache, id))).await
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_dry_run_counts_and_a_purge_deletes_what_matches_and_clears_memory() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    let read = async || {
        let tenant = plan(&cache, "acme").await;
        (fill(&cache, 20).await, in_memory(&cache, 1).await, tenant)
    };
    let before = read().await;
    redis.await_stores("shop");
    let dry = cachectl(&redis.url(), &["purge", "--match", "project:*", "-n"]);
    let parts = [
        "Would evict project:*",
        "Would delete 20 entries",
        ":detail:{",
    ];
    assert_says(&dry, &parts);
    assert_eq!(keys(&redis, "shop:1:*").len(), 21);
    assert_eq!(read().await, before);

    let one = cachectl(&redis.url(), &["purge", "--match", "project:1"]);
    assert_says(&one, &["Deleted 1 entry matching shop:1:project:1:*"]);
    let rest = cachectl(&redis.url(), &["purge", "--match", "project:*"]);
    assert_says(&rest, &["Deleted 19 entries"]);
    assert_eq!(keys(&redis, "shop:1:project*"), [""; 0]);
    let after = read().await;
    assert!(after.0.iter().all(|value| !before.0.contains(value)));
    assert!(after.1 != before.1 && after.2 == before.2);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_entry_that_a_purge_leaves_stays_in_its_clusters_lists() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    search(&cache, 1, "acme", "query").await;
    await_listed(&redis, "tenant:acme", 1).await;
    let text = cachectl(&redis.url(), &["purge", "--match", "tenant:*"]);
    assert_says(&text, &["Deleted 0 entries"]);
    assert_eq!(keys(&redis, "shop:set:1:tenant:*").len(), 1);

    cache.evict(Tenant("acme".into())).await.unwrap();
    let is_gone = || async { keys(&redis, "shop:1:*").is_empty() };
    cache_tests::eventually("its cluster's eviction deletes it", is_gone).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn no_pattern_reaches_another_namespace_or_anything_but_entries() {
    let redis = Redis::start();
    let (cache, other) = (
        service(&redis.url(), "shop").await,
        service(&redis.url(), "shop2").await,
    );
    fill(&other, 1).await;
    let filter = cache.bloom_filter("users", 100, 0.01).unwrap();
    let filter = filter.longest_write(Duration::ZERO);
    let rebuild = filter.rebuild(async |_| Ok::<_, Error>(()));
    rebuild.await.unwrap();
    for key in [
        "session:1",
        "shop",
        "shop:cart:1",
        "shop:{behind:views}:writes",
    ] {
        redis.command(&["SET", key, "x"]);
    }
    let has_set = || async { !keys(&redis, "shop2:set:*").is_empty() };
    cache_tests::eventually("its entry is listed", has_set).await;
    let spared = keys(&redis, "*");
    fill(&cache, 1).await;
    await_listed(&redis, "project:0", 1).await;
    for pattern in [
        "shop:control:*",
        "*control*",
        "*bloom*",
        "shop:{behind*",
        "shop2:*",
        "session:*",
        "[",
        "shop:*",
        "*",
    ] {
        cachectl(
            &redis.url(),
            &["purge", "--evict-all", "--force", "--match", pattern],
        );
    }
    assert_eq!(keys(&redis, "*"), spared);
    assert!(filter.is_ready().await);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_purge_from_rust_goes_in_bounded_steps_and_counts_in_the_metrics() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    fill(&cache, 2500).await;
    redis.await_stores("shop");
    redis.command(&["CONFIG", "RESETSTAT"]);
    let (admin, mut progress) = (cache.admin().unwrap(), Vec::new());
    assert!(admin.purge("*:detail").run().await.is_err());
    let purge = admin.purge("*:detail").may_evict_everything(true);
    let purge = purge.on_progress(|so_far| progress.push(so_far.entries));
    let purged = purge.run().await.unwrap();
    assert_eq!((purged.entries, purged.evicted.as_str()), (2500, "*"));
    assert!(progress.len() > 2 && progress.is_sorted(), "{progress:?}");
    let unlinks = redis.info("cmdstat_unlink").unwrap();
    let calls: u64 = unlinks.split(['=', ',']).nth(1).unwrap().parse().unwrap();
    assert!(calls >= 2500 / 256, "{unlinks}");
    let stats = cache.stats();
    assert_eq!((stats.scans, stats.scan_steps), (1, progress.len() as u64));
    assert_eq!(stats.keys_deleted, 2500);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn in_a_cluster_every_node_is_listed_examined_and_purged() {
    let mut cluster = Cluster::start();
    let url = cluster.url();
    let cache = service(&url, "shop").await;
    let before = fill(&cache, 100).await;
    (cluster.nodes.iter()).for_each(|node| node.await_stores("shop"));
    let entries = || cluster.nodes.each_ref().map(|n| keys(n, "shop:1:*").len());
    assert!(!entries().contains(&0));
    assert_eq!(cachectl(&url, &["ls", "project:*"]).lines().count(), 101);
    assert_says(&cachectl(&url, &["ls", "project:7"]), &["detail"]);
    assert_says(&cachectl(&url, &["hot", "--for", "1s"]), &["1 process"]);
    for command in ["status", "doctor"] {
        let text = cachectl(&url, &[command]);
        for node in &cluster.nodes {
            assert_says(&text, &[&format!(":{}", node.port())]);
        }
    }

    let text = cachectl(&url, &["purge", "--evict-all", "--match", "*"]);
    assert_says(&text, &["Evicted everything", "Deleted 100 entries"]);
    assert_eq!(entries(), [0; 3]);
    assert!(fill(&cache, 100).await.iter().all(|v| !before.contains(v)));

    // An eviction needs only the node with the control keys.
    let before = in_memory(&cache, 1).await;
    let other = (cluster.owner(cluster.slot("shop")) + 1) % 3;
    let control = cluster.nodes[(other + 2) % 3].url();
    cluster.nodes[other].stop();
    cachectl(&control, &["evict", "project:*"]);
    assert_ne!(in_memory(&cache, 1).await, before);
}
