//! News from the cache's thread that many callers wait for.
//!
//! Waking a task from outside its runtime takes a lock and often a system call, and the thread that wakes
//! up may run that one task and sleep again. So a crowd is woken by a task on its own runtime.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::Notify;

use crate::worker;

/// Fewer listeners than this are woken directly.
const CROWD: usize = 8;
/// After this long they are woken directly too, since that runtime may be blocked or gone.
const PATIENCE: Duration = Duration::from_millis(1);

/// Says one thing, once. Dropping it first tells the listeners that nothing will be said.
pub(crate) struct Announcer<T: Send + Sync + 'static>(Arc<Shared<T>>);

#[derive(Clone)]
pub(crate) struct Listener<T>(Arc<Shared<T>>);

struct Shared<T> {
    news: OnceLock<Option<T>>,
    is_out: Notify,
    /// The runtime of the listener that made the crowd large enough.
    runtime: OnceLock<Handle>,
}

impl<T: Send + Sync + 'static> Announcer<T> {
    pub fn listener(&self) -> Listener<T> {
        if Arc::strong_count(&self.0) == CROWD
            && let Ok(runtime) = Handle::try_current()
        {
            let _ = self.0.runtime.set(runtime);
        }
        Listener(self.0.clone())
    }

    /// Returns false if something has been said before.
    pub fn announce(&self, news: T) -> bool {
        self.end(Some(news))
    }

    fn end(&self, news: Option<T>) -> bool {
        let is_first = self.0.news.set(news).is_ok();
        match self.0.runtime.get() {
            _ if !is_first => {}
            None => self.0.is_out.notify_waiters(),
            Some(runtime) => {
                let (soon, later) = (self.0.clone(), self.0.clone());
                runtime.spawn(async move { soon.is_out.notify_waiters() });
                worker::spawn(async move {
                    tokio::time::sleep(PATIENCE).await;
                    later.is_out.notify_waiters();
                });
            }
        }
        is_first
    }
}

impl<T: Send + Sync + 'static> Default for Announcer<T> {
    fn default() -> Self {
        Self(Arc::new(Shared {
            news: OnceLock::new(),
            is_out: Notify::new(),
            runtime: OnceLock::new(),
        }))
    }
}

impl<T: Send + Sync + 'static> Drop for Announcer<T> {
    fn drop(&mut self) {
        self.end(None);
    }
}

impl<T> Listener<T> {
    /// `None` if the announcer was dropped without a word.
    pub async fn hear(&self) -> Option<&T> {
        let is_out = self.0.is_out.notified();
        if self.0.news.get().is_none() {
            is_out.await;
        }
        self.0.news.get()?.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use futures_util::FutureExt;
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn listeners_hear_the_first_news_or_that_there_is_none() {
        let (announcer, silent) = (Announcer::default(), Announcer::<u8>::default());
        let (listener, unlucky) = (announcer.listener(), silent.listener());
        assert_eq!(listener.hear().now_or_never(), None);
        assert!(announcer.announce(1) && !announcer.announce(2));
        drop((announcer, silent));
        assert_eq!(listener.hear().await, Some(&1));
        assert_eq!(unlucky.hear().await, None);
    }

    #[test]
    fn a_crowd_hears_although_its_runtime_never_runs() {
        let idle = tokio::runtime::Builder::new_current_thread().build();
        let idle = idle.unwrap();
        let (announcer, inside) = (Announcer::default(), idle.enter());
        let crowd = Vec::from_iter((0..2 * CROWD).map(|_| announcer.listener()));
        assert!(announcer.0.runtime.get().is_some());
        drop(inside);
        let (done, is_done) = mpsc::channel();
        worker::spawn(async move {
            let all = join_all(crowd.iter().map(Listener::hear));
            let (heard, _) = tokio::join!(biased; all, async { announcer.announce(7) });
            done.send(heard.iter().all(|&news| news == Some(&7)))
        });
        assert_eq!(is_done.recv_timeout(Duration::from_secs(30)), Ok(true));
    }
}
