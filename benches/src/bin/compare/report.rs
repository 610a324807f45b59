//! One row of the results.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const HEADER: &str = "| Work | Ours | Others | Ratio |\n|---|---|---|---|";

/// Whether more or less of the unit is better.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Better {
    Less,
    More,
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub work: String,
    unit: String,
    better: Better,
    ours: f64,
    /// The ratio is to the best of these.
    peers: Vec<(String, f64)>,
    /// Shown, but not compared with.
    references: Vec<(String, f64)>,
}

impl Row {
    /// `results` begins with ours. A name in parentheses is a reference.
    pub fn print(work: impl Into<String>, unit: &str, better: Better, results: &[(&str, f64)]) {
        let others = results[1..]
            .iter()
            .map(|&(name, value)| (name.to_owned(), value));
        let (references, peers) = others.partition(|(name, _)| name.starts_with('('));
        let row = Self {
            work: work.into(),
            unit: unit.into(),
            better,
            ours: results[0].1,
            peers,
            references,
        };
        println!(
            "{}",
            serde_json::to_string(&row).expect("a row is plain data")
        );
    }

    /// How many times better than the best peer we are.
    pub fn ratio(&self) -> Option<f64> {
        let ratio = |&(_, peer): &(String, f64)| match self.better {
            Better::Less => peer / self.ours,
            Better::More => self.ours / peer,
        };
        self.peers.iter().map(ratio).min_by(f64::total_cmp)
    }
}

fn figure(value: f64) -> String {
    let decimals = [99.5, 9.95, 0.995]
        .iter()
        .filter(|&&limit| value < limit)
        .count();
    format!("{value:.decimals$}")
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others = self.peers.iter().chain(&self.references);
        let others: Vec<_> = others
            .map(|(name, value)| format!("{name} {}", figure(*value)))
            .collect();
        let ratio = self.ratio().map(|ratio| format!("{ratio:.2}x"));
        let (work, ours, unit) = (&self.work, figure(self.ours), &self.unit);
        let (others, ratio) = (others.join(", "), ratio.unwrap_or_default());
        write!(f, "| {work} | {ours} {unit} | {others} | {ratio} |")
    }
}
