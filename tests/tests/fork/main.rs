//! A process that forks after it has used a cache. This has its own binary, with one test, so that no
//! other test's threads hold a lock at the fork.
#![cfg(unix)]

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use cache_runtime::{Cache, Cluster, cacheable, evicts};
use cache_tests::{PATIENCE, Redis, eventually};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};

#[derive(Cluster)]
struct Project(u64);

/// Each process has its own copy, so a test changes it in both.
static VERSION: AtomicU64 = AtomicU64::new(1);

#[cacheable(cluster = Project(1), ttl = "1h")]
async fn version() -> u64 {
    VERSION.load(SeqCst)
}

#[evicts(Project(1), in_transaction = false)]
async fn write(version: u64) {
    VERSION.store(version, SeqCst);
}

fn block_on<F: Future>(future: F) -> F::Output {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build().unwrap().block_on(future)
}

async fn comes_to_hit(cache: &Cache, expected: u64) {
    let hits = cache.stats().memory_hits;
    eventually("it hits in memory", async || {
        assert_eq!(cache.scope(version()).await, expected);
        cache.stats().memory_hits > hits && cache.stats().leased
    })
    .await;
}

fn receive(peer: &mut UnixStream) -> std::io::Result<()> {
    peer.set_read_timeout(Some(PATIENCE))?;
    peer.read_exact(&mut [0])
}

fn in_child(shared: &Cache, local: &Cache, mut parent: UnixStream) {
    receive(&mut parent).unwrap();
    VERSION.store(2, SeqCst);
    block_on(async {
        assert_eq!(version().await, 2, "the parent has evicted it");
        comes_to_hit(shared, 2).await;
        comes_to_hit(local, 2).await;
        write(3).await;
        assert_eq!(shared.request(version()).await, 3);
        shared.shutdown().await.unwrap();
    });
    parent.write_all(&[0]).unwrap();
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
#[allow(unsafe_code, reason = "there is no safe way to fork")]
fn after_a_fork_both_processes_cache_and_see_each_others_evictions() {
    let redis = Redis::start();
    let builder = Cache::builder().namespace("shop").redis(redis.url());
    let shared = block_on(builder.timeout(PATIENCE).connect()).unwrap();
    shared.install().unwrap();
    let local = Cache::memory();
    block_on(async {
        write(1).await;
        comes_to_hit(&local, 1).await;
        comes_to_hit(&shared, 1).await;
    });
    let (mut to_child, to_parent) = UnixStream::pair().unwrap();
    // SAFETY: the only other threads are the cache's, which is under test, and the idle test runner.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        let _ = catch_unwind(AssertUnwindSafe(|| in_child(&shared, &local, to_parent)));
        // The child must not return to the test runner, nor drop the parent's server.
        std::process::exit(0);
    };
    drop(to_parent);
    block_on(write(2));
    block_on(comes_to_hit(&shared, 2));
    to_child.write_all(&[0]).unwrap();
    let finished = receive(&mut to_child);
    kill(child, Signal::SIGKILL).unwrap();
    waitpid(child, None).unwrap();
    finished.expect("the child passes its checks");
    VERSION.store(3, SeqCst);
    block_on(comes_to_hit(&shared, 3));
}
