//! `cachectl ls`

use std::num::NonZeroU32;
use std::process::ExitCode;

use cache_runtime::admin::Entry;

use crate::connect::Redis;
use crate::output::{count, note, print, size, span};
use crate::target;

const CLUSTERS_SHOWN: usize = 3;

#[derive(clap::Args)]
#[command(after_help = target::HELP)]
pub struct Args {
    /// A cluster, such as project:42. For a kind or everything, every server is scanned
    target: String,
    /// The most entries to list
    #[arg(long, value_name = "COUNT", default_value = "1000")]
    limit: NonZeroU32,
}

impl Args {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        let (target, limit) = (target::parse(&self.target)?, self.limit.get() as usize);
        let admin = redis.admin()?;
        let mut entries = admin.entries(&target, limit.saturating_add(1)).await?;
        if entries.is_empty() {
            let hint = target::hint(&target).unwrap_or_default();
            note(format!("{target} has no entries in Redis.{hint}"));
            return Ok(ExitCode::SUCCESS);
        }
        let more = match entries.len() > limit {
            true => " There are more: raise --limit.",
            false => "",
        };
        entries.truncate(limit);
        entries.sort_by(|a, b| (&a.function, &a.clusters).cmp(&(&b.function, &b.clusters)));
        let heading = "FUNCTION\tSIZE\tTTL\tAGE\tCLUSTERS".to_owned();
        print([heading].into_iter().chain(entries.iter().map(row)))?;
        let bytes = size(entries.iter().map(|entry| entry.bytes).sum());
        let entries = count(entries.len() as u64, "entry", "entries");
        note(format!("{entries}, {bytes}.{more}"));
        Ok(ExitCode::SUCCESS)
    }
}

fn row(entry: &Entry) -> String {
    let shown = entry.clusters.iter().take(CLUSTERS_SHOWN);
    let mut clusters = Vec::from_iter(shown.map(|tag| tag.as_str())).join(" ");
    if entry.clusters.len() > CLUSTERS_SHOWN {
        clusters += &format!(" and {} more", entry.clusters.len() - CLUSTERS_SHOWN);
    }
    let ttl = match entry.ttl.is_zero() {
        true => "expired".into(),
        false => span(entry.ttl).to_string(),
    };
    let (function, size, age) = (&entry.function, size(entry.bytes), span(entry.age));
    format!("{function}\t{size}\t{ttl}\t{age}\t{clusters}")
}
