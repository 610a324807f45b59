//! Writes that are dropped, panic or time out, and whose statements go on.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use cache_runtime::testing::TestCache;
use cache_runtime::{Cluster, Target, Targets, affects, evicts};
use futures_util::FutureExt;

use crate::{Grants, Project, Service};

#[derive(Cluster)]
struct Member(u64);

#[evicts(Project, cache = service.cache)]
async fn write(service: &Service, body: impl Future<Output = ()>) -> Result<(), ()> {
    body.await;
    Err(())
}

/// Whether a commit that lands `delay` after the write has ended is seen within as long again.
async fn heals(delay: Duration, end: impl AsyncFnOnce(&Service)) -> bool {
    let cache = TestCache::new();
    let service = Service::on(&cache);
    end(&service).await;
    cache.advance(delay);
    service.cache_project().await;
    service.row.set(1);
    cache.advance(delay);
    service.project().await == 1
}

#[tokio::test]
async fn a_statement_that_commits_seconds_after_a_drop_or_a_timeout_heals() {
    for delay in [1_500, 5_000, 20_000].map(Duration::from_millis) {
        let dropped = async |s: &Service| assert!(write(s, pending()).now_or_never().is_none());
        assert!(heals(delay, dropped).await, "{delay:?}");
        let timeout = || tokio::time::sleep(Duration::from_millis(60));
        assert!(heals(delay, async |s| write(s, timeout()).await.unwrap_err()).await);
    }
}

#[tokio::test]
async fn the_kinds_of_ok_targets_are_evicted_after_a_drop_or_a_panic() {
    struct Joined(u64);
    impl Target for Joined {
        fn add_to(&self, targets: &mut Targets) {
            targets.add(&Member(self.0));
        }
    }
    affects!(Joined: Member);

    #[evicts(|id| (Some(Project), vec![Joined(*id)]))]
    async fn create(body: impl Future<Output = u64>) -> u64 {
        body.await
    }
    let cache = TestCache::new();
    assert!(cache.scope(create(pending())).now_or_never().is_none());
    cache.assert_evicted((Project, Member(7)));
    cache.assert_not_evicted(Grants);

    let cache = TestCache::new();
    let panics = cache.scope(create(async { panic!("after the commit") }));
    AssertUnwindSafe(panics).catch_unwind().await.unwrap_err();
    cache.assert_evicted((Project, Member(7)));
}

#[tokio::test]
async fn for_a_target_whose_kinds_nothing_declares_the_whole_cache_is_evicted() {
    struct Undeclared;
    impl Target for Undeclared {
        fn add_to(&self, _: &mut Targets) {}
    }
    #[evicts(|()| Undeclared)]
    async fn hangs() {
        pending::<()>().await;
    }
    let cache = TestCache::new();
    assert!(cache.scope(hangs()).now_or_never().is_none());
    cache.assert_evicted(Grants);
}
