//! Loads the service over HTTP, beside a hand-written Redis recipe and a cache that costs nothing.
//!
//! ```sh
//! cargo run --release -p projects-service --example load -- sample|large [percent of writes] [rounds]
//! cargo run --release -p projects-service --example load -- soak [minutes]
//! ```

mod by_hand;
#[path = "../../tests/service/client.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod client;
mod compare;
mod generator;
mod soak;
mod workload;

use std::env;
use std::ops::RangeInclusive;

use anyhow::{Context, bail};
use cache_tests::Role;

use workload::Workload;

fn main() -> anyhow::Result<()> {
    if let Some(role) = Role::current() {
        match &*role.name {
            "recipe" => by_hand::be_the_recipe(role),
            "ceiling" => by_hand::be_the_ceiling(role),
            "soak" => client::be_an_instance(role, soak::around),
            _ => client::be_an_instance(role, |app| app),
        }
        return Ok(());
    }
    let workload = match env::args().nth(1).as_deref() {
        Some("sample") => Workload::Sample,
        Some("large") => Workload::Large,
        Some("soak") => return soak::run(argument(2, "minutes", 1..=10_000, 20)?),
        _ => bail!("expected `sample`, `large` or `soak`"),
    };
    let writes_percent = argument(2, "percent of writes", 0..=50, 5)?;
    compare::run(workload, writes_percent, argument(3, "rounds", 1..=100, 7)?)
}

fn argument(
    place: usize,
    what: &str,
    range: RangeInclusive<u64>,
    default: u64,
) -> anyhow::Result<u64> {
    let number = env::args()
        .nth(place)
        .map_or(Some(default), |text| text.parse().ok());
    let number = number.filter(|number| range.contains(number));
    number.with_context(|| format!("expected {} to {} {what}", range.start(), range.end()))
}
