//! A cached call. `lookup` is the memory hit, `ahead` is the hit in the store, and `steps` shows the rest
//! from top to bottom.
//!
//! `policy` turns entries into a function's outputs and back. Only it and the typed ends of those
//! two hits are compiled for each value type.

mod ahead;
mod batch;
mod call;
mod early;
mod entry_tag;
mod fill;
mod lock;
mod lookup;
mod outlive;
mod peek;
mod policy;
mod refresh;
mod reload;
mod run;
mod sample;
mod shape;
mod shared;
mod steps;
#[cfg(test)]
mod tests;
mod tiers;
mod upload;
mod wait;
mod wrapping;

pub use batch::{Batch, Rows};
pub use call::Call;
pub use entry_tag::{entry_tag, portable_entry_tag};
pub use lookup::lookup;
pub(crate) use peek::peek;
pub use policy::{Policy, Ttl};
pub use reload::{confirm_key, is_background_reload, pause_if_other_key};
pub(crate) use shape::looks_like_a_response;
pub use shape::{Fallible, FallibleOptional, Optional, OutputShape, Part, Plain};
pub use wrapping::{Inside, Wrapping};
