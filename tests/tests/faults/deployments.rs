//! One server and Sentinel, reached in each way.

use cache_tests::{Certificates, Cluster, Proxy, Redis, Sentinel, eventually};

use crate::permissions::documented_rules;
use crate::service::{Service, builder, exercise, refusal};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn one_server_is_reached_by_password_and_by_socket() {
    let redis = Redis::with(&["requirepass p@ss/w#rd"]);
    exercise(&format!("{}/3", redis.url_as("", "p@ss/w#rd"))).await;
    exercise(&format!("{}?pass=p@ss/w#rd&db=2", redis.unix_url())).await;
    let is_used = |db| redis.info(db).is_some();
    assert_eq!(["db0", "db2", "db3"].map(is_used), [false, true, true]);

    assert!(refusal(&redis.url()).await.contains("NOAUTH"));
    let error = refusal(&redis.url_as("", "mistaken")).await;
    assert!(
        error.contains("refuses") && !error.contains("mistaken"),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_replica_and_unrelated_servers_are_refused() {
    let redis = Redis::start();
    let error = refusal(&redis.replica().url()).await;
    assert!(error.contains("is a replica"), "{error}");
    let other = Redis::start();
    let error = refusal(&format!("{},127.0.0.1:{}", redis.url(), other.port())).await;
    assert!(error.contains("not part of a Redis Cluster"), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn tls_checks_both_sides() {
    let certificates = Certificates::generate();
    let redis = Redis::tls(&certificates, &["tls-auth-clients yes"]);
    let identity = format!("cert={}&key={}", certificates.cert(), certificates.key());
    exercise(&format!("{}&{identity}", redis.url())).await;
    refusal(&redis.url()).await;
    let error = refusal(&format!("rediss://127.0.0.1:{}?{identity}", redis.port())).await;
    assert!(error.contains("UnknownIssuer"), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn servers_that_are_announced_by_address_may_have_the_certificate_of_the_host_in_the_url() {
    let certificates = Certificates::for_names("DNS:localhost");
    let (sentinel, cluster) = (Sentinel::tls(&certificates), Cluster::tls(&certificates));
    for by_address in [sentinel.url(), cluster.nodes[0].url()] {
        exercise(&by_address.replace("127.0.0.1", "localhost")).await;
        let error = refusal(&by_address).await;
        assert!(error.contains("not valid for name"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_self_signed_certificate_is_trusted_only_if_the_url_says_so() {
    let certificate = Certificates::self_signed();
    let redis = Redis::tls(&certificate, &[]);
    exercise(&redis.url()).await;
    let bare = format!("rediss://127.0.0.1:{}", redis.port());
    let impostor = Certificates::self_signed();
    for url in [&bare, &format!("{bare}?ca={}", impostor.cert())] {
        let error = refusal(url).await;
        assert!(error.contains("self-signed"), "{error}");
    }
    for unchecked in ["?ssl_cert_reqs=none", "/#insecure"] {
        builder(&format!("{bare}{unchecked}"))
            .connect()
            .await
            .unwrap();
    }
    let error = refusal(&format!("{bare}?ca={}", impostor.key())).await;
    assert!(error.contains("cannot be read as PEM"), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_certificate_from_an_authority_can_be_pinned() {
    let certificates = Certificates::generate();
    let redis = Redis::tls(&certificates, &[]);
    let pinned = |cert: &str| redis.url().replace(&certificates.ca(), cert);
    let (own, other) = (certificates.cert(), Certificates::generate());
    builder(&pinned(&own)).connect().await.unwrap();
    let error = refusal(&pinned(&other.cert())).await;
    assert!(error.contains("UnknownIssuer"), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_failover_is_followed_despite_dead_and_hanging_sentinels() {
    let mut sentinel = Sentinel::start();
    let error = refusal(&sentinel.sentinels[0].url()).await;
    assert!(error.contains("is a sentinel"), "{error}");
    let error = refusal(&format!("{}s", sentinel.url())).await;
    assert!(error.contains("no service named"), "{error}");
    for one in &sentinel.sentinels {
        one.add_user("asker", "secret", &documented_rules("On the sentinels"));
        one.command(&["ACL", "SETUSER", "default", "off"]);
    }
    let login = "sentinel_username=asker&sentinel_password=secret";
    let url = format!("{}?{login}", sentinel.url());
    sentinel.sentinels[0].pause();
    sentinel.sentinels[1].stop();
    let news = Proxy::start(sentinel.sentinels[2].port());
    let [port, proxied] =
        [sentinel.sentinels[2].port(), news.port()].map(|port| format!(":{port}/"));
    let writer = Service::connect(builder(&url.replace(&port, &proxied))).await;
    let reader = writer.peer(builder(&url)).await;
    reader.warm(1).await;

    // The old primary stays up and accepts writes, and the writer hears of the failover late.
    news.stall();
    sentinel.failover();
    reader.share_with(&writer.peer(builder(&url)).await).await;
    reader.warm(1).await;
    let version = writer.write(1).await;
    news.heal();
    let sees_it = || async { reader.read(1).await == version };
    eventually("the eviction on the old primary is made good", sees_it).await;

    reader.share_with(&writer).await;
    reader.warm(1).await;
    let version = writer.write(1).await;
    assert_eq!(reader.read(1).await, version);
}
