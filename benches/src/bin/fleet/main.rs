//! What the promise costs a write, in this release and in the last one of format 1.
//!
//! The two take turns, each on a Redis of its own. Arguments choose rows by a part of their name.

mod pod;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use cache_tests::{Process, Proxy, Redis, Role};

type Measure = fn(&Fleet) -> String;

const ROWS: [(&str, Measure); 8] = [
    ("round trips, 1 reader", |fleet| round_trips(fleet, 1)),
    ("round trips, 8 readers", |fleet| round_trips(fleet, 8)),
    ("work for each reader and write", work_for_each_reader),
    ("250 readers, 1,000 writes a second from 4", |fleet| {
        under_load(fleet, 250, 4, 1000)
    }),
    ("250 readers, 1,000 writes a second from 100", |fleet| {
        under_load(fleet, 250, 100, 1000)
    }),
    ("500 readers, 5,000 writes a second from 4", |fleet| {
        under_load(fleet, 500, 4, 5000)
    }),
    ("a write after a short job", after_a_short_job),
    (
        "beside a reader that is often paused",
        beside_a_paused_reader,
    ),
];

struct Fleet<'a> {
    program: &'a Path,
    redis: Redis,
}

/// Writes' times in milliseconds, in order.
struct Times(Vec<f64>);

fn main() -> Result<()> {
    if let Some(role) = Role::current() {
        pod::play(&role);
        return Ok(());
    }
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/build-released");
    let mut build = Command::new(script);
    let built = build.args(["fleet-pod", "--release"]).output()?;
    let complaint = String::from_utf8_lossy(&built.stderr);
    ensure!(built.status.success(), "{complaint}");
    let released = PathBuf::from(String::from_utf8(built.stdout)?.trim());
    let programs = [
        ("format 1", released),
        ("format 2", std::env::current_exe()?),
    ];

    let chosen: Vec<_> = std::env::args().skip(1).collect();
    for (name, measure) in ROWS {
        if chosen.is_empty() || chosen.iter().any(|part| name.contains(part)) {
            let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
            println!("{name} (load {})", load.split(' ').next().unwrap_or("?"));
            for (format, program) in &programs {
                let redis = Redis::start();
                println!("  {format}: {}", measure(&Fleet { program, redis }));
            }
        }
    }
    Ok(())
}

impl Fleet<'_> {
    fn readers(&self, count: usize, url: &str) -> Process {
        let mut readers = Process::spawn_program(self.program, &format!("{count} {url}"));
        readers.ask("read");
        readers
    }

    /// Its first writes wait out the placeholder of the new namespace, and load the scripts.
    fn writers(&self, count: usize, url: &str) -> Process {
        let mut writers = Process::spawn_program(self.program, &format!("{count} {url}"));
        write(&mut writers, 0, 3);
        writers
    }

    /// The processor time that Redis spends on `work`, in microseconds, and the scripts in it.
    fn cost_of(&self, work: impl FnOnce()) -> (f64, f64) {
        let number = |field| self.redis.info(field).and_then(|text| text.parse().ok());
        let number = |field| number(field).unwrap_or(0.0);
        let time = || 1e6 * (number("used_cpu_sys") + number("used_cpu_user"));
        let calls = |name| {
            let line = self.redis.info(name).unwrap_or_default();
            let count = line.split(['=', ',']).nth(1).map(str::parse::<f64>);
            count.and_then(Result::ok).unwrap_or(0.0)
        };
        let (scripts, before) = (calls("cmdstat_evalsha"), time());
        work();
        (time() - before, calls("cmdstat_evalsha") - scripts)
    }
}

fn write(writers: &mut Process, rate: u32, count: u32) -> Times {
    writers.send(format!("write {rate} {count}"));
    let line = writers.receive_within(Duration::from_secs(60));
    let line = line.unwrap_or_else(|| "inf".into());
    let micros = line.split(' ').filter_map(|word| word.parse::<f64>().ok());
    let mut times: Vec<_> = micros.map(|time| time / 1000.0).collect();
    times.sort_by(f64::total_cmp);
    Times(times)
}

impl Times {
    fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() - 1) * percent / 100]
    }
}

impl std::fmt::Display for Times {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [p50, p90, p99] = [50, 90, 99].map(|percent| self.percentile(percent));
        write!(f, "p50 {p50:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms")
    }
}

/// Over a link so slow that nothing else counts.
fn round_trips(fleet: &Fleet, readers: usize) -> String {
    const ROUND_TRIP: Duration = Duration::from_millis(40);
    let link = Proxy::start(fleet.redis.port());
    let _readers = fleet.readers(readers, &link.url());
    let mut writer = fleet.writers(1, &link.url());
    link.delay(ROUND_TRIP / 2);
    let times = write(&mut writer, 4, 24);
    let trips = |percent| times.percentile(percent) / ROUND_TRIP.as_millis() as f64;
    format!("p50 {:.1}, p90 {:.1}", trips(50), trips(90))
}

/// What 32 more readers add to a write, in the time that Redis takes for a lone `PING`.
fn work_for_each_reader(fleet: &Fleet) -> String {
    const READERS: usize = 32;
    const WRITES: u32 = 1500;
    const PINGS: u32 = 20_000;
    let url = fleet.redis.url();
    let mut writer = fleet.writers(1, &url);
    let mut cost = || fleet.cost_of(|| drop(write(&mut writer, 0, WRITES)));
    let alone = cost();
    let _readers = fleet.readers(READERS, &url);
    let (time, scripts) = cost();
    let mut connection = fleet.redis.connection();
    let ping = |_| redis::cmd("PING").exec(&mut connection).expect("Redis");
    let ping = fleet.cost_of(|| (0..PINGS).for_each(ping)).0 / f64::from(PINGS);
    let pairs = READERS as f64 * f64::from(WRITES);
    let (time, scripts) = ((time - alone.0) / pairs, (scripts - alone.1) / pairs);
    format!(
        "{:.1} PINGs ({time:.1} µs), {scripts:.2} scripts",
        time / ping
    )
}

fn under_load(fleet: &Fleet, readers: usize, writers: usize, rate: u32) -> String {
    let url = fleet.redis.url();
    let mut writers = fleet.writers(writers, &url);
    let _readers = [(); 2].map(|()| fleet.readers(readers / 2, &url));
    let mut times = String::new();
    let (time, _) = fleet.cost_of(|| times = write(&mut writers, rate, 5 * rate).to_string());
    format!("{times}; {:.2} s of Redis's time", time / 1e6)
}

fn after_a_short_job(fleet: &Fleet) -> String {
    let url = fleet.redis.url();
    let mut writer = fleet.writers(1, &url);
    let without = write(&mut writer, 0, 5).percentile(50);
    let mut after = [(); 5].map(|()| {
        fleet.readers(1, &url).finish();
        write(&mut writer, 0, 1).percentile(50)
    });
    after.sort_by(f64::total_cmp);
    format!("{:.1} ms, and {without:.1} ms without it", after[2])
}

/// One of five readers is stopped for 200 ms in every 500.
fn beside_a_paused_reader(fleet: &Fleet) -> String {
    let url = fleet.redis.url();
    let mut writer = fleet.writers(1, &url);
    let (_steady, unsteady) = (fleet.readers(4, &url), fleet.readers(1, &url));
    let is_over = &AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(move || {
            while !is_over.load(Relaxed) {
                unsteady.pause();
                sleep(Duration::from_millis(200));
                unsteady.resume();
                sleep(Duration::from_millis(300));
            }
        });
        let times = write(&mut writer, 100, 1500);
        is_over.store(true, Relaxed);
        times.to_string()
    })
}
