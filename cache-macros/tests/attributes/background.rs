//! `refresh` and `stale` run the body after its caller has gone.

use std::sync::Arc;

use async_trait::async_trait;
use cache_runtime::cacheable;

use crate::{cached, eventually, run, send};

#[derive(Clone)]
struct Service {
    name: String,
}

fn decorate(text: &str) -> String {
    format!("<{text}>")
}

impl Service {
    #[cacheable(cluster = none, ttl = "5ms", stale = "1h", skip(self))]
    async fn borrowed(
        &self,
        text: &str,
        ids: &[u8],
        filter: Option<&str>,
        mut owned: String,
        _: &u8,
    ) -> (String, u32) {
        use std::fmt::{self, Write};

        struct Nested(&'static str);

        impl fmt::Display for Nested {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.0)
            }
        }

        write!(
            owned,
            " {} {text} {ids:?} {filter:?} {}",
            self.name,
            Nested("nested")
        )
        .unwrap();
        (self::decorate(&owned), run())
    }

    #[cacheable(cluster = none, ttl = "1h", refresh = "0.0001%", skip(self))]
    async fn counted(self: &Arc<Self>, (left, right): (u8, u8)) -> (String, u32) {
        (format!("{} {left} {right}", self.name), run())
    }
}

fn service() -> Service {
    Service {
        name: "shop".into(),
    }
}

/// Calls until the reload shows, checking that no caller ran the body itself.
async fn reloads(expected: &str, call: impl AsyncFn() -> (String, u32)) {
    assert_eq!(call().await, (expected.into(), 1));
    eventually(async || {
        let before = crate::runs();
        let (text, number) = call().await;
        assert_eq!(text, expected);
        assert!(number <= before, "the caller waited for the body");
        number > 1
    })
    .await;
}

#[test]
fn borrowed_inputs_are_copied_for_the_reload() {
    cached(reloads(
        "<owned shop text [1, 2] Some(\"new\") nested>",
        async || {
            let (text, filter) = (String::from("text"), String::from("new"));
            send(service().borrowed(&text, &[1, 2], Some(&filter), "owned".into(), &0)).await
        },
    ));
}

#[test]
fn a_service_behind_an_arc_is_refreshed() {
    cached(reloads("shop 1 2", async || {
        Arc::new(service()).counted((1, 2)).await
    }));
}

#[test]
fn an_async_trait_method_is_refreshed() {
    #[async_trait]
    trait Greeter {
        async fn greet(&self, whom: &str) -> (String, u32);
    }

    #[async_trait]
    impl Greeter for Service {
        #[cacheable(cluster = none, ttl = "5ms", stale = "1h", skip(self))]
        async fn greet(&self, whom: &str) -> (String, u32) {
            (format!("{} greets {whom}", self.name), run())
        }
    }

    cached(reloads("shop greets you", async || {
        service().greet("you").await
    }));
}
