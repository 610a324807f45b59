//! Frees expired and evicted entries that nobody asks for again.

use std::sync::Weak;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Core;
use crate::clock::CacheTime;
use crate::entry::Entry;
use crate::memory::Sweep;
use crate::validity::Verdict;

const PAUSE: Duration = Duration::from_millis(500);
/// Entries visited before leases and connections get the thread back.
const SLICE: usize = 2048;
/// A pass rests this many times as long as it works.
const REST: u32 = 20;

pub(super) async fn run(core: Weak<Core>) -> Option<()> {
    let mut swept_at = 0;
    loop {
        sleep(PAUSE).await;
        {
            let core = core.upgrade()?;
            let tick = core.view.tick();
            if tick == swept_at && core.clock.now() < core.next_expiry.get() {
                core.memory.free_removed();
                continue;
            }
            swept_at = tick;
            core.next_expiry.set(CacheTime::NEVER);
        }
        let mut cursor = Sweep::default();
        loop {
            let started = Instant::now();
            if slice(&*core.upgrade()?, &mut cursor) {
                break;
            }
            sleep(started.elapsed().min(PAUSE / 100) * REST).await;
        }
    }
}

fn slice(core: &Core, cursor: &mut Sweep) -> bool {
    let now = core.clock.now();
    let mut next_expiry = CacheTime::NEVER;
    // Checking also moves an entry's position forward, which lets it outlive the trimming of marks.
    let is_evicted = |entry: &Entry| match core.view.check(entry) {
        Verdict::Valid(_) => false,
        Verdict::Evicted => true,
        Verdict::Unknown => !core.is_shared(),
    };
    let is_done = core.memory.sweep(cursor, SLICE, |entry| {
        let until = entry.header.keep_until();
        let keep = now < until && !is_evicted(entry);
        if keep {
            next_expiry = next_expiry.min(until);
        }
        keep
    });
    core.next_expiry.lower_to(next_expiry);
    is_done
}
