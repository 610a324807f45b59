//! Singleflight: the callers of one key in this process share a load.
//!
//! Waiting for another's load must be a good bet, or not happen. So a caller waits for the running
//! load if that can answer it, and otherwise shares the next one, which takes at most two load times.
//! While a key's loads fail, nobody waits. Once waiting has gone badly for a key, nobody waits twice.
//!
//! `flight` is the state of one key, `history` what its last loads have shown, and `ticket` one
//! caller's part in it.

mod cycles;
mod flight;
mod heartbeat;
mod history;
mod permits;
mod ticket;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use self::cycles::{NestedWait, WaitGraph};
pub(crate) use self::flight::{Demand, Signal};
use self::flight::{Flight, Serial};
pub(crate) use self::heartbeat::{Heartbeat, Watched};
use self::history::History;
pub(crate) use self::history::Outcome;
pub(crate) use self::permits::{Permit, Permits};
pub(crate) use self::ticket::{Advice, Ticket};
use crate::clock::{CacheTime, Clock};
use crate::entry::EntryId;

const SHARDS: usize = 32;
/// For each shard. A history takes about 100 bytes, so all of them take at most 1.6 MiB.
const MAX_HISTORIES: usize = 512;

pub(crate) struct Singleflight {
    shards: [Arc<Shard>; SHARDS],
    waits: WaitGraph,
}

struct Shard {
    clock: Arc<Clock>,
    keys: Mutex<Keys>,
    /// Until when each function's callers have no time for a wait and then a load. Deadlines belong to
    /// callers, so one key's lesson spares the other keys theirs. All shards share it.
    impatience: Arc<Mutex<HashMap<FunctionAddress, CacheTime>>>,
}

type FunctionAddress = usize;

/// Both maps are keyed by the entry's hash.
#[derive(Default)]
struct Keys {
    flights: HashMap<u64, Flight>,
    histories: HashMap<u64, History>,
    last_serial: Serial,
}

impl Singleflight {
    pub fn new(clock: &Arc<Clock>) -> Self {
        let impatience = Arc::default();
        let shard = |_| {
            Arc::new(Shard {
                clock: clock.clone(),
                keys: Mutex::default(),
                impatience: Arc::clone(&impatience),
            })
        };
        Self {
            shards: std::array::from_fn(shard),
            waits: WaitGraph::default(),
        }
    }

    /// Gives a caller its ticket, with which it has yet to lead or wait.
    pub fn arrive(&self, id: &EntryId, demand: Demand, heartbeat: Arc<Heartbeat>) -> Ticket {
        let shard = self.shards[id.hash as usize % SHARDS].clone();
        Ticket::new(shard, id.clone(), demand, heartbeat)
    }

    /// Records that the loads of `ancestors` wait for `id`. `None` if they would wait for ever.
    pub fn wait_within(&self, ancestors: Vec<u64>, id: &EntryId) -> Option<NestedWait> {
        self.waits.add(ancestors, id.hash)
    }

    /// How many callers are waiting for another's load, or for a permit.
    pub fn waiters(&self) -> usize {
        let in_shard = |shard: &Arc<Shard>| -> usize {
            let keys = shard.keys.lock();
            keys.flights.values().map(|f| f.waiters.len()).sum()
        };
        self.shards.iter().map(in_shard).sum()
    }
}

impl Keys {
    fn next_serial(&mut self) -> Serial {
        self.last_serial.0 += 1;
        self.last_serial
    }

    /// A flight exists while it has callers.
    fn change<T>(
        &mut self,
        id: &EntryId,
        now: CacheTime,
        change: impl FnOnce(&mut Flight, &mut History, CacheTime) -> T,
    ) -> T {
        let mut history = self.histories.get(&id.hash).copied().unwrap_or_default();
        let new = || Flight::new(id.clone());
        let flight = self.flights.entry(id.hash).or_insert_with(new);
        if !flight.id.is(id) {
            // Another key has the same hash, so this caller is on its own.
            return change(&mut new(), &mut History::default(), now);
        }
        let result = change(flight, &mut history, now);
        if flight.leaders.is_empty() && flight.waiters.is_empty() {
            self.flights.remove(&id.hash);
        }
        self.remember(id.hash, history, now);
        result
    }

    fn remember(&mut self, hash: u64, history: History, now: CacheTime) {
        if !history.is_telling(now) {
            self.histories.remove(&hash);
            return;
        }
        if self.histories.len() >= MAX_HISTORIES && !self.histories.contains_key(&hash) {
            // A key that is forgotten costs its callers one more wait.
            (self.histories).retain(|_, history| history.is_telling(now) && fastrand::bool());
        }
        self.histories.insert(hash, history);
    }
}
