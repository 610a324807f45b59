//! `cachectl why`

use anyhow::Result;
use cache_runtime::admin::{Admin, Entry, Eviction, History};
use cache_runtime::{Error, Tag};
use serde_json::{Value, json};

use super::ls;
use crate::connect::Redis;
use crate::output::{Format, Problem, count, span};
use crate::{queues, target, workers};

const ENTRIES_SHOWN: usize = 10;

#[derive(clap::Args)]
#[command(after_help = target::HELP)]
pub struct Args {
    /// The cluster whose value seems old, such as project:42
    target: String,
}

impl Args {
    pub async fn run(self, redis: &Redis, format: Format) -> Result<()> {
        let (tag, admin) = (target::parse(&self.target)?, redis.admin()?);
        // Missing a worker takes seconds, so that comes before the ages, which must agree.
        let workers = admin.workers().await?;
        let (history, entries) = (admin.history(&tag).await?, entries(&admin, &tag).await?);
        let queues = admin.queues(&workers).await?;
        let mut problems = Vec::from_iter(target::misfit(&admin.kinds().await?, &tag));
        problems.extend(workers::problems(&workers));
        problems.extend(queues::problems(&queues));

        let as_a_whole = match tag.as_str().ends_with('*') {
            true => " as a whole",
            false => "",
        };
        let mut lines = vec![
            format!("Target\t{tag}"),
            format!("Last evicted{as_a_whole}\t{}", last_evicted(&tag, &history)),
            format!("Writes under way\t{}", history.intents),
            format!("Holds\t{}", history.holds),
        ];
        match entries.as_deref() {
            Some([]) => lines.push("Entries\tnone in Redis, though a process may have some".into()),
            Some(entries) => lines.extend([String::new()].into_iter().chain(ls::table(entries))),
            None => {}
        }
        lines.extend(workers::table(&workers));
        lines.extend(Problem::list(&problems));
        if problems.is_empty() {
            lines.push(format!("\n{}", conclusion(&tag, &history)));
        }
        let json = json!({
            "target": tag.as_str(),
            "last_eviction": history.last_eviction.as_ref().map(as_json),
            "trimmed": history.is_trimmed,
            "intents": history.intents,
            "holds": history.holds,
            "entries": entries.as_deref().map(ls::as_json),
            "workers": workers::as_json(&workers),
            "problems": Problem::as_json(&problems),
        });
        format.print(json, lines)
    }
}

/// `None` if listing them would take a scan, or a right that this user lacks.
async fn entries(admin: &Admin, tag: &Tag) -> Result<Option<Vec<Entry>>, Error> {
    if tag.as_str().ends_with('*') || tag.kind_name() == "@" {
        return Ok(None);
    }
    match admin.entries(tag, ENTRIES_SHOWN).await {
        Err(Error::Refused(_)) => Ok(None),
        entries => entries.map(Some),
    }
}

fn as_json(eviction: &Eviction) -> Value {
    json!({
        "target": eviction.target.as_str(),
        "min_age_seconds": eviction.min_age.map(|age| age.as_secs_f64()),
        "max_age_seconds": eviction.max_age.map(|age| age.as_secs_f64()),
    })
}

fn last_evicted(tag: &Tag, history: &History) -> String {
    if history.is_trimmed {
        return "not lately: Redis has forgotten the older evictions, past max_marks".into();
    }
    let Some(eviction) = &history.last_eviction else {
        return "not since Redis last restarted, failed over or lost its data".into();
    };
    let when = match (eviction.min_age, eviction.max_age) {
        (None, _) => "at a time that no running process knows".into(),
        (Some(min), None) => format!("over {} ago, before any running process began", span(min)),
        (Some(min), Some(max)) if max.saturating_sub(min).as_secs() == 0 => {
            format!("{} ago", span(min))
        }
        (Some(min), Some(max)) => format!("between {} and {} ago", span(min), span(max)),
    };
    match eviction.target.as_str() {
        "*" if *tag != eviction.target => format!("{when}, with everything"),
        kind if kind.ends_with('*') && *tag != eviction.target => format!("{when}, with {kind}"),
        _ => when,
    }
}

fn conclusion(tag: &Tag, history: &History) -> String {
    if history.holds > 0 {
        return "It is held for a write, so calls do not use the cache for it.".into();
    } else if history.intents > 0 {
        let writes = count(
            history.intents,
            "write that names it has",
            "writes that name it have",
        );
        return format!("{writes} yet to return. Until then, calls may see the old value.");
    }
    let repair = match tag.as_str() {
        "*" => "--all".into(),
        kind if kind.ends_with('*') => format!("'{kind}'"),
        cluster => cluster.into(),
    };
    let changed = match history.last_eviction {
        Some(_) => "If the data has changed since then",
        None => "If the data has changed",
    };
    format!(
        "No eviction is waiting in Redis or behind a worker. {changed}, the write did not evict it:\n\
         it lacks #[evicts], bypassed the services, or could not reach Redis.\n\
         To repair the entries now: cachectl evict {repair}"
    )
}
