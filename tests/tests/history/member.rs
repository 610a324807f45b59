//! One process of the fleet: it reads, writes, and judges each of its reads.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use cache_runtime::{Cache, Stats, cacheable};
use cache_tests::Role;
use fastrand::Rng;
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::board::{Board, Cell, ROWS, Score, Trap};
use crate::run::setting;
use crate::service::{READS, SPAN, WRITES, Way};

pub const NAMESPACE: &str = "history";

/// How many tasks do what.
pub struct Duties {
    pub readers: usize,
    pub writers: usize,
    pub has_memory: bool,
}

const fn duties(readers: usize, writers: usize, has_memory: bool) -> Duties {
    Duties {
        readers,
        writers,
        has_memory,
    }
}

pub const MEMBERS: [Duties; 4] = [
    duties(2, 0, true),
    duties(2, 2, true),
    duties(1, 0, false),
    duties(0, 1, true),
];

/// A reader works this long and rests for a tick, which leaves the others some processor time.
const BURST: Duration = Duration::from_micros(500);
/// The same in a run that has a number of reads to reach.
const LONG_BURST: Duration = Duration::from_millis(15);
/// A writer rests for up to this long after each write.
const REST: Duration = Duration::from_millis(80);
/// In a run that has a number of writes to reach, there are this many times more, and they rest less.
const WRITING_CROWD: usize = 40;
const SHORT_REST: Duration = Duration::from_millis(20);
/// How many unfinished calls of one key a reader may have.
const OVERLAP: usize = 2;
const TICK: Duration = Duration::from_millis(2);

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub index: usize,
    pub board: std::path::PathBuf,
    pub url: String,
    pub max_marks: usize,
    /// Further caches of this process, which only keep a lease, and so make the fleet a large one.
    pub bystanders: usize,
    pub seed: u64,
}

pub struct Member {
    pub board: &'static Board,
    index: usize,
    score: &'static Score,
    cache: Cache,
    /// The versions that this process has written, whether or not their evictions went through.
    written: [Cell; ROWS],
}

static ME: OnceLock<Member> = OnceLock::new();

pub fn me() -> &'static Member {
    ME.get().expect("a member's process")
}

/// Works until its input closes.
pub fn play(role: &Role) {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(1);
    }));
    if std::env::var_os("CACHE_HISTORY_LOG").is_some() {
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
        log.init();
    }
    let orders: Orders = serde_json::from_str(&role.name).unwrap();
    let (board, duties) = (Board::open(&orders.board), &MEMBERS[orders.index]);
    let mut builder = Cache::builder().namespace(NAMESPACE).redis(orders.url);
    if !duties.has_memory {
        builder = builder.local_capacity(0);
    }
    let builder = builder.max_marks(orders.max_marks);
    let cache = builder.clone().connect_lazy().unwrap();
    cache.install().unwrap();
    let me = ME.get_or_init(|| Member {
        board,
        index: orders.index,
        score: &board.members[orders.index],
        cache,
        written: Default::default(),
    });
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.on_thread_start(yield_to_redis);
    let runtime = runtime.worker_threads(2).enable_all().build().unwrap();
    let mut rng = Rng::with_seed(orders.seed);
    for _ in 0..duties.readers {
        runtime.spawn(me.read(rng.fork()));
    }
    let (crowd, rest) = match setting("CACHE_HISTORY_WRITES") {
        Some(_) => (WRITING_CROWD, SHORT_REST),
        None => (1, REST),
    };
    for _ in 0..duties.writers * crowd {
        runtime.spawn(me.write(rng.fork(), rest));
    }
    for _ in 0..orders.bystanders {
        runtime.spawn(stand_by(builder.clone().connect_lazy().unwrap()));
    }
    runtime.spawn(me.report());
    while role.receive().is_some() {}
    std::process::exit(0);
}

#[cacheable(cluster = none, ttl = "1h", local, skip(cache), cache = cache)]
async fn nothing(cache: &Cache) {}

async fn stand_by(cache: Cache) {
    loop {
        nothing(&cache).await;
        sleep(Duration::from_secs(1)).await;
    }
}

/// On a starved machine the readers would otherwise keep Redis and the leases from running, and the
/// run would be one long outage. Only Linux gives each thread a priority of its own.
#[allow(unsafe_code, reason = "`nix` has no wrapper for `nice`")]
fn yield_to_redis() {
    if cfg!(target_os = "linux") {
        // SAFETY: `nice` takes a number, and touches none of the caller's memory.
        unsafe { nix::libc::nice(8) };
    }
}

impl Member {
    /// A call that has to wait goes on in a task of its own, so hits never stop for a miss.
    async fn read(&'static self, mut rng: Rng) {
        let keys: Vec<_> = READS
            .iter()
            .flat_map(|way| way.rows.clone().map(move |row| (way, row, Arc::new(()))))
            .collect();
        let burst = setting("CACHE_HISTORY_READS").map_or(BURST, |_| LONG_BURST);
        loop {
            let started = Instant::now();
            loop {
                for _ in 0..4 {
                    let (way, row, calls) = &keys[rng.usize(..keys.len())];
                    if Arc::strong_count(calls) > OVERLAP {
                        continue;
                    }
                    let mut read = Box::pin(self.check(way, *row, calls.clone()));
                    if (&mut read).now_or_never().is_none() {
                        tokio::spawn(read);
                    }
                }
                if !MEMBERS[self.index].has_memory || started.elapsed() > burst {
                    break;
                }
            }
            sleep(TICK).await;
        }
    }

    async fn check(&self, way: &Way<Vec<u64>>, first: usize, _unfinished: Arc<()>) {
        let oldest: [_; SPAN] = std::array::from_fn(|i| self.oldest((first + i) % ROWS));
        let versions = (way.call)(first).await;
        let oldest = &oldest[..versions.len()];
        self.score.reads.add(u64::from(!versions.is_empty()));
        let is_stale = versions.iter().zip(oldest).any(|(got, least)| got < least);
        if is_stale && self.score.stale.add(1) <= 3 {
            eprintln!(
                "member {}: `{}` of row {first} returned {versions:?} after writes of {oldest:?}",
                self.index, way.name,
            );
        }
    }

    fn oldest(&self, row: usize) -> u64 {
        self.board.promised[row].get().max(self.written[row].get())
    }

    async fn write(&self, mut rng: Rng, rest: Duration) {
        let mut unpromised = Vec::<(usize, u64)>::new();
        loop {
            let way = &WRITES[rng.usize(..WRITES.len())];
            let row = rng.usize(way.rows.clone());
            let before = self.cache.stats();
            let version = (way.call)(row).await;
            version.inspect(|&version| self.written[row].raise(version));
            let has_failed = self.cache.stats().failed_evictions > before.failed_evictions;
            match version {
                Some(version) if !has_failed => {
                    self.board.promised[row].raise(version);
                    self.score.writes.add(1);
                    // Redis had the retries before this eviction, so readers have applied them too.
                    if before.retry_depth == 0 {
                        for (row, version) in unpromised.drain(..) {
                            self.board.promised[row].raise(version);
                        }
                    }
                }
                Some(version) if self.board.is_outage.get() != 0 => {
                    self.board.promised[row].raise(version);
                    self.score.outage_writes.add(1);
                    self.score.failed_writes.add(1);
                }
                _ => {
                    unpromised.extend(version.map(|version| (row, version)));
                    self.score.failed_writes.add(1);
                }
            }
            sleep(rest.mul_f64(rng.f64())).await;
        }
    }

    async fn report(&self) {
        let mut last = Stats::default();
        loop {
            let (now, score) = (self.cache.stats(), self.score);
            score.memory_hits.add(now.memory_hits - last.memory_hits);
            score.redis_hits.add(now.redis_hits - last.redis_hits);
            score.calls.add(calls(&now) - calls(&last));
            score.lapses.add(u64::from(!now.leased));
            last = now;
            sleep(5 * TICK).await;
        }
    }

    pub async fn pass(&self, point: Trap) {
        let (trap, sprung) = (&self.score.trap, Trap::Sprung as u64);
        if trap.replace(point as u64, sprung) {
            while trap.get() == sprung {
                sleep(TICK).await;
            }
        }
    }
}

fn calls(stats: &Stats) -> u64 {
    stats.memory_hits + stats.redis_hits + stats.shared_loads + stats.misses
}
