use cache_runtime::Cache;
use cache_semantic::{SemanticCache, Source};
use cache_tests::{Cluster, Process, Redis, Role, eventually};

use crate::support::*;

async fn connect(url: &str, answers: SemanticCache) -> App {
    let builder = Cache::builder()
        .namespace("test")
        .redis(url)
        .timeout(cache_tests::PATIENCE);
    App {
        cache: builder.connect().await.unwrap(),
        answers,
    }
}

async fn blind(url: &str) -> App {
    connect(url, SemanticCache::new(Blind::default(), HOUR)).await
}

fn journals(redis: &Redis) -> Vec<String> {
    redis.query(&["KEYS", "*@journal*"])
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn another_process_gets_semantic_hits_until_the_eviction() {
    if let Some(role) = Role::current() {
        let app = blind(&role.receive().unwrap()).await;
        while let Some(line) = role.receive() {
            let (tenant, prompt) = line.split_once(' ').unwrap();
            role.send(
                app.ask(Tenant(tenant.parse().unwrap()), prompt, "fresh")
                    .await
                    .value,
            );
        }
        return;
    }
    let (redis, mut other) = (Redis::start(), Process::spawn("asker"));
    other.send(redis.url());
    let app = blind(&redis.url()).await;
    for tenant in 0..10 {
        app.ask(Tenant(tenant), PROMPT, "old").await;
        redis.await_stores("test");
        assert_eq!(other.ask(format!("{tenant} {REPHRASED}")), "old");
        assert_eq!(other.ask(format!("{} {REPHRASED}", tenant + 100)), "fresh");
        app.cache.evict(Tenant(tenant)).await.unwrap();
        let prompt = [PROMPT, REPHRASED, REPHRASED_AGAIN][tenant as usize % 3];
        assert_eq!(other.ask(format!("{tenant} {prompt}")), "fresh");
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_late_starter_on_a_redis_cluster_reads_the_whole_index() {
    let cluster = Cluster::start();
    let early = blind(&cluster.url()).await;
    early.ask(Tenant(1), PROMPT, "first").await;
    let embedder = || Angles(|text: &str| if text.contains("order") { 2.0 } else { 0.0 });
    let early = connect(&cluster.url(), SemanticCache::new(embedder(), HOUR)).await;
    for order in 0..300 {
        early
            .ask(Tenant(1), &format!("Where is order {order}?"), "answer")
            .await;
    }
    assert_eq!(
        early.ask(Tenant(1), PROMPT, "last").await.source,
        Source::Miss,
        "another model's vectors are not used"
    );
    let late = connect(&cluster.url(), SemanticCache::new(embedder(), HOUR)).await;
    assert_eq!(late.ask(Tenant(1), REPHRASED, "fresh").await.value, "last");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_vectors_in_redis_are_bounded_expire_and_go_with_any_of_their_clusters() {
    let redis = Redis::start();
    let app = connect(
        &redis.url(),
        SemanticCache::builder(Blind::default(), HOUR)
            .max_entries(3)
            .build(),
    )
    .await;
    for order in 0..5 {
        app.ask(
            (Tenant(1), User(2)),
            &format!("Where is order {order}?"),
            "answer",
        )
        .await;
    }
    let journal = &journals(&redis)[0];
    assert_eq!(redis.query::<u64>(&["XLEN", journal]), 3);
    assert!((1..=3600).contains(&redis.query::<i64>(&["TTL", journal])));

    // A process that knows nothing of the semantic cache.
    blind(&redis.url())
        .await
        .cache
        .evict(User(2))
        .await
        .unwrap();
    eventually("the vectors are deleted", || async {
        journals(&redis).is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn prompts_reach_redis_only_on_request() {
    for keep in [false, true] {
        let redis = Redis::with(&["rdbcompression no"]);
        let app = connect(
            &redis.url(),
            SemanticCache::builder(Blind::default(), HOUR)
                .keep_prompts(keep)
                .build(),
        )
        .await;
        app.ask(Tenant(1), PROMPT, "answer").await;
        let Source::Semantic { prompt, .. } = app.ask(Tenant(1), REPHRASED, "fresh").await.source
        else {
            panic!("a miss")
        };
        assert_eq!(prompt.as_deref(), keep.then_some(PROMPT));

        redis.await_stores("*");
        let keys: Vec<String> = redis.query(&["KEYS", "*"]);
        let dumps = keys
            .iter()
            .filter_map(|key| redis.query::<Option<Vec<u8>>>(&["DUMP", key]));
        let everything =
            keys.concat() + &String::from_utf8_lossy(&dumps.flatten().collect::<Vec<_>>());
        assert_eq!(everything.contains("password"), keep);
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_outage_costs_only_misses() {
    let mut redis = Redis::start();
    let cache = Cache::builder()
        .namespace("test")
        .redis(redis.url())
        .connect()
        .await
        .unwrap();
    let app = App {
        cache,
        ..App::new(Blind::default())
    };
    app.ask(Tenant(1), PROMPT, "old").await;
    redis.stop();
    assert_eq!(app.ask(Tenant(1), REPHRASED, "fresh").await.value, "fresh");
    redis.restart();
    eventually("semantic hits are back", || app.matches(PROMPT, REPHRASED)).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_damaged_index_costs_only_misses() {
    let redis = Redis::start();
    blind(&redis.url())
        .await
        .ask(Tenant(1), PROMPT, "answer")
        .await;
    let journal = &journals(&redis)[0];
    redis.command(&[
        "XADD", journal, "*", "epoch", "1", "position", "1", "record", "garbage",
    ]);
    redis.command(&["XADD", journal, "*", "other", "fields"]);
    assert!(is_semantic(
        &blind(&redis.url())
            .await
            .ask(Tenant(1), REPHRASED, "fresh")
            .await
    ));

    redis.command(&["SET", journal, "garbage"]);
    assert_eq!(
        blind(&redis.url())
            .await
            .ask(Tenant(1), "Where is order 1?", "here")
            .await
            .source,
        Source::Miss
    );
    assert_eq!(
        blind(&redis.url())
            .await
            .ask(Tenant(1), "where is order 1", "fresh")
            .await
            .value,
        "here"
    );
}
