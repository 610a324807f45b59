//! The harness does what the other suites rely on it for, and the runtime's
//! transport reaches every deployment that the harness can start.

mod deployments;
mod processes;
mod proxy;
mod servers;
// It is private to the runtime, and stands alone.
#[path = "../../../cache-runtime/src/redis/transport/mod.rs"]
mod transport;
