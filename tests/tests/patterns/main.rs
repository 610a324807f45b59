//! The read and write patterns, each in memory and on Redis.

mod batch;
mod bloom;
mod entries;
mod reloads;
mod replicas;
mod support;
mod warm_up;
mod writes;
