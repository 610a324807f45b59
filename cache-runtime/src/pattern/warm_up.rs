//! Filling the cache before the first request comes.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;

/// Enough to tell what is wrong. The rest are only counted.
const MAX_FAILURES_KEPT: usize = 100;

/// Runs a list of cached calls, a few at a time. Clones share its progress, so a readiness probe can
/// hold one while a task runs another.
///
/// ```
/// use cache_runtime::{WarmUp, cacheable};
///
/// #[cacheable(cluster = none, ttl = "1h")]
/// async fn price(product: u64) -> Result<u64, String> {
///     if product == 13 { Err("no such product".into()) } else { Ok(product * 100) }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let warm_up = WarmUp::new(8);
/// assert!(!warm_up.progress().is_finished);
///
/// let failures = warm_up.run((0..100).map(price)).await;
/// assert_eq!(failures, [(13, "no such product".to_owned())]);
/// assert_eq!(warm_up.finished().await.succeeded, 99);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct WarmUp {
    concurrency: usize,
    progress: watch::Sender<Progress>,
}

/// How far the latest run of a [`WarmUp`] has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// How many calls there are, if the list knows its length.
    pub total: Option<usize>,
    /// Calls that returned `Ok`.
    pub succeeded: usize,
    /// Calls that returned `Err`.
    pub failed: usize,
    /// Whether the run is over: every call has returned, or the run was dropped or panicked. A cold
    /// cache is no reason for a service to stay unready.
    pub is_finished: bool,
}

struct Finish<'a>(&'a watch::Sender<Progress>);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|progress| progress.is_finished = true);
    }
}

impl WarmUp {
    /// At most `concurrency` calls run at once, and at least one.
    pub fn new(concurrency: usize) -> Self {
        Self {
            concurrency: concurrency.max(1),
            progress: watch::Sender::default(),
        }
    }

    /// Runs every call in this task, whatever becomes of the others. Returns the first hundred
    /// errors, each with its call's place in the list.
    pub fn run<I, T, E>(&self, calls: I) -> impl Future<Output = Vec<(usize, E)>> + use<I, T, E>
    where
        I: IntoIterator<Item: Future<Output = Result<T, E>>>,
    {
        let (this, mut calls) = (self.clone(), calls.into_iter().enumerate().fuse());
        async move {
            let (least, most) = calls.size_hint();
            this.progress.send_replace(Progress {
                total: most.filter(|&most| most == least),
                ..Progress::default()
            });
            let _finish = Finish(&this.progress);
            let (mut running, mut failures) = (FuturesUnordered::new(), Vec::new());
            loop {
                for (index, call) in calls.by_ref().take(this.concurrency - running.len()) {
                    running.push(async move { call.await.err().map(|error| (index, error)) });
                }
                let Some(failure) = running.next().await else {
                    return failures;
                };
                this.progress.send_modify(|progress| match failure {
                    Some(_) => progress.failed += 1,
                    None => progress.succeeded += 1,
                });
                failures.extend(failure.filter(|_| failures.len() < MAX_FAILURES_KEPT));
                // Calls that hit never wait, and a probe in the same thread must get its turn.
                tokio::task::coop::consume_budget().await;
            }
        }
    }

    /// The progress now.
    pub fn progress(&self) -> Progress {
        *self.progress.borrow()
    }

    /// Waits until the run is over.
    pub async fn finished(&self) -> Progress {
        let mut progress = self.progress.subscribe();
        let _ = progress.wait_for(|progress| progress.is_finished).await;
        self.progress()
    }
}
