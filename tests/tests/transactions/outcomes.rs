//! Scopes that are told how their transaction ended.

use std::future::{pending, ready};

use cache_runtime::transaction::{Delivery, Outcome, Scope};
use cache_runtime::{Unavailable, deferred, evicts};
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

/// Whether a strict cluster stays held after a call that fails.
async fn holds_after(body: impl AsyncFnOnce(&Service)) -> bool {
    #[evicts(Grants, cache = service.cache)]
    async fn fail(service: &Service, body: impl Future<Output = ()>) -> anyhow::Result<()> {
        body.await;
        Err(anyhow::anyhow!("no"))
    }
    let service = Service::in_memory();
    fail(&service, body(&service)).await.unwrap_err();
    !service.hits(|| service.grants()).await
}

#[tokio::test]
async fn a_write_that_never_waited_is_evicted_despite_a_rollback() {
    let service = Service::in_memory();
    service.cache_project().await;
    let body = async {
        service.row.set(1);
        empty(Outcome::RolledBack).await;
    };
    fail_after(&service, body).await.unwrap_err();
    assert_eq!(service.project().await, 1);
}

#[tokio::test]
async fn a_failed_call_keeps_its_holds_unless_it_did_nothing_but_roll_back() {
    assert!(!holds_after(async |_| empty(Outcome::RolledBack).await).await);
    let waited = async |_: &Service| {
        yield_now().await;
        empty(Outcome::RolledBack).await;
    };
    assert!(holds_after(waited).await);
    for first in [Outcome::Committed, Outcome::Unknown] {
        let two = async |_: &Service| {
            empty(first).await;
            empty(Outcome::RolledBack).await;
        };
        assert!(holds_after(two).await);
    }
    assert!(holds_after(async |_| empty(Outcome::SavepointRolledBack).await).await);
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

#[tokio::test]
async fn a_call_that_released_a_savepoint_holds_unless_the_commit_is_seen() {
    #[evicts(Project, in_transaction = false, cache = service.cache)]
    async fn commits_itself(service: &Service) {
        empty(Outcome::SavepointReleased).await;
    }
    let service = Service::in_memory();
    commits_itself(&service).await;
    assert!(service.hits(|| service.project()).await);
    let seen = deferred(empty(Outcome::SavepointReleased));
    fail_after(&service, seen).await.unwrap_err();
    assert!(service.hits(|| service.project()).await);

    let unseen = empty(Outcome::SavepointReleased);
    fail_after(&service, unseen).await.unwrap_err();
    assert_eq!(service.project().await, 0);
    service.row.set(1);
    assert_eq!(service.project().await, 1);
}

#[tokio::test]
async fn a_rollback_does_not_cancel_a_write_that_only_looks_like_a_part_of_it() {
    struct PaymentTransaction;
    #[evicts(Project, cache = service.cache)]
    async fn record(service: &Service, _payment: &PaymentTransaction) {
        service.row.set(1);
    }
    let (service, scope) = (Service::in_memory(), Scope::open());
    service.cache_project().await;
    scope.enclose(record(&service, &PaymentTransaction)).await;
    scope.end(Outcome::RolledBack).await;
    assert_eq!(service.project().await, 1);
}

#[tokio::test]
async fn delivery_is_not_confirmed_if_the_call_never_names_its_targets() {
    #[evicts(|_id| Project, cache = service.cache)]
    async fn create(
        service: &Service,
        delivery: &mut Delivery,
        rest: impl Future<Output = Result<u64, ()>>,
    ) -> Result<u64, ()> {
        *delivery = Scope::open().end(Outcome::Committed).await;
        rest.await
    }
    let service = Service::in_memory();
    for result in [Ok(1), Err(())] {
        let mut delivery = Delivery::default();
        assert_eq!(create(&service, &mut delivery, ready(result)).await, result);
        assert_eq!(delivery.confirmed().await, result.is_ok());
    }
    let mut delivery = Delivery::default();
    let dropped = create(&service, &mut delivery, pending()).now_or_never();
    assert!(dropped.is_none() && !delivery.confirmed().await);
}
