//! A service that judges its own reads. It is compiled against this release and the last one.

#[path = "../history/mapping.rs"]
mod mapping;

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::{Cache, Cluster, Unavailable, cacheable, evicts};
use cache_tests::Role;
use tokio::time::sleep;

pub const NAMESPACE: &str = "shop";
/// The even rows are of an ordinary cluster, and the odd ones of a strict one.
const ROWS: usize = 8;

#[derive(Cluster)]
struct Row(usize);

#[derive(Cluster)]
#[cluster(strict)]
struct Grant(usize);

/// The database and the counts: a file of atomics that every process maps.
#[repr(C)]
pub struct Board {
    versions: [AtomicU64; ROWS],
    /// The versions whose writes have returned.
    promised: [AtomicU64; ROWS],
    pub reads: AtomicU64,
    pub stale: AtomicU64,
    pub writes: AtomicU64,
    pub strict_writes: AtomicU64,
    /// Strict writes that did not run, and evictions that failed.
    pub refused: AtomicU64,
}

static BOARD: OnceLock<&Board> = OnceLock::new();

impl Board {
    #[allow(unsafe_code, reason = "processes share atomics only through a mapping")]
    pub fn open(path: &Path) -> &'static Self {
        // SAFETY: a board is made of atomics, and its file is used as nothing else.
        unsafe { mapping::map(path) }
    }
}

fn board() -> &'static Board {
    BOARD.get().expect("a pod's process")
}

#[cacheable(cluster = Row(row), ttl = "1h", wait = "200ms")]
async fn plain(row: usize) -> u64 {
    board().versions[row].load(SeqCst)
}

#[cacheable(cluster = Grant(row), ttl = "1h", wait = "200ms")]
async fn strict(row: usize) -> u64 {
    board().versions[row].load(SeqCst)
}

#[evicts(Row(row), on = ok)]
async fn write_plain(row: usize) -> Result<u64, Unavailable> {
    Ok(board().versions[row].fetch_add(1, SeqCst) + 1)
}

#[evicts(Grant(row), on = ok)]
async fn write_strict(row: usize) -> Result<u64, Unavailable> {
    board().strict_writes.fetch_add(1, SeqCst);
    Ok(board().versions[row].fetch_add(1, SeqCst) + 1)
}

/// The role is `<URL> <the board's path>`. The pod reads from the start. It writes too once it is
/// sent `write`, and answers every line with its number of memory hits.
pub fn play(role: &Role) {
    let (url, path) = role.name.split_once(' ').unwrap();
    BOARD.get_or_init(|| Board::open(Path::new(path)));
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
    let builder = Cache::builder().namespace(NAMESPACE).redis(url);
    let builder = builder.timeout(Duration::from_secs(10));
    let cache = runtime.block_on(builder.connect()).unwrap();
    cache.install().unwrap();
    for row in 0..ROWS {
        runtime.spawn(read(row));
    }
    while let Some(order) = role.receive() {
        if order == "write" {
            runtime.spawn(write(0, cache.clone()));
            runtime.spawn(write(1, cache.clone()));
        }
        role.send(cache.stats().memory_hits);
    }
    std::process::exit(0);
}

async fn read(row: usize) {
    loop {
        let oldest = board().promised[row].load(SeqCst);
        let version = match row % 2 {
            0 => plain(row).await,
            _ => strict(row).await,
        };
        board().reads.fetch_add(1, SeqCst);
        board().stale.fetch_add((version < oldest).into(), SeqCst);
        sleep(Duration::from_millis(4)).await;
    }
}

async fn write(parity: usize, cache: Cache) {
    loop {
        let row = 2 * fastrand::usize(..ROWS / 2) + parity;
        let written = match parity {
            0 => write_plain(row).await,
            _ => write_strict(row).await,
        };
        match written {
            Ok(version) if cache.stats().failed_evictions == 0 => {
                board().promised[row].fetch_max(version, SeqCst);
                board().writes.fetch_add(1, SeqCst);
            }
            _ => _ = board().refused.fetch_add(1, SeqCst),
        }
        sleep(Duration::from_millis(fastrand::u64(..200))).await;
    }
}
