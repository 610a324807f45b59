//! An outbox that an earlier release has written.

use cache_runtime::{Cache, Tag, cacheable};
use cache_tests::eventually;

use crate::World;

/// Stays the same until the cluster is evicted.
#[cacheable(cluster = cluster.clone(), ttl = "1h", skip(cache), cache = cache)]
async fn stamp(cache: &Cache, #[key(display)] cluster: &Tag) -> u64 {
    fastrand::u64(..)
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn the_rows_of_the_first_release_evict_exactly_what_they_name() {
    let World {
        database, reader, ..
    } = &World::start().await;
    database.sql("DROP TABLE cache_outbox");
    database.sql(include_str!("../released/outbox.sql"));
    reader.outbox.migrate().await.unwrap();
    let named = [
        Tag::cluster("catalog", None::<u8>),
        Tag::cluster("item", [1]),
        Tag::cluster("item", [2]),
        Tag::cluster("label_set", [7, 3]),
        Tag::cluster("page", ["x".repeat(200)]),
        Tag::cluster("report", [9]),
        Tag::cluster("tenant", ["Åsa & co:*"]),
    ];
    let other = Tag::cluster("item", [3]);
    let read = async |cluster| stamp(&reader.cache, cluster).await;

    // The second row is the first one's `again_after`, and the third names the whole namespace.
    for id in 1..=3 {
        database.sql(&format!(
            "UPDATE cache_outbox SET due_at = now() + (id - {id}) * interval '1 day'"
        ));
        let mut stamps = Vec::new();
        for cluster in named.iter().chain([&other]) {
            eventually("it is cached", async || {
                read(cluster).await == read(cluster).await
            })
            .await;
            stamps.push((cluster, read(cluster).await));
        }
        assert_eq!(reader.eager_relay().deliver().await.unwrap(), 1);
        for (cluster, before) in stamps {
            let is_evicted = read(cluster).await != before;
            assert_eq!(
                is_evicted,
                *cluster != other || id == 3,
                "row {id}: {cluster}"
            );
        }
    }
}
