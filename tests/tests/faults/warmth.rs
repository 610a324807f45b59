//! What a new epoch, or the trimming of marks, costs in reloads.

use cache_runtime::{Tag, each};
use cache_tests::{Proxy, Redis, eventually};

use crate::service::{Service, builder, control_key, epoch};

const ROWS: u64 = 20;
/// A reader whose lease lapses goes cold, and a busy machine can make it lapse.
const ATTEMPTS: usize = 8;

struct World {
    redis: Redis,
    address: Proxy,
    writer: Service,
    reader: Service,
    /// It keeps nothing in memory, so its hits are of the entries in Redis.
    forgetful: Service,
}

impl World {
    async fn start() -> Self {
        let redis = Redis::start();
        let address = Proxy::start(redis.port());
        let writer = Service::connect(builder(&address.url())).await;
        Self {
            reader: writer.peer(builder(&address.url())).await,
            forgetful: writer.peer(builder(&address.url()).local_capacity(0)).await,
            redis,
            address,
            writer,
        }
    }

    /// Returns how many loads it takes to read every row.
    async fn read_all(&self, service: &Service) -> u64 {
        let before = service.loads();
        for id in 0..ROWS {
            service.read(id).await;
        }
        service.loads() - before
    }

    async fn until_leased(&self) {
        let is_leased = |service: &Service| service.cache.stats().leased;
        let both = || async { is_leased(&self.reader) && is_leased(&self.forgetful) };
        eventually("the readers have their leases", both).await;
    }

    async fn warm(&self) {
        eventually("every row is cached", || async {
            self.read_all(&self.reader).await + self.read_all(&self.forgetful).await == 0
        })
        .await;
        self.until_leased().await;
    }

    /// Evicts one row before `event` and one after it, and returns the loads that follow in memory and
    /// in Redis.
    async fn loads_after(&mut self, event: &impl AsyncFn(&mut Self)) -> [u64; 2] {
        self.warm().await;
        let (before, first) = (epoch(&self.redis), self.writer.write(1).await);
        event(self).await;
        let second = self.writer.write(2).await;
        assert_ne!(epoch(&self.redis), before);
        self.until_leased().await;
        let loads = [
            self.read_all(&self.reader).await,
            self.read_all(&self.forgetful).await,
        ];
        assert!(self.reader.read(1).await >= first && self.reader.read(2).await == second);
        loads
    }
}

async fn assert_loads(expected: [u64; 2], event: impl AsyncFn(&mut World)) {
    let mut seen = Vec::new();
    while seen.last() != Some(&expected) {
        assert!(seen.len() < ATTEMPTS, "{seen:?}");
        seen.push(World::start().await.loads_after(&event).await);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_first_replica_costs_only_the_entries_that_were_evicted() {
    assert_loads([2, 0], async |world| drop(world.redis.replica())).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_backup_costs_only_the_entries_that_were_evicted() {
    assert_loads([2, 0], async |world| {
        let (file, port) = (tempfile::NamedTempFile::new().unwrap(), world.redis.port());
        let mut backup = std::process::Command::new("redis-cli");
        backup
            .args(["-p", &port.to_string(), "--rdb"])
            .arg(file.path());
        assert!(backup.output().unwrap().status.success());
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_quick_switchover_costs_only_the_entries_that_were_evicted() {
    assert_loads([2, 0], async |world| {
        let replica = world.redis.replica();
        world.redis.stop();
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        replica.promote();
        world.address.retarget(replica.port());
        world.redis = replica;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_quick_restart_costs_only_the_entries_that_were_evicted() {
    assert_loads([2, 0], async |world| {
        let snapshot = world.redis.snapshot();
        world.redis.restart_from(&snapshot);
    })
    .await;
    // An empty server has lost its own entries, and the reader has kept those in memory.
    assert_loads([2, ROWS - 2], async |world| world.redis.restart()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_flush_still_empties_the_cache() {
    assert_loads([ROWS, 0], async |world| {
        _ = world.redis.command(&["FLUSHALL"])
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_busy_kind_does_not_age_the_entries_of_another() {
    let redis = Redis::start();
    let service = Service::connect(builder(&redis.url())).await;
    let version = service.write(2 * ROWS).await;
    for id in 0..ROWS {
        service.read(id).await;
    }
    // More than Redis remembers by default.
    for batch in 0..30 {
        let sessions = (0..10_000).map(|id| Tag::cluster("session", [batch, id]));
        service.cache.evict(each(sessions)).await.unwrap();
    }
    assert!(redis.query::<u64>(&["HGET", &control_key("state"), "floor"]) > 1);
    let newcomer = service.peer(builder(&redis.url())).await;
    newcomer.warm(ROWS).await;
    let loads = service.loads();
    for id in 0..ROWS {
        assert_eq!(newcomer.read(id).await, version);
    }
    assert_eq!(service.loads(), loads);
}
