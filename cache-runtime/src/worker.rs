//! The thread on which all caches of a process do their own work: connections, leases, timers and
//! sweeping. It outlives the application's runtimes, and never runs a user's function body.

use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;
use tokio::time::{Sleep, Timeout};

use crate::Error;
use crate::fork::PerProcess;

fn start() -> Handle {
    let runtime = Builder::new_current_thread().enable_all().build();
    let runtime = runtime.expect("the cache needs a runtime of its own");
    let handle = runtime.handle().clone();
    std::thread::Builder::new()
        .name("cache-runtime".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))
        .expect("the cache needs a thread of its own");
    handle
}

pub(crate) fn runtime() -> &'static Handle {
    static WORKER: PerProcess<Handle> = PerProcess::new();
    WORKER.get_or_init(start)
}

pub(crate) fn spawn<T: Send + 'static>(
    task: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    runtime().spawn(task)
}

/// Runs a task that talks to Redis. If it panics, Redis counts as unreachable.
pub(crate) async fn run<T: Send + 'static>(
    task: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    let outcome = spawn(task).await;
    outcome.unwrap_or_else(|panic| Err(Error::Unreachable(panic.to_string().into())))
}

/// A timer that works under any executor, and under a tokio runtime whose time is paused.
pub(crate) fn sleep(span: Duration) -> Sleep {
    let _inside = runtime().enter();
    tokio::time::sleep(span)
}

/// A time limit on the same terms as [`sleep`].
pub(crate) fn timeout<F: Future>(span: Duration, future: F) -> Timeout<F> {
    let _inside = runtime().enter();
    tokio::time::timeout(span, future)
}
