use std::time::Duration;

use cache_tests::{Gateway, Host, Proxy, Redis};

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn warnings_come_with_their_fixes_and_exit_zero() {
    let redis = Redis::start();
    let _cache = service(&redis.url(), "shop").await;
    let doctor = |url: &str| cachectl(url, &["doctor"]);
    let parts = ["ok acl", "ok version", "no maxmemory", "fix: CONFIG SET"];
    assert_says(&doctor(&redis.url()), &parts);
    redis.command(&["CONFIG", "SET", "maxmemory", "64mb"]);
    for (policy, verdict) in [
        ("noeviction", "warn"),
        ("allkeys-lru", "warn"),
        ("volatile-lru", "ok"),
    ] {
        redis.command(&["CONFIG", "SET", "maxmemory-policy", policy]);
        let line = format!("{verdict} eviction policy {policy}");
        assert_says(&doctor(&redis.url()), &[&line]);
    }
    let proxy = Proxy::start(redis.port());
    proxy.delay(Duration::from_millis(15));
    assert_says(&doctor(&proxy.url()), &["warn latency", "fix: move Redis"]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_commands_work_on_each_kind_of_host() {
    for host in Host::ALL {
        let redis = host.start();
        let gateway = Gateway::start(redis.port());
        let (url, cache) = (gateway.url(), service(&gateway.url(), "shop").await);
        for id in 0..4 {
            detail(&cache, id).await;
        }
        await_listed(&redis, "project:3", 1).await;
        let report = cachectl(&url, &["doctor"]);
        assert_eq!(
            report.contains("may not run INFO"),
            host == Host::WithoutInfo
        );
        assert_says(&cachectl(&url, &["status"]), &["Marks 0"]);
        assert_says(&cachectl(&url, &["ls", "project:3"]), &["detail"]);
        cachectl(&url, &["purge", "--evict-all", "--match", "*"]);
        assert_eq!(keys(&redis, "shop:1:*"), [""; 0]);
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn the_fix_for_a_missing_right_works() {
    let redis = Redis::start();
    let _cache = service(&redis.url(), "shop").await;
    let url = redis.add_user("app", "password", "-@all");
    for (code, found) in [
        (1, "FAIL acl"),
        (1, "FAIL acl the cache may not run TIME"),
        (0, "warn acl ls or purge may not run SCAN, STRLEN"),
    ] {
        let report = run(&url, &["doctor"]);
        assert_eq!(report.code, code, "{report:?}");
        assert_says(&report.out, &[found]);
        if code == 0 {
            let purge = run(&url, &["purge", "--evict-all", "--match", "*"]);
            assert_says(&purge.err, &["may not run SCAN"]);
        }
        let (_, fix) = report.out.split_once("fix: ").unwrap();
        let fix = fix.lines().next().unwrap().replace("<user>", "app");
        redis.command(&Vec::from_iter(fix.split(' ')));
    }
    assert_says(&cachectl(&url, &["doctor"]), &["ok acl"]);
    for arguments in [
        &["status"][..],
        &["ls", "*"],
        &["hot", "--for", "1s"],
        &["purge", "--evict-all", "--match", "*"],
    ] {
        cachectl(&url, arguments);
    }
}
