//! Scopes that are told how their transaction ended.

use cache_runtime::transaction::{Outcome, Scope};
use cache_runtime::{Unavailable, evicts};
use cache_tests::eventually;
use futures_util::FutureExt;
use tokio::task::yield_now;

use crate::{Grants, Project, Service, Transaction};

/// A transaction that makes no `#[evicts]` call of its own.
async fn empty(outcome: Outcome) {
    let scope = Scope::open();
    scope.enclose(yield_now()).await;
    scope.end(outcome).await;
}

#[evicts(Project, cache = service.cache)]
async fn fail_after(service: &Service, body: impl Future<Output = ()>) -> Result<(), ()> {
    body.await;
    Err(())
}

async fn evicts_after(body: impl AsyncFnOnce(&Service)) -> bool {
    let service = Service::in_memory();
    fail_after(&service, body(&service)).await.unwrap_err();
    service.cache.stats().evictions > 0
}

#[tokio::test]
async fn a_call_that_did_nothing_but_roll_back_evicts_nothing() {
    assert!(!evicts_after(async |_| empty(Outcome::RolledBack).await).await);
    let nested = async |service: &Service| {
        let _ = fail_after(service, empty(Outcome::RolledBack)).await;
    };
    assert!(!evicts_after(nested).await);
}

#[tokio::test]
async fn a_call_that_rolled_back_but_may_have_written_elsewhere_evicts() {
    let waited = async |_: &Service| {
        yield_now().await;
        empty(Outcome::RolledBack).await;
    };
    assert!(evicts_after(waited).await);
    for first in [Outcome::Committed, Outcome::Unknown] {
        let two = async |_: &Service| {
            empty(first).await;
            empty(Outcome::RolledBack).await;
        };
        assert!(evicts_after(two).await);
    }
    assert!(evicts_after(async |_| empty(Outcome::SavepointRolledBack).await).await);
}

#[tokio::test]
async fn on_ok_does_not_excuse_a_commit_that_was_seen_or_is_in_doubt() {
    #[evicts(Project, on = ok, cache = service.cache)]
    async fn write(service: &Service, outcome: Outcome) -> Result<(), ()> {
        empty(outcome).await;
        Err(())
    }
    for outcome in [Outcome::Committed, Outcome::Unknown] {
        let service = Service::in_memory();
        write(&service, outcome).await.unwrap_err();
        assert_eq!(service.cache.stats().evictions, 1);
    }
}

#[tokio::test]
async fn a_rollback_releases_its_holds() {
    #[evicts(Grants, cache = service.cache)]
    async fn revoke(service: &Service, _tx: &mut Transaction) -> Result<(), Unavailable> {
        Ok(())
    }
    let (service, scope) = (Service::in_memory(), Scope::open());
    let mut tx = service.row.begin();
    scope.enclose(revoke(&service, &mut tx)).await.unwrap();
    assert!(!service.hits(|| service.grants()).await);
    scope.end(Outcome::RolledBack).await;
    assert!(service.hits(|| service.grants()).await);
}

#[tokio::test]
async fn a_dropped_scope_evicts_now_and_again() {
    let (service, scope) = (Service::in_memory(), Scope::open());
    let mut tx = service.row.begin();
    scope.enclose(service.update(&mut tx, 1)).await;
    drop(scope);
    assert_eq!(service.cache.stats().evictions, 1);
    assert_eq!(service.project().await, 0);
    tx.commit();
    eventually("it is evicted again", async || service.project().await == 1).await;
}

#[tokio::test]
async fn delivery_is_confirmed_only_when_the_enclosing_call_has_evicted() {
    let service = Service::in_memory();
    let mut confirmed = None;
    let body = async {
        let delivery = Scope::open().end(Outcome::Committed).await;
        let confirmed = confirmed.insert(Box::pin(delivery.confirmed()));
        assert_eq!(confirmed.now_or_never(), None);
    };
    fail_after(&service, body).await.unwrap_err();
    assert!(confirmed.unwrap().await);
    assert!(!Scope::open().end(Outcome::Unknown).await.confirmed().await);
}
