//! How a large fleet paces itself.

use std::time::Duration;

/// The time between two messages of pushes to this many readers, as `marks.lua` works it out. It is zero
/// for a small fleet, which should not pay for a timer that rounds up to a millisecond.
pub(super) fn spacing(readers: u32) -> Duration {
    match readers {
        0..20 => Duration::ZERO,
        _ => Duration::from_millis(100).min(Duration::from_micros(50) * readers),
    }
}
