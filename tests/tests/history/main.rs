//! The promise, checked on every read of several real processes while things fail around them.
//! tests/README.md describes the method and the variables that make a run longer.

mod board;
mod faults;
mod fleet;
mod mapping;
mod member;
mod run;
mod service;

use cache_tests::Host;
use faults::{Fault, Victim};

macro_rules! histories {
    ($($name:ident $(on $host:path)? $(, with $bystanders:literal bystanders)?: $faults:expr,)*) => {$(
        #[test]
        #[ignore = "needs Redis: run scripts/test"]
        fn $name() {
            match cache_tests::Role::current() {
                Some(role) => member::play(&role),
                None => run::check(None$(.or(Some($host)))?, 0 $(+ $bystanders)?, &$faults),
            }
        }
    )*};
}

histories! {
    no_read_is_stale_when_all_is_calm: [Fault::Calm],
    no_read_is_stale_when_a_link_stalls: [Fault::StalledLink],
    no_read_is_stale_when_a_link_is_cut: [Fault::CutLink],
    no_read_is_stale_when_a_reader_is_paused: [Fault::Pause(Victim::Reader)],
    no_read_is_stale_when_a_loader_is_paused: [Fault::Pause(Victim::Loader)],
    no_read_is_stale_when_a_writer_is_paused: [Fault::Pause(Victim::Writer)],
    no_read_is_stale_when_a_reader_is_killed: [Fault::Kill(Victim::Reader)],
    no_read_is_stale_when_a_loader_is_killed: [Fault::Kill(Victim::Loader)],
    no_read_is_stale_when_a_writer_is_killed: [Fault::Kill(Victim::Writer)],
    no_read_is_stale_when_redis_is_flushed: [Fault::FlushAll],
    no_read_is_stale_when_scripts_are_flushed: [Fault::ScriptFlush],
    no_read_is_stale_when_a_full_redis_drops_keys: [Fault::DroppedKeys],
    no_read_is_stale_when_a_full_redis_refuses_writes: [Fault::RefusedWrites],
    no_read_is_stale_when_redis_restarts_from_an_old_snapshot: [Fault::OldSnapshot],
    no_read_is_stale_when_a_lagging_replica_takes_over: [Fault::Failover],
    no_read_is_stale_when_a_cluster_is_resharded: [Fault::Resharding],
    no_read_is_stale_when_a_cluster_promotes_a_replica: [Fault::Promotion],
    no_read_is_stale_when_redis_stalls: [Fault::Outage],
    no_read_is_stale_when_a_replica_takes_over_at_once: [Fault::Switchover],
    no_read_is_stale_without_info on Host::WithoutInfo: Fault::OF_A_HOST,
    no_read_is_stale_without_time on Host::WithoutTime: Fault::OF_A_HOST,
    no_read_is_stale_behind_a_sharding_endpoint on Host::Sharded: [Fault::Outage, Fault::FlushAll],
    no_read_is_stale_in_a_large_fleet, with 20 bystanders: Fault::OF_A_FLEET,
    no_read_is_stale_when_faults_follow_each_other: Fault::OF_ONE_SERVER,
}
