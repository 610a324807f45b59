//! The batches that are on their way to Redis, and the intents that must outlast them.
//!
//! Of two batches that overlap, the first can fail and the second succeed. So an intent does not end
//! with a batch while an earlier one, which may hold its eviction, is unanswered.

use std::collections::{BTreeMap, VecDeque};

#[derive(Default)]
pub(super) struct Departures {
    /// The number of the last batch to depart.
    last: u64,
    /// By number, each with its count of tags.
    unanswered: BTreeMap<u64, usize>,
    /// Each with the number of the last batch that may hold its evictions.
    fulfilled: VecDeque<(u64, String)>,
}

impl Departures {
    /// Returns the number of a batch that has so many tags.
    pub fn depart(&mut self, tags: usize) -> u64 {
        self.last += 1;
        self.unanswered.insert(self.last, tags);
        self.last
    }

    pub fn arrive(&mut self, batch: u64) {
        self.unanswered.remove(&batch);
    }

    /// How many tags are on their way.
    pub fn tags(&self) -> usize {
        self.unanswered.values().sum()
    }

    /// Takes intents whose evictions have all departed.
    pub fn add_fulfilled(&mut self, intents: Vec<String>) {
        let numbered = intents.into_iter().map(|intent| (self.last, intent));
        self.fulfilled.extend(numbered);
    }

    /// The intents whose evictions have all arrived, or are in `batch`.
    pub fn take_delivered(&mut self, batch: Option<u64>) -> Vec<String> {
        let oldest = self.unanswered.keys().find(|&&other| Some(other) != batch);
        let is_delivered = |(last, _): &(u64, _)| oldest.is_none_or(|oldest| last < oldest);
        let count = self.fulfilled.partition_point(is_delivered);
        let delivered = self.fulfilled.drain(..count);
        delivered.map(|(_, intent)| intent).collect()
    }

    pub fn has_intents(&self) -> bool {
        !self.fulfilled.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn depart(departures: &mut Departures, fulfilled: &str) -> (u64, Vec<String>) {
        let batch = departures.depart(1);
        departures.add_fulfilled(vec![fulfilled.into()]);
        (batch, departures.take_delivered(Some(batch)))
    }

    #[test]
    fn an_intent_ends_once_no_other_batch_that_may_hold_its_eviction_is_unanswered() {
        let departures = &mut Departures::default();
        let (first, ended) = depart(departures, "a");
        assert_eq!(ended, ["a"]);
        let (second, ended) = depart(departures, "b");
        assert!(ended.is_empty());

        departures.arrive(second);
        let (third, ended) = depart(departures, "c");
        assert!(ended.is_empty());
        assert_eq!(departures.tags(), 2);

        departures.arrive(first);
        assert_eq!(departures.take_delivered(None), ["b"]);
        departures.arrive(third);
        assert_eq!(departures.take_delivered(None), ["c"]);
        assert!(!departures.has_intents());
    }
}
