//! Finding out that a loader's future is no longer being polled.
//!
//! A `buffered` stream parks its futures while its consumer works. If the consumer then calls for the
//! same key, it would wait for a load that only it can drive. Such a waiter is in the loader's task, so
//! it can wake the loader, yield, and see whether anything polls it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::thread::ThreadId;

use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Heartbeat(Mutex<State>);

#[derive(Default)]
struct State {
    polls: u64,
    /// Where the future is waiting, unless it is being polled.
    pending: Option<(Task, Waker)>,
}

#[derive(PartialEq)]
enum Task {
    Spawned(tokio::task::Id),
    /// A future in `block_on`, or in another executor.
    OnThread(ThreadId),
}

impl Task {
    fn current() -> Self {
        let on_thread = || Self::OnThread(std::thread::current().id());
        tokio::task::try_id().map_or_else(on_thread, Self::Spawned)
    }
}

pin_project_lite::pin_project! {
    /// A future whose polls a heartbeat counts.
    pub(crate) struct Watched<F> {
        heartbeat: Option<Arc<Heartbeat>>,
        has_waited: bool,
        #[pin]
        future: F,
    }
}

impl<F> Watched<F> {
    pub fn new(heartbeat: Option<Arc<Heartbeat>>, future: F) -> Self {
        Self {
            heartbeat,
            has_waited: false,
            future,
        }
    }
}

impl<F: Future> Future for Watched<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let poll = this.future.poll(context);
        // Only a future that has waited can have been nudged.
        *this.has_waited |= poll.is_pending();
        if let (Some(heartbeat), true) = (this.heartbeat, this.has_waited) {
            heartbeat.beat(poll.is_pending().then(|| context.waker()));
        }
        poll
    }
}

impl Heartbeat {
    fn beat(&self, waker: Option<&Waker>) {
        let pending = waker.map(|waker| (Task::current(), waker.clone()));
        let mut state = self.0.lock();
        (state.polls, state.pending) = (state.polls + 1, pending);
    }

    /// Wakes the future if it is waiting in the current task, and returns its count of polls.
    pub(super) fn nudge(&self) -> Option<u64> {
        let state = self.0.lock();
        let (_, waker) = (state.pending.as_ref()).filter(|(task, _)| *task == Task::current())?;
        let (waker, polls) = (waker.clone(), state.polls);
        drop(state);
        waker.wake();
        Some(polls)
    }

    pub(super) fn polls(&self) -> u64 {
        self.0.lock().polls
    }
}
