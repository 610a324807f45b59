//! The control scripts, run by hand in orders that real readers fall into only rarely.

use cache_tests::{Redis, eventually_blocking};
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

const CLOCK: &str = include_str!("../../../cache-runtime/src/redis/connection/clock.lua");
const READER: &str = "reader";
const MARKS: u32 = 100;

#[derive(Debug)]
struct State {
    epoch: String,
    head: u64,
    readers: u64,
}

fn run(redis: &Redis, script: &str, args: impl ToRedisArgs) -> State {
    let names = "state marks floors tokens readers rows holds held backstop intents old old";
    let keys = Vec::from_iter(names.split(' ').map(control_key));
    let start = [CLOCK, lua!("state"), lua!("marks"), lua!("control")];
    let mut command = redis::cmd("EVAL");
    command.arg(start.concat() + script);
    command.arg(keys.len()).arg(&keys);
    command.arg((fastrand::u64(..), "channel", MARKS, "", "pause"));
    let reply: (String, Value, Value, Value, Value, u64, Value) =
        command.arg(args).query(&mut redis.connection()).unwrap();
    let point = Vec::from_iter(reply.0.split(':'));
    State {
        epoch: point[0].into(),
        head: point[1].parse().unwrap(),
        readers: reply.5,
    }
}

fn evict(redis: &Redis) -> State {
    run(redis, lua!("evict"), ("*", 30_000, "erow:0"))
}

/// Returns the cursor that Redis has recorded for the reader.
fn renew(redis: &Redis, count: u64, epoch: &str, cursor: u64) -> u64 {
    run(
        redis,
        lua!("renew"),
        (READER, count, epoch, cursor, MARKS, 0),
    );
    redis.query(&["ZSCORE", &control_key("readers"), READER])
}

fn give_up(redis: &Redis, eviction: &State) -> State {
    run(redis, lua!("cursors"), (&eviction.epoch, eviction.head))
}

/// A server whose one reader has applied everything.
fn start() -> (Redis, State) {
    let redis = Redis::start();
    let first = give_up(&redis, &evict(&redis));
    assert_eq!(first.readers, 0);
    assert_eq!(renew(&redis, 1, &first.epoch, first.head), first.head);
    (redis, first)
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_mark_is_acknowledged_by_the_renewal_after_the_one_that_fetched_it() {
    let (redis, start) = start();
    let eviction = evict(&redis);
    assert_eq!(renew(&redis, 2, &start.epoch, start.head), start.head);
    assert_eq!(renew(&redis, 3, &start.epoch, eviction.head), eviction.head);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_cursor_of_another_epoch_acknowledges_nothing() {
    let (redis, _) = start();
    assert_eq!(renew(&redis, 2, "0123456789abcdef", 1000), 0);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn an_evictor_gives_up_only_on_a_reader_that_has_not_renewed_since() {
    let (redis, start) = start();
    let first = evict(&redis);
    // It takes a lease, and is slow to acknowledge.
    renew(&redis, 2, &start.epoch, start.head);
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
    renew(&redis, 2, &start.epoch, start.head);
    assert_eq!(reap(&seen), 1);
    assert_eq!(reap(&row()), 0);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn scripts_that_run_late_do_not_remove_a_reader_that_has_a_new_lease() {
    let (redis, start) = start();
    let leave = |count: u64| run(&redis, lua!("leave"), (READER, count)).readers;
    renew(&redis, 3, &start.epoch, start.head);
    renew(&redis, 2, &start.epoch, start.head);
    assert_eq!(leave(2), 1);
    assert_eq!(leave(3), 0);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn old_windows_are_forgotten_without_another_write_and_open_ones_are_kept() {
    let (redis, start) = start();
    let key = control_key("backstop");
    let seconds = redis.micros() / 1_000_000;
    let row = |seconds: u64, id| format!("{seconds}000 writer row:{id}");
    // A window of a later time stays open however slowly this test runs.
    let open = Vec::from_iter((0..3).map(|id| row(seconds + 3600, id)));
    let old = (0..1000).map(|id| row(seconds - 10, id));
    let rows = Vec::from_iter(old.chain(open.clone()).enumerate());
    let mut add = redis::cmd("ZADD");
    (add.arg(&key).arg(rows).exec(&mut redis.connection())).unwrap();

    let left = || redis.query::<Vec<String>>(&["ZRANGE", &key, "0", "-1"]);
    eventually_blocking("the old windows are gone", || {
        renew(&redis, 2, &start.epoch, start.head);
        left().len() <= open.len()
    });
    assert_eq!(left(), open);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_reset_brings_windows_from_the_future_back_to_the_present() {
    let (redis, _) = start();
    let key = control_key("backstop");
    let seconds = || redis.micros() / 1_000_000;
    let row = format!("{}000 writer row:1", seconds() + 3600);
    redis.command(&["ZADD", &key, "1", &row]);
    redis.command(&["UNLINK", &control_key("marks")]);
    evict(&redis);
    let rows: Vec<String> = redis.query(&["ZRANGE", &key, "0", "-1"]);
    let (opened, subject) = rows[0].split_once(' ').unwrap();
    assert!(opened.parse::<u64>().unwrap() / 1000 <= seconds());
    assert_eq!((rows.len(), subject), (1, "writer row:1"));
}
