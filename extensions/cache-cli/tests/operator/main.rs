//! The commands that look into a namespace and evict from it, as an operator runs them.

mod doctor;
mod evict;
mod follow;
mod look;
mod purge;
mod secrets;
mod support;
