//! The eviction protocol as a state machine, searched exhaustively with `stateright`.
//!
//! The model has one tag, an entry of it that was loaded before the write, up to two readers and two
//! writers. A message that has been published may be delivered at any time, any number of times, or
//! never, and any process may pause between two steps. The property is the promise: once the write
//! has returned, nobody can serve that entry.
//!
//! | File | Describes, in `cache-runtime/src/redis/coordinator` |
//! |---|---|
//! | `server.rs` | the Lua scripts |
//! | `reader.rs` | `follower.rs` and `inbox.rs` |
//! | `writer.rs` | `evictor.rs`, `waits.rs` and `intents.rs` |
//! | `faults.rs` | what happens to Redis, and the processes of format 1 |

mod faults;
mod reader;
mod server;
mod world;
mod writer;

use stateright::{Checker, Model};

use world::{Fault::*, Guard, Guard::*, Protocol, STALE, WARM, Write};

/// Shows that the protocol keeps the promise in this scenario, and needs each of `guards` for that.
fn verify(protocol: Protocol, guards: &[Guard]) {
    let search = protocol.clone().checker().spawn_bfs().join();
    println!("{} states", search.unique_state_count());
    search.assert_properties();
    for &guard in guards {
        let without = Some(guard);
        let broken = Protocol {
            without,
            ..protocol.clone()
        };
        let path = broken.checker().spawn_bfs().join().discovery(STALE);
        let path = path.unwrap_or_else(|| panic!("nothing is stale without {guard:?}"));
        println!("without {guard:?}: {:?}", path.into_actions());
    }
}

#[test]
fn a_write_waits_for_the_readers_that_its_script_named() {
    let protocol = Protocol {
        newcomers: 1,
        faults: &[Leave],
        ..Protocol::of(1, &[Write::Tag])
    };
    let guards = [NamedReaders, LeaseFromSending, EndLeaseBeforeLeaving];
    verify(protocol, &guards);
}

#[test]
fn pushes_and_renewals_may_overtake_each_other() {
    let protocol = Protocol {
        faults: &[Gap],
        renewals: 3,
        ..Protocol::of(1, &[Write::Tag, Write::OtherTag])
    };
    let guards = [
        NoGap,
        AcknowledgeOnlyApplied,
        PushGivesNoLease,
        MergeReplies,
        Floor,
    ];
    verify(protocol, &guards);
}

#[test]
fn an_evictor_gives_up_only_on_readers_that_have_no_lease() {
    let protocol = Protocol::of(1, &[Write::OtherTag, Write::Tag]);
    verify(protocol, &[RemoveOnlySilent]);
}

#[test]
fn in_a_large_fleet_one_evictor_hears_the_readers_for_the_others() {
    let protocol = Protocol {
        faults: &[Failover, Leave],
        renewals: 1,
        is_large_fleet: true,
        ..Protocol::of(1, &[Write::Tag, Write::OtherTag])
    };
    verify(
        protocol,
        &[LeaseAfterPushes, TellRidersLast, RiderAsksAboutAll],
    );
}

#[test]
fn a_reader_with_a_running_lease_stays_warm_over_a_failover() {
    let protocol = Protocol {
        faults: &[Failover, Flush, Gap],
        max_faults: 2,
        must_stay_warm: true,
        ..Protocol::of(1, &[Write::Tag])
    };
    let search = protocol.clone().checker().spawn_bfs().join();
    search.assert_any_discovery(WARM);
    let guards = [
        Placeholder,
        AdoptOnlyUnderLease,
        EvictAgainInNewEpoch,
        AdoptOnlyAboveFloor,
    ];
    verify(protocol, &guards);
}

#[test]
fn an_evictor_stops_evicting_again_only_on_a_server_that_every_reader_knows() {
    let protocol = Protocol {
        faults: &[Failover, Flush],
        max_faults: 3,
        renewals: 1,
        ..Protocol::of(1, &[Write::Tag])
    };
    verify(protocol, &[SettledServer]);
}

#[test]
fn an_entry_of_a_held_tag_is_not_adopted() {
    let protocol = Protocol {
        faults: &[Failover],
        is_held: true,
        ..Protocol::of(1, &[])
    };
    verify(protocol, &[HeldTagsStayHeld]);
}

#[test]
fn a_write_that_failed_in_a_stall_is_delivered_before_anything_is_served() {
    let protocol = Protocol {
        faults: &[Stall, Failover],
        max_faults: 2,
        ..Protocol::of(1, &[Write::Tag])
    };
    verify(protocol, &[Grace]);
}

#[test]
fn a_rollback_that_only_a_witness_can_notice_misleads_no_witness() {
    let protocol = Protocol {
        faults: &[Rollback],
        ..Protocol::of(1, &[Write::Tag, Write::OtherTag])
    };
    verify(protocol, &[Witness, Tokens]);
}

#[test]
fn the_intent_of_a_writer_that_dies_becomes_its_eviction() {
    let protocol = Protocol {
        faults: &[Death],
        ..Protocol::of(1, &[Write::Tag])
    };
    verify(protocol, &[IntentBeforeBody]);
}

#[test]
fn a_write_of_format_1_reaches_a_reader_of_format_2() {
    let protocol = Protocol {
        faults: &[OldProcess],
        max_faults: 2,
        ..Protocol::of(1, &[Write::OfFormat1, Write::OtherTag])
    };
    verify(protocol, &[ClosedBesideOld, NewEpochAfterOld]);
}

#[test]
fn a_write_of_format_2_reaches_a_reader_of_format_1() {
    let protocol = Protocol {
        faults: &[OldProcess],
        max_faults: 3,
        ..Protocol::of(0, &[Write::Tag, Write::OtherTag])
    };
    verify(protocol, &[DeleteOldState, WaitForOldReaders]);
}

#[test]
fn two_readers_keep_the_promise_through_any_fault() {
    let protocol = Protocol {
        faults: &[Failover, Flush, Stall, Gap, Leave, OldProcess],
        ..Protocol::of(2, &[Write::Tag])
    };
    verify(protocol, &[]);
}

/// The search is too large for a build without optimization.
#[test]
#[cfg(not(debug_assertions))]
fn two_writes_keep_the_promise_through_any_two_faults() {
    for second in [Write::Tag, Write::OtherTag] {
        let protocol = Protocol {
            faults: &[Failover, Flush, Stall, Gap, Leave, OldProcess],
            max_faults: 2,
            ..Protocol::of(1, &[Write::Tag, second])
        };
        let large = Protocol {
            is_large_fleet: true,
            max_faults: 1,
            ..protocol.clone()
        };
        verify(protocol, &[]);
        verify(large, &[]);
    }
}
