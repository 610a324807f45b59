//! Taking many calls through each step together, and making one batch the loader of its misses.
//!
//! A batch never waits while it holds a turn or a lock. If another loader has one of its ids, it
//! lets go of them all, waits for that loader and tries again, so batches cannot deadlock.

use std::time::Duration;

use futures_util::future::join_all;

use super::{Batched, Member, Members, State};
use crate::entry::Hit;
use crate::load::lock::Locking;
use crate::load::steps::Step;
use crate::{clock, worker};

/// Calls that ask Redis at once. Each call's deadline runs only while its own group does.
const GROUP: usize = 1024;
/// Each lock is renewed while the body runs, which Redis could not do for a very large batch.
/// Batches of that size that overlap much still meet on the ids that they do lock.
const MAX_LOCKS: usize = 2048;
/// After this many waits a batch loads what it lacks, whoever else is loading it.
const MAX_ROUNDS: u32 = 8;
/// An id that is never stored would otherwise make batches take turns.
const MAX_WAITS_PER_ID: u8 = 2;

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

    fn meet_loader(&mut self) {
        if self.waits < MAX_WAITS_PER_ID {
            self.state = State::Busy;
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
        // The previous turn may have filled it since.
        if let Some(hit) = member.call.read_memory().await {
            member.take(hit);
        }
        if member.locks && member.is_missing() {
            match member.call.try_lock(None).await {
                Locking::Found(hit) => member.take(hit),
                Locking::Busy(_) => member.meet_loader(),
                Locking::Load => {}
            }
        }
    }
}

impl<O: Batched> Stage<O> for Wait {
    async fn run(&self, member: &mut Member<O>) {
        member.waits += 1;
        member.state = State::Missing;
        let waiting = Box::pin(async {
            match member.call.wait_for_turn().await {
                None => member.call.wait_for_lock().await,
                step => step,
            }
        });
        match waiting.await {
            Some(Step::Hit(hit)) => member.take(hit),
            Some(_) => member.state = State::Refused,
            None => {}
        }
        member.call.release(None);
    }
}

impl<O: Batched> Stage<O> for Reload {
    async fn run(&self, member: &mut Member<O>) {
        if let State::Due(hit) = &member.state
            && !member.call.claim_reload_turn(hit).await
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
    let Some(wait_until) = members.first().map(|member| member.call.wait_until) else {
        return Ok(());
    };
    for round in 0..=MAX_ROUNDS {
        let is_overdue = round > 0 && clock::until(wait_until).is_zero();
        let is_last = round == MAX_ROUNDS || is_overdue;
        let wanted = members
            .iter_mut()
            .filter(|member| member.is_missing() && member.call.is_cached);
        for (index, member) in wanted.enumerate() {
            member.locks = index < MAX_LOCKS;
            member.call.turn = member
                .call
                .core()
                .singleflight
                .try_enter(&member.call.id, &member.call.core().clock);
            if member.call.turn.is_none() {
                member.meet_loader();
            }
        }
        if is_last || !members.iter().any(Member::is_busy) {
            together(members, |m| m.call.turn.is_some(), &Lock).await;
        }
        if is_last || !members.iter().any(Member::is_busy) {
            break;
        }
        members.iter_mut().for_each(|m| m.call.release(None));
        let lacking = members.iter().filter(|m| m.is_missing()).count();
        together(members, Member::is_busy, &Wait).await;
        if members.iter().any(|m| matches!(m.state, State::Refused)) {
            return Err(Refused);
        }
        if members.iter().filter(|m| m.is_missing()).count() == lacking {
            // The other may have let go too. One of the two must come back first.
            worker::sleep(Duration::from_micros(fastrand::u64(..2000 << round))).await;
        }
        together(members, Member::is_missing, &Find).await;
    }
    Ok(())
}
