//! `cachectl hot`

use cache_runtime::Tag;
use serde_json::{Value, json};

use crate::connect::Redis;
use crate::output::Format;
use crate::survey::{self, Window};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    window: Window,
    /// How many clusters to show in each list
    #[arg(long, value_name = "COUNT", default_value = "10", value_parser = clap::value_parser!(u8).range(1..))]
    top: u8,
}

impl Args {
    pub async fn run(self, redis: &Redis, format: Format) -> anyhow::Result<()> {
        let (admin, window) = (redis.admin()?, self.window.begin());
        let mut hot = admin.hot(window).await?;
        survey::ensure_answered(hot.caches)?;
        hot.loads.truncate(self.top.into());
        hot.evictions.truncate(self.top.into());
        let mut lines = vec![survey::heading(window, hot.caches)];
        if !hot.is_exact {
            lines.push(
                "Counts may be low: a process saw very many clusters, or fell silent.".into(),
            );
        }
        for (what, counts) in [("loads", &hot.loads), ("evictions", &hot.evictions)] {
            lines.push(match counts.is_empty() {
                true => format!("\nNo {what}."),
                false => format!("\n{}\tPER SECOND\tCLUSTER", what.to_uppercase()),
            });
            lines.extend(counts.iter().map(|(tag, count)| {
                let rate = *count as f64 / window.as_secs_f64();
                format!("{count}\t{rate:.1}\t{tag}")
            }));
        }
        let object = |(tag, count): &(Tag, u64)| json!({"target": tag.as_str(), "count": count});
        let json = json!({
            "window_seconds": window.as_secs_f64(),
            "processes": hot.caches,
            "exact": hot.is_exact,
            "loads": Value::from_iter(hot.loads.iter().map(object)),
            "evictions": Value::from_iter(hot.evictions.iter().map(object)),
        });
        format.print(json, lines)
    }
}
