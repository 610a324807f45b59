//! In a large fleet, pushes wait for each other and one evictor hears the readers for the rest.

use cache_runtime::Cache;
use cache_tests::{PATIENCE, Proxy, eventually};
use futures_util::future::join_all;

use crate::world::{LEASE, NAMESPACE, Row, World, connect, control_key};

/// With so many readers, messages are 3 ms apart.
const BYSTANDERS: usize = 60;

struct Fleet {
    world: World,
    others: Vec<Cache>,
    reader: Cache,
    link: Proxy,
}

impl Fleet {
    async fn start() -> Self {
        let world = World::start(Cache::builder()).await;
        let mut others = Vec::new();
        for _ in 0..BYSTANDERS {
            others.push(connect(Cache::builder(), world.redis.url()).await);
        }
        join_all(others.iter().map(|other| world.warm(other))).await;
        let (reader, link) = world.reader(Cache::builder()).await;
        Self {
            world,
            others,
            reader,
            link,
        }
    }

    /// Writes the row amid other processes' evictions, and reads it as soon as that has returned.
    /// Returns whether its push had to wait.
    async fn write_in_a_crowd(&self) -> bool {
        let Self { world, others, .. } = self;
        let mut connection = world.redis.connection();
        let mut channel = connection.as_pubsub();
        channel.subscribe(format!("{NAMESPACE}:control")).unwrap();
        channel.set_read_timeout(Some(PATIENCE)).unwrap();
        let write = async {
            world.write().await;
            world.assert_fresh(&self.reader).await;
        };
        let evict = |index: usize| others[index].evict(Row(1));
        let (first, (), last) = tokio::join!(evict(0), write, evict(1));
        first.and(last).unwrap();
        // This publishes whatever still waits.
        world.writer.evict(Row(1)).await.unwrap();
        let mut messages = std::iter::repeat_with(|| channel.get_message().unwrap());
        let message = messages.find_map(|message| {
            let text: String = message.get_payload().unwrap();
            Some(text.split_once("\nrow:0 ")?.1.to_owned())
        });
        message.unwrap().contains('\t')
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_eviction_whose_push_goes_out_with_another_still_waits_for_every_reader() {
    let fleet = Fleet::start().await;
    let (world, link) = (&fleet.world, &fleet.link);
    eventually("a push has waited for another", || fleet.write_in_a_crowd()).await;
    for stall in [Proxy::stall_subscribers, Proxy::stall] {
        eventually("a push has waited while the reader is deaf", || async {
            // Idle readers would leave, and the fleet would no longer be large.
            join_all(fleet.others.iter().map(|other| world.table.read(other))).await;
            link.heal();
            eventually("the reader has the row and a lease", || async {
                let hits = fleet.reader.stats().memory_hits;
                world.table.read(&fleet.reader).await;
                let stats = fleet.reader.stats();
                stats.leased && stats.memory_hits > hits
            })
            .await;
            stall(link);
            let heal = async {
                tokio::time::sleep(2 * LEASE).await;
                link.heal();
            };
            tokio::join!(fleet.write_in_a_crowd(), heal).0
        })
        .await;
    }
    let state = ["HEXISTS", &control_key("state"), "unpublished"];
    eventually("no push is left waiting", || async {
        !world.redis.query::<bool>(&state)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_renewal_that_relies_on_pushes_gives_no_lease_without_them() {
    let fleet = Fleet::start().await;
    let world = &fleet.world;
    let keep_pushing = async {
        loop {
            fleet.others[0].evict(Row(1)).await.unwrap();
            tokio::time::sleep(LEASE / 50).await;
        }
    };
    let write_unheard = async {
        tokio::time::sleep(LEASE).await;
        fleet.link.stall_subscribers();
        world.write().await;
        world.assert_fresh(&fleet.reader).await;
    };
    tokio::select! {
        () = keep_pushing => {}
        () = write_unheard => {}
    }
}
