//! Singleflight: one loader per key in this process.
//!
//! Callers of a key queue at its gate. One has the turn and loads; the others wait for its result,
//! or for the turn. A gate widens, so that several load at once, only when waiting leads nowhere:
//! results keep being unfit to share, or a load is overdue.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use crate::clock::{self, CacheTime, Clock, Instant};
use crate::entry::{EntryId, Hit};
use crate::worker;

const SHARDS: usize = 32;
/// How many load at once when there are more callers than may wait.
const FEW: usize = 4;
/// A gate doubles with each round of failures up to this width, and then grows by an eighth.
const DOUBLING_WIDTH: usize = 32;

type Shard = Mutex<HashMap<u64, Arc<Gate>>>;

#[derive(Default)]
pub(crate) struct Singleflight([Arc<Shard>; SHARDS]);

struct Gate {
    id: EntryId,
    turns: Semaphore,
    /// The latest result, with the time from before anything that it was built from was read.
    results: watch::Sender<Option<(CacheTime, Hit)>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    callers: usize,
    running: usize,
    /// Turns beyond the first.
    extra: usize,
    failures: usize,
    overdue_widenings: u32,
    next_overdue_widening: Instant,
}

/// A caller's presence at a gate. The last to leave removes the gate.
struct Presence {
    shard: Arc<Shard>,
    gate: Arc<Gate>,
}

/// The right to load. Dropping it, however that happens, promotes a waiter.
pub(crate) struct Turn {
    presence: Presence,
    /// When the turn was taken, or else when its request began.
    pub began: CacheTime,
    /// Others may be loading too, so it does not queue behind other processes either.
    pub is_extra: bool,
}

pub(crate) enum Admission {
    Turn(Turn),
    Shared(Hit),
    Refused,
}

impl Singleflight {
    fn arrive(&self, id: &EntryId) -> Presence {
        let open = || {
            Arc::new(Gate {
                id: id.clone(),
                turns: Semaphore::new(1),
                results: watch::Sender::new(None),
                state: Mutex::default(),
            })
        };
        let shard = self.0[id.hash as usize % SHARDS].clone();
        let mut gates = shard.lock();
        let gate = gates.entry(id.hash).or_insert_with(open);
        let is_same_key = gate.id.is(id);
        let gate = if is_same_key { gate.clone() } else { open() };
        gate.state.lock().callers += 1;
        drop(gates);
        Presence { shard, gate }
    }

    /// How many callers are waiting for a turn or a result.
    pub fn waiters(&self) -> usize {
        let waiting = |gate: &Arc<Gate>| {
            let state = gate.state.lock();
            state.callers - state.running
        };
        let in_shard = |shard: &Arc<Shard>| shard.lock().values().map(waiting).sum::<usize>();
        self.0.iter().map(in_shard).sum()
    }

    /// The turn, if it is free.
    pub fn try_enter(&self, id: &EntryId, clock: &Clock) -> Option<Turn> {
        self.arrive(id).try_take(clock).ok()
    }

    /// Waits for the turn or for a result. The result of a load that began before this caller came
    /// may predate an eviction that the caller knows of, so `accept` is told whether it began later.
    pub async fn enter(
        &self,
        id: &EntryId,
        clock: &Clock,
        wait_until: Instant,
        refuses: bool,
        accept: impl Fn(&Hit, bool) -> Option<Hit>,
    ) -> Admission {
        let presence = match self.arrive(id).try_take(clock) {
            Ok(turn) => return Admission::Turn(turn),
            Err(presence) => presence,
        };
        let gate = presence.gate.clone();
        let mut results = gate.results.subscribe();
        // The latest result counts too: it may have come while this caller was arriving.
        results.mark_changed();
        let arrived = clock.now();
        let is_crowded = {
            let state = gate.state.lock();
            state.callers - state.running.max(1) > id.site.function.max_waiters
        };
        if is_crowded {
            if refuses {
                return Admission::Refused;
            }
            gate.widen(|state| (FEW - 1).saturating_sub(state.extra));
        }
        let shared = |results: &mut watch::Receiver<Option<(CacheTime, Hit)>>| {
            let (began, hit) = results.borrow_and_update().clone()?;
            accept(&hit, began > arrived)
        };
        let mut turn = pin!(gate.turns.acquire());
        let mut patience = wait_until;
        loop {
            tokio::select! {
                biased;
                _ = results.changed() => if let Some(hit) = shared(&mut results) {
                    return Admission::Shared(hit);
                },
                Ok(permit) = &mut turn => {
                    // A leader shares its result just before it gives up the turn.
                    if let Some(hit) = shared(&mut results) {
                        return Admission::Shared(hit);
                    }
                    permit.forget();
                    return Admission::Turn(presence.take(clock));
                }
                () = worker::sleep(clock::until(patience)) => {
                    let is_widened;
                    (is_widened, patience) = gate.widen_for_overdue(id.site.function.wait);
                    if refuses {
                        gate.turns.add_permits(is_widened.into());
                        return Admission::Refused;
                    }
                    // The new turn skips the queue, where nobody may be polling those ahead.
                    if is_widened {
                        return Admission::Turn(presence.take(clock));
                    }
                }
            }
        }
    }
}

impl Gate {
    fn widen(&self, by: impl FnOnce(&mut State) -> usize) {
        let mut state = self.state.lock();
        let more = by(&mut state);
        state.extra += more;
        self.turns.add_permits(more);
    }

    /// Makes one more turn, at intervals that double. Returns whether it has, and when it next will.
    fn widen_for_overdue(&self, wait: Duration) -> (bool, Instant) {
        let (mut state, now) = (self.state.lock(), clock::precise());
        let is_time = now >= state.next_overdue_widening;
        if is_time {
            let pause = wait
                .max(clock::TICK)
                .saturating_mul(1 << state.overdue_widenings.min(10));
            state.next_overdue_widening = now + pause;
            state.overdue_widenings += 1;
            state.extra += 1;
        }
        (is_time, state.next_overdue_widening)
    }
}

impl Presence {
    fn try_take(self, clock: &Clock) -> Result<Turn, Self> {
        match self.gate.turns.try_acquire().map(|permit| permit.forget()) {
            Ok(()) => Ok(self.take(clock)),
            Err(_) => Err(self),
        }
    }

    fn take(self, clock: &Clock) -> Turn {
        let mut state = self.gate.state.lock();
        state.running += 1;
        let is_extra = state.extra > 0;
        drop(state);
        Turn {
            presence: self,
            began: clock.now(),
            is_extra,
        }
    }

    fn close(&self, gates: &mut HashMap<u64, Arc<Gate>>) {
        if gates
            .get(&self.gate.id.hash)
            .is_some_and(|gate| Arc::ptr_eq(gate, &self.gate))
        {
            gates.remove(&self.gate.id.hash);
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let mut gates = self.shard.lock();
        let mut state = self.gate.state.lock();
        state.callers -= 1;
        if state.callers == 0 {
            self.close(&mut gates);
        }
    }
}

impl Turn {
    pub fn share(self, hit: Hit) {
        let gate = &self.presence.gate;
        gate.results.send_replace(Some((self.began, hit)));
        let was_widened = {
            let mut state = gate.state.lock();
            state.failures = 0;
            state.extra > 0
        };
        if was_widened {
            // Later callers get a new gate, one turn wide.
            self.presence.close(&mut self.presence.shard.lock());
        }
    }

    /// The load ended with nothing to share, so each waiter needs one of its own.
    pub fn fail(&self) {
        self.presence.gate.widen(|state| {
            state.failures += 1;
            let is_needed = state.failures > 1 && state.callers > state.extra + 2;
            (is_needed && (state.extra + 1 < DOUBLING_WIDTH || state.failures % 8 == 0)).into()
        });
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fail();
        }
        self.presence.gate.state.lock().running -= 1;
        self.presence.gate.turns.add_permits(1);
    }
}
