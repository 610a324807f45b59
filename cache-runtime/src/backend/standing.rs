//! What a coordinator says of some tags, by which any entry that has just those tags can be judged.

use super::NoAnswer;
use crate::validity::{Position, Stamp, TagState, Verdict, judge};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Standing {
    /// The coordinator's marks may lack some evictions, so they vouch for nothing.
    Unknown,
    Known {
        head: Stamp,
        /// A hold on any of the tags, or else their latest mark or floor.
        state: TagState,
        /// An outage has just ended. That counts as part of it, so no entry is found valid.
        is_in_grace: bool,
    },
}

impl Standing {
    pub fn head(self) -> Result<Stamp, NoAnswer> {
        match self {
            Self::Known { head, .. } => Ok(head),
            Self::Unknown => Err(NoAnswer),
        }
    }

    pub fn judge(self, stamp: Stamp) -> Result<Verdict, NoAnswer> {
        let Self::Known {
            head,
            state,
            is_in_grace,
        } = self
        else {
            return Ok(Verdict::Unknown);
        };
        match judge(stamp, [state].into_iter(), Position(0), head) {
            Verdict::Valid(_) if is_in_grace => Err(NoAnswer),
            verdict => Ok(verdict),
        }
    }
}
