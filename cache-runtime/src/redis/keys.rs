//! The names of things in Redis.
//!
//! | Name | Holds |
//! |---|---|
//! | `shop:1:project:42:detail:{hash}` | an entry, under its alphabetically first cluster (`-` if it has none) |
//! | `shop:lock:{hash}` | its lock, in the same slot |
//! | `shop:set:1:project:42` | a cluster's entries |
//! | `shop:control:2:{shop}:marks` and nine more | the evictions, readers, holds and intents, in one slot |
//! | `shop:census:{shop}:id` | the processes' answers to an operator's question, for 30 s |
//! | `shop:workers:{shop}` | the relays, followers and write-behind queues that have been started |
//! | `shop:control`, `shop:control:id` | the channel, and an evictor's own |

use std::cell::Cell;
use std::sync::Arc;

use crate::Tag;

/// Of entries and cluster sets. A release that changes it only misses the entries of others.
const FORMAT: u8 = 1;

/// In the order in which `state.lua` takes them.
const CONTROL: [&str; 12] = [
    "state", "marks", "floors", "tokens", "readers", "rows", "holds", "held", "backstop",
    "intents", "state", "marks",
];
/// Where the keys of format 1 begin in that list.
const OF_FORMAT_1: usize = 10;

#[derive(Debug)]
pub(crate) struct Keys {
    pub namespace: String,
    /// The `KEYS` of every control script.
    pub control: [String; 12],
    pub channel: String,
    pub entries: String,
    sets: String,
}

impl Keys {
    pub fn new(namespace: &str) -> Self {
        let key = |index, name| {
            let format = if index < OF_FORMAT_1 { "2:" } else { "" };
            format!("{namespace}:control:{format}{{{namespace}}}:{name}")
        };
        Self {
            namespace: namespace.into(),
            control: std::array::from_fn(|index| key(index, CONTROL[index])),
            channel: format!("{namespace}:control"),
            entries: format!("{namespace}:{FORMAT}:"),
            sets: format!("{namespace}:set:{FORMAT}:"),
        }
    }

    pub fn entry(&self, cluster: Option<&Tag>, function: &str, hash: u64) -> Arc<str> {
        let cluster = cluster.map_or("-", Tag::as_str);
        tagged(&[&self.entries, cluster, ":", function, ":"], hash)
    }

    pub fn intents(&self) -> &str {
        &self.control[OF_FORMAT_1 - 1]
    }

    /// Where the evictor with this id takes acknowledgements.
    pub fn own_channel(&self, id: u64) -> String {
        format!("{}:{id:016x}", self.channel)
    }

    pub fn lock(&self, hash: u64) -> Arc<str> {
        tagged(&[&self.namespace, ":lock:"], hash)
    }

    pub fn workers(&self) -> String {
        format!("{0}:workers:{{{0}}}", self.namespace)
    }

    pub fn census(&self, id: u64) -> String {
        format!("{0}:census:{{{0}}}:{id:016x}", self.namespace)
    }

    pub fn set(&self, cluster: &str) -> String {
        [&self.sets, cluster].concat()
    }

    /// An entry's key, less what the set's own name says. Members over 64 bytes would cost Redis its
    /// compact encoding.
    pub fn member<'a>(&self, cluster: &str, entry: &'a str) -> &'a str {
        let rest = &entry[self.entries.len()..];
        rest.strip_prefix(cluster)
            .filter(|own| own.starts_with(':'))
            .unwrap_or(rest)
    }

    pub fn entry_of_member(&self, cluster: &str, member: &str) -> String {
        let cluster = if member.starts_with(':') { cluster } else { "" };
        [&self.entries, cluster, member].concat()
    }
}

/// The parts, and then the hash as Redis Cluster's tag. Quicker than `format!`.
fn tagged(parts: &[&str], hash: u64) -> Arc<str> {
    thread_local!(static SCRATCH: Cell<String> = const { Cell::new(String::new()) });
    let mut key = SCRATCH.try_with(Cell::take).unwrap_or_default();
    key.clear();
    key.extend(parts.iter().copied());
    key.push('{');
    key.push_str(str::from_utf8(&hex(hash)).expect("digits are text"));
    key.push('}');
    let shared = Arc::from(&*key);
    let _ = SCRATCH.try_with(|scratch| scratch.set(key));
    shared
}

pub(crate) fn hex(number: u64) -> [u8; 16] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (60 - 4 * place)) as usize & 15])
}

/// Whether a tag names one cluster, and so has a set.
pub(crate) fn has_set(tag: &str) -> bool {
    !tag.starts_with('@') && !tag.ends_with(['*', '?'])
}
