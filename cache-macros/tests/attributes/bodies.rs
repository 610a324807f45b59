//! An annotated body behaves as the plain function's does.

use std::cell::RefCell;
use std::error::Error;
use std::sync::Mutex;

use cache_runtime::{cacheable, evicts};

use crate::{Project, cached, run, runs, send};

struct Loud<'a>(&'static str, &'a RefCell<Vec<&'static str>>);

impl Drop for Loud<'_> {
    fn drop(&mut self) {
        self.1.borrow_mut().push(self.0);
    }
}

macro_rules! with_each_attribute {
    ($($(#[$attribute:meta])? $name:ident($this:ident, $first:ident, $left:ident, $right:ident);)*) => {
        impl Loud<'_> {$(
            $(#[$attribute])?
            async fn $name($this, $first: Self, _: Self, ($left, _, $right, _): (Self, Self, Self, Self)) {
                let _local = Loud("local", $right.1);
                assert_ne!($left.0, $right.0);
            }
        )*}
    };
}

with_each_attribute! {
    plain(self, _first, left, right);
    #[cacheable(cluster = none, ttl = "1h", skip(self, _first, left, right))]
    caching(self, _first, left, right);
    #[evicts(Project(1))]
    evicting(self, _first, left, right);
}

#[test]
fn inputs_are_dropped_in_the_order_of_the_plain_function() {
    let log = RefCell::new(Vec::new());
    let loud = |name| Loud(name, &log);
    let tuple = || (loud("left"), loud("gap"), loud("right"), loud("end"));
    cached(async {
        loud("self")
            .plain(loud("first"), loud("ignored"), tuple())
            .await;
        let plain = log.take();
        assert_eq!(plain.len(), 8);
        loud("self")
            .caching(loud("first"), loud("ignored"), tuple())
            .await;
        assert_eq!(log.take(), plain);
        loud("self")
            .evicting(loud("first"), loud("ignored"), tuple())
            .await;
        assert_eq!(log.take(), plain);
    });
}

#[test]
fn return_and_question_mark_convert_as_in_a_plain_function() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn double(text: &str) -> Result<u32, Box<dyn Error + Send + Sync>> {
        #![allow(clippy::needless_return)]
        if text.is_empty() {
            return Err(Box::new(std::fmt::Error));
        }
        return Ok(text.parse::<u32>()? * 2 * run());
    }

    cached(async {
        assert!(double("").await.unwrap_err().is::<std::fmt::Error>());
        assert!(
            double("x")
                .await
                .unwrap_err()
                .is::<std::num::ParseIntError>()
        );
        assert_eq!(
            [double("4").await.unwrap(), double("4").await.unwrap()],
            [8, 8]
        );
    });
}

#[test]
fn the_last_expression_may_borrow_an_input() {
    #[evicts(Project(1))]
    async fn length(text: Mutex<String>) -> usize {
        text.lock().unwrap().len()
    }

    cached(async { assert_eq!(send(length(Mutex::new("four".into()))).await, 4) });
}

#[test]
fn the_users_names_never_meet_the_generated_ones() {
    const __FUNCTION: u32 = 100;

    #[cacheable(cluster = Project(__site), ttl = "1h")]
    async fn clash(__key: u32, __site: u64, __policy: u32, __output: u32) -> u32 {
        __FUNCTION + __key + __policy + __output
    }

    cached(async { assert_eq!(clash(1, 2, 3, 4).await, 108) });
}

#[test]
fn instrument_works_above_and_below() {
    struct Secret;

    #[tracing::instrument]
    #[cacheable(cluster = Project(id), ttl = "1h")]
    async fn above(id: u64, #[key(unordered)] labels: Vec<u8>, _: Secret) -> anyhow::Result<u32> {
        Ok(run())
    }

    #[cacheable(cluster = Project(id), ttl = "1h")]
    #[tracing::instrument(err)]
    async fn below(id: u64, _: Secret) -> anyhow::Result<u32> {
        Ok(run())
    }

    cached(async {
        for _ in 0..2 {
            assert_eq!(
                [
                    above(1, vec![1], Secret).await.unwrap(),
                    send(below(1, Secret)).await.unwrap()
                ],
                [1, 2]
            );
        }
    });
}

macro_rules! layers {
    ($inner:ident) => {};
    ($inner:ident $outer:ident $($rest:ident)*) => {
        #[cacheable(cluster = none, ttl = "1h")]
        async fn $outer(id: u64) -> u32 {
            $inner(id).await + 1
        }
        layers!($outer $($rest)*);
    };
}

#[cacheable(cluster = Project(id), ttl = "1h")]
async fn layer0(id: u64) -> u32 {
    let ballast = [1; 1024];
    tokio::task::yield_now().await;
    ballast[run() as usize]
}

layers!(layer0 layer1 layer2 layer3 layer4 layer5 layer6 layer7 layer8 layer9 layer10);

#[test]
fn a_future_stays_small_however_big_or_deep_its_body() {
    #[evicts(Project(id))]
    async fn write(id: u64) -> u32 {
        layer10(id).await
    }

    for size in [
        size_of_val(&layer0(1)),
        size_of_val(&layer10(1)),
        size_of_val(&write(1)),
    ] {
        assert!(size <= 64, "{size} bytes");
    }
    cached(async {
        assert_eq!(
            (send(layer10(1)).await, layer10(1).await, runs()),
            (11, 11, 1)
        );
    });
}

#[test]
fn a_cached_function_can_recurse() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn fibonacci(n: u32) -> u64 {
        run();
        if n < 2 {
            n.into()
        } else {
            fibonacci(n - 1).await + fibonacci(n - 2).await
        }
    }

    cached(async {
        assert_eq!(
            (send(fibonacci(90)).await, runs()),
            (2_880_067_194_370_816_120, 91)
        );
    });
}
