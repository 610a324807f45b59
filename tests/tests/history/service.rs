//! The program under test. To check another way of reading or writing, add it to a table here.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use cache_runtime::{
    Cache, Cluster, ReadThrough, Unavailable, cacheable, deferred, depends_on, evicts,
};
use futures_util::future::BoxFuture;
use tokio::time::sleep;

use crate::board::{PLAIN_ROWS, ROWS, Trap};
use crate::member::me;

#[derive(Cluster)]
struct Row(usize);

#[derive(Cluster)]
#[cluster(strict)]
struct Grant(usize);

/// The most rows that one call reads.
pub const SPAN: usize = 4;
const PLAIN: Range<usize> = 0..PLAIN_ROWS - SPAN + 1;
const STRICT: Range<usize> = PLAIN_ROWS..ROWS;
/// The rows that are written most.
const HOT: Range<usize> = 0..2;

pub struct Way<T> {
    pub name: &'static str,
    /// What it may be called with.
    pub rows: Range<usize>,
    pub call: fn(usize) -> BoxFuture<'static, T>,
}

macro_rules! ways {
    ($($name:literal, $rows:expr, |$row:ident| $call:expr;)*) => {
        &[$(Way { name: $name, rows: $rows, call: |$row| Box::pin(async move { $call }) }),*]
    };
}

/// Each returns the versions of consecutive rows, from the given one on. A failure returns none.
pub const READS: &[Way<Vec<u64>>] = ways! {
    "plain", PLAIN, |row| vec![plain(row).await];
    "local", PLAIN, |row| vec![local(row).await];
    "nested", PLAIN, |row| nested(row).await;
    "twice nested", HOT, |row| twice_nested(row).await;
    "depends_on", PLAIN, |row| dependent(row).await;
    "none_ttl", PLAIN, |row| vec![if_even(row).await.unwrap_or_else(|| latest_odd(row))];
    "err_ttl", HOT, |row| vec![as_error(row).await.unwrap_or_else(|version| version)];
    "strict", STRICT, |row| vec![strict(row).await];
    "nested strict", STRICT, |row| vec![nested_strict(row).await];
    "get_or_load", PLAIN, |row| read_through(row).await.into_iter().collect();
    "batch", PLAIN, |row| pair(row).await;
    "nested batch", HOT, |row| nested_pair(row).await;
    "entry", HOT, |row| vec![with_handle(row).await];
    "peek", HOT, |row| handle(row).peek().await.into_iter().collect();
    "stale batch", HOT, |row| batched_expired(&[row, row + 1]).await.into_values().collect();
    "replicas", HOT, |row| vec![replicated(row).await];
    "whole kind", HOT, |row| vec![of_whole_kind(row).await];
    "refresh", HOT, |row| vec![refreshed(row).await];
    "stale", HOT, |row| vec![served_expired(row).await];
    "stale_if_error", HOT, |row| unreliable(row).await.into_iter().collect();
    "early", HOT, |row| vec![reloaded_early(row).await];
};

/// Each returns the version that it gave the row, unless it was refused.
pub const WRITES: &[Way<Option<u64>>] = ways! {
    "plain", 0..PLAIN_ROWS, |row| Some(write(row).await);
    "hot", HOT, |row| Some(write(row).await);
    "nested", 0..PLAIN_ROWS, |row| Some(write_nested(row).await);
    "deferred", 0..PLAIN_ROWS, |row| Some(deferred(write(row)).await);
    "by hand", 0..PLAIN_ROWS, |row| Some(write_by_hand(row).await);
    "refill", 0..PLAIN_ROWS, |row| Some(write_through(row).await);
    "strict", STRICT, |row| write_strict(row).await.ok();
};

/// A query whose answer is sometimes slow to arrive, so that writes overtake it.
async fn select(row: usize) -> u64 {
    let version = me().board.versions[row].get();
    me().pass(Trap::Loaded).await;
    if fastrand::u8(..8) == 0 {
        sleep(Duration::from_millis(fastrand::u64(..8))).await;
    }
    version
}

async fn update(row: usize) -> u64 {
    let version = me().board.versions[row].add(1);
    // The hold is in place, so the old version must be gone whatever becomes of this writer.
    if STRICT.contains(&row) && me().board.holds_last.get() != 0 {
        me().board.promised[row].raise(version);
    }
    me().pass(Trap::Committed).await;
    version
}

// A short `wait` makes callers load beside a loader that was stopped.
#[cacheable(cluster = Row(row), ttl = "1h", wait = "500ms")]
async fn plain(row: usize) -> u64 {
    select(row).await
}

#[cacheable(cluster = Row(row), ttl = "1h", local)]
async fn local(row: usize) -> u64 {
    select(row).await
}

#[cacheable(cluster = none, ttl = "1h", wait = "500ms")]
async fn nested(row: usize) -> Vec<u64> {
    vec![plain(row).await, local(row + 1).await]
}

#[cacheable(cluster = none, ttl = "1h", wait = "500ms")]
async fn twice_nested(row: usize) -> Vec<u64> {
    let (left, right) = tokio::join!(nested(row), dependent(row + 2));
    [left, right].concat()
}

#[cacheable(cluster = Row(row), ttl = "1h", wait = "500ms")]
async fn dependent(row: usize) -> Vec<u64> {
    let versions = vec![select(row).await, select(row + 1).await];
    depends_on(Row(row + 1));
    versions
}

#[cacheable(batch(row in rows), cluster = Row(*row), ttl = "1h", wait = "500ms")]
async fn batched(rows: Vec<usize>) -> Result<HashMap<usize, u64>, ()> {
    let mut versions = HashMap::new();
    for row in rows {
        versions.insert(row, select(row).await);
    }
    Ok(versions)
}

#[cacheable(batch(row in rows), cluster = Row(*row), ttl = "50ms", stale = "1h", wait = "500ms")]
async fn batched_expired(rows: &[usize]) -> BTreeMap<usize, u64> {
    let mut versions = BTreeMap::new();
    for &row in rows {
        versions.insert(row, select(row).await);
    }
    versions
}

async fn pair(row: usize) -> Vec<u64> {
    let versions = batched(vec![row, row + 1]).await.unwrap();
    vec![versions[&row], versions[&(row + 1)]]
}

#[cacheable(cluster = none, ttl = "1h", wait = "500ms")]
async fn nested_pair(row: usize) -> Vec<u64> {
    pair(row).await
}

#[cacheable(cluster = none, ttl = "1h", entry = handle, wait = "500ms")]
async fn with_handle(row: usize) -> u64 {
    select(row).await
}

#[cacheable(cluster = Row(row), ttl = "1h", replicas = 3, wait = "500ms")]
async fn replicated(row: usize) -> u64 {
    select(row).await
}

async fn read_through(row: usize) -> Result<u64, ()> {
    static ROWS: ReadThrough<usize> = ReadThrough::new("rows");
    let (cache, ttl) = (Cache::current(), Duration::from_secs(3600));
    let load = || async { Ok(select(row).await) };
    cache.get_or_load(&ROWS, &row, Row(row), ttl, load).await
}

#[cacheable(cluster = Row::all(), ttl = "1h", wait = "500ms")]
async fn of_whole_kind(row: usize) -> u64 {
    select(row).await
}

#[cacheable(cluster = Row(row), ttl = "300ms", refresh = "20%", wait = "500ms")]
async fn refreshed(row: usize) -> u64 {
    select(row).await
}

#[cacheable(cluster = Row(row), ttl = "50ms", stale = "1h", wait = "500ms")]
async fn served_expired(row: usize) -> u64 {
    select(row).await
}

#[cacheable(cluster = Row(row), ttl = "50ms", stale_if_error = "1h", wait = "500ms")]
async fn unreliable(row: usize) -> Result<u64, ()> {
    let version = select(row).await;
    fastrand::bool().then_some(version).ok_or(())
}

#[cacheable(cluster = Row(row), ttl = "100ms", wait = "500ms")]
async fn reloaded_early(row: usize) -> u64 {
    let version = select(row).await;
    sleep(Duration::from_millis(3)).await;
    version
}

#[cacheable(cluster = Row(row), ttl = "1h", none_ttl = "1h", wait = "500ms")]
async fn if_even(row: usize) -> Option<u64> {
    Some(select(row).await).filter(|version| version % 2 == 0)
}

#[cacheable(cluster = Row(row), ttl = "1h", err_ttl = |_| Some(Duration::from_secs(3600)), wait = "500ms")]
async fn as_error(row: usize) -> Result<u64, u64> {
    Err(select(row).await)
}

/// The newest version that a `None` can have come from.
fn latest_odd(row: usize) -> u64 {
    (me().board.versions[row].get() - 1) | 1
}

#[cacheable(cluster = Grant(row), ttl = "1h", wait = "500ms")]
async fn strict(row: usize) -> u64 {
    select(row).await
}

#[cacheable(cluster = none, ttl = "1h", wait = "500ms")]
async fn nested_strict(row: usize) -> u64 {
    strict(row).await
}

#[evicts(Row(row), handle(row), in_transaction = false, refill = plain(row))]
async fn write_through(row: usize) -> u64 {
    update(row).await
}

#[evicts(Row(row), handle(row), in_transaction = false)]
async fn write(row: usize) -> u64 {
    update(row).await
}

#[evicts(Row((row + 1) % PLAIN_ROWS), in_transaction = false)]
async fn write_nested(row: usize) -> u64 {
    write(row).await
}

async fn write_by_hand(row: usize) -> u64 {
    let (version, cache) = (update(row).await, Cache::current());
    // A failure shows in the statistics, as it does for the attribute.
    let _ = match fastrand::u8(..16) {
        0 => cache.evict((Row::all(), handle(row))).await,
        _ => cache.evict((Row(row), handle(row))).await,
    };
    version
}

#[evicts(Grant(row))]
async fn write_strict(row: usize) -> Result<u64, Unavailable> {
    Ok(update(row).await)
}
