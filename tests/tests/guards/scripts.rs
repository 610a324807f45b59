//! The control scripts, run by hand in orders that real readers fall into only rarely.

use cache_tests::Redis;
use redis::{ToRedisArgs, Value};

use crate::world::control_key;

macro_rules! lua {
    ($name:literal) => {
        include_str!(concat!(
            "../../../cache-runtime/src/redis/coordinator/lua/",
            $name,
            ".lua"
        ))
    };
}

const READER: &str = "reader";
const MARKS: u32 = 100;

#[derive(Debug)]
struct State {
    epoch: String,
    head: u64,
    /// An evictor returns once this has reached its position.
    least_ack: u64,
    readers: u64,
}

fn run(redis: &Redis, script: &str, args: impl ToRedisArgs) -> State {
    let keys = [
        "state", "marks", "readers", "rows", "holds", "held", "backstop",
    ]
    .map(control_key);
    let mut command = redis::cmd("EVAL");
    command.arg([lua!("control"), script].concat());
    command.arg(keys.len()).arg(&keys);
    command.arg((fastrand::u64(..), "channel", MARKS)).arg(args);
    let reply: (String, u64, Value, Value, u64, u64, Value) =
        command.query(&mut redis.connection()).unwrap();
    State {
        epoch: reply.0,
        head: reply.1,
        least_ack: reply.4,
        readers: reply.5,
    }
}

fn evict(redis: &Redis) -> State {
    run(redis, lua!("evict"), ("writer", 30_000, "erow:0"))
}

fn renew(redis: &Redis, epoch: &str, cursor: u64) -> State {
    run(redis, lua!("renew"), (READER, epoch, cursor, MARKS))
}

fn give_up(redis: &Redis, eviction: &State) -> State {
    run(redis, lua!("give_up"), (&eviction.epoch, eviction.head))
}

/// A server whose one reader has applied everything.
fn start() -> (Redis, State) {
    let redis = Redis::start();
    let first = give_up(&redis, &evict(&redis));
    let state = renew(&redis, &first.epoch, first.head);
    assert_eq!((state.readers, state.least_ack), (1, state.head));
    (redis, state)
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_mark_is_acknowledged_by_the_renewal_after_the_one_that_fetched_it() {
    let (redis, start) = start();
    let eviction = evict(&redis);
    assert_eq!(
        renew(&redis, &start.epoch, start.head).least_ack,
        start.head
    );
    let acknowledged = renew(&redis, &start.epoch, eviction.head);
    assert_eq!(acknowledged.least_ack, eviction.head);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_cursor_of_another_epoch_acknowledges_nothing() {
    let (redis, _) = start();
    assert_eq!(renew(&redis, "0123456789abcdef", 1000).least_ack, 0);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn an_evictor_gives_up_only_on_a_reader_that_has_not_renewed_since() {
    let (redis, start) = start();
    let first = evict(&redis);
    // It takes a lease, and is slow to acknowledge.
    renew(&redis, &start.epoch, start.head);
    assert_eq!(give_up(&redis, &first).readers, 1);
    assert_eq!(give_up(&redis, &evict(&redis)).readers, 0);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_wait_in_an_earlier_epoch_does_not_remove_the_placeholder() {
    let (redis, _) = start();
    let earlier = evict(&redis);
    redis.command(&["FLUSHALL"]);
    assert_eq!(give_up(&redis, &earlier).readers, 1);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_reader_that_has_renewed_is_not_reaped() {
    let (redis, start) = start();
    let reap = |row: &str| run(&redis, lua!("reap"), (&start.epoch, READER, row)).readers;
    let row = || redis.query::<String>(&["HGET", &control_key("rows"), READER]);
    let seen = row();
    renew(&redis, &start.epoch, start.head);
    assert_eq!(reap(&seen), 1);
    assert_eq!(reap(&row()), 0);
}
