//! What the cache says about itself: counts, and warnings about how it is used.

mod hits;
mod observer;
mod stats;
mod warning;

pub(crate) use hits::Number;
pub(crate) use observer::{Event, Observer};
pub use stats::Stats;
pub(crate) use warning::{Warning, Warnings};
