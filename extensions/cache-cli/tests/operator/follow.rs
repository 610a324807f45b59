use cache_runtime::admin::Event;
use cache_runtime::{Cache, Cluster, Tag, Unavailable, each, evicts};
use cache_tests::{Redis, eventually};

use crate::support::*;

#[derive(Cluster)]
#[cluster(strict)]
struct Acl(u64);

#[evicts(Acl(1), cache = cache)]
async fn revoke(cache: &Cache, meanwhile: impl FnOnce()) -> Result<(), Unavailable> {
    meanwhile();
    Ok(())
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn watch_shows_evictions_holds_and_resets_as_they_happen_without_being_a_reader() {
    let mut redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    cache.evict(Project(1)).await.unwrap();
    let watch = Running::start(&redis.url(), &["watch"]);
    assert_says(&watch.line(), &["Watching shop"]);

    let lines = Running::start(&redis.url(), &["watch", "--json"]);
    lines.line();

    cache.evict(Tenant("a\x1b".into())).await.unwrap();
    assert_says(&watch.line(), &["Z evicted tenant:a%1B"]);
    assert_says(
        &lines.line(),
        &[r#""event":"evicted","target":"tenant:a%1B""#],
    );
    cache.evict(Project::all()).await.unwrap();
    assert_says(&watch.line(), &["evicted project:*"]);
    let held = || assert_says(&watch.line(), &["held acl:1"]);
    revoke(&cache, held).await.unwrap();
    assert_says(&watch.line(), &["evicted acl:1"]);
    assert_says(&cachectl(&redis.url(), &["status"]), &["Readers 0"]);

    redis.stop();
    assert_says(&watch.line(), &["unreachable", "still trying"]);
    redis.restart();
    assert_says(&watch.line(), &["reset"]);
    let is_through = || async { cache.evict(Project(2)).await.is_ok() };
    eventually("Redis is back", is_through).await;
    assert_says(&watch.line(), &["evicted project:2"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_watch_that_is_behind_gets_every_mark_once_and_says_when_some_are_forgotten() {
    let redis = Redis::start();
    let builder = Cache::builder().namespace("shop").redis(redis.url());
    let builder = builder.max_marks(6000).timeout(cache_tests::PATIENCE);
    let cache = builder.connect().await.unwrap();
    let mut watch = cache.admin().unwrap().watch().await.unwrap();
    cache.evict(each((0..5000).map(Project))).await.unwrap();
    let mut events = Vec::new();
    while events.len() < 5000 {
        events.extend(watch.next().await.unwrap());
    }
    let mut tags = Vec::from_iter((0..5000).map(|id| Tag::cluster("project", [id])));
    tags.sort();
    assert!(events == Vec::from_iter(tags.into_iter().map(Event::Evicted)));

    cache
        .evict(each((5000..12_000).map(Project)))
        .await
        .unwrap();
    assert_eq!(watch.next().await.unwrap()[0], Event::Missed);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn hot_adds_up_the_loads_and_evictions_of_all_processes_in_its_window() {
    let redis = Redis::start();
    let url = redis.url();
    let (reader, writer) = (service(&url, "shop").await, service(&url, "shop").await);
    detail(&reader, 9).await;
    writer.evict(Project(9)).await.unwrap();
    reader.evict(Project(9)).await.unwrap();
    let hot = Running::start(&url, &["hot", "--for", "4s", "--top", "1"]);
    await_census(&redis, 2).await;
    tokio::join!(
        detail(&reader, 7),
        in_memory(&reader, 7),
        in_memory(&writer, 7)
    );
    detail(&reader, 8).await;
    let evictions = [(&reader, 5), (&writer, 5), (&writer, 6)];
    let evictions = evictions.map(|(cache, id)| cache.evict(Project(id)));
    futures_util::future::try_join_all(evictions).await.unwrap();
    let text = hot.rest();
    let loads = "LOADS PER SECOND CLUSTER 3 0.8 project:7 EVICTIONS";
    assert_says(&text, &["last 4s, in 2 processes", loads]);
    assert!(text.ends_with("2          0.5         project:5"), "{text}");
}
