//! The attributes and derives of `cache-runtime`, which exports them.
//!
//! An attribute goes through four stages: `options` and `function` read what the user wrote,
//! `check` compares the two, and `expand` writes calls into the runtime. Policy lives there.

mod check;
mod derive {
    pub(crate) mod cluster;
    pub(crate) mod key;
}
mod duration;
mod expand;
mod fingerprint;
mod function;
mod options;

use proc_macro::TokenStream;
use quote::quote;
use syn::{DeriveInput, Error, Result, parse_macro_input};

use crate::function::{Function, Item};

/// Caches a function's result until its TTL passes or one of its clusters is evicted.
///
/// ```
/// use cache_runtime::{Cluster, cacheable};
///
/// #[derive(Cluster)]
/// struct Project(u64);
///
/// struct Projects {
///     locale: String,
/// }
///
/// impl Projects {
///     #[cacheable(cluster = Project(id), ttl = "5m", skip(self), key(self.locale))]
///     async fn title(&self, id: u64) -> std::io::Result<String> {
///         Ok(format!("Project {id} in {}", self.locale))
///     }
/// }
/// ```
///
/// Every input is in the key, `self` included, unless `skip` names it. Any value that is `Clone`, `Send`
/// and `Sync` is cached. One with `Serialize`, `Deserialize` and `PartialEq` is also shared between
/// processes, if it decodes unchanged. `Err` and `None` are not cached unless an option says so.
/// Concurrent calls that miss run the body once, in all processes together. A synchronous function
/// keeps its entries in the process, where every process's evictions reach them.
///
/// | To | Write |
/// |---|---|
/// | Say what evicts it (required) | `cluster = Project(id)`, a tuple of clusters, or `cluster = none` |
/// | Bound its life (required) | `ttl = "5m"`, a `Duration`, or `\|value\| Duration` |
/// | Change the key | `skip(self)`, `key(self.locale)` |
/// | Choose what is cached | `when = page == 1`, `unless = \|value\| bool`, `none_ttl = "30s"`, `err_ttl = \|error\| Option<Duration>` |
/// | Reload ahead of the callers | `refresh = "80%"`, `stale = "30s"`, `early = false` |
/// | Outlast a failure | `stale_if_error = "10m"`, `soft_timeout = "100ms"`, `offline = "1m"` |
/// | Bound the waiting for a load | `wait = "5s"`, `max_waiters = 1000`, `overload = fail`, `outlive_caller` |
/// | Keep one entry for each id | `batch(id in ids)`, `batch(id in ids, by = \|row\| row.id)` |
/// | Evict or peek at one entry | `entry = title_entry` |
/// | Change how values are kept | `local`, `shared`, `weight = \|value\| bytes`, `capacity = 100`, `trust_serde`, `codec = json`, `replicas = 3` |
/// | Retire old entries | `version = 2` |
/// | Override what is inferred | `cache = self.cache`, `crate = path`, `in_transaction = false`, `sample = false` |
///
/// `docs/attributes.md`, in the repository, describes each option.
///
/// # Details
///
/// The key also holds the clusters, the function's path, its `Self` type and its generic arguments. A
/// cluster that owns its id, such as `User(name)` with a `String`, gets a clone of the argument. Fields
/// that an argument's struct pattern leaves unnamed are dropped after the other inputs, not among them.
///
/// A value whose `Serialize` or `Deserialize` panics is not shared, and the call still succeeds unless
/// panics abort. `==` alone checks a value in a generic function without a `Debug` bound, behind
/// `impl Trait`, and in `get_or_load`. With `local`, the options' closures get a `Json<T>` and not its `T`.
///
/// A clone of a hash map or set, of `Bytes` or of an `Arc` keeps its spare capacity. For a value with one
/// of those, memory keeps the decoded copy instead, even without Redis. Its hits then have an `Arc` of
/// their own, and its hash maps an order of their own. That needs a copy that passes the check, and a type
/// that is built from standard types alone, or is `Debug`, can be traced through `Deserialize` and has no
/// room for a field that serde does not show. Any other value, and one with `local`, `trust_serde` or
/// `weight`, is cloned with its spare capacity.
///
/// # Waiting for another caller's load
///
/// - A result that is not stored, because it is `None`, refused by `unless` or evicted meanwhile, still
///   answers the waiters that it is right for. The others share the next load, so a caller waits for
///   two loads at most. Processes then stop waiting for each other.
/// - If the load fails, every waiter runs the body, and nobody waits for that key until a load succeeds.
/// - If the loading caller is cancelled, the newest waiter takes over, since it has the most time left.
/// - If callers have lately timed out after waiting, or loads of the key have failed, a caller waits only
///   for a load that can answer it. If both have happened, it does not wait.
/// - A second load starts beside one that has run for over a second, and for over twice as long as the
///   function's slowest in the last minute.
/// - A caller runs the body itself if a body needs its own key, if two bodies need each other's, or if the
///   loading future is parked in a `buffered` stream. Two processes whose different functions need each
///   other's keys do wait, until `wait` or the rule above ends it.
///
/// # Reloads
///
/// A read reloads early if `now - load_time * ln(random) >= expiry`, which is the XFetch rule. If that
/// reload fails, the caller gets the value that is still valid.
///
/// A cache runs at most 64 reloads for `refresh` and `stale` at a time. It also runs at most 1,024 loads
/// for `outlive_caller` and `soft_timeout`, and further ones stay in their callers' tasks. After a
/// background reload has failed, or a load that `stale_if_error` answered, the next attempt waits
/// 250 ms, doubling up to 1 s.
///
/// # Batches
///
/// - A body may return an id that it was not given, as a case-insensitive column returns `Ada` for `ada`.
///   That logs one warning. The ids that it left out are then not cached, and the caller gets what the
///   body returned. If it left none out, the extra ids are dropped.
/// - A batch waits, for about one load at most, for ids that another caller is loading, and then loads
///   whatever it lacks. It holds nothing meanwhile, so batches cannot deadlock. Between processes this
///   covers the first 2,048 missing ids.
/// - `depends_on` and cached calls in the body count for every id of that run. Past 65,536 pairs of id and
///   cluster, the entries depend on those clusters' whole kinds.
/// - A command to Redis carries at most 256 ids. Statistics count ids, not calls.
#[proc_macro_attribute]
pub fn cacheable(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute("cacheable", item, |item| {
        let (options, behaviour) = (proc_macro2::TokenStream::from(options), item.behaviour());
        let fingerprint = fingerprint::fingerprint(quote!((#options) #behaviour));
        let function = Function::new(item, "cacheable")?;
        let options = syn::parse2(options)?;
        check::cacheable(&function, &options)?;
        expand::cacheable::expand(&function, &options, fingerprint)
    })
}

/// Evicts clusters when a function has run, before its caller goes on.
///
/// ```
/// use cache_runtime::{Cluster, evicts};
///
/// #[derive(Cluster)]
/// struct Project(u64);
/// #[derive(Cluster)]
/// struct Group(u64);
///
/// /// Returns the project's group.
/// #[evicts(Project(id), |group| Group(*group), on = ok)]
/// async fn rename(id: u64, name: &str) -> std::io::Result<u64> {
///     // One transaction.
///     Ok(7)
/// }
/// ```
///
/// Each argument is a `Target`, or a closure that makes one of the `Ok` value. An `Err`, a panic or a
/// dropped future may follow a commit, so they evict too, at once and again later. Cached
/// calls inside the body run uncached.
///
/// | To | Write |
/// |---|---|
/// | Say that the body is one transaction, so `Err` evicts nothing | `on = ok` |
/// | Evict again once replicas have caught up | `again_after = "2s"` |
/// | Load the new value before returning | `refill = self.title(id)` |
/// | Override what is inferred | `cache = self.cache`, `crate = path`, `in_transaction = self.tx.is_some()` |
///
/// `docs/attributes.md`, in the repository, describes each option.
#[proc_macro_attribute]
pub fn evicts(options: TokenStream, item: TokenStream) -> TokenStream {
    attribute("evicts", item, |item| {
        let function = Function::new(item, "evicts")?;
        let options = syn::parse(options)?;
        check::evicts(&function)?;
        Ok(expand::evicts::expand(&function, &options))
    })
}

/// Makes a struct the name of a group of entries. Its fields are the group's id.
///
/// ```
/// #[derive(cache_runtime::Cluster)]
/// #[cluster(name = "acl", strict)]
/// struct Permissions(u64); // acl:7
/// ```
///
/// `name` lets the kind survive renaming the type. `strict` has writers keep the cluster uncached
/// everywhere while they run. `external` tells the audit that another program evicts it.
#[proc_macro_derive(Cluster, attributes(cluster))]
pub fn derive_cluster(input: TokenStream) -> TokenStream {
    derive::cluster::expand(&parse_macro_input!(input as DeriveInput)).into()
}

/// Lets a type be an argument of a cached function, by writing each of its fields into the key.
///
/// ```
/// #[derive(cache_runtime::CacheKey)]
/// struct Query {
///     page: u32,
///     #[key(unordered)]
///     label_ids: Vec<u64>,
///     #[key(skip)]
///     trace_id: String,
/// }
/// ```
///
/// `#[key(serde)]` and `#[key(display)]` take a field whose type is not a `CacheKey`.
#[proc_macro_derive(CacheKey, attributes(key))]
pub fn derive_cache_key(input: TokenStream) -> TokenStream {
    derive::key::expand(parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// After a mistake the user's item is emitted as it was, so that its callers add no more errors.
fn attribute(
    name: &str,
    tokens: TokenStream,
    expand: impl FnOnce(Item) -> Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let expansion = match syn::parse(tokens.clone()) {
        Ok(item) => expand(item),
        Err(error) => Err(Error::new(
            error.span(),
            format!("`#[{name}]` is not on a function: expected a `fn` or an `async fn`"),
        )),
    };
    expansion.map_or_else(
        |error| {
            let item = syn::parse(tokens.clone()).map_or_else(|_| tokens.into(), Item::into_plain);
            let error = error.into_compile_error();
            quote!(#error #item).into()
        },
        Into::into,
    )
}
