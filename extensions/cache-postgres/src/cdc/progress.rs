//! What followers have done so far, which they keep in the publication's comment.
//!
//! ```text
//! rules 0f1e2d3c4b5a6978 ...
//! tables 8796a5b4c3d2e1f0 ...
//! ```
//!
//! Each line is written only after the work that it stands for, so a crash repeats that work.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Progress {
    /// The ids of the rules that a follower has started with. `None` stands for every rule.
    pub rules: Option<BTreeSet<u64>>,
    /// The fingerprints of the tables whose unstreamed changes have all been evicted for. `None`
    /// means that the slot is not known to be newer than the publication, and must be replaced.
    pub tables: Option<BTreeSet<u64>>,
}

impl Progress {
    /// No follower has started, or somebody has overwritten the comment.
    pub fn none() -> Self {
        Self {
            rules: Some(BTreeSet::new()),
            tables: None,
        }
    }

    pub fn read(comment: &str) -> Self {
        let line = |label: &str| -> Option<BTreeSet<u64>> {
            let rest = comment.lines().find_map(|line| line.strip_prefix(label))?;
            rest.split_ascii_whitespace().map(hash).collect()
        };
        let words = comment.strip_suffix(" again").unwrap_or(comment);
        match words
            .split_once(' ')
            .and_then(|(a, b)| hash(a).and(hash(b)))
        {
            // Version 0.1 wrote two hashes over all the rules. Its slot is sound.
            Some(_) => Self {
                rules: None,
                tables: Some(BTreeSet::new()),
            },
            None => Self {
                rules: Some(line("rules").unwrap_or_default()),
                tables: line("tables"),
            },
        }
    }

    /// A rule that has been followed is never refused, whatever has become of its table.
    pub fn has_followed(&self, rule_id: u64) -> bool {
        self.rules.as_ref().is_none_or(|ids| ids.contains(&rule_id))
    }
}

fn hash(word: &str) -> Option<u64> {
    u64::from_str_radix(word, 16)
        .ok()
        .filter(|_| word.len() == 16)
}

impl Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, hashes) in [("rules", &self.rules), ("tables", &self.tables)] {
            if let Some(hashes) = hashes {
                f.write_str(label)?;
                hashes
                    .iter()
                    .try_for_each(|hash| write!(f, " {hash:016x}"))?;
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_progress_reads_back() {
        let mut rng = fastrand::Rng::with_seed(8);
        for round in 0..500 {
            let mut hashes = || {
                (0..rng.u8(..4))
                    .map(|_| rng.u64(..) >> rng.u8(..64))
                    .collect()
            };
            let progress = Progress {
                rules: Some(hashes()),
                tables: (round % 2 == 0).then(hashes),
            };
            assert_eq!(Progress::read(&progress.to_string()), progress);
        }
    }

    #[test]
    fn a_comment_that_no_follower_wrote_vouches_for_nothing() {
        for comment in ["", "ours", "a b", "rules of the shop\ntables of the shop"] {
            assert_eq!(Progress::read(comment), Progress::none(), "{comment}");
        }
    }
}
