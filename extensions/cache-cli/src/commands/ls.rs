//! `cachectl ls`

use std::num::NonZeroU32;

use cache_runtime::Tag;
use cache_runtime::admin::Entry;
use serde_json::{Value, json};

use crate::connect::Redis;
use crate::output::{Format, Problem, count, note, size, span};
use crate::target;

const CLUSTERS_SHOWN: usize = 3;

#[derive(clap::Args)]
#[command(after_help = target::HELP)]
pub struct Args {
    /// A cluster, such as project:42. For a kind, or '*' for everything, every server is scanned
    target: String,
    /// The most entries to list
    #[arg(long, value_name = "COUNT", default_value = "1000")]
    limit: NonZeroU32,
}

impl Args {
    pub async fn run(self, redis: &Redis, format: Format) -> anyhow::Result<()> {
        let (target, limit) = (target::parse(&self.target)?, self.limit.get() as usize);
        let admin = redis.admin()?;
        let mut entries = admin.entries(&target, limit.saturating_add(1)).await?;
        let has_more = entries.len() > limit;
        entries.truncate(limit);
        entries.sort_by(|a, b| (&a.function, &a.clusters).cmp(&(&b.function, &b.clusters)));
        let json = json!({"entries": as_json(&entries), "more": has_more});
        format.print(json, table(&entries))?;
        if entries.is_empty() {
            note(format!("{target} has no entries in Redis."));
            if let Some(Problem { found, fix }) = target::misfit(&admin.kinds().await?, &target) {
                note(format!("warning: {found}: {fix}"));
            }
            return Ok(());
        }
        let more = match has_more {
            true => " There are more: raise --limit.",
            false => "",
        };
        let bytes = size(entries.iter().map(|entry| entry.bytes).sum());
        let entries = count(entries.len() as u64, "entry", "entries");
        note(format!("{entries}, {bytes}.{more}"));
        Ok(())
    }
}

/// Empty if there are none.
pub fn table(entries: &[Entry]) -> impl Iterator<Item = String> {
    let heading = (!entries.is_empty()).then(|| "FUNCTION\tSIZE\tTTL\tAGE\tCLUSTERS".into());
    heading.into_iter().chain(entries.iter().map(row))
}

pub fn as_json(entries: &[Entry]) -> Value {
    let object = |entry: &Entry| {
        json!({
            "function": entry.function,
            "bytes": entry.bytes,
            "ttl_seconds": entry.ttl.as_secs_f64(),
            "age_seconds": entry.age.as_secs_f64(),
            "clusters": Value::from_iter(entry.clusters.iter().map(Tag::as_str)),
        })
    };
    entries.iter().map(object).collect()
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
