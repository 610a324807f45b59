//! The methods of a cache that evict.

use super::request::Request;
use super::scope::by_hand;
use crate::handle::Commit;
use crate::{Cache, Error, Target, Targets};

impl Cache {
    /// Evicts by hand. Once it has returned `Ok`, no later call in any process sees an older value.
    /// Call it after the commit.
    ///
    /// ```
    /// # use cache_runtime::{Cache, Cluster};
    /// #[derive(Cluster)]
    /// struct Project(u64);
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), cache_runtime::Error> {
    /// Cache::current().evict([Project(1), Project(2)]).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If Redis cannot be reached. The eviction is then retried in the background, and this process
    /// serves nothing of those clusters until it is through.
    pub fn evict<T: Target>(&self, targets: T) -> impl Future<Output = Result<(), Error>> + use<T> {
        by_hand(
            self.in_this_process().clone(),
            Targets::of(&targets),
            Commit::Unseen,
        )
    }

    /// Runs one request, job or message with this cache, and keeps the promise for it whatever holds
    /// its transactions. For axum and tonic, `cache-tower` has a layer that does this.
    ///
    /// After a write whose commit the cache cannot see, the rest of the request neither reads nor
    /// fills the write's clusters. They are evicted again before this returns.
    ///
    /// ```
    /// use cache_runtime::{Cache, Cluster, evicts};
    /// # struct Transaction;
    /// # impl Transaction { async fn commit(self) {} }
    ///
    /// #[derive(Cluster)]
    /// struct Project(u64);
    ///
    /// struct UnitOfWork(Transaction);
    ///
    /// impl UnitOfWork {
    ///     #[evicts(Project(id))]
    ///     async fn rename(&mut self, id: u64, name: &str) {}
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// # let mut work = UnitOfWork(Transaction);
    /// Cache::current().request(async {
    ///     work.rename(42, "Apollo").await;
    ///     work.0.commit().await;
    /// })
    /// .await;
    /// # }
    /// ```
    pub fn request<F: Future>(&self, future: F) -> impl Future<Output = F::Output> + use<F> {
        let cache = self.clone();
        async move {
            let request = Request::begin(cache).await;
            let output = request.enclose(future).await;
            request.end().await;
            output
        }
    }
}
