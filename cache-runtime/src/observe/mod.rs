//! What the cache says about itself: counts, metrics, spans, and warnings about how it is used.

mod advice;
mod census;
mod hits;
mod names;
mod observer;
mod publish;
mod server;
pub(crate) mod spans;
mod stats;
mod warning;

pub(crate) use census::Counted;
pub(crate) use hits::Number;
pub(crate) use names::Labels;
pub(crate) use observer::{Counts, Event, Observer, Total};
pub(crate) use publish::{publish, watch};
pub use server::RedisStats;
pub use stats::Stats;
pub(crate) use warning::{Warning, Warnings};
