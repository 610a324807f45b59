//! Runs the cache and its peers in interleaved rounds, and prints how they compare.
//!
//! `compare [--traces DIR] [--out DIR] [GROUP...]`. With `--out` it also writes the results as JSON
//! and as a chart.

mod build_time;
mod chart;
mod child;
mod evictions;
mod footprint;
mod frameworks;
mod hits;
mod interfaces;
mod key_counts;
mod recipe;
mod redis_reads;
mod report;
mod shapes;
mod timing;
mod trace_file;
mod traces;
mod values;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use cache_tests::Distance::{Loopback, Network};
use child::Child;
use report::Row;

type Group = fn(&[String]) -> Result<()>;

/// Each runs in a process of its own, with its own default cache and heap.
const GROUPS: [(&str, Group); 18] = [
    ("hits", hits::in_memory),
    ("hits-on-redis", hits::with_redis_behind),
    ("key-counts", key_counts::run),
    ("shapes", shapes::run),
    ("interfaces", interfaces::run),
    ("redis-hits", |_| redis_reads::hits(Loopback)),
    ("distant-redis-hits", |_| redis_reads::hits(Network)),
    ("fills", |_| redis_reads::fills(Loopback)),
    ("distant-fills", |_| redis_reads::fills(Network)),
    ("evictions", evictions::by_size),
    ("writers", |_| evictions::many_writers(Loopback)),
    ("distant-writers", |_| evictions::many_writers(Network)),
    ("readers", evictions::with_readers),
    ("traces", |args| traces::throughput(args, Loopback)),
    ("distant-traces", |args| traces::throughput(args, Network)),
    ("hit-rates", traces::hit_rates),
    ("footprint", footprint::run),
    ("build-time", build_time::run),
];

/// The other processes that groups start.
const ROLES: [(&str, Group); 3] = [
    ("reader", evictions::reader),
    ("replay", traces::replay),
    ("fill", footprint::fill),
];

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let (mut traces, mut out, mut chosen) = (None, None, Vec::new());
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "--child" => {
                let name = args.next().unwrap_or_default();
                let found = GROUPS
                    .iter()
                    .chain(&ROLES)
                    .find(|(known, _)| *known == name);
                return found.context("no such role")?.1(&args.collect::<Vec<_>>());
            }
            "--traces" => traces = Some(args.next().context("--traces needs a folder")?),
            "--out" => out = Some(PathBuf::from(args.next().context("--out needs a folder")?)),
            _ if GROUPS.iter().any(|(name, _)| *name == arg) => chosen.push(arg),
            _ => bail!(
                "unknown argument {arg:?}: expected --traces, --out or one of {:?}",
                GROUPS.map(|g| g.0)
            ),
        }
    }

    println!("{}", report::HEADER);
    let mut rows = Vec::new();
    for (name, _) in GROUPS
        .iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|c| c == name))
    {
        if traces.is_none() && ["traces", "distant-traces", "hit-rates"].contains(name) {
            eprintln!("not run: {name}, which needs --traces");
            continue;
        }
        let mut child = Child::start(name, traces.as_slice())?;
        while let Some(line) = child.line()? {
            let row: Row = serde_json::from_str(&line)?;
            println!("{row}");
            rows.push(row);
        }
        child
            .finish()
            .with_context(|| format!("the group {name} failed"))?;
    }
    if let Some(out) = out {
        std::fs::create_dir_all(&out)?;
        std::fs::write(
            out.join("performance.json"),
            serde_json::to_string_pretty(&rows)?,
        )?;
        std::fs::write(out.join("performance.svg"), chart::draw(&rows))?;
    }
    Ok(())
}
