//! What happens to Redis, and what the processes of format 1 do beside the others.

use crate::server::{Point, Row};
use crate::world::{
    Fault, Guard, Lease, NEW_LEASE, OLD_PLACEHOLDER_TIMER, Protocol, STALL_TIMER, World,
};

/// Format 1's keys, and one of its readers.
#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct OldRelease {
    pub has_state: bool,
    /// An evictor of format 1 waits a whole lease while this is there.
    pub has_placeholder: bool,
    pub lease: Lease,
    pub has_entry: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultStep {
    Failover,
    Flush,
    Snapshot,
    Rollback,
    Stall,
    /// The stall has lasted a lease, which is also the time after which an eviction fails.
    StallLasts,
    Resume,
    Reconnect,
    GraceEnds,
    OldRenewal,
    OldPlaceholderIsReaped,
    /// A script finds that format 1 has been quiet. The model lets that happen at any time.
    OldIsGone,
}

impl FaultStep {
    pub fn of(protocol: &Protocol) -> impl Iterator<Item = Self> {
        use FaultStep::*;
        let steps = protocol.faults.iter().flat_map(|fault| match fault {
            Fault::Failover => &[Failover][..],
            Fault::Flush => &[Flush],
            Fault::Rollback => &[Snapshot, Rollback],
            Fault::Stall => &[Stall, StallLasts, Resume, Reconnect, GraceEnds],
            Fault::OldProcess => &[OldRenewal, OldPlaceholderIsReaped, OldIsGone],
            Fault::Gap | Fault::Leave | Fault::Death => &[],
        });
        steps.copied()
    }
}

impl World {
    pub fn fault_step(&mut self, protocol: &Protocol, step: FaultStep) -> Option<()> {
        let is_up = self.server.is_up;
        match step {
            FaultStep::Failover => {
                self.suffer(protocol, Fault::Failover)?;
                self.server.id += 1;
                self.lose_state(protocol);
            }
            FaultStep::Flush => {
                self.suffer(protocol, Fault::Flush)?;
                self.lose_state(protocol);
            }
            FaultStep::Snapshot => _ = self.snapshot.get_or_insert(self.server.clone()),
            FaultStep::Rollback => self.roll_back(protocol)?,
            FaultStep::Stall if is_up => {
                self.suffer(protocol, Fault::Stall)?;
                self.server.is_up = false;
                self.start_timer(STALL_TIMER);
            }
            FaultStep::StallLasts if !is_up => {
                self.fire_timer(STALL_TIMER);
                self.server.is_in_grace = protocol.has(Guard::Grace);
                self.writers
                    .iter_mut()
                    .for_each(|writer| writer.is_cut_off = true);
            }
            FaultStep::Resume => self.server.is_up = true,
            FaultStep::Reconnect if is_up => {
                self.writers
                    .iter_mut()
                    .find(|writer| writer.is_cut_off)?
                    .is_cut_off = false;
            }
            // The assumption behind the grace: it is longer than any reconnection and delivery.
            FaultStep::GraceEnds if is_up => {
                let mut writers = self.writers.iter();
                self.server.is_in_grace &=
                    writers.any(|writer| writer.is_cut_off || writer.owes_retry);
            }
            FaultStep::OldRenewal => {
                self.run_old_script(protocol)?;
                self.old.lease = NEW_LEASE;
                self.old.has_entry |= !self.is_committed;
            }
            FaultStep::OldPlaceholderIsReaped if self.old.has_placeholder => {
                self.fire_timer(OLD_PLACEHOLDER_TIMER);
                self.old.has_placeholder = false;
            }
            FaultStep::OldIsGone => {
                self.begin_script(protocol, Point::default())?;
                self.server.is_beside_old.then_some(())?;
                (self.old.has_state, self.server.is_beside_old) = (false, false);
                if protocol.has(Guard::NewEpochAfterOld) {
                    self.server.reset(protocol);
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// Whether the new server has format 1's state makes no difference to format 1, which begins
    /// again either way. Having been beside it is remembered in the control keys, and so is lost.
    fn lose_state(&mut self, protocol: &Protocol) {
        self.server.reset(protocol);
        self.old.has_state = false;
    }

    fn roll_back(&mut self, protocol: &Protocol) -> Option<()> {
        self.suffer(protocol, Fault::Rollback)?;
        let mut earlier = self.snapshot.clone()?;
        (earlier.head.epoch == self.server.head.epoch).then_some(())?;
        // A reader whose joining or renewal is lost can be hidden for one lease: a stated limit.
        for (then, now) in earlier.rows.iter_mut().zip(&self.server.rows) {
            let applied = then.map_or(0, |row| row.applied);
            *then = now.map(|row| Row { applied, ..row }).or(*then);
        }
        self.server = earlier;
        Some(())
    }

    /// Any script of format 1 makes its state if that is missing, with a new epoch.
    pub fn run_old_script(&mut self, protocol: &Protocol) -> Option<()> {
        self.server.is_up.then_some(())?;
        if !self.old.has_state {
            self.suffer(protocol, Fault::OldProcess)?;
            (self.old.has_state, self.old.has_placeholder) = (true, true);
            self.old.has_entry = false;
            self.start_timer(OLD_PLACEHOLDER_TIMER);
        }
        Some(())
    }
}
