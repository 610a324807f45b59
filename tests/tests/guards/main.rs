//! One test for each guard of the promise, in the order of events that needs it.

mod evictors;
mod fleets;
mod readers;
mod scripts;
mod world;
