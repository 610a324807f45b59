//! Functions as people have already written them.

mod blocking;
mod call_sites;
mod futures;
mod handlers;
mod keys;
mod kit;
mod options;

use std::cell::Cell;

use cache_runtime::{Cache, Cluster};
use cache_tests::{PATIENCE, Redis};

#[derive(Cluster)]
struct Project(u64);

/// Two caches that share nothing but Redis, as two processes do.
async fn two_processes(redis: &Redis) -> [Cache; 2] {
    let builder = Cache::builder().redis(redis.url()).namespace("functions");
    let connect = async || builder.clone().timeout(PATIENCE).connect().await.unwrap();
    [connect().await, connect().await]
}

thread_local! {
    static RUNS: Cell<u64> = const { Cell::new(0) };
}

/// Counts a run of a body on this thread, and returns its number.
fn run() -> u64 {
    RUNS.set(runs() + 1);
    runs()
}

fn runs() -> u64 {
    RUNS.get()
}
