use std::time::Duration;

use cache_tests::{
    Certificates, Cluster, PATIENCE, Proxy, Redis, Sentinel, eventually, eventually_blocking,
};
use redis::{AsyncCommands, RedisResult};
use tokio::time::timeout;

use crate::transport::{Connection, Endpoint, Script, Subscription};

/// What [`exercise`] needs, so the transport itself adds no more than `ping`.
const RULES: &str = "~* &* +eval +evalsha +set +get +dbsize +publish +subscribe +ping";

async fn connect(url: &str) -> RedisResult<Connection> {
    let endpoint = Endpoint::parse(url).unwrap();
    timeout(PATIENCE, endpoint.connect()).await.unwrap()
}

async fn refusal(url: &str) -> String {
    connect(url).await.err().expect("a refusal").to_string()
}

async fn subscribe(url: &str) -> Subscription {
    Endpoint::parse(url)
        .unwrap()
        .subscribe("news")
        .await
        .unwrap()
}

async fn next(subscription: &mut Subscription) -> Option<Vec<u8>> {
    timeout(PATIENCE, subscription.next()).await.unwrap()
}

/// Runs a new script in many slots, counts its keys on every primary, and hears a message.
async fn exercise(url: &str) {
    let mut connection = connect(url).await.unwrap();
    let script = Script::new("redis.call('SET', KEYS[1], ARGV[2]) return ARGV[1]".into());
    for number in 0..20 {
        let key = format!("key:{number}").into_bytes();
        let echo: u32 = connection
            .eval(&script, &[&key], (number, "x"))
            .await
            .unwrap();
        assert_eq!(echo, number);
    }
    let mut keys = 0;
    for primary in connection.primaries().await.unwrap() {
        keys += connection
            .on_primary::<u32>(&primary, &redis::cmd("DBSIZE"))
            .await
            .unwrap();
    }
    assert_eq!(keys, 20);
    let mut subscription = subscribe(url).await;
    connection
        .publish::<_, _, ()>("news", b"\xff")
        .await
        .unwrap();
    assert_eq!(next(&mut subscription).await.unwrap(), b"\xff");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn one_server_is_reached_by_password_user_and_socket() {
    let redis = Redis::with(&["requirepass p@ss/w#rd"]);
    exercise(&format!("{}/3", redis.url_as("", "p@ss/w#rd"))).await;
    assert!(redis.info("db3").is_some());
    exercise(&redis.add_user("app", "secret", RULES)).await;
    exercise(&format!("{}?pass=p@ss/w#rd&db=2", redis.unix_url())).await;
    assert!(refusal(&redis.url()).await.contains("NOAUTH"));
    assert!(
        !refusal(&redis.url_as("app", "mistaken"))
            .await
            .contains("mistaken")
    );

    let deaf = Endpoint::parse(&redis.add_user("deaf", "secret", "~* +@all")).unwrap();
    assert_eq!(
        deaf.subscribe("news").await.err().unwrap().code(),
        Some("NOPERM")
    );
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_replica_and_unrelated_servers_are_refused() {
    let redis = Redis::start();
    assert!(
        refusal(&redis.replica().url())
            .await
            .contains("is a replica")
    );
    let other = Redis::start();
    let both = format!("{},127.0.0.1:{}", redis.url(), other.port());
    assert!(refusal(&both).await.contains("not part of a Redis Cluster"));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn tls_checks_both_sides_in_every_deployment() {
    let certificates = Certificates::generate();
    let redis = Redis::tls(&certificates, &["tls-auth-clients yes"]);
    let identity = format!("cert={}&key={}", certificates.cert(), certificates.key());
    exercise(&format!("{}&{identity}", redis.url())).await;
    refusal(&redis.url()).await;
    let untrusted = format!("rediss://127.0.0.1:{}?{identity}", redis.port());
    assert!(refusal(&untrusted).await.contains("UnknownIssuer"));
    exercise(&Sentinel::tls(&certificates).url()).await;
    exercise(&Cluster::tls(&certificates).url()).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_large_value_on_a_slow_link_is_not_cut_short() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let mut connection = connect(&proxy.url()).await.unwrap();
    proxy.delay(Duration::from_millis(400));
    connection
        .set::<_, _, ()>("large", "x".repeat(16 << 20))
        .await
        .unwrap();
    assert_eq!(redis.query::<u32>(&["STRLEN", "large"]), 16 << 20);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_subscription_outlasts_silence_and_ends_when_cut_or_hung() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let mut subscription = subscribe(&proxy.url()).await;
    proxy.cut();
    assert_eq!(next(&mut subscription).await, None);

    let mut subscription = subscribe(&proxy.url()).await;
    while proxy.requests_of("PING") < 2 {
        assert!(
            timeout(Duration::from_millis(50), subscription.next())
                .await
                .is_err()
        );
    }
    redis.command(&["PUBLISH", "news", "still here"]);
    assert_eq!(next(&mut subscription).await.unwrap(), b"still here");
    proxy.stall();
    assert_eq!(next(&mut subscription).await, None);
    assert_eq!(next(&mut subscription).await, None);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_failover_is_followed_despite_dead_and_hanging_sentinels() {
    let mut sentinel = Sentinel::start();
    assert!(
        refusal(&sentinel.sentinels[0].url())
            .await
            .contains("is a sentinel")
    );
    assert!(
        refusal(&format!("{}s", sentinel.url()))
            .await
            .contains("no service named")
    );
    for one in &sentinel.sentinels {
        one.add_user(
            "asker",
            "secret",
            "+sentinel|master +sentinel|get-master-addr-by-name",
        );
        one.command(&["ACL", "SETUSER", "default", "off"]);
    }
    let url = format!(
        "{}?sentinel_username=asker&sentinel_password=secret",
        sentinel.url()
    );
    sentinel.sentinels[0].pause();
    sentinel.sentinels[1].stop();
    exercise(&url).await;

    let endpoint = Endpoint::parse(&url).unwrap();
    let old = endpoint.connect().await.unwrap();
    assert!(!endpoint.primary_moved(&old).await);
    sentinel.failover();
    eventually("the move is seen", || endpoint.primary_moved(&old)).await;
    let mut new = endpoint.connect().await.unwrap();
    new.set::<_, _, ()>("after", 1).await.unwrap();
    assert!(sentinel.servers[1].query::<bool>(&["EXISTS", "after"]));
    assert!(!endpoint.primary_moved(&new).await);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_cluster_is_recognised_and_scripts_ride_out_resharding() {
    let cluster = Cluster::start();
    let rules = format!("{RULES} +cluster|slots +asking");
    let [url, ..] = cluster
        .nodes
        .each_ref()
        .map(|node| node.add_user("app", "secret", &rules));
    let hanging = Proxy::start(cluster.nodes[0].port());
    hanging.stall();
    exercise(&url.replace('@', &format!("@127.0.0.1:{},", hanging.port()))).await;

    let mut connection = connect(&url).await.unwrap();
    let slot = connection.slot(b"{a}1");
    assert_eq!(slot, cluster.slot("a"));
    let source = &cluster.nodes[cluster.owner(slot)];
    source.command(&["MSET", "{a}1", "1", "{a}2", "2"]);
    let sum = Script::new("return redis.call('GET', KEYS[1]) + redis.call('GET', KEYS[2])".into());
    let mut call = None;
    cluster.migrate_with(slot, || {
        call = Some(tokio::spawn(async move {
            connection.eval::<u32>(&sum, &["{a}1", "{a}2"], 0).await
        }));
        eventually_blocking("the script is turned away", || {
            cluster
                .nodes
                .iter()
                .any(|node| node.info("errorstat_TRYAGAIN").is_some())
        });
    });
    assert_eq!(call.unwrap().await.unwrap().unwrap(), 3);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_cluster_with_a_hanging_node_still_serves_the_other_slots() {
    let cluster = Cluster::start();
    let owner = cluster.owner(cluster.slot("a"));
    cluster.nodes[(owner + 1) % 3].pause();
    let mut connection = connect(&cluster.url()).await.unwrap();
    connection.set::<_, _, ()>("a", 1).await.unwrap();
    assert!(cluster.nodes[owner].query::<bool>(&["EXISTS", "a"]));
}
