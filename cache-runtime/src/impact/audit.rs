//! The impact map, and the mistakes that it shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::declared::Function;
use crate::declared::registry::{Named, TargetType, reads, types, writes};

/// Every `#[cacheable]` and `#[evicts]` function that is linked into this program.
///
/// Targets are matched by the names written in the attributes. The audit follows constructors,
/// `Kind::all()`, tuples, arrays, `Some`, `each`, `map`, `if`, `match`, `|ok|` closures and entry handles.
/// It also follows the declared type of an argument or, in `|event| event`, of the result, and a
/// `depends_on(..)` in the cached body itself. Anything else is [unknown](Audit::unknown).
/// A function whose entries are evicted through its handle counts as evicted.
///
/// ```standalone_crate
/// use cache_runtime::{Cluster, audit, cacheable, evicts};
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// #[cacheable(cluster = Project(id), ttl = "5m")]
/// async fn detail(id: u64) -> String { String::new() }
///
/// #[evicts(Project(id))]
/// async fn rename(id: u64) {}
///
/// audit().assert_all_evicted();
/// println!("{}", audit().markdown());
/// ```
pub fn audit() -> Audit {
    let mut reads: Vec<_> = reads()
        .map(|function| Read {
            path: &function.labels().path,
            named: Named::of(function.clusters, function.module),
            function,
        })
        .collect();
    let mut writes: Vec<_> = writes()
        .map(|mutation| Write {
            path: format!("{}::{}", mutation.module, mutation.name),
            named: Named::of(mutation.targets, mutation.module),
        })
        .collect();
    let mut clusters: Vec<_> = types().filter(|target| target.is_cluster).collect();
    // The linker's order changes from build to build.
    reads.sort_by_cached_key(|read| (read.path, read.named.kinds.clone()));
    writes.sort_by_cached_key(|write| (write.path.clone(), write.named.kinds.clone()));
    clusters.sort_by_key(|cluster| (cluster.module, cluster.name));
    let external = clusters.iter().flat_map(|cluster| cluster.kinds);
    let external = external.filter(|kind| kind.external).map(|kind| kind.name);
    Audit {
        external: external.collect(),
        reads,
        writes,
        clusters,
    }
}

/// Which reads each mutation evicts. Start with [`audit`]. It displays as its Markdown.
pub struct Audit {
    pub(super) reads: Vec<Read>,
    pub(super) writes: Vec<Write>,
    pub(super) external: BTreeSet<&'static str>,
    clusters: Vec<&'static TargetType>,
}

pub(super) struct Read {
    pub path: &'static str,
    pub named: Named,
    function: &'static Function,
}

pub(super) struct Write {
    pub path: String,
    pub named: Named,
}

impl Write {
    pub fn evicts(&self, read: &Read) -> bool {
        !self.named.kinds.is_disjoint(&read.named.kinds) || self.evicts_entry_of(read)
    }

    pub fn evicts_entry_of(&self, read: &Read) -> bool {
        let mut entries = self.named.entries.iter();
        entries.any(|function| std::ptr::eq(*function, read.function))
    }
}

impl Audit {
    /// Keeps the functions and types of one crate or module, such as `"shop::billing"`.
    ///
    /// # Panics
    /// If it has none, since an audit of nothing would pass.
    #[must_use]
    #[track_caller]
    pub fn within(mut self, module: &str) -> Self {
        let prefix = format!("{module}::");
        self.reads.retain(|read| read.path.starts_with(&prefix));
        self.writes.retain(|write| write.path.starts_with(&prefix));
        (self.clusters).retain(|cluster| cluster.path().starts_with(&prefix));
        let is_empty = self.reads.is_empty() && self.writes.is_empty() && self.clusters.is_empty();
        assert!(!is_empty, "nothing is cached or evicted in `{module}`");
        self
    }

    /// Each kind that is cached and never evicted, and each name that two types claim.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for (kind, reads) in self.unevicted() {
            problems.push(format!(
                "`{kind}` is cached by {} and nothing evicts it: add `#[evicts(..)]` to what changes \
                 it, or `#[cluster(external)]` if something else does",
                quoted(reads)
            ));
        }
        let mut claims = BTreeMap::<_, Vec<_>>::new();
        for cluster in &self.clusters {
            for kind in cluster.kinds {
                claims.entry(kind.name).or_default().push(cluster.path());
            }
        }
        for (kind, types) in claims.iter().filter(|(_, types)| types.len() > 1) {
            problems.push(format!(
                "`{kind}` is the name of several types, {}: use one type, or give the others a \
                 `#[cluster(name = \"..\")]`",
                quoted(types)
            ));
        }
        problems
    }

    /// Each target whose kinds cannot be told from the source, with the function that names it.
    pub fn unknown(&self) -> Vec<String> {
        let reads = self.reads.iter().map(|read| (read.path, &read.named));
        let writes = self.writes.iter().map(|write| (&*write.path, &write.named));
        let mut unknown = Vec::new();
        for (path, named) in reads.chain(writes) {
            let texts = named.unknown.iter();
            unknown.extend(texts.map(|text| format!("{} in `{path}`", quoted([text]))));
        }
        unknown
    }

    /// Fails a test if there are any [`problems`](Self::problems).
    ///
    /// # Panics
    /// With the problems, and with the [`unknown`](Self::unknown) targets that might resolve them.
    /// Also if the program has no cached function at all, as when a test does not link its crate.
    #[track_caller]
    pub fn assert_all_evicted(&self) {
        assert!(
            reads().next().is_some(),
            "no `#[cacheable]` function is linked into this program: add `use your_crate as _;`"
        );
        let mut lines = self.problems();
        if lines.is_empty() {
            return;
        }
        let unknown = self.unknown().into_iter();
        lines.extend(unknown.map(|target| format!("unknown, so not counted: {target}")));
        panic!("the cache audit failed:\n- {}", lines.join("\n- "));
    }

    /// The reads of each kind that no mutation reaches.
    pub(super) fn unevicted(&self) -> BTreeMap<&'static str, Vec<&'static str>> {
        let evicted = self.writes.iter().flat_map(|write| &write.named.kinds);
        let covered = evicted.chain(&self.external).copied().collect();
        let mut unevicted = BTreeMap::<_, Vec<_>>::new();
        for read in &self.reads {
            if !self.writes.iter().any(|write| write.evicts_entry_of(read)) {
                for &kind in read.named.kinds.difference(&covered) {
                    unevicted.entry(kind).or_default().push(read.path);
                }
            }
        }
        unevicted
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.markdown())
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The items as Markdown code, each on one line whatever it holds, with commas between them.
pub(super) fn quoted(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |text: &str| {
        let text = text.replace(char::is_control, " ");
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let (fence, pad) = ("`".repeat(longest + 1), " ".repeat(longest.min(1)));
        format!("{fence}{pad}{text}{pad}{fence}")
    };
    let items = items.into_iter().map(|item| quote(item.as_ref()));
    Vec::from_iter(items).join(", ")
}
