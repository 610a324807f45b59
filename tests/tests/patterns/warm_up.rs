//! Warming up.

use cache_runtime::{WarmUp, cacheable};

use crate::support::{Fault, Node, ROWS, Row, World, age, everywhere};

impl Node {
    #[cacheable(cluster = Row(id), ttl = "1h", skip(self), cache = self.cache)]
    async fn warmed(&self, id: u64) -> Result<u64, Fault> {
        self.table.get(id).await
    }
}

everywhere! {
    a_warm_up_runs_a_few_calls_at_once_and_reports_the_failures,
}

async fn a_warm_up_runs_a_few_calls_at_once_and_reports_the_failures(world: World) {
    let (World { a, b, table }, warm_up) = (world, WarmUp::new(3));
    let stall = table.stall().await;
    let run = tokio::spawn({
        let warm_up = warm_up.clone();
        async move { warm_up.run((ROWS - 9..=ROWS).map(|id| a.warmed(id))).await }
    });
    table.has_had(3).await;
    age(20).await;
    let progress = warm_up.progress();
    assert_eq!(table.count(), 3);
    assert_eq!((progress.total, progress.is_finished), (Some(10), false));
    drop(stall);
    let progress = warm_up.finished().await;
    assert_eq!((progress.succeeded, progress.failed), (9, 1));
    assert_eq!(run.await.unwrap(), [(9, Fault::NotFound)]);
    assert_eq!(b.warmed(ROWS - 1).await, Ok(0));
    assert_eq!(table.count(), 10);
}

#[tokio::test]
async fn a_warm_up_that_is_given_up_opens_the_gate() {
    let warm_up = WarmUp::new(1);
    let never = warm_up.run([std::future::pending::<Result<(), ()>>()]);
    let limit = std::time::Duration::from_millis(1);
    tokio::time::timeout(limit, never).await.unwrap_err();
    assert_eq!(warm_up.finished().await.succeeded, 0);
}

#[tokio::test]
async fn failures_past_a_hundred_are_only_counted() {
    let warm_up = WarmUp::new(0);
    let calls = (0..500).map(async |_| Err::<(), _>(()));
    assert_eq!(warm_up.run(calls).await.len(), 100);
    assert_eq!(warm_up.progress().failed, 500);
}
