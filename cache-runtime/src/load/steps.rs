//! The steps of a call that the memory hit could not answer.

use std::ops::ControlFlow::{self, Break, Continue};

use futures_util::future::BoxFuture;

use super::call::Call;
use super::run::Load;
use crate::entry::Hit;
use crate::observe::Event;
use crate::singleflight::Watched;

/// What a search ends with. `Policy::run` then returns the hit, or runs the body and stores its result.
pub(crate) enum Step {
    Hit(Hit),
    Load(Box<Load>),
    /// Only with `overload = fail`.
    Refused,
}

/// The result of one step: the search has ended, or goes on to the next.
pub(super) type Flow = ControlFlow<Step>;

impl Call {
    /// Boxed as a trait object, so that it is compiled here and not in each user's crate.
    pub(crate) fn search(&mut self) -> BoxFuture<'_, Step> {
        Box::pin(async move {
            let step = match self.steps().await {
                Break(step) => step,
                Continue(()) => Step::Load(self.begin().await),
            };
            match step {
                Step::Refused => self.count(Event::Refused),
                Step::Load(_) if self.is_cached => self.count(Event::Miss),
                _ => {}
            }
            step
        })
    }

    /// If no step ends the search, the call runs its body.
    async fn steps(&mut self) -> Flow {
        if self.is_peeked_at() {
            return Box::pin(self.answer_peek()).await;
        }
        if !self.is_cached || self.refresh.is_some() {
            return Continue(());
        }
        // 1. Memory.
        found(self.read_memory().await)?;
        // 2. The store, before any waiting, so that a hit never queues behind a reload. A call that
        // has nothing to wait for in this process can read it in step 5.
        let leads = self.lead_before_reading();
        if !leads {
            found(self.read_store().await)?;
        }
        // Boxing what a hit does not need keeps its future within the allocator's quick sizes.
        let heartbeat = Some(self.heartbeat());
        let miss = Box::pin(Watched::new(heartbeat, async {
            // 3. Singleflight: wait for a load that is running in this process.
            if !leads {
                self.wait_in_flight().await?;
            }
            // The previous leader may have stored it since this call looked.
            found(self.read_memory().await)?;
            // 4. A permit of `max_loads`.
            self.wait_for_permit().await?;
            // 5. The lock: wait for a load that is running in another process. That gives up the permit.
            self.wait_for_lock().await?;
            self.wait_for_permit().await
        }));
        miss.await
    }
}

pub(super) fn found(hit: Option<Hit>) -> Flow {
    hit.map_or(Continue(()), |hit| Break(Step::Hit(hit)))
}
