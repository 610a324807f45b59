//! Steady load on three instances, while one of them and Redis are killed again and again. It prints
//! what the two that live on, and Redis, hold each minute. Needs Linux's `/proc`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{OnceLock, RwLock};
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use cache_tests::{Postgres, Redis};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use crate::client::{self, Client, Request};
use crate::workload::{Subject, Workload};

const CLIENTS: usize = 8;
const PAUSE: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Counts {
    requests: AtomicU64,
    stale: AtomicU64,
    refused: AtomicU64,
}

pub fn run(minutes: u64) -> anyhow::Result<()> {
    let (postgres, mut redis) = (Postgres::start(), Redis::start());
    let (database, url) = (postgres.database(), redis.url());
    client::set_up(&database.url());
    let start = || client::start("soak", &database.url(), Some(&url));
    let (mut processes, instances): (Vec<_>, Vec<_>) = (0..3).map(|_| start()).unzip();
    let instances = Vec::from_iter(instances.into_iter().map(RwLock::new));
    let subjects = Workload::Sample.subjects();
    let (counts, began) = (Counts::default(), Instant::now());
    let wait_until = |seconds| {
        std::thread::sleep(Duration::from_secs(seconds).saturating_sub(began.elapsed()));
    };

    let held = "MiB, files, threads, tasks, the cache's tasks";
    println!("| Minute | Requests | First: {held} | Second | Redis: MiB, keys, clients |");
    println!("|---|---|---|---|---|");
    std::thread::scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| {
                while began.elapsed().as_secs() < minutes * 60 {
                    let instance = &instances[fastrand::usize(..instances.len())];
                    request(&instance.read().unwrap(), &subjects, &counts);
                    std::thread::sleep(PAUSE);
                }
            });
        }
        for minute in 0..minutes {
            for second in [10, 40] {
                wait_until(minute * 60 + second);
                let (process, client) = start();
                *instances[2].write().unwrap() = client;
                std::mem::replace(&mut processes[2], process).kill();
                if second == 10 && minute % 2 == 0 {
                    // From a snapshot, so that whatever Redis leaks adds up.
                    let snapshot = redis.snapshot();
                    redis.stop();
                    std::thread::sleep(Duration::from_secs(3));
                    redis.restart_from(&snapshot);
                }
            }
            wait_until(minute * 60 + 60);
            let ask = |n: usize| instances[n].read().unwrap().send(&Request::get("/held"));
            let info = |field| redis.info(field).unwrap_or_default();
            println!(
                "| {} | {} | {} | {} | {:.1}, {}, {} |",
                minute + 1,
                counts.requests.load(Relaxed),
                ask(0).1,
                ask(1).1,
                info("used_memory").parse().unwrap_or(f64::NAN) / f64::from(1 << 20),
                redis.query::<u64>(&["DBSIZE"]),
                info("connected_clients"),
            );
        }
    });
    let [stale, refused] = [counts.stale, counts.refused].map(AtomicU64::into_inner);
    let outbox = database.sql("SELECT count(*) FROM cache_outbox");
    println!("\n{stale} stale, {refused} refused with 503, {outbox} rows in the outbox");
    anyhow::ensure!(stale == 0, "some responses were stale");
    Ok(())
}

/// The mix of the load run, with searches that never repeat, counted views and strict writes.
fn request(client: &Client, subjects: &[Subject], counts: &Counts) {
    let subject = fastrand::choice(subjects).unwrap();
    counts.requests.fetch_add(1, Relaxed);
    let request = match fastrand::u16(..1000) {
        0..40 => {
            let write = subject.blocking_next_write();
            let request = Request::new(subject.method, &subject.path, write.body());
            assert_eq!(client.send(&request).0, 204);
            return write.returned();
        }
        40..140 => Request::get(format!("/groups/1/projects?search={}", fastrand::u64(..))),
        140..170 => Request::new("POST", "/projects/1/views", Value::Null),
        170 => Request::new("PUT", "/groups/1/members/2", json!({ "role": "viewer" })),
        _ => {
            let (page, expected) = (fastrand::choice(&subject.pages).unwrap(), subject.version());
            let (status, body) = client.send(&Request::get(&page.path));
            assert_eq!(status, 200, "{}", page.path);
            let is_stale = page.is_older(&body, expected);
            counts.stale.fetch_add(is_stale.into(), Relaxed);
            return;
        }
    };
    let (status, body) = client.send(&request);
    assert!(
        status < 300 || status == 503,
        "{request:?}: {status} {body}"
    );
    counts.refused.fetch_add((status == 503).into(), Relaxed);
}

/// Adds the route `/held` to an instance.
pub fn around(app: Router) -> Router {
    // The cache's own runtime shows itself when it first logs an outage.
    static CACHES: OnceLock<Handle> = OnceLock::new();
    let find_runtime = || {
        if std::thread::current().name() == Some("cache-runtime") {
            CACHES.get_or_init(Handle::current);
        }
        std::io::sink()
    };
    tracing_subscriber::fmt().with_writer(find_runtime).init();
    let held = async || {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        let pages: f64 = statm.split(' ').nth(1).unwrap().parse().unwrap();
        let count = |folder| std::fs::read_dir(folder).unwrap().count();
        let tasks = |runtime: &Handle| runtime.metrics().num_alive_tasks();
        format!(
            "{:.1}, {}, {}, {}, {}",
            pages / 256.0,
            count("/proc/self/fd"),
            count("/proc/self/task"),
            tasks(&Handle::current()),
            CACHES.get().map_or(0, tasks),
        )
    };
    app.route("/held", get(held))
}
