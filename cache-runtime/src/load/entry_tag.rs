//! The two tags by which a handle evicts one entry. Neither depends on the function's code, so builds
//! evict each other's entries.

use xxhash_rust::xxh3::Xxh3;

use super::call::Call;
use crate::{KeyWriter, Tag, Target, Targets};

/// The tag of one entry, made from the function's path and a [`KeyWriter::for_tag`]. A key that was
/// abandoned has no entry.
pub fn entry_tag(module: &str, name: &str, key: &KeyWriter) -> Option<Tag> {
    Some(hashed([
        module.as_bytes(),
        b" ",
        name.as_bytes(),
        b" ",
        key.bytes()?,
    ]))
}

/// The tag that the entry has in any program. It leaves out the function's module, and `inputs` holds
/// the text of each input that has one, so it survives moving the function or retyping an id. Entries
/// that it cannot tell apart are evicted together.
pub fn portable_entry_tag(name: &str, clusters: &impl Target, inputs: &KeyWriter) -> Option<Tag> {
    let clusters: String = (Targets::of(clusters).iter())
        .flat_map(|tag| [tag.folded().as_str().to_owned(), " ".into()])
        .collect();
    let (name, clusters) = (name.as_bytes(), clusters.as_bytes());
    Some(hashed([name, b"\n", clusters, b"\n", inputs.bytes()?]))
}

fn hashed(parts: [&[u8]; 5]) -> Tag {
    let mut hash = Xxh3::new();
    parts.into_iter().for_each(|part| hash.update(part));
    Tag::entry(hash.digest128())
}

impl Call {
    /// Gives the entry the tags that its handle evicts.
    pub fn tagged(mut self: Box<Self>, tags: impl Target) -> Box<Self> {
        self.targets.add(&tags);
        self
    }
}
