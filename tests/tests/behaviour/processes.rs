//! One loader per key across real processes.

use std::time::Duration;

use cache_runtime::cacheable;
use cache_tests::{Process, Role, eventually, eventually_blocking};
use futures_util::future::join_all;

use crate::world::{REDIS, Tier, World, block_on, on};

/// Longer than a lock lives unless it is renewed, and than it is renewed with the default `wait`.
const LOCK_OUTLASTED: Duration = Duration::from_secs(8);

/// Loads whatever the parent says.
#[cacheable(cluster = none, ttl = "1h", wait = "1m", skip(role))]
async fn dictated(role: Role) -> Result<String, ()> {
    role.send("loading");
    let line = tokio::task::spawn_blocking(move || role.receive()).await;
    line.unwrap().filter(|line| line != "fail").ok_or(())
}

/// The children's part. Each makes `callers` calls at once, and reports what they got.
fn is_child(callers: usize) -> bool {
    let Some(role) = Role::current() else {
        return false;
    };
    block_on(async {
        let (url, namespace) = role.name.split_once(' ').unwrap();
        let cache = on(url, namespace).connect().await.unwrap();
        cache.install().unwrap();
        role.send("ready");
        role.receive();
        let reporter = role.clone();
        tokio::spawn(async move {
            eventually("it waits", async || cache.stats().lock_failures > 0).await;
            reporter.send("waiting");
        });
        let mut answers = join_all((0..callers).map(|_| dictated(role.clone()))).await;
        answers.dedup();
        // A lock is released in the background.
        tokio::time::sleep(Duration::from_millis(100)).await;
        role.send(format!("{answers:?}"));
    });
    true
}

/// Starts processes that miss together. Returns the one that loads, and those that wait.
fn race(world: &World, count: usize) -> (Process, Vec<Process>) {
    let role = format!("{} {}", REDIS.url(), world.namespace);
    let mut all: Vec<_> = (0..count).map(|_| Process::spawn(&role)).collect();
    all.iter_mut().for_each(|child| drop(child.receive()));
    all.iter_mut().for_each(|child| child.send("go"));
    let loads = |child: &mut Process| child.receive() == "loading";
    let mut loaders: Vec<_> = all.extract_if(.., loads).collect();
    assert_eq!(loaders.len(), 1);
    (loaders.remove(0), all)
}

fn all_get_the_value(mut loader: Process, waiters: Vec<Process>) {
    loader.send("value");
    for mut child in waiters.into_iter().chain([loader]) {
        assert_eq!(child.receive(), r#"[Ok("value")]"#);
    }
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn processes_that_miss_together_load_once_even_if_it_outlasts_the_lock() {
    if is_child(20) {
        return;
    }
    let (loader, mut waiters) = race(&World::new(Tier::Redis), 4);
    assert_eq!(waiters[0].receive_within(LOCK_OUTLASTED), None);
    all_get_the_value(loader, waiters);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn one_process_takes_over_from_a_killed_loader() {
    if is_child(20) {
        return;
    }
    let (mut loader, mut waiters) = race(&World::new(Tier::Redis), 4);
    loader.kill();
    let mut heir = None;
    eventually_blocking("a waiter loads", || {
        let loads = |child: &mut Process| child.receive_within(Duration::ZERO).is_some();
        heir = waiters.iter_mut().position(loads);
        heir.is_some()
    });
    all_get_the_value(waiters.remove(heir.unwrap()), waiters);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_loader_that_lost_its_lock_does_not_release_its_heirs() {
    if is_child(1) {
        return;
    }
    for (ending, answer) in [("fail", "[Err(())]"), ("late", r#"[Ok("late")]"#)] {
        let world = World::new(Tier::Redis);
        let (mut loader, mut waiters) = race(&world, 2);
        loader.pause();
        assert_eq!(waiters[0].receive(), "loading");
        let lock = world.keys("lock:*").remove(0);
        let owner = || REDIS.query::<Option<String>>(&["GET", &lock]);
        let heir = owner();
        loader.resume();
        assert_eq!(loader.ask(ending), answer);
        assert!(heir.is_some() && owner() == heir);
    }
}
