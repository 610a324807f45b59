//! `cachectl evict`

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use cache_runtime::admin::{Admin, Function};
use cache_runtime::{Tag, Targets};
use serde_json::{Value, json};

use crate::connect::Redis;
use crate::exit::{unknown, usage};
use crate::output::{Format, note};
use crate::{survey, target};

#[derive(clap::Args)]
#[command(after_help = target::HELP)]
pub struct Args {
    /// What to evict, such as project:42
    #[arg(value_name = "TARGET", required_unless_present_any = ["all", "function"])]
    targets: Vec<String>,
    /// Evict a function's entries, by evicting its narrowest kind. Other functions of that kind
    /// reload too
    #[arg(long, value_name = "NAME", conflicts_with_all = ["targets", "all"])]
    function: Option<String>,
    /// Evict everything in the namespace
    #[arg(long, conflicts_with = "targets")]
    all: bool,
    /// Evict a target even if no service has recorded its kind
    #[arg(long)]
    force: bool,
}

impl Args {
    pub async fn run(self, redis: &Redis, format: Format) -> Result<()> {
        let typed = self.targets.iter().map(|text| target::parse(text));
        let typed = typed.collect::<Result<Vec<_>>>()?;
        if typed.contains(&Tag::everything()) {
            return Err(usage("to evict everything in the namespace, pass --all"));
        }
        let admin = redis.admin()?;
        target::check(&admin, &typed, self.force).await?;
        let (of_function, others) = match &self.function {
            Some(name) => targets_of(&admin, name.trim()).await?,
            None => Default::default(),
        };
        let targets = Targets::of(&(typed, of_function, self.all.then(Tag::everything)));
        let empty = admin.evict(&targets).await?;
        let json = json!({
            "evicted": Value::from_iter(targets.iter().map(Tag::as_str)),
            "had_no_entries": Value::from_iter(empty.iter().map(Tag::as_str)),
            "other_functions": others,
        });
        let line = |tag| format!("Evicted {}", target::shown(tag));
        format.print(json, targets.iter().map(line))?;
        for tag in empty {
            note(format!(
                "note: {tag} had no entries in Redis. If you expected some, check its id."
            ));
        }
        if !others.is_empty() {
            note(format!(
                "note: that also evicted entries of {}.",
                others.join(", ")
            ));
        }
        Ok(())
    }
}

/// What reaches every entry of the function, and the other functions in use that name those kinds.
async fn targets_of(admin: &Admin, name: &str) -> Result<(Vec<Tag>, Vec<String>)> {
    target::refuse_url(name)?;
    let survey = admin.functions(Duration::ZERO).await?;
    survey::ensure_answered(survey.caches)?;
    if survey.unanswered > 0 {
        note("warning: a process did not answer, and its build may give the function other kinds");
    }
    let function = find(&survey.rows, name)?;
    let targets = &function.targets;
    if targets.contains(&Tag::everything()) {
        return Err(usage(format!(
            "nothing was evicted: {} has no kind that every call names, so only \
             `cachectl evict --all` is sure to reach its entries",
            function.path
        )));
    }
    let others = survey.rows.iter().filter(|other| {
        other.path != function.path && other.total.count() > 0 && !other.kinds.is_disjoint(targets)
    });
    let others = others.map(|other| other.path.clone()).collect();
    Ok((targets.iter().cloned().collect(), others))
}

/// `name` is a function's path, or the end of one.
fn find<'a>(functions: &'a [Function], name: &str) -> Result<&'a Function> {
    if let Some(function) = functions.iter().find(|function| function.path == name) {
        return Ok(function);
    }
    let end = format!("::{name}");
    match Vec::from_iter(functions.iter().filter(|f| f.path.ends_with(&end)))[..] {
        [function] => Ok(function),
        [] => {
            let spelled_alike = |function: &'a Function| match name.contains("::") {
                true => function.path.as_str(),
                false => function.path.rsplit("::").next().unwrap_or_default(),
            };
            let known = BTreeSet::from_iter(functions.iter().map(spelled_alike));
            Err(unknown("cached function", name, &Vec::from_iter(known)))
        }
        ref namesakes => {
            let paths = Vec::from_iter(namesakes.iter().map(|function| function.path.as_str()));
            Err(usage(format!(
                "several functions have that name, so give more of its path:\n  {}",
                paths.join("\n  ")
            )))
        }
    }
}
