//! `cachectl purge`

use cache_runtime::Tag;
use cache_runtime::admin::{Admin, closest};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::connect::Redis;
use crate::exit::usage;
use crate::output::{Format, count, quoted};
use crate::target;

const HELP: &str = "\
An entry is named by its alphabetically first cluster, its function and a hash:
project:42:detail:{hash}. A pattern for another of its clusters does not match it.

Patterns:
  'project:*'     The entries of a kind
  project:42      Those of one cluster
  '*:detail'      Those of one function, with --evict-all
  '*'             All of them, with --evict-all

To clear the processes' memory too, it first evicts the whole kind that the pattern
begins with. Only entries are deleted, with the clusters' lists if the pattern is
'*', and only in this namespace.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// A Redis glob for the names of the entries
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: String,
    /// Show what would be deleted and evicted, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Allow a pattern that begins with no kind, for which the whole namespace is evicted
    #[arg(long)]
    evict_all: bool,
    /// Purge even if no service has recorded the kind
    #[arg(long)]
    force: bool,
}

impl Args {
    pub async fn run(self, redis: &Redis, format: Format) -> anyhow::Result<()> {
        target::refuse_url(&self.pattern)?;
        let admin = redis.admin()?;
        let purge = admin.purge(&self.pattern).dry_run(self.dry_run);
        let evicted = [purge.target()?];
        target::check(&admin, &evicted, self.force).await?;
        if evicted == [Tag::everything()] && !self.evict_all {
            return Err(usage(self.refusal(&admin).await?));
        }
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {msg}")?;
        let bar = ProgressBar::new(1).with_style(style);
        let bar = bar.with_finish(ProgressFinish::AndClear);
        let purge = purge.may_evict_everything(self.evict_all);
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
        let evicted = target::shown(&purged.evicted);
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
        let json = json!({
            "dry_run": self.dry_run,
            "evicted": purged.evicted.as_str(),
            "pattern": purged.pattern,
            "entries": purged.entries,
            "examples": purged.examples,
            "steps": purged.steps,
        });
        format.print(json, lines)
    }

    async fn refusal(&self, admin: &Admin) -> anyhow::Result<String> {
        let (pattern, kinds) = (self.pattern.trim(), admin.kinds().await?);
        let start = pattern
            .split(['*', '?', '[', ':'])
            .next()
            .unwrap_or_default();
        let hint = closest(start, kinds.ids.keys().map(String::as_str));
        let hint = hint.map(|kind| format!(": did you mean '{kind}:*'?"));
        Ok(format!(
            "{} does not begin with a kind and a colon{}\nNothing was done, since this purge would \
             evict the whole namespace. To allow that, add --evict-all.",
            quoted(pattern),
            hint.unwrap_or_default()
        ))
    }
}
