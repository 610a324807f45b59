//! The names of things in Redis.
//!
//! | Name | Holds |
//! |---|---|
//! | `shop:1:project:42:detail:{hash}` | an entry, under its alphabetically first cluster (`-` if it has none) |
//! | `shop:lock:{hash}` | its lock, in the same slot |
//! | `shop:set:1:project:42` | a cluster's entries |
//! | `shop:control:{shop}:marks` and five more | the evictions, readers and holds, in one slot |
//! | `shop:census:{shop}:id` | the processes' counts for `cachectl hot`, for 30 s |
//! | `shop:control` | the channel |

use std::sync::Arc;

use crate::Tag;

/// Of entries and cluster sets. A release that changes it only misses the entries of others.
const FORMAT: u8 = 1;

#[derive(Debug)]
pub(crate) struct Keys {
    pub namespace: String,
    pub control: [String; 6],
    pub channel: String,
    pub entries: String,
}

/// Where one entry lives, and what identifies it there.
#[derive(Debug)]
pub(crate) struct Address {
    pub key: Arc<str>,
    pub hash: u64,
    pub digest: [u8; 32],
}

impl Keys {
    pub fn new(namespace: &str) -> Self {
        let control = ["state", "marks", "readers", "rows", "holds", "held"];
        Self {
            namespace: namespace.into(),
            control: control.map(|name| format!("{namespace}:control:{{{namespace}}}:{name}")),
            channel: format!("{namespace}:control"),
            entries: format!("{namespace}:{FORMAT}:"),
        }
    }

    pub fn entry(&self, cluster: Option<&Tag>, function: &str, hash: u64) -> Arc<str> {
        let cluster = cluster.map_or("-", Tag::as_str);
        format!("{}{cluster}:{function}:{{{hash:016x}}}", self.entries).into()
    }

    pub fn lock(&self, hash: u64) -> String {
        format!("{}:lock:{{{hash:016x}}}", self.namespace)
    }

    pub fn census(&self, id: u64) -> String {
        format!("{0}:census:{{{0}}}:{id:016x}", self.namespace)
    }

    pub fn set(&self, cluster: &str) -> String {
        format!("{}:set:{FORMAT}:{cluster}", self.namespace)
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

/// Whether a tag names one cluster, and so has a set.
pub(crate) fn has_set(tag: &str) -> bool {
    !tag.starts_with('@') && !tag.ends_with(['*', '?'])
}
