//! The kinds that a target's type can name, for when there is no value of it.

use super::registry::types;
use crate::{Tag, Targets};

/// Adds every kind that a target of the type with this name may name. For a hand-written target
/// without [`affects!`](crate::affects), that is the whole cache.
pub(crate) fn add_kinds_of(type_name: &str, targets: &mut Targets) {
    let is_in_path = |c: char| c.is_alphanumeric() || matches!(c, '_' | ':' | '{' | '}');
    let paths = type_name.split(|c| !is_in_path(c));
    for (module, name) in paths.filter_map(|path| path.rsplit_once("::")) {
        let is_container = match module.split("::").next() {
            Some("core" | "alloc" | "std") => true,
            Some("cache_runtime") => name == "All",
            _ => false,
        };
        let namesakes = types().filter(|target| target.name == name);
        let kinds = Vec::from_iter(namesakes.flat_map(|target| target.kinds));
        if kinds.is_empty() && !is_container {
            targets.add(&Tag::everything());
        }
        for kind in kinds {
            targets.add(&Tag::kind(kind.name));
        }
    }
}
