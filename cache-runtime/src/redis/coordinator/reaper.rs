//! Removing the rows of readers that have died, before some write has to wait for them.

use std::time::Instant;

use super::control::{Control, epoch_text};
use super::scripts;
use crate::validity::{LEASE, Stamp};

#[derive(Default)]
pub(super) struct Reaper {
    /// The rows as last seen, and when they may be compared again.
    seen: Option<(Stamp, Vec<String>, Instant)>,
}

impl Reaper {
    pub async fn reap(&mut self, control: &Control, has_other_rows: bool) {
        let is_early = |(_, _, due): &(_, _, Instant)| Instant::now() < *due;
        if !has_other_rows || self.seen.as_ref().is_some_and(is_early) {
            return;
        }
        let seen = self
            .seen
            .take()
            .map(|(head, rows, _)| (epoch_text(head), rows));
        let reply = control.try_run(&scripts::REAP, seen);
        self.seen = reply.await.map(|(state, rows)| {
            // Timed from the reply: a lease in these rows was asked for before it. Every reader
            // reads every row, so a larger fleet looks less often.
            let pause = LEASE.max(LEASE / 10 * state.readers);
            (state.head.stamp, rows, Instant::now() + pause)
        });
    }
}
