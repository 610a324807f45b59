//! What users of the attributes can rely on. Most tests run on each tier: in memory, on Redis, and
//! on Redis with nothing kept in memory.

#[macro_use]
mod world;

mod builds;
mod caches;
mod corners;
mod deploys;
mod evictions;
mod layout;
mod limits;
mod loaders;
mod memory;
mod nesting;
mod outcomes;
mod processes;
mod promise;
mod sets;
mod sharing;
mod source;
mod spellings;
mod surroundings;
mod values;
