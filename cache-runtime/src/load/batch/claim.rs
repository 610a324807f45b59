//! Taking many calls through each step together, and making one batch the loader of its misses.
//!
//! A batch never waits while it leads an id or holds a lock, so batches cannot deadlock. If other loaders
//! have some of its ids, it lets go of them all and waits, as single calls would. Once it has waited for
//! about one load, it loads what it still lacks, whoever else does.

use std::ops::ControlFlow::{Break, Continue};
use std::time::Duration;

use futures_util::future::join_all;

use super::{Batched, Member, Members, State};
use crate::entry::Hit;
use crate::load::lock::Locking;
use crate::load::steps::{Flow, Step, found};

/// Calls that ask Redis at once. Each call's deadline runs only while its own group does.
const GROUP: usize = 1024;
/// Each lock is renewed while the body runs, which Redis could not do for a very large batch.
/// Batches of that size that overlap much still meet on the ids that they do lock.
const MAX_LOCKS: usize = 2048;
/// Batches that meet can both let go, and then try again at once. This bounds how often.
const MAX_ROUNDS: u32 = 8;

/// `overload = fail` gave up.
pub(super) struct Refused;

/// Runs `step` on the chosen members, a group at a time, so that their requests travel together.
pub(super) async fn together<O: Batched>(
    members: &mut Members<O>,
    is_chosen: impl Fn(&Member<O>) -> bool,
    step: &impl Stage<O>,
) {
    let chosen = members.iter_mut().filter(|member| is_chosen(member));
    let mut chosen: Vec<_> = chosen.collect();
    let mut has_failed = false;
    for group in chosen.chunks_mut(GROUP) {
        // A Redis that hangs costs the batch one deadline, not one for each group.
        if has_failed {
            group
                .iter_mut()
                .for_each(|m| m.call.shared.budget.give_up());
        }
        let mut steps = Vec::with_capacity(group.len());
        for member in group.iter_mut() {
            steps.push(step.run(member));
        }
        join_all(steps).await;
        has_failed = group.iter().any(|m| m.call.shared.budget.is_spent());
    }
}

/// One step of one member. An async closure would do, but its future could not be proved `Send`.
pub(super) trait Stage<O: Batched> {
    fn run(&self, member: &mut Member<O>) -> impl Future<Output = ()>;
}

impl<O: Batched> Member<O> {
    fn take(&mut self, mut hit: Hit) {
        let Some(Ok(value)) = self.policy.take(&mut self.call, &mut hit) else {
            return;
        };
        self.value = value;
        self.state = if self.call.claims_reload(&hit) {
            State::Due(hit)
        } else {
            self.call.serve(&hit);
            State::Done
        };
    }

    pub(super) fn is_missing(&self) -> bool {
        matches!(self.state, State::Missing | State::Busy)
    }

    fn is_busy(&self) -> bool {
        matches!(self.state, State::Busy)
    }

    fn is_claimed(&self) -> bool {
        self.is_missing() && self.call.is_cached
    }

    fn follow(&mut self, flow: Flow) {
        match flow {
            Break(Step::Hit(hit)) => self.take(hit),
            Break(_) => self.state = State::Refused,
            Continue(()) => {}
        }
    }
}

pub(super) struct Find;
struct Lock;
struct Wait;
pub(super) struct Reload {
    /// The caller has left with the old values.
    pub is_detached: bool,
}

impl<O: Batched> Stage<O> for Find {
    async fn run(&self, member: &mut Member<O>) {
        while member.is_missing()
            && member.call.is_cached
            && let Some(hit) = member.call.read_tiers().await
        {
            member.take(hit);
        }
    }
}

impl<O: Batched> Stage<O> for Lock {
    async fn run(&self, member: &mut Member<O>) {
        // The previous leader may have filled it since.
        if let Some(hit) = member.call.read_memory().await {
            member.take(hit);
        }
        if member.locks && member.is_missing() && member.call.should_lock() {
            match member.call.try_lock(None).await {
                Locking::Found(hit) => member.take(hit),
                Locking::Busy { .. } => member.state = State::Busy,
                Locking::Failing => {
                    let flow = member.call.learn_of_failure();
                    member.follow(flow);
                }
                Locking::Load => {}
            }
        }
    }
}

impl<O: Batched> Stage<O> for Wait {
    async fn run(&self, member: &mut Member<O>) {
        member.state = State::Missing;
        let flow = Box::pin(async {
            member.call.wait_in_flight().await?;
            found(member.call.read_memory().await)?;
            member.call.wait_for_lock().await
        });
        let flow = flow.await;
        member.follow(flow);
        member.call.release(None);
    }
}

impl<O: Batched> Stage<O> for Reload {
    async fn run(&self, member: &mut Member<O>) {
        if let State::Due(hit) = &member.state
            && !member.call.lead_reload(hit).await
        {
            if !self.is_detached {
                member.call.serve(hit);
            }
            member.state = State::Done;
        }
    }
}

/// Leaves each member answered, or missing and for this batch to load.
pub(super) async fn claim<O: Batched>(members: &mut Members<O>) -> Result<(), Refused> {
    let Some(first) = members.first().map(|member| &member.call) else {
        return Ok(());
    };
    let (cache, function) = (first.cache.clone(), first.function());
    let rounds = if first.is_recursive() { 0 } else { MAX_ROUNDS };
    let (clock, began) = (&cache.0.clock, cache.0.clock.now());
    let has_waited = || {
        let load_time = cache.0.observer.slowest_load(function);
        load_time.is_some_and(|time| clock.now() - began > time / 2)
    };
    for round in 0..rounds {
        lead(members, true).await;
        let count = |is: fn(&Member<O>) -> bool| members.iter().filter(|m| is(m)).count();
        let (busy, lacking) = (count(Member::is_busy), count(Member::is_missing));
        if busy == 0 {
            return Ok(());
        }
        // Waiting for a load of every id that is lacking takes no longer than loading them.
        if (round > 0 && has_waited() && busy < lacking)
            || members.iter().any(|m| m.call.is_done_waiting)
        {
            break;
        }
        members.iter_mut().for_each(|m| m.call.release(None));
        together(members, Member::is_busy, &Wait).await;
        if members.iter().any(|m| matches!(m.state, State::Refused)) {
            return Err(Refused);
        }
        if members.iter().filter(|m| m.is_missing()).count() == lacking {
            if has_waited() {
                break;
            }
            // The other batch may have let go too, and one of the two must come back first.
            let pause = Duration::from_micros(fastrand::u64(..1000 << round.min(3)));
            clock.sleep_until(clock.now() + pause).await;
        }
        together(members, Member::is_claimed, &Find).await;
    }
    lead(members, false).await;
    Ok(())
}

/// Leads each missing id, and takes its lock. With `gives_way`, an id that has another loader is left
/// to that one, and marked as busy.
async fn lead<O: Batched>(members: &mut Members<O>, gives_way: bool) {
    let unled = members
        .iter_mut()
        .filter(|m| m.is_claimed() && m.call.ticket.is_none());
    for (index, member) in unled.enumerate() {
        member.locks = index < MAX_LOCKS;
        if !gives_way {
            member.call.lead();
        } else if !member.call.try_lead() {
            member.state = State::Busy;
        }
    }
    if !gives_way || !members.iter().any(Member::is_busy) {
        together(members, |m| m.call.ticket.is_some(), &Lock).await;
    }
}
