//! The steps of a call that the memory hit could not answer.

use futures_util::future::BoxFuture;

use super::call::Call;
use super::fill::Load;
use crate::entry::Hit;
use crate::observe::Event;
use crate::singleflight::Admission;
use crate::validity::Verdict;

/// What a search ends with. `Policy::run` then returns the hit, or runs the body and stores its result.
pub(crate) enum Step {
    Hit(Hit),
    Load(Load),
    /// Only with `overload = fail`.
    Refused,
}

impl Call {
    /// Boxed as a trait object, so that it is compiled here and not in each user's crate.
    pub(crate) fn search(&mut self) -> BoxFuture<'_, Step> {
        Box::pin(async move {
            let step = self.steps().await;
            match step {
                Step::Refused => self.count(Event::Refused),
                Step::Load(_) if self.is_cached => self.count(Event::Miss),
                _ => {}
            }
            step
        })
    }

    async fn steps(&mut self) -> Step {
        if !self.is_cached {
            return Step::Load(self.load_at(None));
        }
        // 1. Memory, and 2. the store. They come first, so that a hit never queues behind a reload.
        if self.turn.is_none()
            && let Some(hit) = self.read_tiers().await
        {
            return Step::Hit(hit);
        }
        // Boxing what a hit does not need keeps its future within the allocator's quick sizes.
        let miss = Box::pin(async {
            // 3. Singleflight: wait for the load that is running in this process.
            if let Some(step) = self.wait_for_turn().await {
                return step;
            }
            // 4. The lock: wait for the load that is running in another process.
            if let Some(step) = self.wait_for_lock().await {
                return step;
            }
            // 5. A permit of `max_loads`, and the position that the result will carry.
            self.begin().await.map_or(Step::Refused, Step::Load)
        });
        miss.await
    }

    /// Waits until nobody else in this process is loading the key. `None` means that this call has the turn.
    pub(super) async fn wait_for_turn(&mut self) -> Option<Step> {
        if self.turn.is_some() {
            return None;
        }
        let core = self.core();
        let accept = |hit: &Hit, began_later| match began_later {
            _ if self.is_writing(&hit.entry.header) => None,
            true => Some(hit.clone()),
            false => self.revalidate(hit),
        };
        let entering =
            (core.singleflight).enter(&self.id, &core.clock, self.wait_until, self.refuses, accept);
        match entering.await {
            Admission::Turn(turn) => self.turn = Some(turn),
            Admission::Shared(hit) => return Some(Step::Hit(hit)),
            Admission::Refused => return Some(Step::Refused),
        }
        // The previous turn may have filled it since.
        self.read_memory().await.map(Step::Hit)
    }

    fn revalidate(&self, hit: &Hit) -> Option<Hit> {
        let (true, Verdict::Valid(stamp)) = self.core().view.ask(&hit.entry.header.proof) else {
            return None;
        };
        let is_fresh = self.core().clock.now() < hit.entry.header.expiry.expires;
        is_fresh.then(|| Hit {
            stamp,
            ..hit.clone()
        })
    }
}
