//! `cachectl evict`

use std::process::ExitCode;

use anyhow::Result;
use cache_runtime::{Tag, Targets};

use crate::connect::Redis;
use crate::output::{note, print};
use crate::target;

#[derive(clap::Args)]
#[command(after_help = target::HELP)]
pub struct Args {
    /// What to evict, such as project:42
    #[arg(value_name = "TARGET", required_unless_present = "all")]
    targets: Vec<String>,
    /// Evict everything in the namespace
    #[arg(long, conflicts_with = "targets")]
    all: bool,
}

impl Args {
    pub async fn run(self, redis: &Redis) -> Result<ExitCode> {
        let typed = self.targets.iter().map(|text| target::parse(text));
        let typed = typed.collect::<Result<Vec<_>>>()?;
        let targets = Targets::of(&(typed, self.all.then(Tag::everything)));
        let empty = redis.admin()?.evict(&targets).await?;
        print(targets.iter().map(|tag| format!("Evicted {tag}")))?;
        for tag in targets.iter() {
            let hint = target::hint(tag);
            if empty.binary_search(tag).is_ok() {
                note(format!(
                    "note: {tag} had no entries in Redis.{}",
                    hint.unwrap_or(" If you expected some, check its spelling.")
                ));
            } else if let Some(hint) = hint.filter(|_| tag.as_str().ends_with('*')) {
                note(format!("note: check the spelling of {tag}.{hint}"));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
