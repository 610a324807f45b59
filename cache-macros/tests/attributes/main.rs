//! The attributes as users meet them. The strict lints apply to the generated code too.

#![forbid(unsafe_code)]
#![warn(clippy::pedantic)]
#![allow(clippy::unused_async, reason = "the bodies stand in for queries")]

mod background;
mod bodies;
mod clusters;
mod evicts;
mod identity;
mod options;
mod outputs;
mod signatures;

use std::cell::Cell;
use std::time::Duration;

use cache_runtime::{Cache, Cluster};

#[derive(Cluster)]
struct Project(u64);

thread_local! {
    static RUNS: Cell<u32> = const { Cell::new(0) };
}

/// Counts a run of a body and returns its number, so that a result shows which run made it.
fn run() -> u32 {
    RUNS.set(runs() + 1);
    runs()
}

fn runs() -> u32 {
    RUNS.get()
}

/// Runs a test on this thread, with a cache of its own.
fn cached(test: impl Future<Output = ()>) {
    RUNS.set(0);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    runtime.block_on(Cache::memory().scope(test));
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..2000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the condition never held");
}

fn send<F: Future + Send>(future: F) -> F {
    future
}

#[test]
fn each_mistake_gives_one_error_at_the_users_token() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
