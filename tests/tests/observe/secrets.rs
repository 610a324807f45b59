use std::time::Duration;

use cache_runtime::{Cluster, cacheable, evicts};
use cache_tests::Redis;
use serde::{Deserialize, Serialize};

use crate::capture::{self, await_metric, exposition, logged};
use crate::on_redis;

const SECRET: &str = "hunter2";
const ID: u64 = 8_675_309_123;

#[derive(Cluster)]
struct Vault(u64);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Lossy {
    #[serde(skip)]
    token: String,
}

#[cacheable(cluster = Vault(id), ttl = "1h")]
async fn open(id: u64, token: &str) -> Result<String, String> {
    match token.ends_with('!') {
        true => Err(token.into()),
        false => Ok(format!("{token}{}", fastrand::u64(..))),
    }
}

#[cacheable(cluster = Vault(id), ttl = "1h")]
async fn lossy(id: u64, token: &str) -> Lossy {
    let token = token.into();
    Lossy { token }
}

#[evicts(Vault(id), in_transaction = true)]
async fn rotate(id: u64, token: &str) -> Result<(), String> {
    Err(token.into())
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn no_argument_result_or_password_reaches_a_metric_a_span_or_the_log() {
    capture::start();
    let mut redis = Redis::start();
    let url = redis.add_user("app", &format!("{SECRET}-password"), "~* &* +@all");
    let builder = on_redis(&url, "secrets").max_value_size(1000);
    let builder = builder
        .sample(1.0)
        .sample_grace(Duration::ZERO)
        .timeout(Duration::from_secs(2));
    tracing::info!(?builder);
    let cache = builder.connect().await.unwrap();

    // A miss, a stale sample, an error, a value too large, a key too large and a lossy value.
    let failing = format!("{SECRET}!");
    let reads = || {
        cache.scope(async {
            for token in [
                SECRET,
                SECRET,
                &failing,
                &SECRET.repeat(200),
                &SECRET.repeat(200_000),
            ] {
                let _ = open(ID, token).await;
            }
            lossy(ID, SECRET).await;
        })
    };
    reads().await;

    let wrong = redis.url_as("app", &format!("{SECRET}-wrong"));
    let refused = on_redis(&wrong, "secrets").connect().await.unwrap_err();
    let malformed = on_redis(&format!("{url}/{{"), "secrets")
        .connect()
        .await
        .unwrap_err();
    tracing::info!(%refused, ?refused, %malformed, ?malformed);

    redis.stop();
    cache.scope(rotate(ID, SECRET)).await.unwrap_err();
    let undelivered = cache.evict(Vault(ID)).await.unwrap_err();
    reads().await;
    tracing::info!(%undelivered, ?undelivered, ?cache, stats = ?cache.stats());

    await_metric("cache_failed_evictions_total", &["vault"], |failed| {
        failed > 0.0
    })
    .await;
    await_metric("cache_stale_samples_total", &["vault"], |stale| stale > 0.0).await;
    for words in [
        ["secrets::open", "cache.load"],
        ["secrets::open", "cache.sample"],
        ["secrets::rotate", "cache.evict"],
        ["secrets::open", "is stale"],
        ["secrets::open", "max_value_size"],
        ["secrets::open", "1 MiB"],
        ["secrets::lossy", "equal one"],
        ["secrets", "until Redis is back"],
    ] {
        assert!(!logged(&words).is_empty(), "nothing logged {words:?}");
    }
    assert_eq!(logged(&[SECRET]), [""; 0]);
    assert!(!exposition().contains(SECRET) && !exposition().contains(&ID.to_string()));
    // A cluster's id is no secret, and still only the report of a stale value has it.
    assert_eq!(
        logged(&[&ID.to_string()]),
        logged(&["secrets::open", "is stale"])
    );
}
