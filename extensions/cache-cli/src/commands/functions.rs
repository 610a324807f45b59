//! `cachectl functions`

use std::cmp::Reverse;
use std::time::Duration;

use cache_runtime::Tag;
use cache_runtime::admin::{Calls, Function};
use serde_json::{Value, json};

use crate::connect::Redis;
use crate::output::{Format, count};
use crate::survey::{self, Window};

#[derive(clap::Args)]
#[command(after_help = "\
The function with the most misses comes first. EVER is since each process started. VALUES says
whether they are shared through Redis, and EVICTED BY what reaches all of the function's entries.")]
pub struct Args {
    #[command(flatten)]
    window: Window,
}

impl Args {
    pub async fn run(self, redis: &Redis, format: Format) -> anyhow::Result<()> {
        let mut survey = redis.admin()?.functions(self.window.begin()).await?;
        survey::ensure_answered(survey.caches)?;
        let (mut json, mut lines) = survey::describe(&survey);
        let functions = &mut survey.rows;
        functions.retain(|function| function.total.count() > 0 || !function.warnings.is_empty());
        functions.sort_by_key(|function| Reverse((function.recent.misses, function.total.misses)));
        lines.push(match functions.is_empty() {
            true => "\nNo cached function has been called.".into(),
            false => {
                "\nFUNCTION\tCALLS/S\tMISSES/S\tHIT RATE\tHIT RATE EVER\tVALUES\tEVICTED BY".into()
            }
        });
        lines.extend(
            functions
                .iter()
                .map(|function| row(function, survey.window)),
        );
        let warnings = Vec::from_iter(functions.iter().flat_map(warnings));
        lines.extend((!warnings.is_empty()).then(String::new));
        lines.extend(warnings);
        json["functions"] = functions.iter().map(as_json).collect();
        format.print(json, lines)
    }
}

fn row(function: &Function, window: Duration) -> String {
    let rate = |count: u64| format!("{:.1}", count as f64 / window.as_secs_f64());
    let percent = |calls: Calls| match calls.hit_rate() {
        Some(rate) => format!("{:.1}%", rate * 100.0),
        None => "-".into(),
    };
    let values = match function.stays_in_process {
        true => "in process",
        false => "shared",
    };
    let Function { recent, total, .. } = *function;
    let targets = Vec::from_iter(function.targets.iter().map(Tag::as_str)).join(" ");
    let rates = [
        rate(recent.count()),
        rate(recent.misses),
        percent(recent),
        percent(total),
    ];
    format!(
        "{}\t{}\t{values}\t{targets}",
        function.path,
        rates.join("\t")
    )
}

fn warnings(function: &Function) -> impl Iterator<Item = String> {
    let stale = function.total.stale_samples;
    let samples = count(stale, "sampled hit was", "sampled hits were");
    let stale = (stale > 0).then(|| format!("{samples} stale, so a write lacks its #[evicts]"));
    let texts = function.warnings.iter().cloned().chain(stale);
    texts.map(|text| format!("warning: {}: {text}", function.path))
}

fn as_json(function: &Function) -> Value {
    let calls = |calls: Calls| {
        json!({
            "memory_hits": calls.memory_hits,
            "redis_hits": calls.redis_hits,
            "shared_loads": calls.shared_loads,
            "misses": calls.misses,
            "stale_samples": calls.stale_samples,
            "hit_rate": calls.hit_rate(),
        })
    };
    json!({
        "path": function.path,
        "recent": calls(function.recent),
        "total": calls(function.total),
        "shared": !function.stays_in_process,
        "evicted_by": Value::from_iter(function.targets.iter().map(Tag::as_str)),
        "warnings": Vec::from_iter(&function.warnings),
    })
}
