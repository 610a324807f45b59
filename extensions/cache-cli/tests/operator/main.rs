//! The commands that look into a namespace and evict from it, as an operator runs them.

mod ask;
mod doctor;
mod evict;
mod follow;
mod look;
mod purge;
mod queues;
mod secrets;
mod support;
