//! The permits of `max_loads`: a semaphore whose newest waiter goes first.
//!
//! Under overload, the oldest waiter is the one about to time out. Serving it first would spend every
//! permit on loads that are cancelled before they end.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) struct Permits(Arc<Mutex<State>>);

struct State {
    free: usize,
    arrivals: u64,
    queue: BTreeMap<u64, oneshot::Sender<()>>,
}

/// Dropping it passes it on.
pub(crate) struct Permit(Arc<Mutex<State>>);

/// A place in the queue. Once it has been taken out of the queue, it has been given a permit.
struct Place<'a>(&'a Permits, u64);

impl Permits {
    pub fn new(free: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            free,
            arrivals: 0,
            queue: BTreeMap::new(),
        })))
    }

    pub fn try_acquire(&self) -> Option<Permit> {
        let mut state = self.0.lock();
        state.free = state.free.checked_sub(1)?;
        Some(Permit(self.0.clone()))
    }

    pub async fn acquire(&self) -> Permit {
        let (grant, granted) = oneshot::channel();
        let place = {
            let mut state = self.0.lock();
            if state.free > 0 {
                state.free -= 1;
                return Permit(self.0.clone());
            }
            state.arrivals += 1;
            let arrival = state.arrivals;
            state.queue.insert(arrival, grant);
            Place(self, arrival)
        };
        let _ = granted.await;
        std::mem::forget(place);
        Permit(self.0.clone())
    }
}

impl State {
    fn release(&mut self) {
        match self.queue.pop_last() {
            Some((_, grant)) => drop(grant.send(())),
            None => self.free += 1,
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.lock().release();
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        if state.queue.remove(&self.1).is_none() {
            state.release();
        }
    }
}
