//! Each way of writing a cached function, on a hit and on a miss. The bodies do almost nothing.

use std::collections::HashMap;
use std::future::ready;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::Result;
use axum::Json;
use axum::body::Bytes;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use cache_runtime::{cacheable, was_hit};
use cache_tower::CachedResponse;
use cached::macros::concurrent_cached;

use crate::hits::{KEYS, cached_number, number, time};
use crate::timing::per_call;
use crate::values::{Detail, Project};

const HITS: u64 = 20_000;
const MISSES: u64 = 1000;
const BATCH: u64 = 10;

#[cacheable(cluster = Project(id), ttl = "1h")]
fn blocking(id: u64) -> u64 {
    id
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600)]
fn cached_blocking(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Project(id), ttl = "1h")]
fn future(id: u64) -> impl Future<Output = u64> {
    ready(id)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Id(u64);

#[cacheable(cluster = Project(id.0), ttl = "1h")]
async fn by_equality(id: Id) -> u64 {
    id.0
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600)]
async fn cached_by_equality(id: Id) -> u64 {
    id.0
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn by_view(id: u64, locale: impl AsRef<str>) -> usize {
    locale.as_ref().len()
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600, key = "(u64, String)", convert = { (_id, locale.to_owned()) })]
async fn cached_by_view(_id: u64, locale: &str) -> usize {
    locale.len()
}

#[cacheable(cluster = Project(id), ttl = "1h", when = id != u64::MAX)]
async fn conditional(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Project(id), ttl = "1h", capacity = 100_000)]
async fn capped(id: u64) -> u64 {
    id
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn json(id: u64) -> Json<u64> {
    Json(id)
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn rpc(id: u64) -> tonic::Result<tonic::Response<u64>> {
    Ok(tonic::Response::new(id))
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn page(id: u64) -> impl IntoResponse {
    Json(Detail::new(id))
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn response(id: u64) -> CachedResponse {
    CachedResponse::new(Json(Detail::new(id))).await
}

#[concurrent_cached(max_size = 100_000, ttl_secs = 3600)]
async fn cached_body(id: u64) -> Bytes {
    let body = serde_json::to_vec(&Detail::new(id));
    body.expect("a detail is JSON").into()
}

/// The quickest way to cache a page with `cached`: as its bytes. It has no `ETag`.
async fn cached_page(id: u64) -> Response {
    ([(CONTENT_TYPE, "application/json")], cached_body(id).await).into_response()
}

#[cacheable(cluster = Project(*id), ttl = "1h", batch(id in ids, by = |row| *row))]
async fn rows(ids: &[u64]) -> Vec<u64> {
    ids.to_vec()
}

fn batch(first: u64) -> [u64; BATCH as usize] {
    std::array::from_fn(|index| first * BATCH + index as u64)
}

/// `cached` has no batches, so it makes a call for each id.
async fn cached_rows(first: u64) -> HashMap<u64, u64> {
    let mut rows = HashMap::with_capacity(BATCH as usize);
    for id in batch(first) {
        rows.insert(id, cached_number(id).await);
    }
    rows
}

fn compare<A: Future, B: Future>(
    work: &str,
    ours: impl Fn(u64) -> A + Sync,
    cached: impl Fn(u64) -> B + Sync,
) {
    static UNUSED: AtomicU64 = AtomicU64::new(KEYS * BATCH);
    fn hits<F: Future>(call: impl Fn(u64) -> F + Sync) -> f64 {
        per_call(1, KEYS, HITS, call)
    }
    fn misses<F: Future>(call: impl Fn(u64) -> F + Sync) -> f64 {
        let first = UNUSED.fetch_add(MISSES, Relaxed);
        per_call(1, MISSES, MISSES, |key| call(first + key))
    }
    time(
        format!("{work}, hit"),
        &[("ours", &|| hits(&ours)), ("cached", &|| hits(&cached))],
    );
    time(
        format!("{work}, miss"),
        &[("ours", &|| misses(&ours)), ("cached", &|| misses(&cached))],
    );
}

pub fn run(_: &[String]) -> Result<()> {
    compare("`async fn`", number, cached_number);
    compare(
        "Synchronous `fn`",
        |id| ready(blocking(id)),
        |id| ready(cached_blocking(id)),
    );
    compare("`-> impl Future`", future, cached_number);
    compare(
        "An `impl AsRef<str>` argument",
        |id| by_view(id, "en-GB"),
        |id| cached_by_view(id, "en-GB"),
    );
    compare(
        "An argument with only `Hash` and `Eq`",
        |id| by_equality(Id(id)),
        |id| cached_by_equality(Id(id)),
    );
    compare("`when`", conditional, cached_number);
    compare("`capacity`", capped, cached_number);
    compare("`was_hit`", |id| was_hit(number(id)), cached_number);
    compare("`Json<u64>`", json, async |id| {
        Json(cached_number(id).await)
    });
    compare("`tonic::Response<u64>`", rpc, async |id| {
        tonic::Response::new(cached_number(id).await)
    });
    compare(
        "`batch` of 10 rows",
        async |first| rows(&batch(first)).await,
        cached_rows,
    );
    compare(
        "`impl IntoResponse`, 1 KB",
        async |id| page(id).await.into_response(),
        cached_page,
    );
    compare(
        "`CachedResponse`, 1 KB",
        async |id| response(id).await.into_response(),
        cached_page,
    );
    Ok(())
}
