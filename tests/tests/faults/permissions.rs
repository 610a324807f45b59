//! The manual's ACL is enough, all of it is checked, and `connect` names what a server lacks.

use std::collections::HashMap;

use cache_runtime::{Cluster, evicts};
use cache_tests::Redis;
use redis::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::log::Log;
use crate::service::{Service, builder, exercise, refusal};

/// The rules that follow the comment `# {heading}` in the manual.
pub fn documented_rules(heading: &str) -> String {
    let manual = include_str!("../../../docs/redis.md");
    let (_, rest) = manual.split_once(&format!("\n# {heading}")).unwrap();
    let is_rule = |word: &&str| word.starts_with(['+', '~', '&']);
    let lines = rest.lines().skip(1);
    let lines = lines.take_while(|line| !line.is_empty() && !line.starts_with('`'));
    let rules: Vec<_> = lines
        .flat_map(str::split_whitespace)
        .filter(is_rule)
        .collect();
    rules.join(" ")
}

/// Most commands whose refusal only costs a miss would otherwise go unnoticed.
pub fn assert_nothing_was_denied(redis: &Redis) {
    let denials: Vec<HashMap<String, Value>> = redis.query(&["ACL", "LOG"]);
    for denial in denials {
        // The client library offers its name, and does not mind a refusal.
        let setinfo = Value::BulkString("client|setinfo".into());
        assert_eq!(denial["object"], setinfo, "{denial:?}");
    }
}

#[derive(Cluster)]
#[cluster(strict)]
struct Grants;

#[evicts(Grants, cache = service.cache)]
async fn revoke(service: &Service) -> anyhow::Result<u64> {
    Ok(service.change())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_documented_acl_is_enough() {
    let redis = Redis::start();
    let url = redis.add_user("shop", "secret", &documented_rules("On every server"));
    exercise(&url).await;
    let service = Service::connect(builder(&url).max_marks(2)).await;
    service.warm(1).await;
    revoke(&service).await.unwrap();
    assert_nothing_was_denied(&redis);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn connect_names_each_permission_that_is_missing() {
    let redis = Redis::start();
    let all = documented_rules("On every server");
    let is_optional = |rule: &&str| ["+info", "&shop:control:*"].contains(rule);
    assert_eq!(all.split(' ').filter(is_optional).count(), 2, "{all}");
    for (index, missing) in all.split(' ').filter(|rule| !is_optional(rule)).enumerate() {
        let rest: Vec<_> = all.split(' ').filter(|&rule| rule != missing).collect();
        // Otherwise one of the two commands that run a script is never tried.
        redis.command(&["SCRIPT", "FLUSH"]);
        let url = redis.add_user(&format!("user{index}"), "secret", &rest.join(" "));
        let error = refusal(&url).await.to_lowercase();
        let name = &missing[1..];
        let is_named = match &missing[..1] {
            "+" => [format!("run {name} on"), format!("'{name}'")]
                .iter()
                .any(|text| error.contains(text)),
            _ => error.contains(&format!("`{name}`")),
        };
        assert!(is_named && error.contains("refuses"), "{missing}: {error}");
        assert!(!error.contains("secret"), "{error}");
    }
    let narrow = all.replace("~shop:*", "~shop:control:* ~shop:lock:*");
    let error = refusal(&redis.add_user("narrow", "secret", &narrow)).await;
    assert!(error.contains("`shop:*`"), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn connect_names_a_command_that_the_server_has_disabled() {
    for command in ["ZMSCORE", "EVALSHA"] {
        let redis = Redis::with(&[&format!("rename-command {command} \"\"")]);
        let error = refusal(&redis.url()).await;
        assert!(error.contains(command), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_lazy_cache_logs_a_missing_permission_and_starts_once_it_is_granted() {
    let redis = Redis::start();
    let log = Log("forbidden");
    let url = redis.add_user("shop", "secret", "~* &* +@all -set");
    let service = Service::new(log.builder(&url).connect_lazy().unwrap());
    log.until("may not run SET").await;
    assert_eq!(service.read(1).await, 0);
    redis.add_user("shop", "secret", "+set");
    service.warm(1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_server_without_hello_is_too_old() {
    let error = refusal(&Redis::with(&["rename-command HELLO \"\""]).url()).await;
    assert!(error.contains("needs Redis 7.0"), "{error}");
}

/// No Redis 6 is at hand, so this plays its greeting.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_server_before_7_is_too_old() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut request = [0; 1024];
                while let Ok(length @ 1..) = client.read(&mut request).await {
                    let commands = request[..length].iter().filter(|&&byte| byte == b'*');
                    let reply = "*2\r\n$7\r\nversion\r\n$6\r\n6.2.14\r\n".repeat(commands.count());
                    let _ = client.write_all(reply.as_bytes()).await;
                }
            });
        }
    });
    let error = refusal(&url).await;
    assert!(
        error.contains("6.2.14") && error.contains("needs Redis 7.0"),
        "{error}"
    );
}
