//! The changes that travel to Redis together.

use super::control::{CHUNK, Control};
use crate::Error;
use crate::announcement::Announcer;
use crate::clock::Instant;
use crate::cluster::{TagSet, joined, marked_by};
use crate::declared::Writer;
use crate::validity::Pending;

/// Past this, the tags that wait for Redis widen to their kinds.
const MAX_RETRIES: usize = 10_000;

pub(super) struct Batch {
    /// Its place in the order of departures.
    pub number: u64,
    /// How many changes were submitted to it.
    pub changes: usize,
    /// Every tag in it, held and released ones too.
    pub tags: TagSet,
    /// The actions that place holds, by their holder.
    pub holds: Vec<(u64, String)>,
    pub releases: Vec<String>,
    /// Those of the tags that get the backstop, by the function that evicted them.
    pub backstops: Vec<(Writer, TagSet)>,
    /// The actions that end intents.
    pub intents: Vec<String>,
    /// Keeps this process from serving the tags until its own view has their marks.
    pub pending: Pending,
    pub opened: Instant,
    /// Redis has had it before, in an epoch that has ended.
    pub is_repeat: bool,
    pub outcome: Announcer<Result<(), Error>>,
}

impl Batch {
    pub fn new(control: &Control, opened: Instant) -> Self {
        Self {
            number: 0,
            changes: 0,
            tags: TagSet::default(),
            holds: Vec::new(),
            releases: Vec::new(),
            backstops: Vec::new(),
            intents: Vec::new(),
            pending: Pending::new(&control.view),
            opened,
            is_repeat: false,
            outcome: Announcer::default(),
        }
    }

    pub fn add(&mut self, tags: &TagSet) {
        self.tags.extend(tags);
        self.pending.add(tags);
    }

    pub fn add_backstop(&mut self, writer: Writer, tags: &TagSet) {
        let known = self
            .backstops
            .iter()
            .position(|(other, _)| *other == writer);
        let index = known.unwrap_or_else(|| {
            self.backstops.push((writer, TagSet::default()));
            self.backstops.len() - 1
        });
        let all = &mut self.backstops[index].1;
        all.extend(tags);
        all.widen(CHUNK);
    }

    /// Never drops an eviction. A hold that was not placed is placed by its next renewal, and one
    /// that was not released runs out.
    pub fn add_failed(&mut self, control: &Control, failed: &Self) {
        self.add(&failed.tags);
        for (writer, tags) in &failed.backstops {
            self.add_backstop(*writer, tags);
        }
        let room = MAX_RETRIES.saturating_sub(self.releases.len());
        self.releases
            .extend(failed.releases.iter().take(room).cloned());
        if self.tags.widen(MAX_RETRIES) {
            let mut wider = Pending::new(&control.view);
            wider.add(&self.tags);
            self.pending = wider;
        }
    }

    /// Whether it only evicts.
    pub fn is_plain(&self) -> bool {
        self.holds.is_empty() && self.releases.is_empty()
    }

    /// The arguments of `evict.lua`. The windows go first, so that no reader learns of a mark before
    /// its window. A hold that is placed and released in one batch ends up released, and intents end
    /// after their evictions.
    pub fn actions(&self) -> Vec<String> {
        let window =
            |(writer, tags): &(Writer, TagSet)| format!("b{writer} {}", joined(marked_by(tags)));
        let marks = Vec::from_iter(marked_by(&self.tags));
        let evictions = marks
            .chunks(CHUNK)
            .map(|tags| format!("e{}", tags.join(" ")));
        (self.backstops.iter().map(window))
            .chain(self.holds.iter().map(|(_, action)| action.clone()))
            .chain(self.releases.iter().cloned())
            .chain(evictions)
            .chain(self.intents.iter().cloned())
            .collect()
    }
}

/// Divides actions among scripts, so that each has at most `CHUNK` of them and as many tags to mark.
pub(super) fn scripts_of(mut actions: &[String]) -> impl Iterator<Item = &[String]> {
    std::iter::from_fn(move || {
        let mut total = 0;
        let fits = |action: &&String| {
            total += action
                .strip_prefix('e')
                .map_or(1, |tags| tags.split(' ').count());
            total <= CHUNK
        };
        let count = actions.iter().take_while(fits).count();
        actions.split_off(..count.max(1))
    })
}
