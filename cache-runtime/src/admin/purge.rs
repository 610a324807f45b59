//! Deleting entries by a pattern.

use std::fmt;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::redis::Scanner;
use super::{Admin, tag_of};
use crate::redis::Keys;
use crate::{Error, Tag};

const MAX_PATTERN: usize = 1024;
const GLOB: [char; 4] = ['*', '?', '[', '\\'];
/// What keys escape, less what has a meaning in a key or a pattern.
#[rustfmt::skip]
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ').add(b'!').add(b'"').add(b'$').add(b'&').add(b'\'').add(b'(').add(b')').add(b'+')
    .add(b',').add(b'/').add(b';').add(b'<').add(b'=').add(b'>').add(b'@').add(b'`').add(b'|')
    .add(b'~');

/// A purge that has not begun, from [`Admin::purge`].
#[must_use = "a purge does nothing until it is run"]
pub struct Purge<'a> {
    admin: &'a Admin,
    pattern: String,
    is_dry: bool,
    may_evict_everything: bool,
    on_progress: Box<dyn FnMut(&Purged) + Send + 'a>,
}

/// What a purge has done, or in a dry run would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Purged {
    /// The pattern as Redis got it.
    pub pattern: String,
    /// What was evicted, so that no copy of a matching entry stays in any process's memory.
    pub evicted: Tag,
    /// The entries deleted. A dry run can count one twice while Redis resizes its table.
    pub entries: u64,
    /// The keys of the first ten.
    pub examples: Vec<String>,
    /// The cursor steps taken.
    pub steps: u64,
    /// An estimate of how many there are in all.
    pub expected_steps: u64,
}

impl Admin {
    /// The last resort: scans every primary, and deletes the entries that match a Redis glob.
    ///
    /// An entry's name is `project:42:detail:{hash}`: its alphabetically first cluster (or `-`),
    /// its function and a hash. The pattern may also be written for the whole key, or stop at a
    /// `:`. No pattern reaches another namespace, or anything in this one but entries and, for `*`,
    /// the clusters' lists.
    ///
    /// Processes may have matching entries that Redis does not. So it first evicts the kind that
    /// the pattern begins with. If it begins with none, only evicting everything would do, and the purge
    /// fails unless it is [allowed to](Purge::may_evict_everything).
    ///
    /// ```no_run
    /// # async fn free(cache: cache_runtime::Cache) -> Result<(), cache_runtime::Error> {
    /// let found = cache.admin()?.purge("report:*").dry_run(true).run().await?;
    /// println!("{} entries, such as {:?}", found.entries, found.examples);
    /// # Ok(()) }
    /// ```
    pub fn purge(&self, pattern: &str) -> Purge<'_> {
        Purge {
            admin: self,
            pattern: pattern.into(),
            is_dry: false,
            may_evict_everything: false,
            on_progress: Box::new(|_| {}),
        }
    }
}

impl<'a> Purge<'a> {
    /// With `true`, it only counts.
    pub fn dry_run(self, is_dry: bool) -> Self {
        Self { is_dry, ..self }
    }

    /// With `true`, the pattern need not begin with a kind, and the whole namespace is then evicted.
    pub fn may_evict_everything(self, may_evict_everything: bool) -> Self {
        Self {
            may_evict_everything,
            ..self
        }
    }

    /// What it would evict.
    ///
    /// # Errors
    /// If the pattern is empty or too long.
    pub fn target(&self) -> Result<Tag, Error> {
        Ok(cover(&name_pattern(
            &self.pattern,
            self.admin.redis.keys(),
        )?))
    }

    /// Calls `report` after each cursor step.
    pub fn on_progress(self, report: impl FnMut(&Purged) + Send + 'a) -> Self {
        let on_progress = Box::new(report);
        Self {
            on_progress,
            ..self
        }
    }

    /// Runs it. If it fails or is cancelled, whatever it has deleted is evicted too.
    pub async fn run(mut self) -> Result<Purged, Error> {
        let (redis, keys) = (&self.admin.redis, self.admin.redis.keys());
        let name = name_pattern(&self.pattern, keys)?;
        let evicted = cover(&name);
        if evicted == Tag::everything() && !self.may_evict_everything && !self.is_dry {
            return Err(Error::InvalidSetting {
                name: "pattern",
                reason: "it does not begin with a kind, as `project:*` does, so the whole namespace \
                         would be evicted; `may_evict_everything` allows that",
            });
        }
        self.admin.require(&["SCAN"]).await?;
        // A list goes only if all its entries do, and before them, so that a new entry is listed.
        // A kind's lists also hold entries that are named after another kind.
        let lists = (name == "*").then(|| keys.set(&name));
        let mut purged = Purged {
            pattern: format!("{}{name}", keys.entries),
            evicted,
            entries: 0,
            examples: Vec::new(),
            steps: 0,
            expected_steps: 0,
        };
        let lists = lists.filter(|_| !self.is_dry);
        for node in redis.nodes().await? {
            let scans = 1 + u64::from(lists.is_some());
            purged.expected_steps += scans * (node.stats.keys / Scanner::STEP + 1);
        }
        if !self.is_dry {
            self.admin.evict(&purged.evicted).await?;
        }
        if let Some(lists) = lists {
            let mut scanner = redis.scan(lists).await?;
            while let Some(found) = scanner.next().await? {
                redis.unlink(&found).await?;
                self.step(&mut purged);
            }
        }
        let mut scanner = redis.scan(purged.pattern.clone()).await?;
        while let Some(found) = scanner.next().await? {
            let examples = found.iter().take(10 - purged.examples.len());
            (purged.examples).extend(examples.map(|key| key.escape_debug().to_string()));
            purged.entries += match self.is_dry {
                true => found.len() as u64,
                false => redis.unlink(&found).await?,
            };
            self.step(&mut purged);
        }
        Ok(purged)
    }

    fn step(&mut self, purged: &mut Purged) {
        purged.steps += 1;
        purged.expected_steps = purged.expected_steps.max(purged.steps);
        (self.on_progress)(purged);
    }
}

impl fmt::Debug for Purge<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Purge")
            .field("pattern", &self.pattern)
            .field("is_dry", &self.is_dry)
            .finish_non_exhaustive()
    }
}

/// The pattern for what follows the prefix of all entries. That prefix is what confines a purge.
fn name_pattern(typed: &str, keys: &Keys) -> Result<String, Error> {
    let typed = typed.trim();
    let name = (typed.strip_prefix(&keys.entries))
        .or_else(|| typed.strip_prefix(&keys.namespace)?.strip_prefix(':'))
        .unwrap_or(typed);
    if name.is_empty() || name.len() > MAX_PATTERN {
        return Err(Error::InvalidSetting {
            name: "pattern",
            reason: "expected 1 to 1,024 bytes, such as `project:*`, or `*` for every entry",
        });
    }
    let rest = match name.chars().last() {
        Some('*' | '}') => "",
        Some(':') => "*",
        _ => ":*",
    };
    Ok(format!("{}{rest}", utf8_percent_encode(name, ESCAPED)))
}

/// A target that takes in every entry whose name can match.
fn cover(name: &str) -> Tag {
    match name.split_once(':') {
        Some((kind, _)) if kind != "-" && !kind.contains(GLOB) => tag_of(&format!("{kind}:*")),
        _ => Tag::everything(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_read_as_people_type_it_and_its_eviction_covers_it() {
        for (typed, name, evicted) in [
            ("*", "*", "*"),
            ("shop:*", "*", "*"),
            (" project:42\r\n", "project:42:*", "project:*"),
            ("shop:1:project:", "project:*", "project:*"),
            ("shopper:Å b", "shopper:%C3%85%20b:*", "shopper:*"),
            ("catalog", "catalog:*", "catalog:*"),
            ("*:detail", "*:detail:*", "*"),
            ("pro[j]ect:*", "pro[j]ect:*", "*"),
            ("-:rates", "-:rates:*", "*"),
        ] {
            let found = name_pattern(typed, &Keys::new("shop")).unwrap();
            assert_eq!((&*found, cover(&found).as_str()), (name, evicted));
        }
        assert!(name_pattern(" ", &Keys::new("shop")).is_err());
    }
}
