//! Functions and builds that look alike keep their entries apart.
//!
//! Items of one name in two blocks of a function have the same path, as they would in two builds.

use cache_runtime::{Cache, cacheable};
use serde::{Deserialize, Serialize};

use crate::source::{Project, Source};
use crate::world::World;

/// Its tokens are the same wherever it stands, so only its path tells it apart.
macro_rules! same_function {
    ($($visibility:ident)?) => {
        #[cache_runtime::cacheable(cluster = none, ttl = "1h", skip(answer))]
        $($visibility)? async fn get(answer: u8) -> u8 {
            answer
        }
    };
}

async fn functions_of_one_name_have_separate_entries(_: World) {
    mod one {
        same_function!(pub);
    }
    mod two {
        same_function!(pub);
    }
    struct Holder<T, const N: usize>(T);
    impl<T, const N: usize> Holder<T, N> {
        same_function!();
    }
    trait Left {
        same_function!();
    }
    trait Right {
        async fn get(answer: u8) -> u8;
    }
    impl Left for u8 {}
    impl Left for u16 {}
    impl Right for u8 {
        same_function!();
    }
    #[cacheable(cluster = none, ttl = "1h", skip(answer))]
    #[allow(clippy::extra_unused_type_parameters, reason = "it is only in the key")]
    async fn generic<T>(answer: u8) -> u8 {
        answer
    }
    for add in [0, 100] {
        let answers = [
            one::get(add).await,
            two::get(add + 1).await,
            Holder::<u8, 0>::get(add + 2).await,
            Holder::<u8, 1>::get(add + 3).await,
            Holder::<i8, 0>::get(add + 4).await,
            <u8 as Left>::get(add + 5).await,
            <u16 as Left>::get(add + 6).await,
            <u8 as Right>::get(add + 7).await,
            generic::<u8>(add + 8).await,
            generic::<i8>(add + 9).await,
        ];
        assert!(answers.into_iter().eq(0..10), "{answers:?}");
    }
}

/// One build's `row`, as a closure that calls it and checks the value.
macro_rules! build {
    ($source:ident, {$($field:ident: $type:ty = $value:expr),*} $($option:tt)*) => {{
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        struct Row { $(#[serde(default)] $field: $type),* }
        impl Row {
            fn expected() -> Self {
                Self { $($field: $value),* }
            }
        }
        #[cacheable(cluster = Project(1), ttl = "1h", skip(source) $($option)*)]
        async fn row(source: &Source) -> Row {
            source.read().await;
            Row::expected()
        }
        &|| Box::pin(async { assert_eq!(row(&$source).await, Row::expected()) })
    }};
}

type Build<'a> = &'a dyn Fn() -> futures_util::future::LocalBoxFuture<'a, ()>;

async fn builds_side_by_side_each_get_right_values_and_evict_each_other(world: World) {
    let source = Source::default();
    let builds: [Build; 9] = [
        build!(source, {a: u8 = 1, b: u8 = 2}),
        build!(source, {a: u8 = 1, b: u8 = 2, added: u8 = 3}),
        build!(source, {a: u8 = 4}),
        build!(source, {a: u8 = 1, renamed: u8 = 2}),
        build!(source, {a: u8 = 1, b: i64 = -2}),
        build!(source, {b: u8 = 5, a: u8 = 6}),
        build!(source, {a: u8 = 7, b: u8 = 8}, version = 2),
        build!(source, {a: u8 = 9, b: u8 = 10}, codec = json),
        build!(source, {a: u8 = 11, b: u8 = 12}, codec = bincode),
    ];
    let peer = world.peer().await;
    for round in 1..=2 {
        for cache in [&world.cache, &peer] {
            for build in builds {
                cache.scope(build()).await;
            }
        }
        assert_eq!(source.reads(), round * 9);
        source.rename(1).await;
    }
}

mod on_shared_redis {
    use super::*;

    async fn functions_of_one_text_in_sibling_blocks_share_nothing(world: World) {
        macro_rules! sibling {
            ($rate:literal) => {{
                const RATE: u8 = $rate;
                #[cacheable(cluster = none, ttl = "1h")]
                async fn rate() -> u8 {
                    RATE
                }
                rate().await
            }};
        }
        let fixed = world.builder().build_id("1").connect().await.unwrap();
        for cache in [&world.cache, &fixed] {
            assert_eq!(
                cache.scope(async { [sibling!(1), sibling!(2)] }).await,
                [1, 2]
            );
        }
    }

    async fn a_build_id_separates_entries_but_not_evictions(world: World) {
        let other: Cache = world.builder().build_id("v2").connect().await.unwrap();
        let source = Source::default();
        source.detail(1).await;
        assert!(source.caches(|| other.scope(source.detail(1))).await);
        assert!(source.is_hit(source.detail(1)).await);
        assert_eq!(source.rename(1).await, other.scope(source.detail(1)).await);
    }

    async fn namespaces_share_nothing(world: World) {
        let builder = world.builder().namespace(format!("{}.2", world.namespace));
        let (source, other) = (Source::default(), builder.connect().await.unwrap());
        source.detail(1).await;
        assert!(source.caches(|| other.scope(source.detail(1))).await);
        source.rename(1).await;
        assert!(source.is_hit(other.scope(source.detail(1))).await);
    }

    tests!(shared:
        functions_of_one_text_in_sibling_blocks_share_nothing,
        a_build_id_separates_entries_but_not_evictions,
        namespaces_share_nothing,
    );
}

tests!(everywhere:
    functions_of_one_name_have_separate_entries,
    builds_side_by_side_each_get_right_values_and_evict_each_other,
);
