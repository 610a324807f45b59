//! Redis Cluster, while slots move and nodes fail.

use std::time::Duration;

use cache_tests::{Cluster, Proxy, Redis, eventually};

use crate::permissions::{assert_nothing_was_denied, documented_rules};
use crate::service::{
    DEADLINE, RECOVERY, Row, Service, builder, control_key, exercise, refusal, timed,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn entries_in_two_clusters_stay_right_while_their_slots_move() {
    let cluster = Cluster::start();
    let add_user = |rules: &str| {
        let nodes = cluster.nodes.each_ref();
        let [url, ..] = nodes.map(|node| node.add_user("shop", "secret", rules));
        url
    };
    add_user(&documented_rules("On every server"));
    for (rule, name) in [("-cluster|slots", "cluster"), ("-asking", "asking")] {
        let url = add_user(&format!("{} {rule}", documented_rules("In a cluster")));
        let error = refusal(&url).await;
        assert!(error.to_lowercase().contains(name), "{error}");
    }
    let url = add_user(&documented_rules("In a cluster"));
    for node in &cluster.nodes {
        node.command(&["ACL", "LOG", "RESET"]);
    }
    let hanging = Proxy::start(cluster.nodes[0].port());
    hanging.stall();
    exercise(&url.replace('@', &format!("@127.0.0.1:{},", hanging.port()))).await;

    let writer = Service::connect(builder(&url)).await;
    let reader = writer.peer(builder(&url)).await;
    reader.warm(1).await;
    (cluster.nodes.iter()).for_each(|node| node.await_stores("shop"));
    let find = |node: &Redis| node.query::<Vec<String>>(&["KEYS", "shop:1:row:1:*"]);
    let entry = cluster.nodes.iter().flat_map(find).next().unwrap();
    let keys = [&entry, "shop:set:1:table", &control_key("state")];
    let slots = keys.map(|key| cluster.slot(key));
    let resharding = tokio::task::spawn_blocking(move || {
        for slot in slots {
            cluster.migrate_with(slot, || std::thread::sleep(Duration::from_millis(300)));
        }
        cluster
    });
    while !resharding.is_finished() {
        let version = writer.write(1).await;
        assert_eq!(reader.read(1).await, version);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let cluster = resharding.await.unwrap();
    reader.share_with(&writer).await;
    assert_eq!(writer.cache.stats().failed_evictions, 0);
    let has_said = |code| cluster.nodes.iter().any(|node| node.info(code).is_some());
    assert!(has_said("errorstat_TRYAGAIN") || has_said("errorstat_ASK"));
    assert!(!has_said("errorstat_CROSSSLOT"));
    cluster.nodes.iter().for_each(assert_nothing_was_denied);
}

/// Leases and evictions need only the node with the control keys.
async fn assert_memory_works(writer: &Service, reader: &Service) {
    reader.warm(1).await;
    let version = writer.change();
    let evict = || async { writer.cache.evict(Row(1)).await.is_ok() };
    eventually("an eviction is through", evict).await;
    assert_eq!(reader.read(1).await, version);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn calls_stop_paying_for_a_node_that_hangs_or_is_down() {
    let mut cluster = Cluster::start();
    let control = cluster.owner(cluster.slot(&control_key("state")));
    let other = (control + 1) % 3;
    // The only node in the URL is the one that fails.
    let builder = builder(&cluster.nodes[other].url()).timeout(DEADLINE);
    let writer = Service::connect(builder.clone()).await;
    let reader = writer.peer(builder.clone()).await;
    for node in [other, control] {
        reader.share_with(&writer).await;
        cluster.nodes[node].pause();
        reader.until_calls_stop_paying().await;
        if node == other {
            // Connecting now takes longer than a call's deadline.
            let cache = builder.clone().redis(cluster.url()).connect_lazy().unwrap();
            let late = Service {
                cache,
                ..writer.clone()
            };
            assert_memory_works(&late, &reader).await;
            assert_memory_works(&writer, &late).await;
            late.cache.shutdown().await.unwrap();
        }
        cluster.nodes[node].resume();
        let is_ok = |node: &Redis| node.query::<String>(&["CLUSTER", "INFO"]).contains(":ok");
        let is_back = || async { cluster.nodes.iter().all(is_ok) };
        eventually("the cluster is back", is_back).await;
        let ((), took) = timed(reader.share_with(&writer)).await;
        assert!(took < RECOVERY, "recovering took {took:?}");
    }
    cluster.nodes[other].stop();
    reader.until_calls_stop_paying().await;
    assert_memory_works(&writer, &reader).await;
}
