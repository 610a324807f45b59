//! The cache on real servers of each kind, while they, the network and other processes fail.

#[cfg(target_os = "linux")]
mod clocks;
mod cluster;
mod credentials;
mod deployments;
mod grace;
mod history;
mod hits;
mod hosts;
mod intents;
mod links;
mod log;
mod outages;
mod overlap;
mod permissions;
mod protocol;
mod read_ahead;
mod readers;
mod retries;
mod round_trips;
mod service;
mod shared_reads;
mod stores;
mod warmth;
