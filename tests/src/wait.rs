//! Waiting for a condition, in place of sleeping for a guessed time.

use std::time::{Duration, Instant};

/// How long anything may take before a test fails. Generous, for loaded machines.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The pauses between attempts. Panics once patience has run out.
fn pauses(what: &str) -> impl FnMut() -> Duration {
    let start = Instant::now();
    move || {
        let waited = start.elapsed();
        assert!(waited < PATIENCE, "gave up waiting until {what}");
        (waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(50))
    }
}

/// Polls until `condition` holds. `what` completes "gave up waiting until ...".
pub async fn eventually<F: Future<Output = bool>>(what: &str, mut condition: impl FnMut() -> F) {
    let mut pause = pauses(what);
    loop {
        match tokio::time::timeout(PATIENCE, condition()).await {
            Ok(true) => return,
            _ => tokio::time::sleep(pause()).await,
        }
    }
}

/// [`eventually`], for code that is not async.
pub fn eventually_blocking(what: &str, mut condition: impl FnMut() -> bool) {
    let mut pause = pauses(what);
    while !condition() {
        std::thread::sleep(pause());
    }
}
