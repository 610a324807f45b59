//! The socket over which a multi-thread runtime reads small records from a single server.

use std::sync::{Arc, Barrier};

use cache_runtime::Builder;
use cache_tests::{Proxy, Redis, eventually};
use futures_util::future::join_all;

use crate::service::{DEADLINE, Service, builder, timed};

const ROWS: u64 = 100;

/// A service without memory, whose row `id` is in Redis with the value `id`.
async fn filled(redis: &Redis, builder: Builder) -> Service {
    let service = Service::connect(builder.local_capacity(0)).await;
    for id in 0..ROWS {
        assert_eq!(service.read(id).await, id);
        service.change();
    }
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

    // Some rows are missing, and there are more calls than the socket takes at once.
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
async fn a_refused_read_leaves_the_socket_in_step() {
    let redis = Redis::start();
    redis.add_user("shop", "hunter2", "~* &* +@all");
    let service = filled(&redis, builder(&redis.url_as("shop", "hunter2"))).await;
    let before = id_of(&socket(&redis).unwrap());
    redis.command(&["ACL", "SETUSER", "shop", "-mget"]);
    assert_eq!(service.read(1).await, ROWS);
    redis.command(&["ACL", "SETUSER", "shop", "+mget"]);
    assert_eq!(service.read(2).await, 2);
    assert_eq!(socket(&redis).as_deref().map(id_of), Some(before));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_read_ends_at_its_deadline_although_no_worker_runs() {
    let redis = Redis::start();
    let service = filled(&redis, builder(&redis.url()).timeout(DEADLINE * 4)).await;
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
    drop(done);
    release.join().unwrap();
    assert_eq!(row, ROWS);
    assert!((DEADLINE * 4..DEADLINE * 7).contains(&took), "{took:?}");
}
