//! Finding and resetting Bloom filters.

use percent_encoding::percent_decode_str;

use super::Admin;
use crate::Error;
use crate::bloom::filter_keys;

impl Admin {
    /// The names of the Bloom filters that have been built. It scans every primary.
    pub async fn filters(&self) -> Result<Vec<String>, Error> {
        self.require(&["SCAN"]).await?;
        let unnamed = filter_keys(self.namespace(), "", None).swap_remove(0);
        let pattern = unnamed.replace('}', "*}");
        let keys = self.redis.scan_for(pattern, None).await?;
        let name = |key: &String| {
            let (escaped, _) = key.get(unnamed.find('}')?..)?.split_once('}')?;
            Some(percent_decode_str(escaped).decode_utf8_lossy().into())
        };
        Ok(keys.iter().filter_map(name).collect())
    }

    /// Deletes a Bloom filter, which then lets every id pass until it is rebuilt. A rebuild that is
    /// under way fails. Returns `false` if there was no such filter.
    pub async fn reset_filter(&self, name: &str) -> Result<bool, Error> {
        self.redis.overview().await?;
        let keys = filter_keys(self.namespace(), name, None);
        Ok(self.redis.unlink(&keys).await? > 0)
    }
}
