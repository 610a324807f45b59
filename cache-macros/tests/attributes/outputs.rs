use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use cache_runtime::cacheable;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{cached, run, runs};

/// Neither `Clone` nor serializable.
#[derive(Debug, PartialEq)]
struct Failure;

type Lookup<T> = Result<Option<T>, Failure>;

#[test]
fn an_err_is_passed_through_and_never_cached_whatever_the_alias() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn parse(text: &str) -> anyhow::Result<u32> {
        Ok(run() + text.parse::<u32>()?)
    }

    #[cacheable(cluster = none, ttl = "1h")]
    async fn read() -> io::Result<u32> {
        Err(io::Error::other(run().to_string()))
    }

    cached(async {
        assert_eq!(
            [parse("10").await.unwrap(), parse("10").await.unwrap()],
            [11, 11]
        );
        assert!(parse("x").await.is_err() && parse("x").await.is_err());
        assert_eq!(read().await.unwrap_err().to_string(), "4");
        assert_eq!(read().await.unwrap_err().to_string(), "5");
    });
}

#[test]
fn none_is_cached_only_with_none_ttl() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn forgets() -> Lookup<u32> {
        run();
        Ok(None)
    }

    #[cacheable(cluster = none, ttl = "1h", none_ttl = "1h")]
    async fn remembers() -> Lookup<u32> {
        run();
        Ok(None)
    }

    cached(async {
        assert_eq!(
            (forgets().await, forgets().await, runs()),
            (Ok(None), Ok(None), 2)
        );
        assert_eq!(
            (remembers().await, remembers().await, runs()),
            (Ok(None), Ok(None), 3)
        );
    });
}

#[test]
fn a_type_parameter_that_is_a_result_never_has_its_err_cached() {
    #[cacheable(cluster = none, ttl = "1h", skip(make))]
    async fn through<T: Serialize + DeserializeOwned + PartialEq>(make: fn(u32) -> T) -> T {
        make(run())
    }

    cached(async {
        assert_eq!(
            [through(Err::<u32, u32>).await, through(Err).await],
            [Err(1), Err(2)]
        );
        assert_eq!(
            [through(Ok::<u32, u32>).await, through(Ok).await],
            [Ok(3), Ok(3)]
        );
    });
}

#[test]
fn a_hit_clones_a_clone_value_and_decodes_any_other() {
    static CLONES: AtomicU32 = AtomicU32::new(0);

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Cloned(u32);

    impl Clone for Cloned {
        fn clone(&self) -> Self {
            CLONES.fetch_add(1, Ordering::Relaxed);
            Self(self.0)
        }
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Decoded(u32);

    #[cacheable(cluster = none, ttl = "1h")]
    async fn cloned() -> Lookup<Cloned> {
        Ok(Some(Cloned(run())))
    }

    #[cacheable(cluster = none, ttl = "1h")]
    async fn decoded() -> Option<Decoded> {
        Some(Decoded(run()))
    }

    cached(async {
        cloned().await.unwrap();
        let before = CLONES.load(Ordering::Relaxed);
        assert_eq!(cloned().await, Ok(Some(Cloned(1))));
        assert_eq!(CLONES.load(Ordering::Relaxed), before + 1);
        assert_eq!(
            [decoded().await, decoded().await],
            [Some(Decoded(2)), Some(Decoded(2))]
        );
    });
}

#[test]
fn a_function_without_a_return_type_runs_once() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn warm() {
        run();
    }

    cached(async {
        warm().await;
        warm().await;
        assert_eq!(runs(), 1);
    });
}

#[test]
fn an_impl_trait_value_is_cached_and_its_err_is_not() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn bare() -> impl Into<u64> {
        run()
    }

    #[cacheable(cluster = none, ttl = "1h")]
    async fn fallible(fails: bool) -> Result<impl Into<u64>, Failure> {
        let number = run();
        if fails { Err(Failure) } else { Ok(number) }
    }

    cached(async {
        assert_eq!([bare().await.into(), bare().await.into()], [1, 1]);
        assert_eq!(
            [
                fallible(false).await.unwrap().into(),
                fallible(false).await.unwrap().into()
            ],
            [2, 2]
        );
        assert!(fallible(true).await.is_err() && fallible(true).await.is_err());
        assert_eq!(runs(), 4);
    });
}
