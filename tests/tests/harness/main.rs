//! The harness does what the other suites rely on it for.

mod processes;
mod proxy;
mod servers;
