//! What the cache says about itself: counts, metrics, spans, and advice on how it is used.

mod advice;
mod functions;
mod hits;
mod hot_clusters;
pub(crate) mod names;
mod observer;
mod server;
pub(crate) mod spans;
mod stats;
mod workers;

pub(crate) use advice::Adviser;
pub(crate) use functions::FunctionReport;
pub(crate) use hot_clusters::{Counted, HotCounts};
pub(crate) use observer::{Counts, Event, Evictions, Observer, ReaderWait, Total};
pub use server::RedisStats;
pub use stats::Stats;
pub use workers::{Worker, WorkerState};
