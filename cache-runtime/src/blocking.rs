//! Waiting for the cache's own futures on a thread, which is how synchronous functions share one
//! implementation with async ones.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use parking_lot::{Condvar, Mutex};

/// Blocks the thread until one of the cache's futures ends, so that synchronous code can connect,
/// evict by hand, or use [`deferred`](crate::deferred), [`bypass`](crate::bypass) and scopes.
///
/// Unlike a runtime's `block_on`, it needs no runtime, may be nested, and may be called inside an
/// async task. It drives no other task and no I/O, so do not give it futures that need those.
///
/// ```
/// use cache_runtime::{Cluster, block_on, deferred, evicts};
/// # fn transaction(run: impl FnOnce()) { run() }
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// #[evicts(Project(id))]
/// fn rename(id: u64, name: &str) {}
///
/// block_on(deferred(async { transaction(|| rename(42, "Apollo")) }));
/// ```
pub fn block_on<F: Future>(future: F) -> F::Output {
    // Once a task has used up its budget, tokio's channels wait for it to yield, which it cannot here.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    // Most calls never wait, and so need no waker.
    match (future.as_mut()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => wait_for(future),
    }
}

#[cold]
fn wait_for<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    let signal = Arc::new(Signal::default());
    let waker = Waker::from(signal.clone());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let mut is_woken = signal.is_woken.lock();
        signal.changed.wait_while(&mut is_woken, |woken| !*woken);
        *is_woken = false;
    }
}

/// Not the thread's own parking, whose one token a nested call could take.
#[derive(Default)]
struct Signal {
    is_woken: Mutex<bool>,
    changed: Condvar,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        *self.is_woken.lock() = true;
        self.changed.notify_one();
    }
}
