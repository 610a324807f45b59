//! For how long a process has been waiting for Redis to answer any of its control scripts.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct Waiting(Mutex<State>);

#[derive(Default)]
struct State {
    /// The scripts that are on their way.
    scripts: usize,
    /// Since when none has been answered. A script that fails does not end the wait.
    since: Option<Instant>,
}

/// Counts a script as on its way until it is dropped.
pub(super) struct Awaited<'a>(&'a Waiting);

impl Waiting {
    pub fn begin(&self) -> Awaited<'_> {
        let mut state = self.0.lock();
        state.scripts += 1;
        state.since.get_or_insert_with(Instant::now);
        Awaited(self)
    }

    pub fn age(&self) -> Option<Duration> {
        Some(self.0.lock().since?.elapsed())
    }
}

impl Awaited<'_> {
    /// The wait for any other scripts starts again.
    pub fn answered(self) {
        let mut state = self.0.0.lock();
        state.scripts -= 1;
        state.since = (state.scripts > 0).then(Instant::now);
        drop(state);
        std::mem::forget(self);
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.0.lock().scripts -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_lasts_until_the_last_script_is_answered() {
        let waiting = Waiting::default();
        let (first, second) = (waiting.begin(), waiting.begin());
        first.answered();
        assert!(waiting.age().is_some());
        drop(second);
        assert!(waiting.age().is_some());
        waiting.begin().answered();
        assert_eq!(waiting.age(), None);
    }
}
