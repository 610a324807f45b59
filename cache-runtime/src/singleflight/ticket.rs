//! One caller's part in its key's flight.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::flight::{Basis, Demand, Flight, Serial, Shared, Signal, Waiter};
use super::heartbeat::Heartbeat;
use super::history::{History, Outcome};
use super::{FunctionAddress, Shard};
use crate::clock::CacheTime;
use crate::cluster::{TagList, TagSet};
use crate::entry::{EntryId, Hit};
use crate::validity::{Proof, Stamp, Tagged, Verdict, View};

/// How often a waiter checks on a leader in its own task.
const NUDGE_PERIOD: Duration = Duration::from_millis(10);

/// Dropping it takes the caller out of the flight. If it was leading, a waiter takes over.
pub(crate) struct Ticket {
    shard: Arc<Shard>,
    id: EntryId,
    arrived: Serial,
    demand: Demand,
    heartbeat: Arc<Heartbeat>,
    /// When its body began, and how old the data that the body reads can be.
    load: Option<(CacheTime, Basis)>,
    has_waited: bool,
    has_ended: bool,
}

/// What a caller is to do.
pub(crate) enum Advice {
    Lead,
    Wait(oneshot::Receiver<Signal>),
    /// The source is failing, so the caller is to return its stale value.
    FallBack,
    /// Waiting would be right, but `max_waiters` others do so already.
    Crowded,
}

impl Ticket {
    pub(super) fn new(
        shard: Arc<Shard>,
        id: EntryId,
        demand: Demand,
        heartbeat: Arc<Heartbeat>,
    ) -> Self {
        let arrived = shard.keys.lock().next_serial();
        Self {
            shard,
            id,
            arrived,
            demand,
            heartbeat,
            load: None,
            has_waited: false,
            has_ended: false,
        }
    }

    /// Decides whether the caller leads or waits. A load that has run for `overdue` is not waited for.
    pub fn join(&mut self, overdue: impl FnOnce() -> Duration) -> Advice {
        let advice = self.with_flight(
            |flight, history, now| {
                flight.waiters.remove(&self.arrived);
                let last = history.last(now);
                if last == Outcome::Failed && self.demand.has_fallback {
                    let is_probe = flight.leaders.is_empty() && history.is_probe_due(now);
                    return if is_probe {
                        Advice::Lead
                    } else {
                        Advice::FallBack
                    };
                }
                if flight.leaders.is_empty() || history.is_waiting_futile(now) {
                    return Advice::Lead;
                }
                let overdue = overdue();
                flight.give_up_on(|leader| leader.since + overdue <= now);
                let is_served = flight.will_answer(self.arrived, &self.demand, last);
                let is_wary = || history.is_wary(now) || self.is_function_impatient(now);
                if flight.leaders.is_empty() || (!is_served && is_wary()) {
                    Advice::Lead
                } else if flight.waiters.len() >= self.id.site.function.max_waiters {
                    Advice::Crowded
                } else {
                    Advice::Wait(self.add_waiter(flight, false))
                }
            },
            |advice| matches!(advice, Advice::Lead),
        );
        self.has_waited |= matches!(advice, Advice::Wait(_));
        advice
    }

    /// Leads if nobody else does, and returns whether it does.
    pub fn try_lead(&self) -> bool {
        self.with_flight(|flight, _, _| flight.leaders.is_empty(), |&leads| leads)
    }

    /// Leads, whoever else does.
    pub fn lead(&self) {
        self.change(|flight, _, now| {
            flight.waiters.remove(&self.arrived);
            flight.lead(self.arrived, self.heartbeat.clone(), now);
        });
    }

    /// Stops leading in order to queue for a permit. Another's result can still answer it meanwhile.
    pub fn stand_by(&self) -> oneshot::Receiver<Signal> {
        self.change(|flight, history, now| {
            flight.leaders.remove(&self.arrived);
            let signal = self.add_waiter(flight, true);
            flight.find_leaders(history, now);
            signal
        })
    }

    /// Whether waiting for the store's lock is a good bet.
    pub fn should_lock(&self) -> bool {
        self.change(|flight, history, now| {
            history.is_lock_useful(now) && !flight.has_stuck_leader && flight.leaders.len() <= 1
        })
    }

    /// Notes that the caller waits for a load in another process.
    pub fn note_wait(&mut self) {
        self.has_waited = true;
    }

    /// Replaces each leader that has run for `overdue`, or that nothing polls. It never ends.
    pub async fn watch_leaders(&self, overdue: Duration) {
        let clock = &self.shard.clock;
        loop {
            let newest = self.change(|flight, history, now| {
                flight.give_up_on(|leader| leader.since + overdue <= now);
                if flight.leaders.is_empty() {
                    flight.find_leaders(history, now);
                }
                let (_, leader) = flight.leaders.last_key_value()?;
                Some((leader.since, leader.heartbeat.clone()))
            });
            let Some((since, heartbeat)) = newest else {
                return std::future::pending().await;
            };
            let Some(polls) = heartbeat.nudge() else {
                clock.sleep_until(since + overdue).await;
                continue;
            };
            // The longer a load has run without being parked, the less often it is checked on.
            let now = clock.now();
            clock
                .sleep_until(now + NUDGE_PERIOD.max((now - since) / 8))
                .await;
            tokio::task::yield_now().await;
            if heartbeat.polls() == polls {
                self.change(|flight, _, _| {
                    flight.give_up_on(|leader| Arc::ptr_eq(&leader.heartbeat, &heartbeat));
                });
            }
        }
    }

    /// Says that the body is about to run, with this stamp.
    pub fn begin(
        &mut self,
        now: CacheTime,
        stamp: Option<Stamp>,
        request_began: Option<CacheTime>,
    ) {
        let mut keys = self.shard.keys.lock();
        let basis = Basis {
            began: keys.next_serial(),
            request_began,
            stamp,
        };
        keys.change(&self.id, now, |flight, history, now| {
            if let Some(leader) = flight.leaders.get_mut(&self.arrived) {
                (leader.since, leader.basis) = (now, Some(basis));
            }
            flight.find_leaders(history, now);
        });
        self.load = Some((now, basis));
    }

    /// Says that another process's load has just failed, which lets the waiters go.
    pub fn learn_of_failure(&self) {
        self.change(|flight, history, now| {
            history.record(Outcome::Failed, Duration::ZERO, now);
            flight.release_all(Outcome::Failed, now);
        });
    }

    /// Ends the lead with its result, which may also be a hit that it found without loading.
    /// `declared` are the tags that every caller of the key names.
    pub fn finish(mut self, outcome: Outcome, result: Option<(&Hit, &TagSet, &View)>) {
        self.end(outcome, result);
    }

    /// Leaves the flight without a result, and without having been cancelled.
    pub fn leave(mut self) {
        self.withdraw(|_, _| {});
    }

    fn end(&mut self, outcome: Outcome, result: Option<(&Hit, &TagSet, &View)>) {
        self.has_ended = true;
        // A hit was found after this caller had arrived, and so after those who came before it.
        let found = Basis {
            began: self.arrived,
            request_began: None,
            stamp: None,
        };
        self.change(|flight, history, now| {
            flight.leaders.remove(&self.arrived);
            flight.waiters.remove(&self.arrived);
            let (started, basis) = self.load.unwrap_or((now, found));
            if self.load.is_some() {
                history.record(outcome, now - started, now);
            }
            match result.filter(|_| !flight.waiters.is_empty()) {
                // The view is asked under the lock, so that no waiter is newer than its verdict.
                Some((hit, declared, view)) => flight.share(basis, &judge(hit, declared, view)),
                None => flight.release_all(outcome, now),
            }
            (flight.waiters.values_mut()).for_each(|waiter| waiter.was_passed_over = true);
            flight.find_leaders(history, now);
        });
    }

    fn withdraw(&mut self, learn: impl FnOnce(&mut History, CacheTime)) {
        self.has_ended = true;
        self.change(|flight, history, now| {
            learn(history, now);
            flight.waiters.remove(&self.arrived);
            if flight.leaders.remove(&self.arrived).is_some() || history.is_wary(now) {
                flight.find_leaders(history, now);
            }
        });
    }

    fn function(&self) -> FunctionAddress {
        std::ptr::from_ref(self.id.site.function).addr()
    }

    fn is_function_impatient(&self, now: CacheTime) -> bool {
        let impatience = self.shard.impatience.lock();
        (impatience.get(&self.function())).is_some_and(|&until| now < until)
    }

    fn add_waiter(&self, flight: &mut Flight, is_queued: bool) -> oneshot::Receiver<Signal> {
        let (signal, signalled) = oneshot::channel();
        let waiter = Waiter {
            demand: self.demand,
            signal,
            heartbeat: self.heartbeat.clone(),
            was_passed_over: false,
            is_queued,
        };
        flight.waiters.insert(self.arrived, waiter);
        signalled
    }

    /// As `change`, and makes the caller a leader in the same step if `leads` says so of the result.
    fn with_flight<T>(
        &self,
        decide: impl FnOnce(&mut Flight, &mut History, CacheTime) -> T,
        leads: impl FnOnce(&T) -> bool,
    ) -> T {
        self.change(|flight, history, now| {
            let decision = decide(flight, history, now);
            if leads(&decision) {
                flight.lead(self.arrived, self.heartbeat.clone(), now);
            }
            decision
        })
    }

    /// Changes the key's flight and history under the shard's lock.
    fn change<T>(&self, change: impl FnOnce(&mut Flight, &mut History, CacheTime) -> T) -> T {
        let mut keys = self.shard.keys.lock();
        keys.change(&self.id, self.shard.clock.now(), change)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.has_ended {
            return;
        }
        if std::thread::panicking() && self.load.is_some() {
            return self.end(Outcome::Failed, None);
        }
        let (has_waited, made_at) = (self.has_waited, self.demand.made_at);
        let mut lesson = None;
        self.withdraw(|history, now| {
            lesson = history.record_cancellation(has_waited, now - made_at, now);
        });
        if let Some(until) = lesson {
            self.shard.impatience.lock().insert(self.function(), until);
        }
    }
}

fn judge<'a>(hit: &'a Hit, declared: &TagSet, view: &View) -> Shared<'a> {
    let is_valid = |proof: &dyn Tagged| matches!(view.ask(proof), (true, Verdict::Valid(_)));
    let is_valid_now = is_valid(&hit.entry);
    let others = || {
        let declared = TagList::new(declared);
        let declared: foldhash::HashSet<_> = declared.iter().collect();
        let tags = hit.entry.tags();
        let others = Vec::from_iter(tags.iter().filter(|tag| !declared.contains(tag)));
        Proof::new(TagList::from_text(&others.join(" ")), hit.stamp)
    };
    Shared {
        hit,
        is_valid: is_valid_now,
        is_otherwise_valid: is_valid_now || is_valid(&others()),
    }
}
