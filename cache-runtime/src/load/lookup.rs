//! The memory hit: no allocation, no lock, no write to shared memory.

use super::shape::{OutputShape, Part};
use crate::context::Context;
use crate::declared::Site;
use crate::entry::{ValueRepr, hash};
use crate::observe::Event;
use crate::value::Variant;
use crate::{Cache, KeyWriter, clock};

/// The output, if memory has it and nothing more is to be done. Every other case, some hits among
/// them, goes through [`Call`](super::Call).
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn lookup<S: OutputShape>(
    _: S,
    repr: ValueRepr<S::Value>,
    site: Site,
    cache: Option<&Cache>,
    key: &KeyWriter,
) -> Option<S::Output> {
    let key = key.words()?;
    let hash = hash(site.instance, key);
    let scope = Context::lend_plain_scope()?;
    let core = &*scope.choose(cache).0;
    let now = clock::coarse();
    let view = core.view.leased(now)?;
    let table = core.memory.pin();
    let entry = &*table.get(hash)?;
    let header = &entry.header;
    let is_hit = entry.is_for(site.function, key)
        && header.expiry.is_fresh(core.clock.at(now))
        && view.is_valid(entry)
        && !core.diverts_hit();
    let output = S::join(match header.variant {
        Variant::Value if is_hit => Part::Value(repr.open(entry)?),
        Variant::Absent if is_hit => Part::Absent,
        _ => return None,
    })?;
    header.usage.record();
    core.observer.count(site.function, Event::MemoryHit);
    Some(output)
}
