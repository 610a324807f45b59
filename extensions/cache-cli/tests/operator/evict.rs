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
        ("*", [true; 3]),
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
    for (misspelled, note) in [
        ("tennant:acme", "tennant:acme had no entries"),
        ("Tenant:*", "snake case"),
        ("tenant", "add `:*`"),
    ] {
        assert_says(&run(&redis.url(), &["evict", misspelled]).err, &[note]);
    }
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
