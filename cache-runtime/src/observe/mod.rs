//! What the cache says about itself: counts, metrics, spans, and advice on how it is used.

mod advice;
mod hits;
mod hot_clusters;
pub(crate) mod names;
mod observer;
mod server;
pub(crate) mod spans;
mod stats;

pub(crate) use advice::Adviser;
pub(crate) use hot_clusters::Counted;
pub(crate) use observer::{Counts, Event, Evictions, Observer, Total};
pub use server::RedisStats;
pub use stats::Stats;
