//! What the macros register before `main`, and what the names in it stand for.
//!
//! An attribute cannot learn an expression's type, and naming a type in a `static` would not
//! compile for generic ones. So it records names as they are written, and they are looked up here.

use std::collections::BTreeSet;

use super::{Function, Mention, Mutation};
use crate::Kind;

pub enum Declared {
    Read(&'static Function),
    Write(&'static Mutation),
    Type(TargetType),
}

inventory::collect!(Declared);

pub struct TargetType {
    pub module: &'static str,
    pub name: &'static str,
    pub kinds: &'static [Kind],
    /// Otherwise it only names clusters, as `affects!` says.
    pub is_cluster: bool,
    /// The number of a cluster's fields.
    pub ids: usize,
}

#[cfg(feature = "redis")]
impl Declared {
    /// The kind of each cluster type in the program, with its number of ids.
    pub(crate) fn kinds() -> impl Iterator<Item = (&'static str, usize)> {
        let clusters = types().filter(|target| target.is_cluster);
        clusters.flat_map(|cluster| cluster.kinds.iter().map(|kind| (kind.name, cluster.ids)))
    }

    /// Whether a cached function has a cluster whose kind its attribute does not show.
    pub(crate) fn has_unlisted_kinds() -> bool {
        reads().any(|read| !Named::of(read.clusters, read.module).unknown.is_empty())
    }
}

impl TargetType {
    pub(crate) fn path(&self) -> String {
        format!("{}::{}", self.module, self.name)
    }
}

/// Declares the cluster kinds that a hand-written [`Target`](crate::Target) may name, so that
/// [`audit`](crate::audit()) can follow it.
///
/// ```
/// use cache_runtime::{Cluster, Target, Targets, affects, audit, evicts};
///
/// #[derive(Cluster)]
/// struct Project(u64);
/// #[derive(Cluster)]
/// struct Group(u64);
///
/// struct Moved { id: u64, to: u64 }
///
/// impl Target for Moved {
///     fn add_to(&self, targets: &mut Targets) {
///         targets.add(&(Project(self.id), Group(self.to)));
///     }
/// }
/// affects!(Moved: Project, Group);
///
/// #[evicts(Moved { id, to })]
/// async fn move_project(id: u64, to: u64) {}
///
/// assert!(audit().markdown().contains("`group`, `project`"));
/// ```
#[macro_export]
macro_rules! affects {
    ($target:ident: $($cluster:ty),+ $(,)?) => {
        $crate::__private::register! {
            $crate::__private::Declared::Type($crate::__private::TargetType {
                module: ::core::module_path!(),
                name: ::core::stringify!($target),
                kinds: &[$(<$cluster as $crate::Cluster>::KIND),+],
                is_cluster: false,
                ids: 0,
            })
        }
    };
}

pub(crate) fn reads() -> impl Iterator<Item = &'static Function> {
    inventory::iter::<Declared>().filter_map(|declared| match declared {
        Declared::Read(function) => Some(*function),
        _ => None,
    })
}

pub(crate) fn writes() -> impl Iterator<Item = &'static Mutation> {
    inventory::iter::<Declared>().filter_map(|declared| match declared {
        Declared::Write(mutation) => Some(*mutation),
        _ => None,
    })
}

pub(crate) fn types() -> impl Iterator<Item = &'static TargetType> {
    inventory::iter::<Declared>().filter_map(|declared| match declared {
        Declared::Type(target) => Some(target),
        _ => None,
    })
}

/// Whether `end` is the last segments of `path`.
pub(crate) fn ends_with(path: &str, end: &str) -> bool {
    let start = path.strip_suffix(end);
    start.is_some_and(|start| start.is_empty() || start.ends_with("::"))
}

/// What one attribute's targets are known to name.
#[derive(Debug, Default)]
pub(crate) struct Named {
    pub kinds: BTreeSet<&'static str>,
    /// Functions of which single entries are named, by their handles.
    pub entries: Vec<&'static Function>,
    /// The source text of the rest.
    pub unknown: Vec<&'static str>,
}

impl Named {
    pub fn of(mentions: &[Mention], module: &str) -> Self {
        let mut named = Self::default();
        for &Mention(path, text) in mentions {
            let name = path.rsplit("::").next().unwrap_or(path);
            let types = types().filter(|target| target.name == name);
            let types = nearest(types, |target| target.module, path, module);
            let handles = reads().filter(|read| read.handle == Some(name));
            match (
                &*types,
                &*nearest(handles, |read| read.module, path, module),
            ) {
                ([first, rest @ ..], _) if rest.iter().all(|other| other.kinds == first.kinds) => {
                    named.kinds.extend(first.kinds.iter().map(|kind| kind.name));
                }
                (_, &[read]) => named.entries.push(read),
                _ => named.unknown.push(text),
            }
        }
        named
    }
}

/// Of namesakes, those that `path` is likeliest to mean where it is written.
fn nearest<T>(
    namesakes: impl Iterator<Item = T>,
    module_of: impl Fn(&T) -> &str,
    path: &str,
    written_in: &str,
) -> Vec<T> {
    let qualifier = path.rsplit("::").nth(1);
    let same_crate = |module: &str| module.split("::").next() == written_in.split("::").next();
    let rank = |namesake: &T| {
        let module = module_of(namesake);
        let is_meant = match qualifier {
            None | Some("self") => module == written_in,
            Some("super") => written_in
                .rsplit_once("::")
                .is_some_and(|(up, _)| up == module),
            Some("crate") => written_in.split("::").next() == Some(module),
            Some(qualifier) => ends_with(module, qualifier),
        };
        (is_meant, is_meant && same_crate(module))
    };
    let mut namesakes: Vec<T> = namesakes.collect();
    let best = namesakes.iter().map(rank).max();
    namesakes.retain(|namesake| Some(rank(namesake)) == best);
    namesakes
}

/// The kinds of which each takes in every entry of the function.
pub(crate) fn unconditional_kinds(function: &Function) -> impl Iterator<Item = &'static str> {
    function.unconditional.iter().filter_map(|mention| {
        let name = mention.0.rsplit("::").next()?;
        // A hand-written target may name none of its kinds.
        let is_cluster = types().all(|target| target.name != name || target.is_cluster);
        let mut kinds = Named::of(std::slice::from_ref(mention), function.module).kinds;
        kinds.pop_first().filter(|_| is_cluster && kinds.is_empty())
    })
}

/// The kinds of a function's clusters, as its metrics show them.
pub(crate) fn kinds_label(function: &Function) -> String {
    let named = Named::of(function.clusters, function.module);
    match (named.kinds.is_empty(), named.unknown.is_empty()) {
        (true, true) => "none".into(),
        (true, false) => "unknown".into(),
        (false, _) => Vec::from_iter(named.kinds).join(","),
    }
}
