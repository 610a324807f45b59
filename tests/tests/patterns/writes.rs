//! Negative caching and write-through.

use std::time::Duration;

use cache_runtime::{cacheable, deferred, evicts};

use crate::support::{Fault, Node, ROWS, Row, World, age, everywhere};

impl Node {
    #[cacheable(cluster = Row(id), ttl = "1h", none_ttl = "1h", skip(self), cache = self.cache)]
    async fn find(&self, id: u64) -> Result<Option<u64>, Fault> {
        self.table.find(id).await
    }

    #[cacheable(cluster = Row(id), ttl = "1h", none_ttl = "30ms", skip(self), cache = self.cache)]
    async fn find_again_soon(&self, id: u64) -> Result<Option<u64>, Fault> {
        self.table.find(id).await
    }

    #[cacheable(
        cluster = Row(id), ttl = "1h", skip(self), cache = self.cache,
        err_ttl = |fault| (*fault == Fault::NotFound).then_some(Duration::from_secs(3600)),
    )]
    async fn get(&self, id: u64) -> Result<u64, Fault> {
        self.table.get(id).await
    }

    #[evicts(Row(id), cache = self.cache)]
    async fn write_around(&self, id: u64, value: u64) {
        self.table.set(id, value);
    }

    #[evicts(Row(id), refill = self.get(id), cache = self.cache)]
    async fn write_through(&self, id: u64, value: Option<u64>) -> Result<(), Fault> {
        self.table.set(id, value.ok_or(Fault::Refused)?);
        Ok(())
    }
}

everywhere! {
    a_cached_none_ends_when_the_row_is_created,
    a_none_has_a_ttl_of_its_own,
    only_the_chosen_errors_are_cached,
    a_refill_has_loaded_the_entry_when_the_write_returns,
    a_failed_refill_does_not_fail_the_write,
    a_failed_or_deferred_write_refills_nothing,
    a_slow_refill_cannot_undo_a_later_write,
}

async fn a_cached_none_ends_when_the_row_is_created(World { a, b, table }: World) {
    assert_eq!(
        [a.find(ROWS).await, b.find(ROWS).await],
        [Ok(None), Ok(None)]
    );
    assert_eq!(table.count(), 1);
    b.write_around(ROWS, 5).await;
    assert_eq!(a.find(ROWS).await, Ok(Some(5)));
}

async fn a_none_has_a_ttl_of_its_own(World { a, table, .. }: World) {
    for id in [1, ROWS] {
        a.find_again_soon(id).await.unwrap();
        table.set(id, 5);
    }
    age(40).await;
    assert_eq!(a.find_again_soon(1).await, Ok(Some(0)));
    assert_eq!(a.find_again_soon(ROWS).await, Ok(Some(5)));
}

async fn only_the_chosen_errors_are_cached(World { a, b, table }: World) {
    table.set_down(true);
    assert_eq!(a.get(ROWS).await, Err(Fault::Down));
    table.set_down(false);
    for node in [&a, &a, &b] {
        assert_eq!(node.get(ROWS).await, Err(Fault::NotFound));
    }
    assert_eq!(table.count(), 2);
    b.write_around(ROWS, 5).await;
    assert_eq!(a.get(ROWS).await, Ok(5));
}

async fn a_refill_has_loaded_the_entry_when_the_write_returns(World { a, b, table }: World) {
    b.get(1).await.unwrap();
    a.write_through(1, Some(5)).await.unwrap();
    assert_eq!(table.count(), 2);
    assert_eq!([a.get(1).await, b.get(1).await], [Ok(5), Ok(5)]);
    assert_eq!(table.count(), 2);
}

async fn a_failed_refill_does_not_fail_the_write(World { a, b, table }: World) {
    b.get(1).await.unwrap();
    table.set_down(true);
    assert_eq!(a.write_through(1, Some(5)).await, Ok(()));
    table.set_down(false);
    assert_eq!(b.get(1).await, Ok(5));
}

async fn a_failed_or_deferred_write_refills_nothing(World { a, table, .. }: World) {
    assert_eq!(a.write_through(1, None).await, Err(Fault::Refused));
    deferred(a.write_through(1, Some(5))).await.unwrap();
    assert_eq!(table.count(), 0);
}

async fn a_slow_refill_cannot_undo_a_later_write(World { a, b, table }: World) {
    let stall = table.stall().await;
    let later = async {
        table.has_had(1).await;
        b.write_around(1, 6).await;
        drop(stall);
    };
    tokio::join!(a.write_through(1, Some(5)), later).0.unwrap();
    assert_eq!([a.get(1).await, b.get(1).await], [Ok(6), Ok(6)]);
}
