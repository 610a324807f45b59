//! Waiting for a call's deadline.
//!
//! Setting a timer takes a lock that all threads contend for. So the calls on one thread share a timer
//! if their deadlines are within a millisecond of each other.

use std::cell::RefCell;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use tokio::sync::SetOnce;
use tokio::task::coop::unconstrained;
use tokio::time::Sleep;

use crate::clock::{self, Instant};
use crate::{fork, worker};

const GRAIN: Duration = Duration::from_millis(1);

thread_local! {
    /// The timer that this thread set last.
    static LAST: RefCell<Option<Arc<Timer>>> = const { RefCell::new(None) };
}

struct Timer {
    due: Instant,
    fired: Arc<Fired>,
    /// Absent only while this is dropped.
    sleep: Option<Pin<Box<Sleep>>>,
    /// The `fork::generation` of the process that drives it.
    generation: u32,
}

/// The waker of a timer's `Sleep`. No call polls that, so none relies on another's being polled.
#[derive(Default)]
struct Fired(SetOnce<()>);

/// Ends up to a millisecond after `deadline`, on the same terms as [`worker::sleep`].
pub(crate) async fn passed(deadline: Instant) {
    let timer = timer_for(deadline);
    timer.fired.0.wait().await;
}

fn timer_for(deadline: Instant) -> Arc<Timer> {
    let due = deadline + GRAIN;
    let fits = |timer: &Timer| {
        timer.generation == fork::generation() && (deadline..=due).contains(&timer.due)
    };
    let shared = LAST.try_with(|last| {
        let last = &mut *last.borrow_mut();
        last.take_if(|timer| !fits(timer));
        last.get_or_insert_with(|| Timer::set(due)).clone()
    });
    shared.unwrap_or_else(|_| Timer::set(due))
}

impl Timer {
    fn set(due: Instant) -> Arc<Self> {
        let mut sleep = Box::pin(worker::sleep(clock::until(due)));
        let fired = Arc::<Fired>::default();
        let waker = Waker::from(fired.clone());
        // In a task that has used up tokio's cooperative budget, a plain poll would wake the waker at once.
        let first_poll = pin!(unconstrained(&mut sleep)).poll(&mut Context::from_waker(&waker));
        if first_poll.is_ready() {
            waker.wake();
        }
        Arc::new(Self {
            due,
            fired,
            sleep: Some(sleep),
            generation: fork::generation(),
        })
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // Dropping a parent's `Sleep` takes a lock that no thread of this process may ever release.
        if self.generation != fork::generation() {
            std::mem::forget(self.sleep.take());
        }
    }
}

impl Wake for Fired {
    fn wake(self: Arc<Self>) {
        let _ = self.0.set(());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::coop::{consume_budget, has_budget_remaining};

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn only_calls_with_nearly_one_deadline_share_a_timer() {
        let deadline = clock::after(HOUR);
        let first = timer_for(deadline);
        assert!(Arc::ptr_eq(&first, &timer_for(deadline + GRAIN / 2)));
        assert!(!Arc::ptr_eq(&first, &timer_for(deadline - GRAIN)));
        let first = timer_for(deadline);
        assert!(!Arc::ptr_eq(&first, &timer_for(deadline + GRAIN * 2)));
    }

    #[tokio::test]
    async fn a_wait_ends_after_its_deadline_whatever_the_others_do() {
        let deadline = clock::after(Duration::from_millis(20));
        let _cancelled = passed(deadline).now_or_never();
        passed(deadline).await;
        assert!(clock::precise() >= deadline);
        passed(deadline - GRAIN * 10).await;
    }

    #[tokio::test]
    async fn a_busy_task_does_not_end_a_wait_early() {
        while has_budget_remaining() {
            consume_budget().await;
        }
        let timer = timer_for(clock::after(HOUR));
        tokio::task::yield_now().await;
        assert!(!timer.fired.0.initialized());
    }
}
