//! What goes wrong. Each fault waits for evidence that it happened, and then ends.

use std::thread::sleep;
use std::time::Duration;

use cache_tests::{Host, Proxy, Redis, eventually_blocking};

use crate::board::{Board, Trap};
use crate::fleet::{Fleet, Servers, wait_for_more};
use crate::member::{Duties, MEMBERS, NAMESPACE};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Calm,
    StalledLink,
    CutLink,
    Pause(Victim),
    Kill(Victim),
    FlushAll,
    ScriptFlush,
    /// `maxmemory` under `allkeys-lru`.
    DroppedKeys,
    /// `maxmemory` under `noeviction`.
    RefusedWrites,
    OldSnapshot,
    /// A replica that lacks evictions takes over.
    Failover,
    /// The same, so soon that the readers keep their entries.
    Switchover,
    /// Redis is stopped for longer than an eviction waits for it.
    Outage,
    Resharding,
    /// A replica takes the place of the cluster's node that has the control keys.
    Promotion,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Victim {
    Reader,
    Loader,
    Writer,
}

impl Fault {
    pub const OF_ONE_SERVER: [Self; 16] = [
        Self::StalledLink,
        Self::CutLink,
        Self::Pause(Victim::Reader),
        Self::Pause(Victim::Loader),
        Self::Pause(Victim::Writer),
        Self::Kill(Victim::Reader),
        Self::Kill(Victim::Loader),
        Self::Kill(Victim::Writer),
        Self::FlushAll,
        Self::ScriptFlush,
        Self::DroppedKeys,
        Self::RefusedWrites,
        Self::OldSnapshot,
        Self::Failover,
        Self::Switchover,
        Self::Outage,
    ];

    pub const OF_A_FLEET: [Self; 4] = [
        Self::StalledLink,
        Self::Pause(Victim::Reader),
        Self::Kill(Victim::Writer),
        Self::Switchover,
    ];
    pub const OF_A_HOST: [Self; 4] = [
        Self::Failover,
        Self::Switchover,
        Self::Outage,
        Self::Pause(Victim::Reader),
    ];

    /// Whether Redis forgets its holds.
    pub fn loses_state(self) -> bool {
        use Fault::*;
        matches!(
            self,
            FlushAll | DroppedKeys | OldSnapshot | Failover | Switchover | Resharding | Promotion
        )
    }

    pub fn inflict(self, fleet: &mut Fleet) {
        let board = fleet.board;
        // Shorter or longer than a lease.
        let span = Duration::from_millis(fleet.rng.u64(50..900));
        match self {
            Self::Calm => sleep(span),
            Self::StalledLink => {
                let stall = [Proxy::stall, Proxy::stall_replies][fleet.rng.usize(..2)];
                break_link(fleet, stall, span / 2);
            }
            Self::CutLink => {
                fleet.server().1.iter().for_each(Proxy::cut);
                break_link(fleet, Proxy::refuse, span / 2);
            }
            Self::Pause(victim) => {
                let index = victim.catch(fleet);
                fleet.processes[index].pause();
                board.members[index].trap.set(0);
                sleep(span);
                wait_for_writes(board, 2);
                fleet.processes[index].resume();
            }
            Self::Kill(victim) => {
                let index = victim.catch(fleet);
                fleet.processes[index].kill();
                board.members[index].trap.set(0);
                sleep(span / 4);
                fleet.processes[index] = fleet.spawn(index);
            }
            Self::FlushAll => flush(fleet),
            Self::ScriptFlush => {
                let (redis, _) = fleet.server();
                let before = redis.info("errorstat_NOSCRIPT");
                redis.command(&["SCRIPT", "FLUSH"]);
                wait_for_change(redis, "errorstat_NOSCRIPT", before);
            }
            Self::DroppedKeys => fill(fleet, "allkeys-lru", "evicted_keys", span),
            Self::RefusedWrites => fill(fleet, "noeviction", "errorstat_OOM", span),
            Self::OldSnapshot => {
                let (redis, _) = fleet.server();
                let snapshot = redis.snapshot();
                wait_for_writes(board, 4);
                redis.restart_from(&snapshot);
                assert_ne!(redis.info("rdb_last_load_keys_loaded").unwrap(), "0");
            }
            Self::Failover => fail_over(fleet, 4),
            Self::Switchover => fail_over(fleet, 0),
            Self::Outage => stop_redis(fleet, span),
            Self::Promotion => promote(fleet),
            Self::Resharding => reshard(fleet, span / 4),
        }
    }
}

impl Victim {
    /// Chooses a member, and returns once it is at the point that gives the victim its name.
    fn catch(self, fleet: &mut Fleet) -> usize {
        let (index, point) = match self {
            Self::Reader => return choose(fleet, |duties| duties.readers > 0),
            Self::Loader => (choose(fleet, |duties| duties.readers > 0), Trap::Loaded),
            Self::Writer => (choose(fleet, |duties| duties.writers > 0), Trap::Committed),
        };
        let trap = &fleet.board.members[index].trap;
        trap.set(point as u64);
        eventually_blocking("the trap springs", || trap.get() == Trap::Sprung as u64);
        index
    }
}

fn choose(fleet: &mut Fleet, is_fit: fn(&Duties) -> bool) -> usize {
    let fit: Vec<_> = (0..MEMBERS.len())
        .filter(|&index| is_fit(&MEMBERS[index]))
        .collect();
    fleet.rng.choice(fit).unwrap()
}

fn wait_for_writes(board: &Board, count: u64) {
    wait_for_more(board, "writes go on", |score| &score.writes, count);
}

fn wait_for_change(redis: &Redis, field: &str, before: Option<String>) {
    eventually_blocking(&format!("{field} changes"), || redis.info(field) != before);
}

fn state_key() -> String {
    format!("{NAMESPACE}:control:2:{{{NAMESPACE}}}:state")
}

fn state(redis: &Redis, field: &str) -> Option<String> {
    redis.query(&["HGET", &state_key(), field])
}

/// Until the member has lost its lease and, if it writes, an eviction.
fn break_link(fleet: &mut Fleet, fault: fn(&Proxy), longer: Duration) {
    let (index, board) = (choose(fleet, |_| true), fleet.board);
    let (link, score) = (&fleet.server().1[index], &board.members[index]);
    let (lapses, failures) = (score.lapses.get(), score.failed_writes.get());
    fault(link);
    eventually_blocking("the member misses Redis", || {
        score.lapses.get() > lapses
            && (MEMBERS[index].writers == 0 || score.failed_writes.get() > failures)
    });
    wait_for_writes(board, 4);
    sleep(longer);
    link.heal();
}

/// Redis forgets its readers while one of them, which hears nothing of it, still has a lease.
fn flush(fleet: &mut Fleet) {
    let index = choose(fleet, |duties| duties.has_memory && duties.writers == 0);
    let board = fleet.board;
    let (redis, links) = fleet.server();
    let epoch = state(redis, "epoch");
    links[index].stall();
    redis.command(&["FLUSHALL"]);
    wait_for_writes(board, 4);
    assert_ne!(state(redis, "epoch"), epoch, "Redis kept its state");
    links[index].heal();
}

fn fill(fleet: &mut Fleet, policy: &str, evidence: &str, span: Duration) {
    let (board, shortfall) = (fleet.board, fleet.rng.u64(..200_000));
    let (redis, _) = fleet.server();
    let before = redis.info(evidence);
    let mut limit: u64 = redis.info("used_memory").unwrap().parse().unwrap();
    redis.command(&["CONFIG", "SET", "maxmemory-policy", policy]);
    // Buffers come and go, so the limit falls until it bites.
    eventually_blocking(&format!("{evidence} changes"), || {
        limit = limit.saturating_sub(shortfall + 10_000).max(1);
        redis.command(&["CONFIG", "SET", "maxmemory", &limit.to_string()]);
        redis.info(evidence) != before
    });
    sleep(span);
    wait_for_writes(board, 2);
    redis.command(&["CONFIG", "SET", "maxmemory", "0"]);
}

fn stop_redis(fleet: &mut Fleet, longer: Duration) {
    let board = fleet.board;
    let (redis, _) = fleet.server();
    redis.pause();
    board.is_outage.set(1);
    sleep(Duration::from_millis(700));
    eventually_blocking("evictions fail", || {
        board.total(|score| &score.outage_writes) > 0
    });
    sleep(longer / 2);
    board.is_outage.set(0);
    redis.resume();
}

fn promote(fleet: &mut Fleet) {
    let board = fleet.board;
    let Servers::Cluster(cluster) = &mut fleet.servers else {
        panic!("a promotion needs a cluster");
    };
    let owner = cluster.owner(cluster.slot(&state_key()));
    cluster.promote_replica(owner, || wait_for_writes(board, 8));
}

/// The replica lacks at least one eviction, and as many as `lost_writes`.
fn fail_over(fleet: &mut Fleet, lost_writes: u64) {
    let board = fleet.board;
    let replica = fleet.host.map_or_else(Redis::start, Host::start);
    let feed = Proxy::start(fleet.server().0.port());
    replica.follow(feed.port());
    // A server's first replica changes its replication id, and so begins an epoch.
    fleet.wait_until_working();
    let (primary, _) = fleet.server();
    feed.stall();
    wait_for_writes(board, lost_writes);
    let position = |redis: &Redis| (state(redis, "epoch"), state(redis, "head"));
    eventually_blocking("the replica lags", || {
        position(primary) != position(&replica)
    });
    primary.stop();
    replica.promote();
    let port = replica.port();
    *primary = replica;
    match &fleet.gateway {
        Some(gateway) => gateway.retarget(port),
        None => fleet.server().1.iter().for_each(|link| link.retarget(port)),
    }
}

fn reshard(fleet: &mut Fleet, midway: Duration) {
    let Servers::Cluster(cluster) = &fleet.servers else {
        panic!("resharding needs a cluster");
    };
    let (control, mut slots) = (cluster.slot(&state_key()), cluster.used_slots());
    fleet.rng.shuffle(&mut slots);
    slots.truncate(2);
    for slot in slots.into_iter().chain([control]) {
        let owner = cluster.owner(slot);
        cluster.migrate_with(slot, || sleep(midway));
        assert_ne!(cluster.owner(slot), owner);
    }
}
