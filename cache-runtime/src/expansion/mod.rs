//! What generated code calls. None of it is public API.
//!
//! `#[cacheable(cluster = Project(id), ttl = "5m", wait = "1s", skip(self))]` becomes:
//!
//! ```text
//! async fn detail(&self, id: u64, query: &Query) -> Result<Detail> {
//!     static FUNCTION: Function = Function::new(module_path!(), "detail", FINGERPRINT).wait(..);
//!     let (call, policy) = {
//!         let site = Site::of(&FUNCTION, &|| ());   // the closure's type names Self and the generics
//!         let cache: Option<&Cache> = None;         // or Some(&self.cache)
//!         let clusters = &Project(id);              // &() for `cluster = none`
//!         let mut key = KeyWriter::new();
//!         Target::write_key(clusters, &mut key);
//!         CacheKey::write_key(&id, &mut key);
//!         CacheKey::write_key(&query, &mut key);
//!         let shape = /* probed */ Fallible::<Detail, Error>::new();
//!         let form = /* probed */ ValueRepr::new(Some(Copier::new()), Some(Wire::checked::<Binary>()));
//!         let mut handles = Handles::new();         // is a skipped argument a transaction?
//!         handles.add_receiver(Ask::of(&self).receiver(&self));
//!         if !handles.sees_uncommitted() && let Some(hit) = lookup(shape, form, site, cache, &key) {
//!             return hit;
//!         }
//!         (Call::new(site, cache, &key, clusters, handles), Policy::new(shape, form, Ttl::Fixed(..)))
//!     };
//!     policy.run(call, async move { BODY }).await   // `run_detachable` with `refresh` or `stale`
//! }
//! ```
//!
//! A function that is not async has the same code, with `block_on` in place of `await`.
//!
//! `#[evicts(Project(id), |ok| Group(ok.group), on = ok)]` becomes:
//!
//! ```text
//! async fn rename(&self, id: u64) -> Result<Row> {
//!     static MUTATION: Mutation = Mutation::new(module_path!(), "rename").on_ok();
//!     let write = {
//!         let mut targets = Targets::new();
//!         targets.add(&Project(id));
//!         // Probed: whether the output is an `Err`, and how to make one of `Unavailable`.
//!         Write::new(&MUTATION, handles, cache, targets, Result::is_err, Some(|e| Err(e.into())))
//!     };
//!     write.run(async move { BODY }, move |output, targets| {
//!         add_from_output(output.and_then(ok), targets, |ok| Group(ok.group));
//!     }).await
//! }
//! ```
//!
//! With `refill`, the body borrows instead of moving, and after it comes
//! `if succeeded { refill(async { let _ = REFILL.await; }).await }`. Where `Target::STRICT` is set, a target
//! of `|ok|`, or of a function that cannot return `Unavailable`, is a compile error.
//!
//! `#[derive(Cluster)] struct LabelSet(u64, u32);` becomes:
//!
//! ```text
//! impl Cluster for LabelSet {
//!     const KIND: Kind = Kind::new("label_set", /* strict */ false, /* external */ false);
//! }
//! impl Target for LabelSet {
//!     const STRICT: bool = false;
//!     fn add_to(&self, targets: &mut Targets) { add_cluster(targets, Self::KIND, &[&self.0, &self.1]) }
//!     #[inline]
//!     fn write_key(&self, key: &mut KeyWriter) {
//!         // KIND_HASH is a u64 hash of the name. Ids are probed: integers and strings are written
//!         // with `CacheKey`, which is quicker, and all others with `with_display`.
//!         KIND_HASH.write_key(key); self.0.write_key(key); self.1.write_key(key);
//!     }
//! }
//! impl LabelSet { pub const fn all() -> All<Self> { All::new() } }
//! ```
//!
//! All three also `register!` a `Declared`, from which `audit` draws the impact map.

mod probe;

pub use inventory::submit as register;
pub use probe::*;

pub use crate::cluster::add_cluster;
pub use crate::declared::{Declared, TargetType};
pub use crate::declared::{Function, Mention, Mutation, Site};
pub use crate::entry::{Copier, ValueRepr};
pub use crate::evict::{Write, refill};
pub use crate::handle::{Ask, Handles};
pub use crate::key::expansion::*;
pub use crate::load::{
    Batch, Call, Fallible, FallibleOptional, Optional, OutputShape, Plain, Policy, Rows, Ttl,
    confirm_key, entry_tag, is_background_reload, lookup, pause_if_other_key, portable_entry_tag,
};
pub use crate::value::Wire;
