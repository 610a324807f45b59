use cache_runtime::{Cache, Cluster, cacheable};
use cache_tests::Redis;

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn once_evict_has_returned_no_process_serves_the_cluster_kind_or_namespace() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    let read = async || {
        let projects = (in_memory(&cache, 1).await, detail(&cache, 2).await);
        [projects.0, projects.1, plan(&cache, "acme").await]
    };
    for (target, expected) in [
        ("project:1", [true, false, false]),
        ("project:*", [true, true, false]),
        ("--function=detail", [true, true, false]),
        ("--function=support::plan", [false, false, true]),
        ("--all", [true; 3]),
    ] {
        let before = read().await;
        assert_says(&cachectl(&redis.url(), &["evict", target]), &["Evicted"]);
        let after = read().await;
        assert_eq!([0, 1, 2].map(|i| before[i] != after[i]), expected);
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_id_is_typed_as_it_is_and_printed_escaped() {
    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    let (id, shown) = ("Å & \x1b[2J\nco", "tenant:%C3%85%20%26%20%1B%5B2J%0Aco");
    for typed in [&format!("tenant:{id}"), &format!(" {shown}\r\n")] {
        let before = plan(&cache, id).await;
        await_listed(&redis, shown, 1).await;
        assert_says(&cachectl(&redis.url(), &["ls", typed]), &["plan", shown]);
        let Output { out, err, .. } = run(&redis.url(), &["evict", typed]);
        assert_eq!((out, err), (format!("Evicted {shown}\n"), String::new()));
        assert_eq!(keys(&redis, "shop:1:*"), [""; 0]);
        assert_ne!(plan(&cache, id).await, before);
    }
    let output = run(&redis.url(), &["evict", "tenant:acem"]);
    assert_says(&output.err, &["tenant:acem had no entries"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_mistake_is_pointed_out_and_evicts_nothing() {
    let redis = Redis::start();
    let (url, cache) = (redis.url(), service(&redis.url(), "shop").await);
    banner(&cache, None).await;
    for (line, code, words) in [
        ("evict project:1 projcet:*", 2, "did you mean 'project:*'?"),
        ("evict Tenant:acme", 2, "did you mean tenant:acme?"),
        ("evict invoice:1", 2, "there are acl, draft, project"),
        ("evict tenant", 2, "'tenant:*'"),
        (
            "evict project:1:2",
            2,
            "has 2 ids, and the kind project takes 1",
        ),
        ("evict *", 2, "--all"),
        ("evict --function detial", 2, "did you mean detail?"),
        ("evict --function banner", 2, "only `cachectl evict --all`"),
        ("evict --all --namespace shpo", 3, "did you mean shop?"),
        ("purge --match projcet*", 2, "did you mean 'project:*'?"),
        ("purge --match projcet:*", 2, "did you mean 'project:*'?"),
        ("purge --match *:detail", 2, "--evict-all"),
    ] {
        let output = run(&url, &Vec::from_iter(line.split(' ')));
        assert_eq!(output.code, code, "{line}: {output:?}");
        assert_says(&output.err, &[words]);
    }
    assert_eq!(as_json(&url, &["status"])["head"], 0);
    let forced = cachectl(&url, &["evict", "invoice:1", "--force"]);
    assert_eq!(forced, "Evicted invoice:1\n");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_function_is_evicted_by_its_narrowest_kind_that_every_call_names() {
    #[derive(Cluster)]
    struct Report(u64);
    #[derive(Cluster)]
    struct Draft(u64);
    #[cacheable(cluster = (draft.map(Draft), Project(1), Report(1)), ttl = "1h", skip(cache), cache = cache)]
    async fn report(cache: &Cache, draft: Option<u64>) -> u64 {
        load()
    }
    #[cacheable(cluster = none, ttl = "1h", skip(cache), cache = cache)]
    async fn page(cache: &Cache) -> u64 {
        report(cache, None).await
    }

    let redis = Redis::start();
    let cache = service(&redis.url(), "shop").await;
    let before = (page(&cache).await, detail(&cache, 1).await);
    let evicted = cachectl(&redis.url(), &["evict", "--function", "report"]);
    assert_eq!(evicted, "Evicted report:*\n");
    assert_ne!(page(&cache).await, before.0);
    assert_eq!(detail(&cache, 1).await, before.1);
}

#[test]
fn a_target_that_could_be_misread_is_refused_with_the_reason() {
    for (typed, reason) in [
        ("Project(42)", "`project:42`"),
        ("project: 42", "space"),
        ("project:", "id is missing"),
        ("project:4*", "whole kind"),
        ("project:100%", "%25"),
        ("project:\x1b%", "\\u{1b}"),
        ("", "must begin with a kind"),
    ] {
        let Output { code, err, .. } = run("", &["evict", "project:1", typed]);
        assert_eq!(code, 2);
        assert_says(&err, &[reason]);
    }
}
