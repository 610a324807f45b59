//! Any `Clone` value is cached, and only one that comes back unchanged leaves its process.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use cache_runtime::cacheable;
use rust_decimal::Decimal;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::source::{Project, Source};
use crate::world::{Tier, World, warns_once};

/// Defines `$name`, which returns `$value`, and gives what a miss, a hit and another process get.
macro_rules! answers {
    ($world:ident, $name:ident: $type:ty = $value:expr) => {{
        #[cacheable(cluster = Project(1), ttl = "1h", skip(source))]
        async fn $name(source: &Source) -> $type {
            source.read().await;
            $value
        }
        let (source, peer) = (Source::default(), $world.peer().await);
        let (miss, hit) = ($name(&source).await, $name(&source).await);
        assert_eq!(source.reads(), 1, "it is not cached");
        let elsewhere = peer.scope($name(&source)).await;
        peer.scope(source.rename(1)).await;
        assert!(!source.is_hit($name(&source)).await, "it is not evicted");
        [miss, hit, elsewhere]
    }};
}

async fn stays_in_its_process(world: &World, function: &str, cause: &str) {
    assert!(world.keys(&format!("1:*{function}*")).is_empty());
    if world.tier != Tier::Memory {
        warns_once(function, cause).await;
    }
}

async fn a_decimal_keeps_its_scale_through_a_float_adapter(world: World) {
    mod float {
        use super::*;

        pub fn serialize<S: Serializer>(n: &Decimal, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_f64(f64::try_from(*n).unwrap())
        }

        pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Decimal, D::Error> {
            Ok(Decimal::try_from(f64::deserialize(input)?).unwrap())
        }
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Invoice {
        #[serde(with = "float")]
        total: Decimal,
    }
    let answers =
        answers!(world, scaled_invoice: Invoice = Invoice { total: Decimal::new(1200, 2) });
    assert_eq!(
        answers.map(|invoice| invoice.total.to_string()),
        ["12.00"; 3]
    );
    stays_in_its_process(&world, "scaled_invoice", "field `total`").await;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entity {
    id: u32,
    #[serde(skip)]
    is_admin: bool,
}

impl PartialEq for Entity {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

const ADMIN: Entity = Entity {
    id: 1,
    is_admin: true,
};

async fn an_entity_that_is_equal_by_id_keeps_its_skipped_flag(world: World) {
    let answers = answers!(world, flagged_entities: Vec<Entity> = vec![ADMIN]);
    assert!(answers.iter().all(|entities| entities[0].is_admin));
    stays_in_its_process(&world, "flagged_entities", "field `is_admin`").await;
}

async fn a_value_without_equality_needs_no_option_and_keeps_its_skipped_key(world: World) {
    #[derive(Clone, Serialize, Deserialize)]
    struct Signer(#[serde(skip)] Option<u64>);
    let answers = answers!(world, keyed_signer: Signer = Signer(Some(7)));
    assert_eq!(answers.map(|signer| signer.0), [Some(7); 3]);
    stays_in_its_process(&world, "keyed_signer", "`PartialEq`").await;
}

async fn a_value_without_serde_needs_no_option(world: World) {
    type Rule = Arc<dyn Fn(u8) -> u8 + Send + Sync>;
    let rules = answers!(world, compiled_rule: Rule = Arc::new(|n| n + 1));
    assert_eq!(rules.map(|rule| rule(1)), [2; 3]);
    let names = answers!(world, static_names: Option<Vec<&'static str>> = Some(vec!["a"]));
    assert!(names.iter().all(|names| *names == Some(vec!["a"])));
}

async fn a_panic_in_serde_does_not_fail_the_call(world: World) {
    fn no_writing<S: Serializer>(_: &u8, _: S) -> Result<S::Ok, S::Error> {
        panic!("it cannot be written")
    }
    fn no_reading<'de, D: Deserializer<'de>>(_: D) -> Result<u8, D::Error> {
        panic!("it cannot be read")
    }
    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    struct Unwritable(#[serde(serialize_with = "no_writing")] u8);
    #[derive(Clone, PartialEq, Serialize, Deserialize)]
    struct Unreadable(#[serde(deserialize_with = "no_reading")] u8);
    let answers = answers!(world, unwritable_value: Unwritable = Unwritable(1));
    assert_eq!(answers.map(|value| value.0), [1; 3]);
    stays_in_its_process(&world, "unwritable_value", "panics").await;
    let answers = answers!(world, unreadable_value: Unreadable = Unreadable(1));
    assert_eq!(answers.map(|value| value.0), [1; 3]);
    stays_in_its_process(&world, "unreadable_value", "panics").await;
}

async fn the_order_in_which_a_map_prints_does_not_keep_it_from_being_shared(world: World) {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Index(HashMap<String, HashSet<u8>>);
    #[cacheable(cluster = none, ttl = "1h", shared, skip(source))]
    async fn index(source: &Source) -> Index {
        source.read().await;
        Index(
            (0..20)
                .map(|n| (format!("{n}, \"{{"), (0..n).collect()))
                .collect(),
        )
    }
    let (source, peer) = (Source::default(), world.peer().await);
    assert_eq!(index(&source).await, peer.scope(index(&source)).await);
    assert_eq!(source.reads(), 1);
}

#[tokio::test]
#[cfg(debug_assertions)]
#[should_panic(expected = "its field `is_admin` comes back changed")]
async fn a_shared_value_that_comes_back_changed_fails_a_test_without_redis() {
    #[cacheable(cluster = none, ttl = "1h", shared)]
    async fn admin() -> Entity {
        ADMIN
    }
    cache_runtime::Cache::memory().scope(admin()).await;
}

mod counts {
    use super::*;

    #[derive(Clone)]
    struct Opaque;

    async fn values_that_cannot_be_weighed_are_bounded_by_count(world: World) {
        #[cacheable(cluster = none, ttl = "1h", local, skip(source))]
        async fn unweighed_template(source: &Source, id: u32) -> Opaque {
            source.read().await;
            Opaque
        }
        let source = Source::default();
        for id in 0..1100 {
            unweighed_template(&source, id).await;
        }
        assert_eq!(world.cache.stats().entries, 1000);
        assert!(source.is_hit(unweighed_template(&source, 100)).await);
        warns_once("unweighed_template", "`capacity = count`").await;
    }

    async fn capacity_sets_the_count_and_a_reload_counts_once(world: World) {
        #[cacheable(cluster = Project(id), ttl = "1h", capacity = 3, skip(source))]
        async fn template(source: &Source, id: u64) -> Opaque {
            source.read().await;
            Opaque
        }
        let source = Source::default();
        for id in [0, 1, 2, 3, 4, 4, 4] {
            source.rename(id).await;
            template(&source, id).await;
        }
        assert_eq!(world.cache.stats().entries, 3);
        assert!(source.is_hit(template(&source, 2)).await);
    }

    tests!(with_memory:
        values_that_cannot_be_weighed_are_bounded_by_count,
        capacity_sets_the_count_and_a_reload_counts_once,
    );
}

tests!(with_memory:
    a_decimal_keeps_its_scale_through_a_float_adapter,
    an_entity_that_is_equal_by_id_keeps_its_skipped_flag,
    a_value_without_equality_needs_no_option_and_keeps_its_skipped_key,
    a_value_without_serde_needs_no_option,
    a_panic_in_serde_does_not_fail_the_call,
    the_order_in_which_a_map_prints_does_not_keep_it_from_being_shared,
);
