//! The contenders take turns under one workload, so that a noisy machine slows them all alike.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cache_tests::{Database, Distance, Postgres, Process, Redis};

use crate::client;
use crate::generator::{Answer, Generator};
use crate::workload::Workload;

const TURN: Duration = Duration::from_secs(1);

/// Two instances, with a database and a Redis of their own.
struct Contender {
    name: String,
    generator: Arc<Generator>,
    database: Database,
    _processes: Vec<Process>,
    _redis: Option<Redis>,
    /// The requests a second in each of its turns.
    rates: Vec<f64>,
    answers: Vec<Answer>,
}

pub fn run(workload: Workload, writes_percent: u64, rounds: u64) -> anyhow::Result<()> {
    let postgres = Postgres::with(&[
        "shared_preload_libraries=pg_stat_statements",
        "shared_buffers=256MB",
    ]);
    let mut contenders = Vec::new();
    for (role, distance) in [
        ("uncached", None),
        ("ceiling", None),
        ("recipe", Some(Distance::Loopback)),
        ("cache-runtime", Some(Distance::Loopback)),
        ("recipe", Some(Distance::Network)),
        ("cache-runtime", Some(Distance::Network)),
    ] {
        contenders.push(Contender::start(
            role,
            distance,
            workload,
            postgres.database(),
        )?);
    }

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    for contender in &contenders {
        if contender.name != "uncached" {
            runtime.block_on(contender.generator.warm_up());
        }
        runtime.block_on(contender.generator.run(TURN, writes_percent));
    }
    contenders[0]
        .database
        .sql("SELECT pg_stat_statements_reset()");
    for _ in 0..rounds {
        for contender in &mut contenders {
            let began = Instant::now();
            let answers = runtime.block_on(contender.generator.run(TURN, writes_percent));
            contender
                .rates
                .push(answers.len() as f64 / began.elapsed().as_secs_f64());
            contender.answers.extend(answers);
        }
    }

    println!(
        "| | Requests/s | p50, ms | p99, ms | p99 of reads | Statements per 100 requests | Stale |"
    );
    println!("|---|---|---|---|---|---|---|");
    contenders.into_iter().try_for_each(Contender::print)
}

impl Contender {
    fn start(
        role: &str,
        distance: Option<Distance>,
        workload: Workload,
        database: Database,
    ) -> anyhow::Result<Self> {
        client::set_up(&database.url());
        database.sql("CREATE EXTENSION pg_stat_statements");
        if workload == Workload::Large {
            database.sql(include_str!("large.sql"));
        }
        let redis = distance.map(|_| Redis::start());
        let url = distance
            .zip(redis.as_ref())
            .map(|(distance, redis)| distance.url(redis));
        let url = url.transpose()?;

        let start = || client::start(role, &database.url(), url.as_deref());
        let (process, first) = start();
        let mut processes = vec![process];
        let second = if role == "ceiling" {
            processes[0].receive()
        } else {
            let (process, second) = start();
            processes.push(process);
            second.address
        };
        Ok(Self {
            name: distance.map_or(role.into(), |distance| distance.label(role)),
            generator: Generator::new(workload, vec![first.address, second]),
            database,
            _processes: processes,
            _redis: redis,
            rates: Vec::new(),
            answers: Vec::new(),
        })
    }

    fn print(mut self) -> anyhow::Result<()> {
        self.rates.sort_by(f64::total_cmp);
        let rate = self.rates[self.rates.len() / 2];

        self.answers.sort_by_key(|answer| answer.took);
        let all = Vec::from_iter(&self.answers);
        let reads = Vec::from_iter(self.answers.iter().filter(|answer| !answer.is_write));
        let [p50, p99, reads_p99] =
            [(&all, 50), (&all, 99), (&reads, 99)].map(|(answers, percent)| {
                answers[answers.len() * percent / 100].took.as_secs_f64() * 1e3
            });
        let stale = reads.iter().filter(|answer| answer.is_stale).count();

        let statements = self.database.sql(
            "SELECT coalesce(sum(calls), 0) FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid
             WHERE datname = current_database()",
        );
        let statements = statements.parse::<f64>()? / all.len() as f64 * 100.0;
        println!(
            "| {} | {rate:.0} | {p50:.2} | {p99:.1} | {reads_p99:.1} | {statements:.0} | {stale} |",
            self.name
        );
        Ok(())
    }
}
