//! What the cache says about itself: counts, and warnings about how it is used.

mod stats;
mod warning;

pub use stats::Stats;
pub(crate) use stats::{Event, Observer};
pub(crate) use warning::{Warning, Warnings};
