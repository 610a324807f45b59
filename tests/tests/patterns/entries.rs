//! One entry at a time: handles, `bypass`, `get_or_load` and versioned keys.

use std::time::Duration;

use cache_runtime::{Cache, CacheKey, ReadThrough, bypass, cacheable, evicts};
use futures_util::future::join_all;

use crate::support::{Fault, Node, ROWS, Row, World, everywhere};

const HOUR: Duration = Duration::from_secs(3600);

static VALUES: ReadThrough<u64> = ReadThrough::new("values");
static DOUBLES: ReadThrough<u64> = ReadThrough::new("doubles");
static FINDS: ReadThrough<u64> = ReadThrough::new("finds").none_ttl(HOUR);

struct Document {
    id: u64,
    version: u64,
}

impl Node {
    #[cacheable(cluster = Row(id), ttl = "1h", entry = label_entry, skip(self), cache = self.cache)]
    async fn label(&self, id: u64, locale: &str) -> Result<String, Fault> {
        Ok(format!("{locale} {}", self.table.get(id).await?))
    }

    #[cacheable(cluster = none, ttl = "1h", skip(self), cache = self.cache)]
    async fn heading(&self, id: u64) -> Result<String, Fault> {
        Ok(self.label(id, "en").await?.to_uppercase())
    }

    #[evicts(self.label_entry(id, locale), cache = self.cache)]
    async fn relabel(&self, id: u64, locale: &str, value: u64) {
        self.table.set(id, value);
    }

    #[cacheable(cluster = none, ttl = "1h", skip(self, document), key(document.id, document.version), cache = self.cache)]
    async fn render(&self, document: &Document) -> Result<u64, Fault> {
        self.table.get(document.id).await
    }

    async fn read_through(&self, id: u64) -> Result<u64, Fault> {
        let load = || self.table.get(id);
        self.cache
            .get_or_load(&VALUES, &id, Row(id), HOUR, load)
            .await
    }
}

fn text(text: &str) -> Result<String, Fault> {
    Ok(text.into())
}

everywhere! {
    a_handle_evicts_exactly_its_entry,
    a_handle_evicts_what_was_built_from_its_entry,
    a_load_that_raced_a_handles_eviction_is_not_served,
    peeking_never_runs_the_body_or_waits_for_it,
    refreshing_replaces_the_entry_everywhere,
    bypassing_neither_reads_nor_fills,
    a_new_version_is_a_new_entry,
    get_or_load_loads_once_until_it_is_evicted,
    get_or_load_keeps_no_error_and_none_only_on_request,
    families_of_the_same_types_keep_apart,
}

async fn a_handle_evicts_exactly_its_entry(World { a, b, table }: World) {
    for locale in ["en", "fr"] {
        a.label(1, locale).await.unwrap();
    }
    b.relabel(1, "fr", 5).await;
    assert_eq!(a.label(1, "fr").await, text("fr 5"));
    assert_eq!(a.label(1, "en").await, text("en 0"));
    b.label_entry(1, "en").evict().await.unwrap();
    assert_eq!(a.label(1, "en").await, text("en 5"));
    assert_eq!(table.count(), 4);
}

async fn a_handle_evicts_what_was_built_from_its_entry(World { a, b, .. }: World) {
    assert_eq!(a.heading(1).await, text("EN 0"));
    b.relabel(1, "en", 5).await;
    assert_eq!(a.heading(1).await, text("EN 5"));
}

async fn a_load_that_raced_a_handles_eviction_is_not_served(World { a, b, table }: World) {
    let stall = table.stall().await;
    let write = async {
        table.has_had(1).await;
        b.relabel(1, "en", 5).await;
        drop(stall);
    };
    assert_eq!(tokio::join!(a.label(1, "en"), write).0, text("en 0"));
    assert_eq!(a.label(1, "en").await, text("en 5"));
}

async fn peeking_never_runs_the_body_or_waits_for_it(World { a, b, table }: World) {
    assert_eq!(a.label_entry(1, "en").peek().await, None);
    assert_eq!(table.count(), 0);
    let stall = table.stall().await;
    let load = tokio::spawn({
        let a = a.clone();
        async move { a.label(1, "en").await }
    });
    table.has_had(1).await;
    assert_eq!(b.label_entry(1, "en").peek().await, None);
    drop(stall);
    load.await.unwrap().unwrap();
    let is_stored = async || b.label_entry(1, "en").peek().await.is_some();
    cache_tests::eventually("the entry is stored", is_stored).await;
    let peek = tokio::spawn(async move { b.label_entry(1, "en").peek().await });
    assert_eq!(peek.await.unwrap(), Some(text("en 0")));
    a.cache.evict(Row(1)).await.unwrap();
    assert_eq!(a.label_entry(1, "en").peek().await, None);
    assert_eq!(table.count(), 1);
}

async fn refreshing_replaces_the_entry_everywhere(World { a, b, table }: World) {
    a.label(1, "en").await.unwrap();
    table.set(1, 5);
    assert_eq!(b.label_entry(1, "en").refresh().await, text("en 5"));
    assert_eq!(a.label(1, "en").await, text("en 5"));
    assert_eq!(table.count(), 2);
}

async fn bypassing_neither_reads_nor_fills(World { a, table, .. }: World) {
    a.label(1, "en").await.unwrap();
    table.set(1, 5);
    assert_eq!(bypass(a.label(1, "en")).await, text("en 5"));
    assert_eq!(bypass(a.label_entry(1, "en").peek()).await, None);
    assert_eq!(a.label(1, "en").await, text("en 0"));
}

async fn a_new_version_is_a_new_entry(World { a, b, table }: World) {
    let version = |version| Document { id: 1, version };
    assert_eq!(a.render(&version(1)).await, Ok(0));
    table.set(1, 5);
    assert_eq!(b.render(&version(1)).await, Ok(0));
    assert_eq!(b.render(&version(2)).await, Ok(5));
}

async fn get_or_load_loads_once_until_it_is_evicted(World { a, b, table }: World) {
    table.set_delay(Duration::from_millis(20));
    let calls = [&a, &b].repeat(10).into_iter().cloned();
    let calls = calls.map(|node| tokio::spawn(async move { node.read_through(1).await }));
    for value in join_all(calls).await {
        assert_eq!(value.unwrap(), Ok(0));
    }
    assert_eq!(b.cache.peek(&VALUES, &1, Row(1)).await, Some(0u64));
    assert_eq!(table.count(), 1);
    table.set(1, 5);
    b.cache.evict(Row(1)).await.unwrap();
    assert_eq!(a.cache.peek(&VALUES, &1, Row(1)).await, None::<u64>);
    assert_eq!(a.read_through(1).await, Ok(5));
    table.set(1, 6);
    b.cache.evict(VALUES.entry(&1, [Row(1)])).await.unwrap();
    assert_eq!(a.read_through(1).await, Ok(6));
}

async fn get_or_load_keeps_no_error_and_none_only_on_request(World { a, table, .. }: World) {
    for (family, queries) in [(&VALUES, 4), (&FINDS, 7)] {
        for _ in 0..2 {
            assert_eq!(a.read_through(ROWS).await, Err(Fault::NotFound));
            let load = || table.find(ROWS);
            let found = a.cache.get_or_load(family, &ROWS, (), HOUR, load);
            assert_eq!(found.await, Ok(None));
        }
        assert_eq!(table.count(), queries);
    }
}

async fn families_of_the_same_types_keep_apart(World { a, b, .. }: World) {
    for (family, value) in [(&VALUES, 1u64), (&DOUBLES, 2)] {
        let load = async || Ok::<_, Fault>(value);
        let loaded = a.cache.get_or_load(family, &1, (), HOUR, load);
        assert_eq!(loaded.await, Ok(value));
    }
    let is_stored = async || b.cache.peek(&DOUBLES, &1, ()).await == Some(2u64);
    cache_tests::eventually("the later entry is stored", is_stored).await;
    assert_eq!(b.cache.peek(&VALUES, &1, ()).await, Some(1u64));
}

#[tokio::test]
async fn generic_and_associated_functions_have_handles() {
    struct Shop;

    impl Shop {
        #[cacheable(cluster = none, ttl = "1h", entry = Self::size_entry)]
        async fn size<T, const N: usize>(mut extra: usize, _: &str, tag: impl CacheKey) -> usize {
            drop(tag);
            extra += size_of::<T>() * N;
            extra
        }
    }

    let check = async {
        assert_eq!(Shop::size::<u32, 2>(1, "", 'x').await, 9);
        assert_eq!(Shop::size_entry::<u32, 2>(1, "", 'x').peek().await, Some(9));
        assert_eq!(Shop::size_entry::<u64, 2>(1, "", 'x').peek().await, None);
    };
    Cache::memory().scope(check).await;
}
