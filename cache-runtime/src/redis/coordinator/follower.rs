//! Following the marks under a lease, so that hits can be served from memory.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::control::{Control, State, epoch_text};
use super::scripts;
use crate::clock::Clock;
use crate::validity::{LEASE, SHARED_WINDOW, Sent, Stamp, Update};

/// Three renewals in a row can fail before the lease does.
const RENEWAL: Duration = Duration::from_millis(110);
/// A reader that is further behind skips ahead, and validates older entries in Redis.
const MAX_MARKS: usize = 4096;
/// Times the number of readers, the pause that keeps a large fleet's renewals from swamping Redis.
const SPACING: Duration = Duration::from_micros(50);

/// Runs from a cache's first read until its lease is ended.
pub(super) async fn follow(control: Arc<Control>) {
    let mut reaper = Reaper::default();
    while !control.view.lease.has_ended() {
        let started = Instant::now();
        let cursor = control.view.cursor();
        let state = renew(&control, cursor).await;
        if let Some(state) = state {
            reaper.reap(&control, state).await;
            // The timer rounds up to a millisecond, which a small fleet should not pay.
            let pause = (SPACING * state.readers)
                .min(RENEWAL)
                .saturating_sub(started.elapsed());
            if pause >= Duration::from_millis(1) {
                sleep(pause).await;
            }
        }
        // What was just applied is acknowledged by renewing again.
        if state.is_none_or(|state| state.head == cursor) {
            let _ = timeout(RENEWAL, control.wake.notified()).await;
        }
    }
    control
        .try_run::<()>(&scripts::LEAVE, &control.reader)
        .await;
}

async fn renew(control: &Control, cursor: Stamp) -> Option<State> {
    let args = (
        &control.reader,
        epoch_text(cursor),
        cursor.position.0,
        MAX_MARKS,
    );
    let sent = Sent::now();
    let (state, (from, marks, held, now, windows)): (_, (_, _, _, u64, Vec<String>)) =
        control.try_run(&scripts::RENEW, args).await?;
    // A load that has the new position must find the windows open.
    for row in &windows {
        open_window(control, row, now);
    }
    let update = Update {
        head: state.head,
        from,
        marks,
        held,
    };
    control.view.renew(&update, sent);
    Some(state)
}

/// Applies one row of the backstop's key. `now` is Redis's time, in milliseconds.
fn open_window(control: &Control, row: &str, now: u64) -> Option<()> {
    let mut words = row.split(' ');
    let age = Duration::from_millis(now.saturating_sub(words.next()?.parse().ok()?));
    let until = Clock::default().now() + SHARED_WINDOW - age;
    let writer = words.next()?;
    control.view.backstop.open(words, writer, until);
    Some(())
}

/// Removes the rows of readers that have died, before some write has to wait for them.
#[derive(Default)]
struct Reaper {
    /// The rows as last seen, and when they may be compared again.
    seen: Option<(Stamp, Vec<String>, Instant)>,
}

impl Reaper {
    async fn reap(&mut self, control: &Control, state: State) {
        let is_early = self
            .seen
            .as_ref()
            .is_some_and(|(_, _, due)| Instant::now() < *due);
        if is_early || state.readers < 2 {
            return;
        }
        let (head, rows) = self
            .seen
            .take()
            .map_or((state.head, Vec::new()), |(head, rows, _)| (head, rows));
        let reply = control
            .try_run(&scripts::REAP, (epoch_text(head), rows))
            .await;
        // Timed from the reply: a lease in these rows was asked for before it. Every reader reads
        // every row, so a larger fleet looks less often.
        let pause = LEASE.max(LEASE / 10 * state.readers);
        self.seen = reply.map(|(state, rows)| (state.head, rows, Instant::now() + pause));
    }
}
