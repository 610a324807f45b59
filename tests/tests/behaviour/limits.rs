//! Past a limit a call still succeeds, and a bad setting is named.

use std::time::Duration;

use cache_runtime::{Builder, Cache, cacheable};

use crate::source::Source;
use crate::world::{World, warns_once};

const MIB: usize = 1 << 20;

async fn a_key_over_a_mebibyte_is_not_cached(_: World) {
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn long_key(source: &Source, text: &str) -> u64 {
        source.read().await
    }
    let (source, text) = (Source::default(), "k".repeat(MIB + 1));
    assert!(!source.caches(|| long_key(&source, &text)).await);
    assert!(source.caches(|| long_key(&source, &text[100..])).await);
    warns_once("long_key", "1 MiB").await;
}

async fn a_value_over_the_limit_is_returned_but_not_cached(world: World) {
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn large_value(source: &Source, size: usize) -> String {
        source.read().await;
        "v".repeat(size)
    }
    let source = Source::default();
    let call = async |size| assert_eq!(large_value(&source, size).await.len(), size);
    assert!(!source.caches(|| call(16 * MIB + 1)).await);
    assert!(source.caches(|| call(15 * MIB)).await);
    let small = world
        .builder()
        .max_value_size(1000)
        .connect()
        .await
        .unwrap();
    assert!(!source.caches(|| small.scope(call(1001))).await);
    assert!(source.caches(|| small.scope(call(900))).await);
    warns_once("large_value", "max_value_size").await;
}

async fn a_computed_ttl_that_is_absurd_is_named(_: World) {
    #[cacheable(cluster = none, ttl = Duration::MAX, skip(source))]
    async fn endless_ttl(source: &Source) -> u64 {
        source.read().await
    }
    #[cacheable(cluster = none, ttl = Duration::ZERO, skip(source))]
    async fn zero_ttl(source: &Source) -> u64 {
        source.read().await
    }
    let source = Source::default();
    assert!(source.caches(|| endless_ttl(&source)).await);
    warns_once("endless_ttl", "`ttl` was over 365 days").await;
    assert!(!source.caches(|| zero_ttl(&source)).await);
    warns_once("zero_ttl", "`ttl` is zero").await;
}

tests!(everywhere:
    a_key_over_a_mebibyte_is_not_cached,
    a_value_over_the_limit_is_returned_but_not_cached,
    a_computed_ttl_that_is_absurd_is_named,
);

#[track_caller]
fn is_refused(builder: Builder, naming: &str) {
    let error = builder.connect_lazy().unwrap_err();
    let text = format!("{error} {error:?}");
    assert!(text.contains(naming) && !text.contains("secret"), "{text}");
}

#[test]
fn a_bad_url_is_named_without_its_password() {
    for url in [
        "",
        "http://:secret@127.0.0.1",
        "redis://:secret@127.0.0.1:port",
        "redis://:secret@127.0.0.1:70000",
        "redis://:secret@127.0.0.1/first",
    ] {
        is_refused(Cache::builder().namespace("shop").redis(url), "Redis URL");
    }
}

#[test]
fn a_bad_or_missing_namespace_is_named() {
    let port = cache_tests::Port::reserve();
    let url = format!("redis://:secret@127.0.0.1:{}", port.number());
    let on_redis = || Cache::builder().redis(&url);
    is_refused(on_redis(), "namespace");
    is_refused(on_redis().namespace(&url), "namespace");
    for namespace in ["", "my shop", "a:b", "{shop}", "shop*", &"n".repeat(65)] {
        is_refused(on_redis().namespace(namespace), &format!("{namespace:?}"));
    }
}

#[test]
fn a_setting_out_of_range_is_named() {
    is_refused(Cache::builder().max_value_size(0), "max_value_size");
    is_refused(Cache::builder().max_marks(0), "max_marks");
    is_refused(Cache::builder().timeout(Duration::ZERO), "timeout");
}
