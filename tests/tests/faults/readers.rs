//! Whom a write waits for, with readers in real processes.

use std::sync::atomic::Ordering::SeqCst;

use std::time::Duration;

use cache_tests::{Process, Proxy, Redis, Role, eventually};

use crate::service::{LEASE, Service, builder, control_key, readers, timed};

/// The child's part, if this is a child. It is told the database's version with each request, and
/// answers with what it reads of row 1.
async fn is_child() -> bool {
    let Some(role) = Role::current() else {
        return false;
    };
    let service = Service::connect(builder(&role.name)).await;
    service.warm(1).await;
    while let Some(version) = role.receive() {
        let version = version.parse().unwrap();
        service.database.version.store(version, SeqCst);
        let (shared, local) = (service.read(1).await, service.read_local(1).await);
        role.send(format!("{shared} {local}"));
    }
    true
}

/// A reader that is the only one that writes wait for.
async fn start_reader(redis: &Redis) -> Process {
    let mut reader = Process::spawn(&redis.url());
    assert_eq!(reader.ask(0), "0 0");
    eventually("it is the only reader", || async { readers(redis) == 1 }).await;
    reader
}

/// The best of three, since the machine may be busy.
async fn assert_writes_do_not_wait(writer: &Service) {
    let mut best = LEASE;
    for _ in 0..3 {
        best = best.min(timed(writer.write(1)).await.1);
    }
    assert!(best < LEASE / 2, "{best:?}");
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn local_entries_are_evicted_from_another_process() {
    if is_child().await {
        return;
    }
    let redis = Redis::start();
    let mut reader = start_reader(&redis).await;
    let writer = Service::connect(builder(&redis.url())).await;
    assert_eq!(reader.ask(99), "0 0", "both are cached");
    for _ in 0..20 {
        let version = writer.write(1).await;
        assert_eq!(reader.ask(version), format!("{version} {version}"));
    }
    assert_writes_do_not_wait(&writer).await;
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "*local*"]), [""; 0]);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_paused_reader_serves_nothing_old_when_it_resumes() {
    if is_child().await {
        return;
    }
    let redis = Redis::start();
    let mut reader = start_reader(&redis).await;
    let writer = Service::connect(builder(&redis.url())).await;
    reader.pause();
    let version = writer.write(1).await;
    // The request is waiting when it wakes, ahead of any news from Redis.
    redis.pause();
    reader.send(version);
    reader.resume();
    let early = reader.receive_within(LEASE);
    redis.resume();
    let answer = early.unwrap_or_else(|| reader.receive());
    assert_eq!(answer, format!("{version} {version}"));
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_dead_reader_delays_writes_once_by_one_lease() {
    if is_child().await {
        return;
    }
    let redis = Redis::start();
    start_reader(&redis).await.kill();
    let writer = Service::connect(builder(&redis.url())).await;
    let (_, took) = timed(writer.write(1)).await;
    assert!((LEASE..LEASE * 3).contains(&took), "{took:?}");
    eventually("it is forgotten", || async { readers(&redis) == 0 }).await;
    assert_writes_do_not_wait(&writer).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_live_reader_removes_a_dead_one_before_any_write_waits_for_it() {
    if is_child().await {
        return;
    }
    let redis = Redis::start();
    start_reader(&redis).await.kill();
    let live = Service::connect(builder(&redis.url())).await;
    live.warm(1).await;
    eventually("only one is left", || async { readers(&redis) == 1 }).await;
    assert_writes_do_not_wait(&live.peer(builder(&redis.url())).await).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_process_has_a_lease_only_from_its_first_read_until_it_shuts_down() {
    let redis = Redis::start();
    let service = Service::connect(builder(&redis.url())).await;
    service.write(1).await;
    eventually("nobody is listed", || async { readers(&redis) == 0 }).await;
    assert_writes_do_not_wait(&service).await;
    assert_eq!((readers(&redis), service.cache.stats().leased), (0, false));

    service.warm(1).await;
    assert_eq!(readers(&redis), 1);
    service.cache.shutdown().await.unwrap();
    assert_eq!(readers(&redis), 0);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_process_that_exits_without_shutdown_gives_its_lease_back() {
    if let Some(role) = Role::current() {
        let service = Service::connect(builder(&role.name)).await;
        service.warm(1).await;
        role.send("leased");
        role.receive();
        std::process::exit(0);
    }
    let redis = Redis::start();
    // The exit waits only briefly, which a busy machine can miss.
    eventually("a job leaves no row behind", || async {
        let mut job = Process::spawn(&redis.url());
        job.receive();
        let name = format!("{}-", job.pid());
        let is_listed = || {
            let rows: Vec<String> = redis.query(&["HKEYS", &control_key("rows")]);
            rows.iter().any(|row| row.starts_with(&name))
        };
        assert!(is_listed());
        job.finish();
        !is_listed()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_idle_process_gives_its_lease_back_and_falls_silent_until_it_reads_again() {
    let redis = Redis::start();
    let link = Proxy::start(redis.port());
    let (idle, busy) = (builder(&link.url()), builder(&redis.url()));
    let idle = Service::connect(idle).await;
    let busy = idle.peer(busy).await;
    idle.warm(1).await;
    busy.warm(1).await;
    eventually("it sends nothing for two seconds", || async {
        let before = link.requests();
        for _ in 0..20 {
            busy.read(1).await;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        link.requests() == before
    })
    .await;
    assert!(!idle.cache.stats().leased);
    assert_eq!(readers(&redis), 1, "memory hits keep a lease");

    let loads = idle.loads();
    assert_eq!((idle.read(1).await, idle.loads()), (0, loads));
    idle.warm(1).await;
    let version = busy.write(1).await;
    assert_eq!(idle.read(1).await, version);
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_reader_that_keeps_writes_waiting_loses_its_lease_and_stays_right() {
    let redis = Redis::start();
    let link = Proxy::start(redis.port());
    let writer = Service::connect(builder(&redis.url())).await;
    let slow = writer.peer(builder(&link.url())).await;
    slow.warm(1).await;
    link.delay(Duration::from_millis(60));
    eventually("the reader is not waited for", || async {
        let version = writer.write(1).await;
        let has_left = readers(&redis) == 0;
        assert_eq!(slow.read(1).await, version);
        has_left && !slow.cache.stats().leased
    })
    .await;
    link.heal();
    slow.warm(1).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_reader_acknowledges_a_write_with_one_plain_command() {
    const WRITES: u64 = 30;
    let redis = Redis::start();
    let link = Proxy::start(redis.port());
    let writer = Service::connect(builder(&redis.url())).await;
    let reader = writer.peer(builder(&link.url())).await;
    let count = || ["EVALSHA", "PUBLISH"].map(|name| link.requests_of(name));
    // On a busy machine a round can meet a lapsed lease, or so many renewals that it proves nothing.
    eventually(
        "a round has one PUBLISH a write, and few scripts",
        || async {
            reader.warm(1).await;
            let before = count();
            for _ in 0..WRITES {
                writer.write(2).await;
            }
            let [scripts, acks] = [0, 1].map(|index| count()[index] - before[index]);
            acks == WRITES && scripts < WRITES / 2
        },
    )
    .await;
}
