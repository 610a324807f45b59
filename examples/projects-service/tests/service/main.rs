//! The service's evictions: as declared, as made, and as its clients see them.

mod client;
mod impact;
mod instances;
mod requests;
