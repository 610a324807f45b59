use std::time::{Duration, Instant};

use cache_tests::{PATIENCE, Proxy, Redis, eventually_blocking};
use redis::{Commands, Connection, RedisResult};

fn connect(proxy: &Proxy) -> RedisResult<Connection> {
    let mut connection = redis::Client::open(proxy.url())?.get_connection()?;
    connection.set_read_timeout(Some(PATIENCE))?;
    ping(&mut connection)?;
    Ok(connection)
}

fn ping(connection: &mut Connection) -> RedisResult<()> {
    redis::cmd("PING").exec(connection)
}

/// Sends a `SET` whose reply must not come.
fn set_unanswered(mut connection: Connection, key: &str) {
    connection
        .set_read_timeout(Some(Duration::from_millis(100)))
        .unwrap();
    assert!(connection.set::<_, _, ()>(key, 1).unwrap_err().is_timeout());
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_stall_holds_commands_or_only_replies_and_delivers_them_late() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let (first, second) = (connect(&proxy).unwrap(), connect(&proxy).unwrap());
    proxy.stall_replies();
    set_unanswered(first, "a");
    eventually_blocking("the command has run", || redis.query(&["EXISTS", "a"]));
    proxy.stall();
    set_unanswered(second, "b");
    assert!(!redis.query::<bool>(&["EXISTS", "b"]));
    proxy.heal();
    eventually_blocking("the command has run late", || redis.query(&["EXISTS", "b"]));
    eventually_blocking("the links have closed", || proxy.connections() == 0);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn links_can_be_delayed_cut_refused_and_retargeted() {
    let (redis, other) = (Redis::start(), Redis::start());
    let proxy = Proxy::start(redis.port());
    let mut connection = connect(&proxy).unwrap();
    proxy.delay(Duration::from_millis(30));
    let start = Instant::now();
    ping(&mut connection).unwrap();
    assert!(start.elapsed() >= Duration::from_millis(60));
    proxy.refuse();
    assert!(ping(&mut connection).is_err());
    assert!(connect(&proxy).is_err());
    proxy.heal();
    proxy.retarget(other.port());
    connect(&proxy).unwrap().set::<_, _, ()>("a", 1).unwrap();
    assert!(other.query::<bool>(&["EXISTS", "a"]));
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn subscribers_can_be_stalled_and_cut_alone() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let (mut plain, mut subscriber) = (connect(&proxy).unwrap(), connect(&proxy).unwrap());
    let mut subscriber = subscriber.as_pubsub();
    subscriber.subscribe("news").unwrap();
    subscriber
        .set_read_timeout(Some(Duration::from_millis(100)))
        .unwrap();
    proxy.stall_subscribers();
    plain.publish::<_, _, ()>("news", "SUBSCRIBE").unwrap();
    assert!(subscriber.get_message().unwrap_err().is_timeout());
    proxy.cut_subscribers();
    assert!(!subscriber.get_message().unwrap_err().is_timeout());
    ping(&mut plain).unwrap();
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn commands_are_counted_whatever_their_arguments_hold() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let mut connection = connect(&proxy).unwrap();
    let before = proxy.requests();
    let value = "*1\r\n$3\r\nGET\r\n".repeat(50_000);
    redis::pipe()
        .set("a", &value)
        .get("a")
        .get("")
        .exec(&mut connection)
        .unwrap();
    assert_eq!(
        (proxy.requests() - before, proxy.requests_of("get")),
        (3, 2)
    );
    assert!(proxy.bytes_sent().min(proxy.bytes_received()) > value.len() as u64);
}
