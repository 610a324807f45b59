//! Reaches Redis however it is deployed: one server, Sentinel or Redis Cluster,
//! over TCP, TLS or a Unix socket.
//!
//! Deadlines and reconnection belong to the caller, which drops a [`Connection`]
//! that failed and connects again.

mod address;
mod bare;
mod cluster;
mod connection;
mod dialer;
mod encryption;
mod endpoint;
mod login;
mod nodes;
mod refusals;
mod sentinel;
mod session;
mod subscription;
mod url;

pub(crate) use bare::BareSocket;
#[cfg(feature = "admin")]
pub(crate) use connection::Primary;
pub(crate) use connection::{Connection, SLOTS, Script, slot};
pub(crate) use endpoint::{Callbacks, Endpoint};
pub(crate) use refusals::back_off;
pub(crate) use subscription::{Subscriber, Subscription};
