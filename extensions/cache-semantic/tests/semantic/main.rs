//! The semantic cache through its public API.

mod asking;
mod calibrating;
mod guards;
#[cfg(feature = "local")]
mod models;
#[cfg(feature = "openai")]
mod openai;
mod sharing;
mod support;
mod verifying;
