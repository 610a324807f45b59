//! Where a call's entry lives in Redis, and what keeps it apart from those of other builds.

use std::any::TypeId;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::build::executable_id;
use crate::backend::Address;
use crate::declared::Declared;
use crate::declared::{Function, Site};
use crate::read_mostly::ReadMostly;
use crate::redis::{Keys, has_set};
use crate::{Tag, Targets};

/// With the name, since read-through families of the same types share a `TypeId`.
type Instance = (TypeId, &'static str);
/// The digest of all that separates a function's builds, its name in keys, and its number.
type Identity = ([u8; 32], Tag, usize);

/// The identities of the functions that have been called so far.
pub(super) struct Functions {
    /// Set if entries are to outlive the executable.
    fixed_build_id: Option<String>,
    known: ReadMostly<HashMap<Instance, Identity>>,
}

impl Functions {
    pub fn new(fixed_build_id: Option<String>) -> Self {
        // If the executable has to be hashed, start-up pays for it and no call does.
        executable_id();
        Self {
            fixed_build_id,
            known: ReadMostly::default(),
        }
    }

    /// The digest of all that separates this instance of a function from others, in any build.
    fn identify(&self, site: Site, shape: u64) -> [u8; 32] {
        let function = site.function;
        let build = match &self.fixed_build_id {
            Some(id) if site.has_own_path() && !has_twin(function) => format!("fixed {id:?}"),
            // Within one executable a `TypeId` tells apart even what has no name of its own.
            _ => format!(
                "{:?}",
                (executable_id(), site.instance, &self.fixed_build_id)
            ),
        };
        let code = (function.name, function.fingerprint, function.version);
        blake3::hash(format!("{:?}", ((site.path)(), code, shape, build)).as_bytes()).into()
    }
}

/// Whether the module has another function of the same name and text. In sibling blocks the two would
/// have one path, though the names in their text may mean different things.
fn has_twin(function: &Function) -> bool {
    let text = |function: &Function| (function.module, function.name, function.fingerprint);
    inventory::iter::<Declared>().any(|declared| {
        matches!(declared, Declared::Read(other)
            if !std::ptr::eq(*other, function) && text(other) == text(function))
    })
}

impl Functions {
    /// `shape` hashes the codec and the shape of the value.
    pub fn address(
        &self,
        keys: &Keys,
        site: Site,
        shape: &dyn Fn() -> u64,
        key: &[u8],
        targets: &Targets,
    ) -> Address {
        // A build that has renamed a kind would not evict the entries that have the old name.
        let add_kind = |seed, tag: &Tag| xxh3_64_with_seed(tag.kind_name().as_bytes(), seed);
        let kinds = targets.iter().fold(0, add_kind).to_le_bytes();
        let locate = |(identity, name, function): &Identity| {
            let identity = &std::array::from_fn(|i| identity[i] ^ kinds[i % kinds.len()]);
            let hash = xxh3_64_with_seed(
                key,
                u64::from_le_bytes(std::array::from_fn(|i| identity[i])),
            );
            let cluster = targets.iter().find(|tag| has_set(tag.as_str()));
            let digest = blake3::keyed_hash(identity, key).into();
            Address {
                key: keys.entry(cluster, name.as_str(), hash),
                hash,
                digest,
                function: *function,
            }
        };
        let instance = (site.instance, site.function.name);
        if let Some(function) = self.known.read().get(&instance) {
            return locate(function);
        }
        let identity = self.identify(site, shape());
        let name = Tag::cluster(site.function.name, None::<u8>);
        let mut known = self.known.write();
        let number = known.len();
        locate(known.entry(instance).or_insert((identity, name, number)))
    }
}
