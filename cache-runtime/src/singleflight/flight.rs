//! The callers of one key: who loads, who waits, and what happens to the waiters when a load ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::heartbeat::Heartbeat;
use super::history::{History, Outcome};
use crate::clock::CacheTime;
use crate::entry::{EntryId, Hit};
use crate::validity::Stamp;

/// Only the newest leaders are asked whether they will answer a waiter, which bounds that work.
const LEADERS_ASKED: usize = 4;

/// Orders the arrivals of callers and the beginnings of loads, which times could leave tied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Serial(pub u64);

/// What a caller needs of a result.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    pub made_at: CacheTime,
    /// The earliest stamp that no eviction of the caller's clusters had passed when it came. It is
    /// absent if they were held, or the process had no lease.
    pub oldest_valid: Option<Stamp>,
    /// Whether `stale_if_error` has a value for the caller.
    pub has_fallback: bool,
}

/// How old the data that a load reads can be.
#[derive(Clone, Copy)]
pub(super) struct Basis {
    pub began: Serial,
    /// When the load's request began, if it has one. The load may use what that has read since.
    pub request_began: Option<CacheTime>,
    pub stamp: Option<Stamp>,
}

/// A result, and what the view says of it at the moment that it is shared.
pub(super) struct Shared<'a> {
    pub hit: &'a Hit,
    pub is_valid: bool,
    /// Whether it is valid as far as the tags go that only its body named.
    pub is_otherwise_valid: bool,
}

pub(crate) enum Signal {
    Answer(Hit),
    Lead,
    /// The source is failing, so the caller is to return its stale value.
    FallBack,
}

pub(super) struct Waiter {
    pub demand: Demand,
    pub signal: oneshot::Sender<Signal>,
    pub heartbeat: Arc<Heartbeat>,
    /// A load has already ended without answering it.
    pub was_passed_over: bool,
    /// It waits for a permit of `max_loads`, and so cannot lead.
    pub is_queued: bool,
}

pub(super) struct Leader {
    pub since: CacheTime,
    /// Absent until its body is about to run.
    pub basis: Option<Basis>,
    pub heartbeat: Arc<Heartbeat>,
}

pub(super) struct Flight {
    pub id: EntryId,
    /// Both are keyed by arrival.
    pub waiters: BTreeMap<Serial, Waiter>,
    pub leaders: BTreeMap<Serial, Leader>,
    /// A leader has been given up on, and may still hold the store's lock.
    pub has_stuck_leader: bool,
}

impl Basis {
    /// Whether all that the load uses was read after the caller came.
    fn is_after(&self, arrived: Serial, demand: &Demand) -> bool {
        arrived < self.began
            && self
                .request_began
                .is_none_or(|began| demand.made_at < began)
    }

    fn is_current_for(stamp: Option<Stamp>, demand: &Demand) -> bool {
        (stamp.zip(demand.oldest_valid)).is_some_and(|(stamp, oldest)| stamp.has_reached(oldest))
    }

    /// Whether the load's result is expected to answer a caller, if it ends as the last one did.
    fn will_answer(&self, arrived: Serial, demand: &Demand, last: Outcome) -> bool {
        let has_lifetime = last != Outcome::Uncacheable;
        self.is_after(arrived, demand)
            || (Self::is_current_for(self.stamp, demand) && (has_lifetime || arrived < self.began))
    }

    /// Whether a caller may return the result. No eviction that had returned when the caller came may
    /// concern it, and a result without a lifetime must have been loaded since.
    fn answers(&self, arrived: Serial, demand: &Demand, result: &Shared<'_>) -> bool {
        let expiry = &result.hit.entry.header.expiry;
        let is_alive = expiry.born.max(demand.made_at) < expiry.expires;
        let was_current =
            result.is_otherwise_valid && Self::is_current_for(Some(result.hit.stamp), demand);
        self.is_after(arrived, demand)
            || ((result.is_valid || was_current) && (is_alive || arrived < self.began))
    }
}

impl Flight {
    pub fn new(id: EntryId) -> Self {
        Self {
            id,
            waiters: BTreeMap::new(),
            leaders: BTreeMap::new(),
            has_stuck_leader: false,
        }
    }

    /// Whether one of the running loads is expected to answer a caller.
    pub fn will_answer(&self, arrived: Serial, demand: &Demand, last: Outcome) -> bool {
        let mut newest = self.leaders.values().rev().take(LEADERS_ASKED);
        newest.any(|leader| (leader.basis).is_none_or(|b| b.will_answer(arrived, demand, last)))
    }

    /// Hands a result to the waiters that may return it.
    pub fn share(&mut self, basis: Basis, result: &Shared<'_>) {
        let is_answered =
            |arrived: &Serial, waiter: &mut Waiter| basis.answers(*arrived, &waiter.demand, result);
        for (_, waiter) in self.waiters.extract_if(.., is_answered) {
            let _ = waiter.signal.send(Signal::Answer(result.hit.clone()));
        }
    }

    /// Lets every waiter go, after a load that had nothing to share.
    pub fn release_all(&mut self, outcome: Outcome, now: CacheTime) {
        let falls_back = |waiter: &Waiter| outcome == Outcome::Failed && waiter.demand.has_fallback;
        for (_, waiter) in self.waiters.extract_if(.., |_, waiter| falls_back(waiter)) {
            let _ = waiter.signal.send(Signal::FallBack);
        }
        let free = self.waiters.iter().filter(|(_, waiter)| !waiter.is_queued);
        for arrived in Vec::from_iter(free.map(|(&arrived, _)| arrived)) {
            self.promote(arrived, now);
        }
    }

    /// Sees to it that each waiter has a load to wait for. The newest goes first, since it has the most
    /// time left, and its load is the likeliest to answer the others.
    pub fn find_leaders(&mut self, history: &History, now: CacheTime) {
        let (last, is_wary) = (history.last(now), history.is_wary(now));
        let needs_leader = |(&arrived, waiter): (&Serial, &Waiter)| {
            let is_done_waiting = waiter.was_passed_over || is_wary || self.leaders.is_empty();
            let is_served = || self.will_answer(arrived, &waiter.demand, last);
            (!waiter.is_queued && is_done_waiting && !is_served()).then_some(arrived)
        };
        if let Some(newest) = self.waiters.iter().rev().find_map(needs_leader) {
            self.promote(newest, now);
        }
    }

    fn promote(&mut self, arrived: Serial, now: CacheTime) {
        if let Some(waiter) = self.waiters.remove(&arrived) {
            self.lead(arrived, waiter.heartbeat, now);
            let _ = waiter.signal.send(Signal::Lead);
        }
    }

    pub fn lead(&mut self, arrived: Serial, heartbeat: Arc<Heartbeat>, since: CacheTime) {
        let leader = Leader {
            since,
            basis: None,
            heartbeat,
        };
        self.leaders.insert(arrived, leader);
    }

    /// Stops waiting for the leaders that `is_stuck` picks. Their results are still shared if they come.
    pub fn give_up_on(&mut self, is_stuck: impl Fn(&Leader) -> bool) {
        let before = self.leaders.len();
        self.leaders.retain(|_, leader| !is_stuck(leader));
        self.has_stuck_leader |= self.leaders.len() < before;
    }
}
