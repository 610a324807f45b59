//! One row or entry under several names: letter case, modules and the types of ids.

use std::collections::HashMap;

use cache_runtime::{Tag, Targets, cacheable};

use crate::source::{Project, Source, Tenant};
use crate::world::World;

async fn an_eviction_reaches_every_letter_case_of_its_id(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    for spellings in [["ada", "Ada", "ADA"], ["åsa:1", "Åsa:1", "ÅSA:1"]] {
        for written in spellings {
            for read in spellings.into_iter().chain(["bob", "Bob"]) {
                source.tenant(read).await;
            }
            let revision = source.write();
            // An outbox row or a captured change names the cluster by its text.
            peer.evict(Tag::cluster("tenant", [written])).await.unwrap();
            for read in spellings {
                assert!(
                    source.caches(|| source.tenant(read)).await,
                    "{read} after {written}"
                );
                assert_eq!(source.tenant(read).await, revision);
            }
            assert!(source.is_hit(source.tenant("Bob")).await);
        }
    }
}

async fn a_batch_returns_a_row_that_the_database_spells_differently(_: World) {
    #[cacheable(batch(name in names), cluster = Tenant(name), ttl = "1h", none_ttl = "1h", skip(source))]
    async fn users(source: &Source, names: Vec<String>) -> HashMap<String, u64> {
        let revision = source.read().await;
        let is_wanted = |row: &&str| names.iter().any(|name| name.eq_ignore_ascii_case(row));
        let rows = ["Ada", "bob"].into_iter().filter(is_wanted);
        rows.map(|row| (row.into(), revision)).collect()
    }
    let source = Source::default();
    users(&source, vec!["ada".into(), "Ada".into()]).await;
    for _ in 0..2 {
        let found = users(&source, vec!["ada".into(), "bob".into()]).await;
        assert_eq!(found, [("Ada".into(), 0), ("bob".into(), 0)].into());
    }
    assert!(source.is_hit(users(&source, vec!["bob".into()])).await);
    assert!(source.caches(|| users(&source, vec!["eve".into()])).await);
}

/// The same module, as one program or build compiles it.
macro_rules! program {
    ($name:ident, $id:ty) => {
        mod $name {
            use super::*;

            #[cacheable(cluster = Project(1), ttl = "1h", entry = title_entry, skip(source))]
            pub async fn title(source: &Source, id: $id, locales: &[&str]) -> u64 {
                source.read().await
            }
        }
    };
}

program!(server, u32);
program!(worker, u32);
program!(widened, i64);
program!(textual, &str);

async fn a_handle_reaches_other_programs_and_builds(world: World) {
    let (source, peer) = (Source::default(), world.peer().await);
    let cases = [
        Targets::of(&worker::title_entry(&source, 7, &["en"])),
        Targets::of(&widened::title_entry(&source, 7, &["en"])),
        Targets::of(&textual::title_entry(&source, "7", &["en"])),
        Targets::of(&server::title_entry(&source, 7, &["en"])),
    ];
    for handle in cases {
        for (id, locale) in [(7, "en"), (7, "fr"), (8, "en")] {
            server::title(&source, id, &[locale]).await;
        }
        let revision = source.write();
        peer.evict(handle).await.unwrap();
        assert_eq!(server::title(&source, 7, &["en"]).await, revision);
        assert!(source.is_hit(server::title(&source, 7, &["fr"])).await);
        assert!(source.is_hit(server::title(&source, 8, &["en"])).await);
    }
}

async fn a_handle_finds_its_entry_in_whatever_order_a_map_is(_: World) {
    #[derive(serde::Serialize)]
    struct Filter {
        #[serde(flatten)]
        terms: HashMap<String, u8>,
    }
    #[cacheable(cluster = none, ttl = "1h", entry = search_entry, skip(source))]
    async fn search(source: &Source, #[key(serde)] filter: &Filter) -> u64 {
        source.read().await
    }
    let terms = || (0..20).map(|n| (n.to_string(), n)).collect();
    let (source, [read, written]) = (
        Source::default(),
        [(); 2].map(|()| Filter { terms: terms() }),
    );
    assert!(source.caches(|| search(&source, &read)).await);
    search_entry(&source, &written).evict().await.unwrap();
    assert!(!source.is_hit(search(&source, &read)).await);
}

tests!(everywhere:
    a_handle_finds_its_entry_in_whatever_order_a_map_is,
    an_eviction_reaches_every_letter_case_of_its_id,
    a_batch_returns_a_row_that_the_database_spells_differently,
    a_handle_reaches_other_programs_and_builds,
);
