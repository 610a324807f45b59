//! With no layer and no known handle: commits that come after their evictions.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::libraries::on_sea_orm_2::Pool;
use crate::{Library, Style, World, Write};

/// What the other instance serves 2 s after the eviction, or just after a commit later than that,
/// given that it kept reading in between. `None` if the machine delayed the commit by over 0.1 s.
async fn served_after_a_commit_late_by(world: &World, id: i32, delay: Duration) -> Option<i32> {
    let db = <Pool as Library>::connect(&world.database.url()).await;
    let [writer, reader] = world.caches.clone();
    let read = {
        let db = db.clone();
        async move || reader.scope(db.read(Style::Hidden, id)).await
    };
    let (racing_read, (tell, evicted_at)) = (read.clone(), tokio::sync::oneshot::channel());
    let before_end = Box::pin(async move {
        let now = Instant::now();
        tell.send(now).unwrap();
        while now.elapsed() < delay {
            let racing_read = racing_read.clone();
            tokio::spawn(async move { racing_read().await })
                .await
                .unwrap();
            sleep(Duration::from_millis(20)).await;
        }
    });
    let write = Write {
        id,
        old: 0,
        value: 1,
        commits: true,
        before_end,
    };
    writer.scope(db.write(Style::Hidden, write)).await;
    let evicted_at = evicted_at.await.unwrap();
    let is_on_time = evicted_at.elapsed() < delay + Duration::from_millis(100);
    sleep_until(evicted_at + Duration::from_secs(2)).await;
    is_on_time.then_some(read().await)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres and Redis: run scripts/test"]
async fn a_commit_up_to_a_second_late_heals_within_two_and_a_much_later_one_does_not() {
    let world = World::start(100).await;
    let mut ids = 0..100;
    for (millis, expected) in [(100, 1), (900, 1), (5000, 0)] {
        let served = loop {
            let (id, delay) = (ids.next().unwrap(), Duration::from_millis(millis));
            match served_after_a_commit_late_by(&world, id, delay).await {
                Some(served) => break served,
                None => sleep(Duration::from_millis(100)).await,
            }
        };
        assert_eq!(served, expected, "{millis} ms late");
    }
}
