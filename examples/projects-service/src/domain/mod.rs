//! Reads take the pool and are cached. Writes take a transaction's connection, and name the event
//! that they cause.

pub mod access;
pub mod labels;
pub mod models;
mod page;
pub mod predictions;
pub mod projects;
mod text;
pub mod views;
pub mod workspace;

pub use page::{Page, Paging};
pub use text::{Name, Text};
