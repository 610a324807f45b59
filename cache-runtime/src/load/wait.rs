//! Waiting in this process: for another caller's load, and for a permit of `max_loads`.
//!
//! Each wait is boxed where it begins, so that a miss which waits for nothing has a small future.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::call::Call;
use super::steps::{Flow, Step, found};
use crate::clock::CacheTime;
use crate::cluster::TagList;
use crate::singleflight::{Advice, Demand, Heartbeat, Signal, Ticket};

/// No load counts as stuck before it has run this long.
const MIN_OVERDUE: Duration = Duration::from_secs(1);
/// The same for a synchronous call on a runtime's thread, and for its function's first load. The load may
/// need the very threads that its waiters are blocking.
const MIN_BLOCKED: Duration = Duration::from_millis(20);
const FIRST_BLOCKED: Duration = Duration::from_millis(250);

impl Call {
    /// Returns when this call is to load the key, unless another's load answers it first.
    pub(super) async fn wait_in_flight(&mut self) -> Flow {
        let mut ticket = self.ticket.take().unwrap_or_else(|| self.arrive());
        let advice = ticket.join(|| self.overdue());
        self.ticket = Some(ticket);
        self.follow(advice).await
    }

    async fn follow(&mut self, advice: Advice) -> Flow {
        let signal = match advice {
            Advice::Lead => return Continue(()),
            Advice::FallBack => Some(Signal::FallBack),
            Advice::Crowded => None,
            Advice::Wait(signal) => {
                let ancestors = self.context.loads().filter_map(|load| load.hash).collect();
                match self.core().singleflight.wait_within(ancestors, &self.id) {
                    Some(_nested) => Box::pin(self.wait_for(signal)).await,
                    None => Some(Signal::Lead),
                }
            }
        };
        self.obey(signal)
    }

    /// The signal, or `None` if the call's `wait` is over first.
    async fn wait_for(&self, signal: oneshot::Receiver<Signal>) -> Option<Signal> {
        let ticket = self.ticket.as_ref()?;
        tokio::select! {
            biased;
            signal = signal => signal.ok(),
            () = self.core().clock.sleep_until(self.wait_until()) => None,
            () = ticket.watch_leaders(self.overdue()) => None,
        }
    }

    /// Acts on a signal. Without one, the call has waited for as long as it may.
    fn obey(&mut self, signal: Option<Signal>) -> Flow {
        match signal {
            // This call must see its own request's write, which that result does not.
            Some(Signal::Answer(hit)) if self.is_writing(&hit.entry) => {}
            Some(Signal::Answer(hit)) => return self.leave_with(Step::Hit(hit)),
            Some(Signal::FallBack) => self.fall_back()?,
            Some(Signal::Lead) => {}
            None => self.stop_waiting()?,
        }
        self.ticket.as_ref().inspect(|ticket| ticket.lead());
        Continue(())
    }

    /// Takes a permit of `max_loads`. While it queues, the call leads nobody and holds no lock.
    pub(super) async fn wait_for_permit(&mut self) -> Flow {
        match self.try_permit() {
            true => Continue(()),
            false => Box::pin(self.queue_for_permit()).await,
        }
    }

    async fn queue_for_permit(&mut self) -> Flow {
        let cache = self.cache.clone();
        while !self.try_permit() && !self.is_done_waiting {
            let (Some(permits), Some(ticket)) = (&cache.0.permits, &mut self.ticket) else {
                break;
            };
            self.shared.unlock();
            let mut signal = ticket.stand_by();
            let permit = tokio::select! {
                biased;
                signal = &mut signal => Err(signal.ok()),
                permit = permits.acquire() => Ok(permit),
                () = cache.0.clock.sleep_until(self.wait_until()) => Err(None),
            };
            match permit {
                Ok(permit) => self.resume(permit).await?,
                Err(signal) => self.obey(signal)?,
            }
        }
        Continue(())
    }

    /// Goes on with a permit, unless another caller of the key has been given one first.
    async fn resume(&mut self, permit: crate::singleflight::Permit) -> Flow {
        let overdue = self.overdue();
        match self.ticket.as_mut().map(|ticket| ticket.join(|| overdue)) {
            Some(Advice::Lead) | None => self.permit = Some(permit),
            Some(advice) => {
                drop(permit);
                self.follow(advice).await?;
            }
        }
        found(self.read_memory().await)
    }

    /// Takes a permit if one is free, and returns whether the call may load.
    pub(super) fn try_permit(&mut self) -> bool {
        // A nested load that waited for a permit could wait for its own caller's, and a
        // synchronous one for that of a task which it is blocking.
        let permits = self.cache.0.permits.as_ref();
        let can_wait = self.context.dependencies.is_none() && !self.function().is_blocking;
        let Some(permits) = permits.filter(|_| can_wait) else {
            return true;
        };
        self.permit = self.permit.take().or_else(|| permits.try_acquire());
        self.permit.is_some()
    }

    /// Ends the call's waiting: it gets its expired value under `soft_timeout`, is refused, or loads.
    pub(super) fn stop_waiting(&mut self) -> Flow {
        self.is_done_waiting = true;
        match self.soft_fallback() {
            Some(hit) => self.leave_with(Step::Hit(hit)),
            None if self.refuses => self.leave_with(Step::Refused),
            None => Continue(()),
        }
    }

    /// Ends the search with the value of `stale_if_error`, if there is one.
    pub(super) fn fall_back(&mut self) -> Flow {
        match self.error_fallback() {
            Some(hit) => self.leave_with(Step::Hit(hit)),
            None => Continue(()),
        }
    }

    fn leave_with(&mut self, step: Step) -> Flow {
        self.release(None);
        Break(step)
    }

    /// When the call stops waiting for other loaders.
    pub(super) fn wait_until(&self) -> CacheTime {
        let function = self.function();
        let soft = function.soft_timeout.filter(|_| self.expired.is_some());
        self.made_at + soft.map_or(function.wait, |soft| soft.min(function.wait))
    }

    /// After how long a load counts as stuck, so that another is started beside it: twice the
    /// function's slowest recent load, or `wait` if that is shorter.
    pub(super) fn overdue(&self) -> Duration {
        let (slowest, wait) = (
            self.core().observer.slowest_load(self.function()),
            self.function().wait,
        );
        let (first, least) = match self.function().is_blocking && Handle::try_current().is_ok() {
            true => (FIRST_BLOCKED, MIN_BLOCKED),
            false => (wait, MIN_OVERDUE),
        };
        let overdue = slowest.map_or(first, |slowest| slowest * 2);
        overdue.min(wait).max(least)
    }

    /// Leads the key's flight if nobody else does, and returns whether it does.
    pub(super) fn try_lead(&mut self) -> bool {
        let ticket = self.arrive();
        match ticket.try_lead() {
            true => self.ticket = Some(ticket),
            false => ticket.leave(),
        }
        self.ticket.is_some()
    }

    /// Leads the key's flight, whoever else does.
    pub(super) fn lead(&mut self) {
        let ticket = self.arrive();
        self.ticket.insert(ticket).lead();
    }

    fn arrive(&mut self) -> Box<Ticket> {
        let heartbeat = self.heartbeat();
        let demand = Demand {
            made_at: self.made_at,
            oldest_valid: (self.core().view).oldest_valid(&TagList::new(&self.targets.tags)),
            has_fallback: self.error_fallback().is_some(),
        };
        Box::new(self.core().singleflight.arrive(&self.id, demand, heartbeat))
    }

    pub(super) fn heartbeat(&mut self) -> Arc<Heartbeat> {
        self.heartbeat.get_or_insert_default().clone()
    }
}
