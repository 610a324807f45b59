//! Keeps loads from waiting for each other: a body that calls its own key, or two that call each other's.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

/// For each key that is being loaded, by its hash, the keys that the calls in its body wait for.
#[derive(Default)]
pub(super) struct WaitGraph(Arc<Mutex<HashMap<u64, Vec<u64>>>>);

/// One nested call's wait, which is in the graph until this is dropped.
pub(crate) struct NestedWait {
    graph: Arc<Mutex<HashMap<u64, Vec<u64>>>>,
    ancestors: Vec<u64>,
    key: u64,
}

impl WaitGraph {
    /// Records that the loads of `ancestors` wait for `key`, unless that would close a cycle.
    pub fn add(&self, ancestors: Vec<u64>, key: u64) -> Option<NestedWait> {
        let mut edges = self.0.lock();
        let (mut unvisited, mut seen) = (vec![key], HashSet::default());
        while let Some(next) = unvisited.pop() {
            if ancestors.contains(&next) {
                return None;
            }
            if seen.insert(next) {
                unvisited.extend(edges.get(&next).into_iter().flatten());
            }
        }
        for &ancestor in &ancestors {
            edges.entry(ancestor).or_default().push(key);
        }
        Some(NestedWait {
            graph: self.0.clone(),
            ancestors,
            key,
        })
    }
}

impl Drop for NestedWait {
    fn drop(&mut self) {
        let mut edges = self.graph.lock();
        for ancestor in &self.ancestors {
            let Some(keys) = edges.get_mut(ancestor) else {
                continue;
            };
            if let Some(index) = keys.iter().position(|&key| key == self.key) {
                keys.swap_remove(index);
            }
            if keys.is_empty() {
                edges.remove(ancestor);
            }
        }
    }
}
