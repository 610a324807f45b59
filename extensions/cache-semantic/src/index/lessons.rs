//! What checks against the real model have shown about one entry.

/// How many agreements at or below a score it takes to serve from that score.
const AGREEMENTS: usize = 3;

#[derive(Clone, Debug)]
pub(super) enum Lessons {
    /// The lowest distinct scores at which the entry's answer was right, ascending.
    Right([f32; AGREEMENTS]),
    /// The highest score at which it was wrong.
    Wrong(f32),
}

impl Lessons {
    pub const NONE: Self = Self::Right([f32::INFINITY; AGREEMENTS]);

    /// Neither order nor repetition changes the outcome, so all processes reach the same one.
    pub fn learn(&mut self, score: f32, agreed: bool) {
        match self {
            Self::Wrong(highest) if !agreed => *highest = highest.max(score),
            Self::Right(_) if !agreed => *self = Self::Wrong(score),
            Self::Right(lowest) if !lowest.contains(&score) => {
                lowest[AGREEMENTS - 1] = lowest[AGREEMENTS - 1].min(score);
                lowest.sort_by(f32::total_cmp);
            }
            _ => {}
        }
    }

    /// Whether the entry serves a prompt with this score, given the matcher's threshold.
    pub fn serves(&self, score: f32, threshold: f32) -> bool {
        match self {
            Self::Right(lowest) => score >= threshold.min(lowest[AGREEMENTS - 1]),
            Self::Wrong(highest) => score >= threshold && score > *highest,
        }
    }
}
