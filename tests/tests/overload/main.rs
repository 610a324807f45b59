//! A cached function is never much slower or less available than the plain one. These tests run on
//! tokio's paused clock, so their times are exact, whatever the machine is doing.

mod deadlines;
mod fallbacks;
mod search;
mod simulation;
mod stuck;

use std::time::Duration;

use tokio::time::Instant;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

async fn timed<F: Future>(future: F) -> (F::Output, Duration) {
    let started = Instant::now();
    (future.await, started.elapsed())
}
