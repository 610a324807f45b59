//! The semantic cache through its public API.

mod admitting;
mod aligning;
mod asking;
mod calibrating;
#[cfg(feature = "chat")]
mod chatting;
mod judging;
#[cfg(all(feature = "local", feature = "tls-ring"))]
mod models;
#[cfg(feature = "openai")]
mod openai;
mod replacing;
#[cfg(any(feature = "local", feature = "openai"))]
mod server;
mod sharing;
#[cfg(feature = "chat")]
mod streaming;
mod support;
mod verifying;
