//! A cached call: memory, Redis, the flight, the lock, the body, the store.

mod batch;
mod call;
mod early;
mod entry;
mod fill;
mod flight;
mod form;
mod handle;
mod life;
mod lineage;
mod lookup;
mod peek;
mod policy;
mod reload;
mod sample;
mod search;
mod shape;
#[cfg(feature = "redis")]
mod shared;
#[cfg(test)]
mod tests;

pub use batch::Batch;
pub use call::Call;
pub(crate) use early::EarlyEvictions;
pub(crate) use entry::Entry;
pub(crate) use flight::Flights;
pub use form::{Copier, Form};
pub use handle::{entry_tag, portable_entry_tag};
pub(crate) use lineage::Lineage;
pub use lookup::lookup;
pub(crate) use peek::peek;
pub use policy::{Policy, Ttl};
pub use reload::{confirm_key, is_background_reload};
pub(crate) use sample::Suspects;
pub use shape::{Fallible, FallibleOptional, Optional, Plain, Shape};
