//! `cachectl filter`

use serde_json::json;

use crate::connect::Redis;
use crate::exit::unknown;
use crate::output::{Format, note, quoted};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Scan every server for the filters that have been built
    List,
    /// Delete a filter, so that every id passes until a service rebuilds it
    Reset {
        /// The filter's name
        name: String,
    },
}

impl Command {
    pub async fn run(self, redis: &Redis, format: Format) -> anyhow::Result<()> {
        let admin = redis.admin()?;
        let Self::Reset { name } = self else {
            let names = admin.filters().await?;
            if names.is_empty() {
                note("No Bloom filter is built.");
            }
            return format.print(json!({"filters": names}), names.iter().map(|n| quoted(n)));
        };
        if !admin.reset_filter(&name).await? {
            let names = admin.filters().await?;
            let names = Vec::from_iter(names.iter().map(String::as_str));
            return Err(unknown("built filter", &name, &names));
        }
        let text = format!(
            "Reset {}. Every id passes until it is rebuilt.",
            quoted(&name)
        );
        format.print(json!({"reset": name}), [text])
    }
}
