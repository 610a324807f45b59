//! Finding what a mistyped name was meant to be.

use std::time::Duration;

use super::{Admin, printable};
use crate::Error;
use crate::redis::Keys;

/// A hint is not worth a longer scan.
const SCAN_LIMIT: Duration = Duration::from_secs(1);

/// Of the `known` names, the one that is closest to `typed`, if it is close enough to have been meant.
///
/// ```
/// use cache_runtime::admin::closest;
///
/// assert_eq!(closest("projcet", ["project", "tenant"]), Some("project"));
/// assert_eq!(closest("invoice", ["project", "tenant"]), None);
/// ```
pub fn closest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distance = |name: &str| strsim::osa_distance(&typed, &name.to_lowercase());
    let nearest = known.into_iter().min_by_key(|name| distance(name));
    nearest.filter(|name| distance(name) <= typed.len() / 3)
}

impl Admin {
    /// The namespaces that a second of scanning finds in this Redis. This admin's need not exist.
    pub async fn namespaces(&self) -> Result<Vec<String>, Error> {
        let [pattern, ..] = Keys::new("*").control;
        let keys = self.redis.scan_for(pattern, Some(SCAN_LIMIT)).await?;
        let names = keys.iter().filter_map(|key| key.split(':').next());
        Ok(names.map(printable).collect())
    }
}
