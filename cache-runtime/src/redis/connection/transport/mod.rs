//! Reaches Redis however it is deployed: one server, Sentinel or Redis Cluster,
//! over TCP, TLS or a Unix socket.
//!
//! Deadlines and reconnection belong to the caller, which drops a [`Connection`]
//! that failed and connects again.

mod address;
mod connection;
mod endpoint;
mod nodes;
mod sentinel;
mod subscription;
mod tls;
mod url;

#[cfg(feature = "admin")]
pub(crate) use connection::Primary;
pub(crate) use connection::{Connection, SLOTS, Script, slot};
pub(crate) use endpoint::Endpoint;
pub(crate) use subscription::{Subscriber, Subscription};
