//! The shape of a type, learned by asking its `Deserialize` what it expects.
//!
//! Each probe steers a fresh deserialization down one path (this field, then that variant), notes
//! what is asked for at the end, and gives up. So almost no value is ever built, and a type that
//! rejects made-up data hides nothing that comes after it.

mod tracer;

use std::{any::TypeId, collections::HashMap, sync::atomic::AtomicBool};

use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::Xxh3Default;

use self::tracer::{Found, Notes, Tracer};
use super::{
    audit::{Audit, path_of},
    unless_it_panics,
};
use crate::once_map::OnceMap;

const MAX_DEPTH: usize = 64;
const MAX_PROBES: usize = 50_000;

pub(super) type Probe = fn(Tracer<'_>);

pub(super) fn probe<T: DeserializeOwned>(tracer: Tracer<'_>) {
    let _ = T::deserialize(tracer);
}

pub(super) struct Shape {
    pub hash: u64,
    /// False if some part could not be seen, so that two different types may share the hash.
    pub complete: bool,
    /// True if some part is larger than what serde shows of it, as with a `#[serde(skip)]` field.
    pub hides_fields: bool,
    /// Whether the hash fixes the meaning of positional bytes, and no bytes can make their reader go
    /// deep, loop or allocate without end.
    pub is_positional: bool,
    /// Set once a value has come back with names and not without.
    pub needs_names: AtomicBool,
    pub audit: Audit,
}

impl Shape {
    pub(super) fn of(probe: Probe) -> &'static Self {
        // The map has a few rows for each cached type. Its key is the probe's address, which is safe
        // because two functions have one address only if their code is the same.
        static KNOWN: OnceMap<usize, Shape> = OnceMap::new();
        KNOWN.get_or_init(probe as usize, || Self::trace(probe))
    }

    #[cold]
    fn trace(probe: Probe) -> Self {
        // A type such as an address or a UUID has another form where the format is not for people.
        let (mut named, positional) = (Search::run(probe, false), Search::run(probe, true));
        let is_positional = named.complete && positional.complete && positional.is_bounded;
        if is_positional && positional.hasher.digest() != named.hasher.digest() {
            named.record(&positional.hasher.digest().to_string());
        }
        Self {
            hash: named.hasher.digest(),
            complete: named.complete,
            hides_fields: named.hides_fields,
            is_positional,
            needs_names: AtomicBool::new(false),
            audit: Audit::new(named.derived),
        }
    }
}

struct Search {
    probe: Probe,
    probes: usize,
    notes: Notes,
    /// The compound types met so far, numbered in that order.
    seen: HashMap<(TypeId, String), usize>,
    /// The paths of the types that derive `Deserialize`.
    derived: foldhash::HashSet<&'static str>,
    hasher: Xxh3Default,
    complete: bool,
    hides_fields: bool,
    /// The numbers of the types that the path leads through.
    ancestors: Vec<usize>,
    /// False if a type contains itself, or some part is unbounded.
    is_bounded: bool,
}

impl Search {
    fn run(probe: Probe, is_positional: bool) -> Self {
        let mut search = Self {
            probe,
            probes: 0,
            notes: Notes::new(is_positional),
            seen: HashMap::new(),
            derived: Default::default(),
            hasher: Xxh3Default::new(),
            complete: true,
            hides_fields: false,
            ancestors: Vec::new(),
            is_bounded: true,
        };
        search.explore(&mut Vec::new());
        search
    }

    /// Returns the size of the field or item at the end of the path.
    fn explore(&mut self, path: &mut Vec<usize>) -> usize {
        let Some(Found {
            visitor,
            derived,
            description,
            children,
            layout,
            slot,
            has_fields,
            has_variants,
            is_unbounded,
        }) = self.look(path)
        else {
            self.complete = false;
            self.record("?");
            return 0;
        };
        self.record(&description);
        self.derived.extend(derived.map(path_of));
        self.hides_fields |= slot > layout.size();
        self.is_bounded &= !is_unbounded;
        if children == 0 {
            self.hides_fields |= has_fields && layout.size() > 0;
            return slot;
        }
        let next = self.seen.len();
        let number = *self.seen.entry((visitor, description)).or_insert(next);
        if number != next {
            self.is_bounded &= !self.ancestors.contains(&number);
            self.record(&format!("as {number}"));
            return slot;
        }
        // `#[serde(other)]` takes any number, and so would hide that an alias has none.
        if has_variants && self.notes.is_positional {
            self.complete &= self.look(&[path, &[children][..]].concat()).is_none();
        }
        let mut shown = 0;
        self.ancestors.push(number);
        for child in 0..children {
            path.push(child);
            shown += self.explore(path);
            path.pop();
        }
        self.ancestors.pop();
        self.hides_fields |= has_fields && layout.size() > shown.next_multiple_of(layout.align());
        slot
    }

    fn look(&mut self, path: &[usize]) -> Option<Found> {
        // A hand-written `Deserialize` may unwrap what it parses from a made-up sample. Where that
        // would end the process nothing is traced, and each value carries its digest instead.
        if cfg!(panic = "abort") {
            return None;
        }
        while path.len() <= MAX_DEPTH && self.probes < MAX_PROBES {
            self.probes += 1;
            unless_it_panics(|| (self.probe)(Tracer::new(path, &mut self.notes)));
            if !std::mem::take(&mut self.notes.try_again) {
                break;
            }
        }
        self.notes.found.take()
    }

    fn record(&mut self, text: &str) {
        self.hasher.update(text.as_bytes());
        self.hasher.update(b"\n");
    }
}
