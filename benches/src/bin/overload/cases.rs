//! The kinds of trouble, and the calls that arrive during and after each.

use std::time::Duration;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Every caller gives up after this long.
pub const DEADLINE: Duration = millis(1000);
/// Calls go on arriving for this long after the trouble ends.
const AFTERMATH: Duration = millis(2500);
/// A call that arrives this near the trouble's end may meet either side of it, and is not measured.
const EDGE: Duration = millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    /// Nothing is cached, and the source cannot serve every call.
    ColdStart,
    /// Queries take this long, which is past the deadline.
    Hiccup(Duration),
    Failing,
    /// Queries take this long.
    Slow(Duration),
    MissingRow,
    /// The keys' one cluster is written this many times a second.
    Writes(u32),
    RedisOutage,
}

pub struct Case {
    pub name: &'static str,
    pub trouble: Trouble,
    /// How long the trouble lasts, from the first call.
    pub lasts: Duration,
    /// Calls a second, over all processes.
    pub rate: u32,
    pub keys: u64,
    /// How long a healthy query takes.
    pub query: Duration,
}

const fn case(name: &'static str, trouble: Trouble, rate: u32, keys: u64, query: u64) -> Case {
    Case {
        name,
        trouble,
        lasts: millis(2100),
        rate,
        keys,
        query: millis(query),
    }
}

pub static CASES: [Case; 9] = [
    case("cold", Trouble::ColdStart, 200, 20, 200),
    Case {
        lasts: millis(200),
        ..case("hiccup", Trouble::Hiccup(millis(1500)), 100, 1, 100)
    },
    case("failing", Trouble::Failing, 200, 1, 100),
    case("slow", Trouble::Slow(millis(600)), 40, 20, 100),
    case("missing", Trouble::MissingRow, 200, 1, 20),
    case("hot-1", Trouble::Writes(1), 200, 1, 100),
    case("hot-50", Trouble::Writes(50), 200, 1, 100),
    case("hot-200", Trouble::Writes(200), 200, 1, 100),
    case("outage", Trouble::RedisOutage, 200, 20, 50),
];

/// Times are from the start of the run.
pub enum Arrival {
    Read { at: Duration, key: u64 },
    Write { at: Duration },
}

impl Case {
    pub fn named(name: &str) -> Option<&'static Self> {
        CASES.iter().find(|case| case.name == name)
    }

    /// The figures are those of the calls that arrive before this time.
    pub fn measured(&self) -> Duration {
        self.lasts - EDGE
    }

    /// Reads arrive at random and writes evenly, the same for every contender.
    pub fn arrivals(&self) -> Vec<Arrival> {
        let (mut rng, mut at) = (fastrand::Rng::with_seed(1), Duration::ZERO);
        let mut arrivals = Vec::new();
        while at < self.lasts + AFTERMATH {
            let key = rng.u64(..self.keys);
            arrivals.push(Arrival::Read { at, key });
            at += Duration::from_secs_f64(-(1.0 - rng.f64()).ln() / f64::from(self.rate));
        }
        if let Trouble::Writes(rate) = self.trouble {
            let times = (1..).map(|count| Duration::from_secs(count) / rate);
            let times = times.take_while(|&at| at < self.lasts);
            arrivals.extend(times.map(|at| Arrival::Write { at }));
        }
        arrivals
    }
}
