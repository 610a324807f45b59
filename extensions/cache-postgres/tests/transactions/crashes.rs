//! Writers killed with SIGKILL at each step of a write.
//!
//! `CACHE_TEST_CRASHES` sets how many each test kills (at most 10,000), and `CACHE_TEST_SEED` the
//! timing of those that die at a random moment.

use std::time::Duration;

use anyhow::Result;
use cache_postgres::transaction;
use cache_runtime::{Cluster, cacheable, evicts};
use cache_tests::{Process, Role, eventually};
use sqlx::PgTransaction;

use crate::{Item, Service, World, cache, select, update};

#[derive(Cluster)]
#[cluster(strict)]
struct Grant(i32);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Begun,
    Updated,
    /// Postgres has the `COMMIT`, and completes it after the writer has died.
    Committing,
    Committed,
    /// The outbox row is not yet removed.
    Evicted,
    /// Anywhere in a run of writes.
    Random,
}

const STEPS: [Step; 6] = [
    Step::Begun,
    Step::Updated,
    Step::Committing,
    Step::Committed,
    Step::Evicted,
    Step::Random,
];

#[cacheable(cluster = Grant(id), ttl = "1h", skip(service), cache = service.cache)]
async fn grant(service: &Service, id: i32) -> i32 {
    select(&service.pool, id).await
}

/// The child, which writes one item and stops at that item's step.
struct Victim {
    role: Role,
    service: Service,
    id: i32,
}

fn step_of(id: i32) -> Step {
    STEPS[id as usize % STEPS.len()]
}

impl Victim {
    async fn current() -> Option<Self> {
        let role = Role::current()?;
        let [redis, database, id] = role.name.split(' ').collect::<Vec<_>>()[..] else {
            panic!("a role names Redis, the database and an item");
        };
        let database = format!("{database}?application_name=victim");
        Some(Self {
            service: Service::connect(cache("test", redis), &database).await,
            id: id.parse().unwrap(),
            role,
        })
    }

    /// Blocks the runtime's only thread, and so the removal of outbox rows.
    fn reach(&self, step: Step) {
        if step == step_of(self.id) {
            self.role.send("stopped");
            self.role.receive();
        }
    }

    async fn body(&self, tx: &mut PgTransaction<'_>, value: i32) -> Result<()> {
        self.reach(Step::Begun);
        update(&mut **tx, self.id, value).await?;
        self.reach(Step::Updated);
        Ok(())
    }

    #[evicts(Item(self.id), cache = self.service.cache)]
    async fn write_through_outbox(&self, value: i32) -> Result<()> {
        let outbox = &self.service.outbox;
        outbox
            .transaction(async |tx| self.body(tx, value).await)
            .await?;
        self.reach(Step::Committed);
        Ok(())
    }

    #[evicts(Grant(self.id), cache = self.service.cache)]
    async fn write_strictly(&self, value: i32) -> Result<()> {
        transaction(&self.service.pool, async |tx| self.body(tx, value).await).await?;
        self.reach(Step::Committed);
        Ok(())
    }

    async fn run(&self, write: impl AsyncFn(i32) -> Result<()>) {
        for value in 1.. {
            write(value).await.unwrap();
            self.reach(Step::Evicted);
            if value == 1 {
                self.role.send("writing");
            }
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

fn crashes() -> impl Iterator<Item = (i32, Duration)> {
    let mut rng = fastrand::Rng::with_seed(setting("CACHE_TEST_SEED", 1));
    let ids = 0..setting("CACHE_TEST_CRASHES", 24) as i32;
    ids.map(move |id| (id, Duration::from_micros(rng.u64(..20_000))))
}

/// Kills a writer of this item, and returns when Postgres has finished what it sent. It calls
/// `read` at each stage.
async fn crash(world: &World, id: i32, delay: Duration, read: impl AsyncFn()) {
    let (reader, step) = (&world.reader, step_of(id));
    let block = match step {
        Step::Committing => Some(reader.block_commits().await),
        _ => None,
    };
    let role = format!("{} {} {id}", world.redis.url(), world.database.url());
    let mut victim = Process::spawn(&role);
    match step {
        Step::Committing => reader.a_commit_waits().await,
        Step::Random => assert_eq!(victim.receive(), "writing"),
        _ => assert_eq!(victim.receive(), "stopped"),
    }
    let until = std::time::Instant::now() + delay;
    read().await;
    while step == Step::Random && std::time::Instant::now() < until {
        read().await;
    }
    victim.kill();
    read().await;
    drop(block);
    let is_gone = async || reader.sessions("victim", "%").await == 0;
    eventually("the victim's sessions have ended", is_gone).await;
    read().await;
    let has_committed = select(&reader.pool, id).await > 0;
    assert_eq!(has_committed, !matches!(step, Step::Begun | Step::Updated));
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn no_crash_leaves_a_stale_entry_once_the_relay_has_run() {
    if let Some(victim) = Victim::current().await {
        return victim
            .run(async |value| victim.write_through_outbox(value).await)
            .await;
    }
    let world = World::start().await;
    let (reader, relay) = (&world.reader, world.writer.eager_relay());
    let mut rescued = 0;
    for (id, delay) in crashes() {
        reader.fill(id).await;
        crash(&world, id, delay, async || {
            reader.get(id).await;
        })
        .await;
        let value = select(&reader.pool, id).await;
        rescued += u32::from(reader.get(id).await != value);
        relay.deliver().await.unwrap();
        assert_eq!(reader.get(id).await, value, "{:?}", step_of(id));
    }
    assert_eq!(reader.outbox_rows().await, [""; 0]);
    println!("{rescued} entries were stale until the relay ran");
    assert!(
        rescued > 0,
        "no crash fell between a commit and its eviction"
    );
}

#[tokio::test]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn no_crash_leaves_a_strict_cluster_stale_at_any_moment() {
    if let Some(victim) = Victim::current().await {
        return victim
            .run(async |value| victim.write_strictly(value).await)
            .await;
    }
    let world = World::start().await;
    let reader = &world.reader;
    for (id, delay) in crashes() {
        let hits = reader.cache.stats().memory_hits;
        eventually("the grant is cached", async || {
            grant(reader, id).await;
            reader.cache.stats().memory_hits > hits
        })
        .await;
        crash(&world, id, delay, async || {
            let committed = select(&reader.pool, id).await;
            assert!(grant(reader, id).await >= committed, "{:?}", step_of(id));
        })
        .await;
    }
}
