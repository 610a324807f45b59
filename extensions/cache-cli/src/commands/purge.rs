//! `cachectl purge`

use std::process::ExitCode;

use cache_runtime::Tag;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::connect::Redis;
use crate::output::{count, print};
use crate::target;

const HELP: &str = "\
An entry is named by its alphabetically first cluster, its function and a hash:
project:42:detail:{hash}. A pattern for another of its clusters does not match it.

Patterns:
  'project:*'     The entries of a kind
  project:42      Those of one cluster
  '*:detail'      Those of one function
  '*'             All of them

To clear the processes' memory too, it first evicts the whole kind that the pattern
begins with, or everything if it begins with none. Only entries are deleted, with
the clusters' lists if the pattern is '*', and only in this namespace.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// A Redis glob for the names of the entries
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: String,
    /// Show what would be deleted and evicted, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        target::refuse_url(&self.pattern)?;
        let admin = redis.admin()?;
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}")?;
        let bar = ProgressBar::new(1).with_style(style);
        let bar = bar.with_finish(ProgressFinish::AndClear);
        let purge = admin.purge(&self.pattern).dry_run(self.dry_run);
        let purge = purge.on_progress(move |so_far| {
            bar.set_length(so_far.expected_steps);
            bar.set_position(so_far.steps);
            bar.set_message(count(so_far.entries, "entry", "entries"));
        });
        let purged = purge.run().await?;

        let [evict, delete] = match self.dry_run {
            true => ["Would evict", "Would delete"],
            false => ["Evicted", "Deleted"],
        };
        let evicted = match purged.evicted == Tag::everything() {
            true => "everything",
            false => purged.evicted.as_str(),
        };
        let entries = count(purged.entries, "entry", "entries");
        let (pattern, steps) = (&purged.pattern, count(purged.steps, "step", "steps"));
        let mut lines = vec![
            format!("{evict} {evicted}, in every process."),
            format!("{delete} {entries} matching {pattern} (scanned in {steps})."),
        ];
        if self.dry_run {
            lines.extend(purged.examples.iter().map(|key| format!("  {key}")));
            lines.extend((purged.entries > purged.examples.len() as u64).then(|| "  ...".into()));
        }
        print(lines)?;
        Ok(ExitCode::SUCCESS)
    }
}
