//! Where a call's entry lives in Redis, and what keeps it apart from those of other builds.

use std::any::TypeId;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Remote, keys};
use crate::declared::Site;
use crate::observe::Warning;
use crate::{Tag, Targets};

/// Where one entry lives, and what identifies it there.
#[derive(Debug)]
pub(crate) struct Address {
    pub key: Arc<str>,
    pub hash: u64,
    pub digest: [u8; 32],
}

/// With the name, since read-through families of the same types share a `TypeId`.
type Instance = (TypeId, &'static str);
/// The digest of all that separates a function's builds, and its name in keys.
type Identity = ([u8; 32], Tag);

/// The identities of the functions that have been called so far.
pub(super) struct Functions {
    build_id: String,
    known: RwLock<HashMap<Instance, Option<Identity>>>,
}

impl Functions {
    pub fn new(build_id: &str) -> Self {
        Self {
            build_id: build_id.into(),
            known: RwLock::default(),
        }
    }
}

impl Remote {
    /// `shape` hashes the codec and the shape of the value. `None` if the function has no name that
    /// means the same in every process.
    pub fn address(
        &self,
        site: Site,
        shape: &dyn Fn() -> u64,
        key: &[u8],
        targets: &Targets,
    ) -> Option<Address> {
        let locate = |(identity, name): &Identity| {
            let hash = xxh3_64_with_seed(
                key,
                u64::from_le_bytes(std::array::from_fn(|i| identity[i])),
            );
            let cluster = targets.iter().find(|tag| keys::has_set(tag.as_str()));
            let digest = blake3::keyed_hash(identity, key).into();
            Address {
                key: self.control.keys.entry(cluster, name.as_str(), hash),
                hash,
                digest,
            }
        };
        let instance = (site.instance, site.function.name);
        if let Some(function) = self.functions.known.read().get(&instance) {
            return function.as_ref().map(locate);
        }
        let function = site.function;
        let build = (
            (site.path)(),
            function.name,
            function.fingerprint,
            function.version,
            shape(),
            &self.functions.build_id,
        );
        let identity = blake3::hash(format!("{build:?}").as_bytes()).into();
        let name = Tag::cluster(function.name, None::<u8>);
        let named = site.has_own_path().then_some((identity, name));
        if named.is_none() {
            function.warn(Warning::UnnamedType);
        }
        self.functions
            .known
            .write()
            .entry(instance)
            .or_insert(named)
            .as_ref()
            .map(locate)
    }
}
