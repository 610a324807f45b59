use cache_runtime::Tag;
use cache_tests::{Redis, eventually};
use futures_util::future::join_all;
use serde_json::Value;

use crate::support::*;

const COMMANDS: [&[&str]; 13] = [
    &["status"],
    &["ls", "project:1"],
    &["evict", "project:1"],
    &["why", "project:1"],
    &["readers"],
    &["functions"],
    &["queue", "list"],
    &["queue", "discard", "views", "--all"],
    &["filter", "reset", "users"],
    &["watch"],
    &["hot"],
    &["doctor"],
    &["purge", "--evict-all", "--match", "*"],
];

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn every_command_says_that_a_namespace_does_not_exist_and_none_creates_it() {
    let redis = Redis::start();
    for arguments in COMMANDS {
        let Output { code, out, err } = run(&redis.url(), arguments);
        assert_eq!(code, if arguments == ["doctor"] { 1 } else { 3 }, "{err}");
        assert_says(&(out + &err), &["shop", "does not exist"]);
    }
    assert_eq!(redis.query::<u64>(&["DBSIZE"]), 0);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn looking_writes_nothing_even_where_a_cache_would_reset_the_namespace() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    detail(&cache, 1).await;
    await_listed(&redis, "project:1", 1).await;
    cache.shutdown().await.unwrap();
    drop(cache);
    await_no_listener(&redis).await;
    // As after a failover.
    redis.command(&["HSET", "shop:control:2:{shop}:state", "server", "another"]);
    let (url, changes) = (redis.url(), redis.info("rdb_changes_since_last_save"));
    assert_says(&cachectl(&url, &["status"]), &["lost the state"]);
    assert_eq!(cachectl(&url, &["ls", "project:1"]), "");
    cachectl(&url, &["purge", "--evict-all", "--match", "*", "--dry-run"]);
    cachectl(&url, &["doctor"]);
    assert_eq!(redis.info("rdb_changes_since_last_save"), changes);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn status_shows_the_readers_their_lag_and_the_memory() {
    let redis = Redis::with(&["maxmemory 64mb"]);
    let cache = service(&redis.url(), "shop").await;
    detail(&cache, 1).await;
    let status = || cachectl(&redis.url(), &["status", "--json"]).parse::<Value>();
    let has_reader = || async { status().unwrap()["readers"][0]["silent"] == false };
    eventually("it renews its lease", has_reader).await;
    let json = status().unwrap();
    let name = json["readers"][0]["name"].as_str().unwrap();
    assert!(name.starts_with(&format!("{}-", std::process::id())));
    assert_eq!(json["servers"][0]["max_memory_bytes"], 64 << 20);
    assert!(json["servers"][0]["memory_bytes"].as_u64() > Some(0));

    cache.evict(Project(1)).await.unwrap();
    cache.evict(Project(2)).await.unwrap();
    cache.shutdown().await.unwrap();
    // What a process leaves that died before those evictions.
    redis.command(&["ZADD", "shop:control:2:{shop}:readers", "0", "7-dead"]);
    redis.command(&["HSET", "shop:control:2:{shop}:rows", "7-dead", "2 1"]);
    let text = cachectl(&redis.url(), &["status"]);
    assert_says(&text, &["Readers 1", "7-dead 2 silent", "64.0 MiB"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn ls_shows_functions_sizes_and_ttls_but_no_entry_that_is_gone_or_evicted() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    detail(&cache, 42).await;
    detail(&cache, 43).await;
    search(&cache, 42, "acme", &"q".repeat(4096)).await;
    await_listed(&redis, "project:42", 2).await;
    await_listed(&redis, "tenant:acme", 1).await;
    let ls = |target| cachectl(&redis.url(), &["ls", target]);
    let text = ls("project:42");
    let rows: Vec<Vec<_>> = (text.lines().map(|row| row.split_whitespace().collect())).collect();
    assert_eq!(rows.len(), 3, "{text}");
    assert!(
        rows[1][0] == "detail" && rows[1][3].starts_with('5'),
        "{text}"
    );
    assert_says(&text, &["search 4.1 KiB", "project:42 tenant:acme"]);
    let counts = ["tenant:acme", "tenant:*", "project:*", "*"].map(|t| ls(t).lines().count() - 1);
    assert_eq!(counts, [1, 1, 3, 3]);

    // A kind's entries stay in Redis, and in their lists, after its eviction.
    cache.evict(Tag::kind("tenant")).await.unwrap();
    assert_eq!(keys(&redis, "*:search:*").len(), 1);
    assert!(!ls("project:42").contains("search"));
    redis.command(&["DEL", &keys(&redis, "shop:1:project:42:detail:*")[0]]);
    assert_eq!(ls("project:42"), "");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn ls_pages_through_a_large_cluster_up_to_its_limit() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    let queries = Vec::from_iter((0..600).map(|n| n.to_string()));
    join_all(queries.iter().map(|query| search(&cache, 1, "a", query))).await;
    await_listed(&redis, "project:1", 600).await;
    let all = cachectl(&redis.url(), &["ls", "project:1"]);
    assert_eq!(all.lines().count(), 601);
    let some = run(&redis.url(), &["ls", "project:1", "--limit", "300"]);
    assert_eq!(some.out.lines().count(), 301);
    assert_says(&some.err, &["raise --limit"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn with_json_the_output_is_one_object_even_if_nothing_is_found() {
    let redis = Redis::start();
    let _cache = service(&redis.url(), "shop").await;
    for (arguments, field) in [
        (&["doctor"][..], "checks"),
        (&["ls", "project:1"], "entries"),
        (&["hot", "--for", "1s"], "loads"),
        (&["queue", "list"], "queues"),
        (&["evict", "project:1"], "evicted"),
        (&["purge", "--match", "project:*"], "examples"),
    ] {
        assert!(
            as_json(&redis.url(), arguments)[field].is_array(),
            "{field}"
        );
    }
}

#[test]
fn the_completions_know_the_commands_and_need_no_server() {
    for shell in ["bash", "zsh", "fish"] {
        assert_says(
            &cachectl("", &["completions", shell]),
            &["put-back", "evict-all"],
        );
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_closed_pipe_is_not_a_panic() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    detail(&cache, 1).await;
    for (arguments, code) in [
        (&["status"][..], 0),
        (&["ls", "*"], 0),
        (&["doctor"], 0),
        (&["completions", "zsh"], 0),
        (&["status", "--namespace", "shpo"], 3),
        (&["nonsense"], 2),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = command(&redis.url(), arguments);
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(
            command.status().unwrap().code(),
            Some(code),
            "{arguments:?}"
        );
    }
}
