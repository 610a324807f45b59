//! Redis, the flushers and the store are killed at random, while a deploy changes the value's type.
//!
//! `CACHE_TEST_CRASHES` sets the number of crashes, and `CACHE_TEST_SEED` chooses them. The manual's
//! figure comes from this run, which took 16 minutes on two shared cores:
//!
//! ```sh
//! CACHE_TEST_SEED=11 CACHE_TEST_CRASHES=1000 scripts/test --test write_behind -- random_crashes --nocapture
//! ```
//!
//! The pushes outrun the flushes, so on a starved machine a long run can end in `Unflushed`.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cache_runtime::Cache;
use cache_runtime::write_behind::{Batch, Builder, FlushError, Queue};
use cache_tests::{
    PATIENCE, Process, Proxy, Redis, Role, Snapshot, eventually, eventually_blocking,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::task::block_in_place;
use tokio::time::sleep;

const PUSHERS: usize = 3;
/// Every pusher writes to each key of a lane, one push at a time, so that their order is known.
const LANES: u32 = 4;
/// A key gets this many pushes, so that the last values of many keys are checked.
const PUSHES_PER_KEY: u32 = 6;

#[derive(PartialEq, Serialize, Deserialize)]
struct Old {
    cents: u64,
    last: u32,
    is_bad: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct New {
    cents: u64,
    last: u32,
    is_bad: bool,
    #[serde(default)]
    tip: u64,
}

impl From<Old> for New {
    fn from(old: Old) -> Self {
        Self {
            cents: old.cents,
            last: old.last,
            is_bad: old.is_bad,
            tip: 0,
        }
    }
}

/// One transaction, with the manual's two guards: recorded ids for the sum, and a sequence for the
/// last value. Neither guard covers for the other. It also notes what each batch added to each key.
const APPLY: &str = "
    local is_new, sequence = redis.call('SADD', 'seen', ARGV[1]) == 1, tonumber(ARGV[2])
    for i = 3, #ARGV, 3 do
      if is_new then
        redis.call('INCRBY', 'sum', ARGV[i + 1])
        local commits = redis.call('HGET', 'commits', ARGV[i]) or ''
        redis.call('HSET', 'commits', ARGV[i], commits .. ARGV[i + 1] .. '@' .. ARGV[2] .. ' ')
      end
      if tonumber(redis.call('HGET', 'sequences', ARGV[i]) or 0) < sequence then
        redis.call('HSET', 'sequences', ARGV[i], ARGV[2])
        redis.call('HSET', 'last', ARGV[i], ARGV[i + 2])
      end
    end";

/// It connects lazily, since a process may start while Redis is down.
fn describe(url: &str) -> Builder {
    let cache = Cache::builder().namespace("shop").redis(url);
    let cache = cache.timeout(PATIENCE).connect_lazy().unwrap();
    let builder = cache.write_behind("sales").batch_size(200);
    builder.interval(Duration::from_millis(20))
}

async fn flush_until_killed<V>(url: &str, store: &str, merge: fn(&mut V, V))
where
    V: Serialize + DeserializeOwned + Into<New> + 'static,
{
    let store = redis::Client::open(store).unwrap();
    let apply = move |batch: Batch<u32, V>| {
        let mut apply = redis::cmd("EVAL");
        apply.arg((APPLY, 0, batch.id, batch.sequence));
        for (key, value) in batch.writes {
            let value: New = value.into();
            if value.is_bad {
                return Err(FlushError::Rejected("a check failed".into()));
            }
            apply.arg((key, value.cents + value.tip, value.last));
        }
        Ok(apply.exec(&mut store.get_connection()?)?)
    };
    let flush = move |batch| {
        let applied = apply(batch);
        async {
            // Crashes then often fall between a commit and its report.
            sleep(Duration::from_millis(15)).await;
            applied
        }
    };
    let builder = describe(url).flush_timeout(Duration::from_millis(300));
    let _queue = builder.start(merge, flush).await.unwrap();
    std::future::pending().await
}

async fn run_flusher(role: Role) {
    let [url, store, build] = Vec::from_iter(role.name.split(' '))[..] else {
        panic!("{}", role.name)
    };
    let merge_old = |a: &mut Old, b: Old| {
        (a.cents, a.last, a.is_bad) = (a.cents + b.cents, b.last, a.is_bad || b.is_bad);
    };
    let merge_new = |a: &mut New, b: New| {
        (a.cents, a.last, a.is_bad) = (a.cents + b.cents, b.last, a.is_bad || b.is_bad);
        a.tip += b.tip;
    };
    match build {
        "old" => flush_until_killed(url, store, merge_old).await,
        _ => flush_until_killed(url, store, merge_new).await,
    }
}

/// What the store must end with.
#[derive(Default)]
struct Expected {
    sum: u64,
    last: HashMap<u32, u32>,
    bad: u64,
    pushes: BTreeMap<u32, Vec<Push>>,
    /// What each crash so far did.
    crashes: Vec<String>,
}

/// An acknowledged push that the store must apply.
#[derive(Debug)]
struct Push {
    amount: u64,
    /// How many crashes had ended by then.
    crashes: usize,
}

impl Expected {
    /// Tells the history of each key whose sum is wrong.
    fn wrong_sums(&self, store: &Redis) -> Vec<String> {
        let commits: HashMap<u32, String> = store.query(&["HGETALL", "commits"]);
        let amount = |commit: &str| commit.split_once('@').unwrap().0.parse::<u64>().unwrap();
        let history = |(key, pushes): (&u32, &Vec<Push>)| {
            let commits = commits.get(key).map_or("", String::as_str);
            let applied: u64 = commits.split_whitespace().map(amount).sum();
            let next = Vec::from_iter(self.crashes.iter().skip(pushes[0].crashes).take(8));
            (applied != pushes.iter().map(|push| push.amount).sum::<u64>()).then(|| {
                format!("key {key}: {pushes:?}, amount@sequence: [{commits}], crashes: {next:?}")
            })
        };
        self.pushes.iter().filter_map(history).collect()
    }
}

struct Pushers {
    old: Vec<Queue<u32, Old>>,
    new: Vec<Queue<u32, New>>,
    is_deployed: [AtomicBool; PUSHERS],
    is_over: AtomicBool,
    expected: Mutex<Expected>,
}

impl Pushers {
    /// Each push must succeed: the cache's timeout outlasts every crash.
    async fn run_lane(self: Arc<Self>, lane: u32, mut random: fastrand::Rng) {
        for last in (0..).take_while(|_| !self.is_over.load(SeqCst)) {
            let (key, index) = (
                last / PUSHES_PER_KEY * LANES + lane,
                random.usize(..PUSHERS),
            );
            let (cents, is_bad) = (random.u64(1..1000), random.u8(..100) == 0);
            let old = Old {
                cents,
                last,
                is_bad,
            };
            let mut tip = 0;
            if self.is_deployed[index].load(SeqCst) {
                tip = random.u64(1..1000);
                let new = New { tip, ..old.into() };
                self.new[index].push(key, new).await.unwrap();
            } else {
                self.old[index].push(key, old).await.unwrap();
            }
            sleep(Duration::from_millis(random.u64(..12))).await;
            let mut expected = self.expected.lock().unwrap();
            if is_bad {
                expected.bad += 1;
            } else {
                expected.sum += cents + tip;
                expected.last.insert(key, last);
                let (amount, crashes) = (cents + tip, expected.crashes.len());
                let pushes = expected.pushes.entry(key).or_default();
                pushes.push(Push { amount, crashes });
            }
        }
    }
}

/// The queue's Redis, at an address that survives a failover.
struct Server {
    redis: Redis,
    address: Proxy,
    snapshot: Snapshot,
}

impl Server {
    fn queued(&self) -> u64 {
        self.redis.query(&["ZCARD", "shop:{behind:sales}:2:writes"])
    }

    /// Crashes come faster than flushes, so a long run would leave more writes than one drain has time
    /// for. This waits until few are left besides the `bad` ones, for as long as their number falls.
    fn work_off_backlog(&self, bad: u64, patience: Duration) {
        let (mut least, mut since) = (u64::MAX, Instant::now());
        while least > bad + 300 && since.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(50));
            let queued = self.queued();
            if queued < least {
                (least, since) = (queued, Instant::now());
            }
        }
    }

    fn fail_over(&mut self, lag: Duration) {
        let (replica, link) = (Redis::start(), Proxy::start(self.redis.port()));
        replica.follow(link.port());
        link.stall();
        std::thread::sleep(lag);
        self.redis.stop();
        replica.promote();
        self.address.retarget(replica.port());
        self.redis = replica;
    }
}

/// Gives up after a while, since the writes may be waiting for another build.
fn wait_for_a_commit(store: &Redis) {
    let mut store = store.connection();
    let mut count = || redis::cmd("SCARD").arg("seen").query::<u64>(&mut store);
    let (before, start) = (count().unwrap(), Instant::now());
    while count().unwrap() == before && start.elapsed() < Duration::from_secs(1) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_sum_and_the_last_values_are_exact_through_crashes_and_a_deploy() {
    if let Some(role) = Role::current() {
        return run_flusher(role).await;
    }
    let crashes = setting("CACHE_TEST_CRASHES", 36) as usize;
    let mut random = fastrand::Rng::with_seed(setting("CACHE_TEST_SEED", 1));
    let mut store = Redis::with(&["appendonly yes"]);
    let redis = Redis::start();
    let (address, snapshot) = (Proxy::start(redis.port()), redis.snapshot());
    let mut server = Server {
        redis,
        address,
        snapshot,
    };
    let (url, store_url) = (server.address.url(), store.url());
    let spawn = |build| Process::spawn(&format!("{url} {store_url} {build}"));
    let mut flushers = [spawn("old"), spawn("old")];

    let (mut old, mut new) = (Vec::new(), Vec::new());
    for _ in 0..PUSHERS {
        old.push(describe(&url).start_without_flushing().await.unwrap());
        new.push(describe(&url).start_without_flushing().await.unwrap());
    }
    let (is_deployed, is_over, expected) = Default::default();
    let pushers = Arc::new(Pushers {
        old,
        new,
        is_deployed,
        is_over,
        expected,
    });
    let run = |lane| tokio::spawn(pushers.clone().run_lane(lane, random.fork()));
    let lanes = Vec::from_iter((0..LANES).map(run));

    let start = Instant::now();
    for crash in 0..crashes {
        // The deploy takes the middle third, and reaches the pushers and flushers in turn.
        let stage = (crash * 3 * 5 / crashes).saturating_sub(5);
        for (index, is_deployed) in pushers.is_deployed.iter().enumerate() {
            is_deployed.store(stage > index * 2, SeqCst);
        }
        let span = Duration::from_millis(random.u64(..120));
        block_in_place(|| {
            if crash % 10 == 9 {
                // On a busy machine, crashes could otherwise keep every restore from ending.
                let expected = || pushers.expected.lock().unwrap();
                let sum = expected().sum;
                eventually_blocking("a push passes", || expected().sum > sum);
                let bad = expected().bad;
                server.work_off_backlog(bad, Duration::from_secs(1));
            }
            let is_saved = random.u8(..3) == 0;
            if is_saved {
                server.snapshot = server.redis.snapshot();
            }
            std::thread::sleep(span);
            if random.u8(..4) > 0 {
                wait_for_a_commit(&store);
            }
            let victim = random.u8(..8);
            // A flusher that dies along with Redis takes with it what it knew.
            let flusher = (victim >= 6 || random.u8(..3) == 0).then(|| random.usize(..2));
            flusher.inspect(|&index| flushers[index].kill());
            let event = match victim {
                0 => {
                    server.redis.restart();
                    "restart"
                }
                1..=3 => {
                    server.redis.restart_from(&server.snapshot);
                    "rollback"
                }
                4 => {
                    server.fail_over(span / 2);
                    "failover"
                }
                5 => {
                    store.stop();
                    std::thread::sleep(span);
                    store.restart();
                    "store"
                }
                _ => "flusher",
            };
            let saved = if is_saved { "snapshot, " } else { "" };
            let killed = flusher.map_or(String::new(), |index| format!(", killed {index}"));
            let crashes = &mut pushers.expected.lock().unwrap().crashes;
            crashes.push(format!("{saved}{event}{killed}"));
            if let Some(index) = flusher {
                flushers[index] = spawn(if stage > index * 2 + 1 { "new" } else { "old" });
            }
        });
        if crash % 100 == 99 {
            let queued = server.queued();
            let (bad, elapsed) = (pushers.expected.lock().unwrap().bad, start.elapsed());
            println!("crash {crash} at {elapsed:.0?}: {queued} writes in Redis, {bad} bad so far");
        }
    }
    let _deployed = spawn("new");
    pushers.is_over.store(true, SeqCst);
    for lane in lanes {
        lane.await.unwrap();
    }
    let (queue, bad) = (&pushers.new[0], pushers.expected.lock().unwrap().bad);
    // After the last crash, each process must have restored its writes before they are counted.
    for queue in &pushers.old {
        queue.set_aside().await.unwrap();
    }
    for queue in &pushers.new {
        queue.set_aside().await.unwrap();
    }
    block_in_place(|| server.work_off_backlog(bad, PATIENCE));
    eventually("only rejected writes are set aside", || async {
        let aside = queue.set_aside().await.unwrap();
        aside.iter().all(|batch| !batch.is_undecodable)
    })
    .await;
    let mut errors = Vec::new();
    for queue in &pushers.old {
        errors.extend(queue.drain().await.err());
    }
    for queue in &pushers.new {
        errors.extend(queue.drain().await.err());
    }

    let aside = queue.set_aside().await.unwrap();
    let expected = pushers.expected.lock().unwrap();
    let batches: u64 = store.query(&["SCARD", "seen"]);
    let keys = expected.last.len();
    println!("{crashes} crashes, {keys} keys, {batches} batches, {bad} rejected writes");
    println!("drained at {:.0?}, errors: {errors:?}", start.elapsed());
    let wrong = expected.wrong_sums(&store);
    let first = wrong[..wrong.len().min(20)].join("\n");
    assert!(wrong.is_empty(), "{} wrong sums:\n{first}", wrong.len());
    assert_eq!(store.query::<u64>(&["GET", "sum"]), expected.sum);
    let last: HashMap<u32, u32> = store.query(&["HGETALL", "last"]);
    let wrong = (expected.last.iter()).filter(|(key, value)| last.get(key) != Some(value));
    assert_eq!(Vec::from_iter(wrong), []);
    let aside: u64 = aside.iter().map(|batch| batch.writes).sum();
    assert!(
        aside == bad && errors.is_empty(),
        "{aside} set aside, {errors:?}"
    );
}
