//! Listing entries.

use std::collections::HashSet;
use std::time::Duration;

use super::redis::Described;
use super::{Admin, tag_of};
use crate::cluster::{covering, folded};
use crate::redis::has_set;
use crate::{Error, Tag};

/// An entry in Redis. Its arguments are not there, and its value is not read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// The name of its function.
    pub function: String,
    /// The clusters that it depends on, those of inner calls included.
    pub clusters: Vec<Tag>,
    /// Its size in Redis, without the key.
    pub bytes: u64,
    /// The time since it was loaded.
    pub age: Duration,
    /// The time until it expires. Zero if it has, and is kept for `stale` or `stale_if_error`.
    pub ttl: Duration,
}

impl Admin {
    /// Up to `limit` of a target's entries in Redis, without those that are evicted.
    ///
    /// A cluster has a list of its own. For a kind, or everything, this scans every primary.
    pub async fn entries(&self, target: &Tag, limit: usize) -> Result<Vec<Entry>, Error> {
        let target = target.as_str();
        let mut scanner = if has_set(target) {
            self.require(&["STRLEN"]).await?;
            None
        } else {
            self.require(&["SCAN", "STRLEN"]).await?;
            let pattern = format!("{}*", self.redis.keys().entries);
            Some(self.redis.scan(pattern).await?)
        };
        let mark = folded(target).unwrap_or_else(|| target.into());
        // Pages can overlap, and an entry can have replicas.
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        for page in 0.. {
            let keys = match &mut scanner {
                Some(scanner) => scanner.next().await?,
                None => Some(self.redis.members(target, page).await?).filter(|k| !k.is_empty()),
            };
            let Some(keys) = keys else { break };
            for found in self.redis.describe(&keys).await? {
                let belongs = covering(&found.tags).any(|tag| tag == mark);
                if belongs && seen.insert(found.digest) {
                    entries.push(Entry::new(&found, self.redis.now()));
                }
            }
            if entries.len() >= limit {
                break;
            }
        }
        entries.truncate(limit);
        Ok(entries)
    }
}

impl Entry {
    fn new(found: &Described, now: crate::clock::StoreTime) -> Self {
        let cluster = |tag: &str| match tag.strip_suffix(":?") {
            Some(kind) => tag_of(&format!("{kind}:*")),
            None => tag_of(tag),
        };
        let clusters = found.tags.iter().filter(|tag| !tag.starts_with('@'));
        Self {
            function: tag_of(found.key.rsplit(':').nth(1).unwrap_or_default()).to_string(),
            clusters: clusters.map(cluster).collect(),
            bytes: found.bytes,
            age: now - found.facts.born,
            ttl: found.facts.expires - now,
        }
    }
}
