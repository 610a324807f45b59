//! A labelling platform's API. [`domain`] has the queries, and [`events`] says which of the
//! [`clusters`] each change makes out of date.

#![allow(missing_docs, reason = "an application, public only for its tests")]

pub mod clusters;
pub mod domain;
mod error;
pub mod events;
mod http;
mod server;

pub use error::{Error, Result};
pub use server::{serve, set_up, start};

pub type Id = i64;
