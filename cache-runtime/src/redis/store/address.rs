//! Where a call's entry lives in Redis, and what keeps it apart from those of other builds.

use std::any::TypeId;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::build::executable_id;
use crate::backend::Address;
use crate::declared::Declared;
use crate::declared::{Function, Site};
use crate::once_map::OnceMap;
use crate::redis::{Keys, has_set};
use crate::{Tag, Targets};

/// With the function's address, since read-through families of the same types share a `TypeId`.
type Instance = (TypeId, usize);

struct Identity {
    /// Of all that separates a function's builds.
    digest: [u8; 32],
    /// As it stands in keys.
    name: Tag,
    number: usize,
}

/// The identities of the functions that have been called so far.
pub(super) struct Functions {
    /// Set if entries are to outlive the executable.
    fixed_build_id: Option<String>,
    known: OnceMap<Instance, Identity>,
    next_number: AtomicUsize,
}

impl Functions {
    pub fn new(fixed_build_id: Option<String>) -> Self {
        // If the executable has to be hashed, start-up pays for it and no call does.
        executable_id();
        Self {
            fixed_build_id,
            known: OnceMap::new(),
            next_number: AtomicUsize::new(0),
        }
    }

    /// The digest of all that separates this instance of a function from others, in any build.
    #[cold]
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
        let instance = (site.instance, std::ptr::from_ref(site.function).addr());
        let identity = self.known.get_or_init(instance, || Identity {
            digest: self.identify(site, shape()),
            name: Tag::cluster(site.function.name, None::<u8>),
            number: self.next_number.fetch_add(1, Relaxed),
        });
        let seed = &std::array::from_fn(|i| identity.digest[i] ^ kinds[i % kinds.len()]);
        let digest = blake3::keyed_hash(seed, key).into();
        let hash = xxh3_64_with_seed(key, u64::from_le_bytes(std::array::from_fn(|i| seed[i])));
        let cluster = targets.iter().find(|tag| has_set(tag.as_str()));
        Address {
            key: keys.entry(cluster, identity.name.as_str(), hash),
            hash,
            digest,
            function: identity.number,
        }
    }
}
