use cache_tests::Redis;

use crate::support::*;

const SECRET: &str = "hunter2";

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn no_argument_result_or_password_shows_in_any_output() {
    let mut redis = Redis::start();
    let url = redis.add_user("app", SECRET, "~* &* +@all");
    let socket = format!("{}?user=app&pass={SECRET}", redis.unix_url());
    let powerless = redis.add_user("nobody", SECRET, "-@all");
    let wrong = redis.url_as("app", &format!("{SECRET}-wrong"));
    let malformed = format!("{url}/{{");
    let cache = service(&url, "shop").await;
    search(&cache, 1, "acme", SECRET).await;
    await_listed(&redis, "project:1", 1).await;

    let mut said = String::new();
    let mut run_all = |url: &str| {
        for arguments in [
            &["--help"][..],
            &["ls", "project:1"],
            &["ls", "*"],
            &["status"],
            &["status", "--json", "--url", url],
            &["status", "--namespace", url],
            &["doctor"],
            &["why", url],
            &["evict", "--function", url],
            &["queue", "inspect", url],
            &["filter", "reset", url],
            &["purge", "--evict-all", "--match", "*", "--dry-run"],
            &["purge", "--match", url],
            &["evict", "tenant:other"],
            &["evict", url],
            &["ls", url],
            &["hot", "--for", url],
            &["watch", url],
        ] {
            let Output { out, err, .. } = run(url, arguments);
            said += &(out + &err);
        }
    };
    for url in [&url, &socket, &powerless, &wrong, &malformed] {
        run_all(url);
    }

    for census in keys(&redis, "shop:census:*") {
        redis.command(&["DEL", &census]);
    }
    let (watch, hot) = (
        Running::start(&url, &["watch"]),
        Running::start(&url, &["hot", "--for", "2s"]),
    );
    let mut lines = vec![watch.line()];
    await_census(&redis, 1).await;
    search(&cache, 2, "acme", SECRET).await;
    cache.evict(Project(2)).await.unwrap();
    lines.extend([watch.line(), hot.rest()]);
    lines.push(cachectl(&url, &["purge", "--evict-all", "--match", "*"]));
    lines.push(watch.line());
    redis.stop();
    lines.push(watch.line());
    run_all(&url);

    said += &lines.join("\n");
    let parts = ["search", "evicted project:2", "unreachable", "FAIL acl"];
    assert_says(&said, &parts);
    let leaks = Vec::from_iter(said.lines().filter(|line| line.contains(SECRET)));
    assert_eq!(leaks, [""; 0]);
}
