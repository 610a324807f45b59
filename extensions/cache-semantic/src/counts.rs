use crate::Source;

/// How a [`SemanticCache`](crate::SemanticCache) has answered in this process.
///
/// Each answer counts once in `exact`, `semantic` or `misses`. In shadow mode, the first two count what would
/// have been served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// The answers that the model had given to the same prompt.
    pub exact: u64,
    /// The answers that the model had given to another prompt.
    pub semantic: u64,
    /// Those of `semantic` that a judge allowed.
    pub judged: u64,
    /// The calls that went to the model.
    pub misses: u64,
    /// Those of `misses` whose answer was not stored because it was unfit, such as an empty one.
    pub vetoed: u64,
    /// Those of `misses` whose answer was not stored because it depended on a cluster outside its scope.
    pub private: u64,
}

impl Counts {
    pub(crate) fn add(&mut self, source: &Source) {
        match source {
            Source::Exact => self.exact += 1,
            Source::Semantic { judged, .. } => {
                self.semantic += 1;
                self.judged += u64::from(*judged);
            }
            Source::Miss => self.misses += 1,
        }
    }
}
