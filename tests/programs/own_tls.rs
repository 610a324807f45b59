//! An application with TLS of its own, which `scripts/check-tls` builds with each of the cache's features.

use cache_runtime::{Cache, Tag};
use cache_tests::{Certificates, PATIENCE, Redis};
use rustls::crypto::{CryptoProvider, aws_lc_rs};

fn main() {
    let certificates = Certificates::generate();
    // SAFETY: no other thread reads the environment yet.
    unsafe { std::env::set_var("SSL_CERT_FILE", certificates.ca()) };
    let redis = Redis::tls(&certificates, &[]);
    run(&format!("rediss://localhost:{}", redis.port()));
}

#[tokio::main(flavor = "current_thread")]
async fn run(url: &str) {
    let builder = Cache::builder().namespace("shop").redis(url);
    let builder = builder.timeout(PATIENCE);

    let first = builder.clone().connect().await;
    if cfg!(feature = "tls-ring") {
        first.unwrap().evict(Tag::kind("item")).await.unwrap();
    } else {
        let error = first.unwrap_err().to_string();
        assert!(error.contains("`tls-ring`"), "{error}");
    }
    assert!(CryptoProvider::get_default().is_none());

    if cfg!(feature = "tls-ring") {
        // An application that asks for two providers has to choose, and its choice must still be open.
        aws_lc_rs::default_provider().install_default().unwrap();
    }
    // This panics if the build has two providers and none is installed.
    #[allow(deprecated, reason = "applications and their libraries still call it")]
    let _ = rustls::ClientConfig::builder();

    if cfg!(any(feature = "tls", feature = "tls-ring")) {
        let cache = builder.connect().await.unwrap();
        cache.evict(Tag::kind("item")).await.unwrap();
    }

    // This finds no roots if the `redis` crate has its rustls features on too.
    let client = redis::Client::open(url).unwrap();
    let mut own = client.get_multiplexed_async_connection().await.unwrap();
    redis::cmd("PING").exec_async(&mut own).await.unwrap();
}
