//! Whether a cached function is ever worse than the plain one when its source or Redis is in trouble.
//!
//! The arguments choose the cases whose names begin with them. It fails if any row of ours falls short.

mod cases;
#[path = "../compare/child.rs"]
mod child;
mod figures;
mod service;
mod source;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use cache_tests::Redis;

use self::cases::{CASES, Case, Trouble};
use self::child::Child;
use self::figures::{Call, Figures};
use self::source::Source;

fn run(case: &'static Case, contender: &str, processes: usize) -> Result<Figures> {
    let runtime = tokio::runtime::Runtime::new()?;
    let (source, address) = runtime.block_on(Source::listen(case))?;
    let mut redis = (contender == "ours").then(Redis::start);
    let url = redis.as_ref().map(Redis::url).unwrap_or_default();
    let start = |index: usize| {
        let share = [case.name.into(), index.to_string(), processes.to_string()];
        Child::start(
            contender,
            &[&share[..], &[address.clone(), url.clone()]].concat(),
        )
    };
    let mut children = (0..processes).map(start).collect::<Result<Vec<_>>>()?;
    for child in &mut children {
        ensure!(child.expect_line()? == "ready", "a child is not ready");
    }
    source.begin_trouble();
    children.iter_mut().try_for_each(Child::signal)?;
    if let (Trouble::RedisOutage, Some(redis)) = (case.trouble, &mut redis) {
        redis.stop();
        std::thread::sleep(case.lasts);
        redis.restart();
    }
    let mut calls = Vec::new();
    for child in &mut children {
        while let Some(call) = parse(&child.expect_line()?)? {
            calls.push(call);
        }
    }
    children.iter_mut().try_for_each(Child::signal)?;
    children.into_iter().try_for_each(Child::finish)?;
    Ok(Figures::of(
        case,
        &calls,
        &source.queries(),
        redis.is_some(),
    ))
}

/// `None` at the end of a child's calls.
fn parse(line: &str) -> Result<Option<Call>> {
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["ready"] => Ok(None),
        [arrival, lag, latency, is_good] => Ok(Some(Call {
            arrival: Duration::from_micros(arrival.parse()?),
            lag: Duration::from_micros(lag.parse()?),
            latency: Duration::from_micros(latency.parse()?),
            is_good: is_good.parse()?,
        })),
        _ => bail!("a child said {line:?}"),
    }
}

/// Prints a row, and returns whether it is good enough.
fn report(case: &Case, contender: &str, figures: &Figures, plain: Option<&Figures>) -> bool {
    let shortfalls = plain.map(|plain| figures.shortfalls(case, plain).join(", "));
    let verdict = match shortfalls.as_deref() {
        None => String::new(),
        Some("") => "yes".into(),
        Some(shortfalls) => format!("**no**: {shortfalls}"),
    };
    println!(
        "| {} | {contender} | {:.0} | {} | {} | {} | {:.1} | {} | {verdict} |",
        case.name,
        figures.goodput,
        figures.p50.as_millis(),
        figures.p99.as_millis(),
        figures.queries,
        figures.recovery.as_secs_f64(),
        figures.lag.as_millis(),
    );
    verdict == "yes"
}

/// Returns how many rows of ours fall short.
fn compare(case: &'static Case) -> Result<usize> {
    // Each has a source of its own, and they take little of the processor.
    let moka = std::thread::spawn(move || run(case, "moka", 1));
    let plain = run(case, "plain", 1)?;
    report(case, "plain", &plain, None);
    report(case, "moka", &moka.join().expect("no panic")?, Some(&plain));
    let mut failures = 0;
    for processes in [1, 8, 32] {
        let (name, ours) = (
            format!("ours on {processes}"),
            run(case, "ours", processes)?,
        );
        failures += usize::from(!report(case, &name, &ours, Some(&plain)));
    }
    Ok(failures)
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [flag, contender, args @ ..] = &args[..]
        && flag == "--child"
    {
        return service::serve(contender, args);
    }
    let is_chosen = |case: &&Case| args.is_empty() || args.iter().any(|a| case.name.starts_with(a));
    let cases: Vec<_> = CASES.iter().filter(is_chosen).collect();
    let names = CASES.each_ref().map(|case| case.name);
    ensure!(!cases.is_empty(), "the cases are: {}", names.join(", "));
    println!(
        "| Case | Contender | Good calls a second | p50 ms | p99 ms | Queries | Recovery s | Lag ms | Met |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let failures = cases.into_iter().map(compare).sum::<Result<usize>>()?;
    ensure!(failures == 0, "{failures} of our rows fall short");
    Ok(())
}
