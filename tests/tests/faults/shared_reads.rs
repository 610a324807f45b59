//! The socket over which a multi-thread runtime reads small records from a single server.

use std::cell::RefCell;
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use cache_runtime::{Builder, cacheable};
use cache_tests::{Certificates, Gateway, Host, Proxy, Redis, Sentinel, eventually};
use futures_util::future::join_all;

use crate::service::{DEADLINE, Row, Service, builder, timed};

pub const ROWS: u64 = 100;

impl Service {
    #[cacheable(cluster = Row(id), ttl = "1h", replicas = 3, skip(self), cache = self.cache)]
    async fn copied(&self, id: u64) -> u64 {
        id
    }

    /// Stores row `id` with the value `id`. Before a lease, an entry might end early.
    async fn fill(&self) {
        eventually("the service has a lease", || async {
            self.read(u64::MAX).await;
            self.cache.stats().leased
        })
        .await;
        for id in 0..ROWS {
            assert_eq!(self.read(id).await, id);
            self.change();
        }
    }
}

/// A service without memory, whose row `id` is in Redis with the value `id`.
pub async fn filled(redis: &Redis, builder: Builder) -> Service {
    let service = Service::connect(builder.local_capacity(0)).await;
    service.fill().await;
    eventually("the rows are read over the socket", || async {
        let loads = service.loads();
        let rows = join_all((0..ROWS).map(|id| service.read(id))).await;
        assert!(rows.into_iter().eq(0..ROWS));
        service.loads() == loads && socket(redis).is_some()
    })
    .await;
    service
}

/// The socket's line of `CLIENT LIST`, once it has been used. It is the cache's newest connection.
fn socket(redis: &Redis) -> Option<String> {
    let list: String = redis.query(&["CLIENT", "LIST"]);
    let clients = list
        .lines()
        .filter(|line| !line.contains(" cmd=client|list "));
    let newest = clients.clone().max_by_key(|line| id_of(line))?;
    (clients.count() >= 5 && newest.contains(" cmd=mget ")).then(|| newest.into())
}

/// How many connections the caches have that do not subscribe.
fn connections(redis: &Redis) -> usize {
    let list: String = redis.query(&["CLIENT", "LIST", "TYPE", "normal"]);
    let is_other = |line: &str| line.contains(" cmd=client|list ") || line.contains("=sentinel-");
    list.lines().filter(|line| !is_other(line)).count()
}

fn id_of(client: &str) -> u64 {
    client[3..].split(' ').next().unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn each_call_of_a_crowd_gets_its_own_row() {
    let redis = Redis::start();
    redis.add_user("shop", "hunter2", "~* &* +@all");
    let url = format!(
        "{}/2",
        redis.url_as("shop", "hunter2").trim_end_matches('/')
    );
    let service = filled(&redis, builder(&url)).await;
    let client = socket(&redis).unwrap();
    assert!(
        client.contains(" db=2 ") && client.contains(" user=shop "),
        "{client}"
    );

    // Some rows are missing.
    let mut rng = fastrand::Rng::with_seed(1);
    let ids = Vec::from_iter((0..10_000).map(|_| rng.u64(..ROWS + 2)));
    let rows = join_all(ids.iter().map(|&id| service.read(id))).await;
    assert!(rows.into_iter().eq(ids.iter().map(|&id| id.min(ROWS))));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn reads_that_lose_their_socket_are_still_hits() {
    let redis = Redis::start();
    let proxy = Proxy::start(redis.port());
    let service = filled(&redis, builder(&proxy.url())).await;
    let (loads, sent) = (service.loads(), proxy.requests_of("MGET"));
    proxy.stall_replies();
    let cut = async {
        let is_sent = || async { proxy.requests_of("MGET") > sent };
        eventually("the reads have left", is_sent).await;
        proxy.cut();
        proxy.heal();
    };
    let (rows, ()) = tokio::join!(join_all((0..ROWS).map(|id| service.read(id))), cut);
    assert!(rows.into_iter().eq(0..ROWS));
    assert_eq!(service.loads(), loads);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn so_are_reads_after_redis_has_closed_the_idle_connections() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url())).await;
    let (loads, before) = (service.loads(), id_of(&socket(&redis).unwrap()).to_string());
    redis.command(&["CONFIG", "SET", "timeout", "1"]);
    eventually("Redis has closed the socket", || async {
        (redis.query::<String>(&["CLIENT", "LIST", "ID", &before])).is_empty()
    })
    .await;
    redis.command(&["CONFIG", "SET", "timeout", "0"]);
    eventually("there is a new socket", || async {
        assert_eq!((service.read(1).await, service.loads()), (1, loads));
        socket(&redis).is_some()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_first_read_after_a_failover_does_not_wait_for_the_old_primary() {
    let sentinel = Sentinel::start();
    let old = sentinel.primary();
    let service = filled(old, builder(&sentinel.url()).timeout(DEADLINE * 10)).await;
    sentinel.failover();
    let have_left = || async { connections(old) <= 2 };
    eventually("the main connections have left", have_left).await;
    old.pause();
    let (_, took) = timed(service.read(1)).await;
    assert!(took < DEADLINE * 5, "{took:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_damaged_record_is_counted_once_and_replaced() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url())).await;
    redis.await_stores("shop");
    let keys: Vec<String> = redis.query(&["KEYS", "shop:1:row:1:read:*"]);
    redis.command(&["APPEND", &keys[0], "!"]);
    let loads = service.loads();
    assert_eq!(service.read(1).await, ROWS);
    redis.await_stores("shop");
    assert_eq!((service.read(1).await, service.loads()), (ROWS, loads + 1));
    assert_eq!(service.cache.stats().corrupt, 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn reads_of_a_function_with_replicas_still_reach_every_copy() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url())).await;
    service.copied(0).await;
    redis.await_stores("shop");
    for _ in 0..100 {
        service.copied(0).await;
    }
    // Only a policy like this one makes Redis count the reads of each key.
    redis.command(&["CONFIG", "SET", "maxmemory-policy", "volatile-lfu"]);
    redis.command(&["CONFIG", "SET", "lfu-log-factor", "0"]);
    for _ in 0..1000 {
        service.copied(0).await;
    }
    let keys: Vec<String> = redis.query(&["KEYS", "*:copied:*"]);
    let reads = |key: &String| redis.query::<u8>(&["OBJECT", "FREQ", key]);
    assert_eq!(keys.len(), 3);
    assert!(keys.iter().map(reads).all(|reads| reads > 200));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_socket_that_is_refused_a_read_is_replaced() {
    let redis = Redis::start();
    redis.add_user("shop", "hunter2", "~* &* +@all");
    let service = filled(&redis, builder(&redis.url_as("shop", "hunter2"))).await;
    let before = id_of(&socket(&redis).unwrap());
    redis.command(&["ACL", "SETUSER", "shop", "-mget"]);
    assert_eq!(service.read(1).await, ROWS);
    redis.command(&["ACL", "SETUSER", "shop", "+mget"]);
    eventually("there is a new socket", || async {
        service.read(2).await;
        socket(&redis).is_some_and(|socket| id_of(&socket) > before)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_server_without_room_for_the_socket_is_seldom_asked_for_it() {
    let redis = Redis::start();
    redis.add_user("shop", "hunter2", "~* &* +@all");
    let service = filled(&redis, builder(&redis.url_as("shop", "hunter2"))).await;
    let (id, loads) = (id_of(&socket(&redis).unwrap()), service.loads());
    let admin = RefCell::new(redis.connection());
    let mut limit = redis::pipe();
    limit.cmd("CONFIG").arg(("SET", "maxclients", 5));
    limit.cmd("CLIENT").arg(("KILL", "ID", id));
    limit.exec(&mut admin.borrow_mut()).unwrap();
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(3) {
        assert_eq!((service.read(1).await, service.loads()), (1, loads));
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let info: redis::InfoDict = redis::cmd("INFO").query(&mut admin.borrow_mut()).unwrap();
    let rejected: u64 = info.get("rejected_connections").unwrap();
    assert!((1..=10).contains(&rejected), "{rejected}");

    let mut limit = redis::cmd("CONFIG");
    limit
        .arg(("SET", "maxclients", 6))
        .exec(&mut admin.borrow_mut())
        .unwrap();
    eventually("there is a new socket", || async {
        service.read(1).await;
        let list: String = redis::cmd("CLIENT")
            .arg("LIST")
            .query(&mut admin.borrow_mut())
            .unwrap();
        list.lines().count() == 6 && list.lines().last().unwrap().contains(" cmd=mget ")
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_read_ends_at_its_deadline_although_no_worker_runs() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url()).timeout(DEADLINE * 4)).await;
    read_beside_blocked_workers(&service, &redis).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn so_does_a_read_of_hidden_shards_which_has_no_such_socket() {
    let redis = Host::Sharded.start();
    let gateway = Gateway::start(redis.port());
    let builder = builder(&gateway.url()).timeout(DEADLINE * 4);
    let service = Service::connect(builder.local_capacity(0)).await;
    service.fill().await;
    eventually("the runtime has its own connection", || async {
        let loads = service.loads();
        join_all((0..ROWS).map(|id| service.read(id))).await;
        service.loads() == loads && connections(&redis) == 3
    })
    .await;
    read_beside_blocked_workers(&service, &redis).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_lazy_cache_leaves_the_socket_once_it_knows_of_hidden_shards() {
    let redis = Host::Sharded.start();
    let gateway = Gateway::start(redis.port());
    let builder = builder(&gateway.url()).local_capacity(0);
    let service = Service::new(builder.connect_lazy().unwrap());
    service.fill().await;
    eventually("no read spans shards", || async {
        let (errors, hits) = (
            redis.info("errorstat_CROSSSLOT"),
            service.cache.stats().redis_hits,
        );
        join_all((0..ROWS).map(|id| service.read(id))).await;
        redis.info("errorstat_CROSSSLOT") == errors
            && service.cache.stats().redis_hits == hits + ROWS
    })
    .await;
}

/// The first read waits for the blocked runtime. The second does not, and allows for a large record.
async fn read_beside_blocked_workers(service: &Service, redis: &Redis) {
    let barrier = Arc::new(Barrier::new(3));
    for _ in 0..2 {
        let barrier = barrier.clone();
        tokio::spawn(async move { (barrier.wait(), barrier.wait()) });
    }
    barrier.wait();
    let (done, is_done) = std::sync::mpsc::channel::<()>();
    let release = std::thread::spawn(move || {
        let _ = is_done.recv_timeout(DEADLINE * 20);
        barrier.wait();
    });
    let (row, took) = timed(service.read(1)).await;
    let measured = redis.info("cmdstat_getrange");
    let next = service.read(2).await;
    drop(done);
    release.join().unwrap();
    assert_eq!((row, next), (ROWS, 2), "the cache's thread takes over");
    assert_ne!(redis.info("cmdstat_getrange"), measured);
    assert!((DEADLINE * 4..DEADLINE * 7).contains(&took), "{took:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_socket_can_be_encrypted() {
    let certificates = Certificates::generate();
    let redis = Redis::tls(&certificates, &[]);
    filled(&redis, builder(&redis.url())).await;
}
