//! Functions that return a future without being `async`.

use std::future::ready;
use std::io;
use std::pin::Pin;

use cache_runtime::{Cache, cacheable, evicts};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::{Project, run};

trait Repository: Sync {
    fn find(&self, name: &str) -> impl Future<Output = io::Result<u64>> + Send;

    #[evicts(Project(id))]
    fn save(&self, id: u64) -> impl Future<Output = ()> + Send {
        async move {
            tokio::task::yield_now().await;
        }
    }
}

struct Rows;

impl Repository for Rows {
    #[cacheable(cluster = Project(1), ttl = "1h", skip(self))]
    fn find(&self, name: &str) -> impl Future<Output = io::Result<u64>> + Send {
        let name = name.to_owned();
        async move {
            name.parse::<u64>().map_err(io::Error::other)?;
            Ok(run())
        }
    }
}

#[tokio::test]
async fn impl_future_is_cached_and_evicts_after_its_future() {
    let find = async |name| Rows.find(name).await.ok();
    let test = async {
        assert_eq!([find("1").await, find("x").await], [Some(1), None]);
        let save = Rows.save(1);
        assert_eq!(find("1").await, Some(1));
        save.await;
        assert_eq!(find("1").await, Some(2));
    };
    Cache::memory().scope(test).await;
}

#[tokio::test]
async fn a_boxed_future_is_cached_however_the_body_makes_it() {
    #[cacheable(cluster = none, ttl = "1h")]
    fn depth(levels: &[u8]) -> BoxFuture<'_, u64> {
        let [_, rest @ ..] = levels else {
            return Box::pin(ready(run()));
        };
        async move { depth(rest).await + depth(rest).await }.boxed()
    }
    #[cacheable(cluster = none, ttl = "1h")]
    fn spelt_out() -> Pin<Box<dyn Future<Output = u64> + Send>> {
        Box::pin(async { run() })
    }

    let test = async {
        assert_eq!(depth(&[1, 2, 3]).await, 8);
        assert_eq!([spelt_out().await, spelt_out().await], [2, 2]);
    };
    Cache::memory().scope(test).await;
}
