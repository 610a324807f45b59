//! A writer: its intent, its commit, its eviction and its wait for the readers.

use crate::server::{Access, Point, Row};
use crate::world::{Fault, Guard, Protocol, World, Write};

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct Writer {
    phase: Phase,
    has_intent: bool,
    has_evicted_again: bool,
    /// It has timed out, and fails at once until it has reconnected.
    pub is_cut_off: bool,
    /// Its call has returned, and Redis has yet to get its eviction.
    pub owes_retry: bool,
}

#[derive(Clone, Debug, Default, Hash, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Committed,
    Waiting(Wait),
    /// Nobody is left to wait, so the promise counts from a lease after the intent has lapsed.
    Dead,
    /// Nothing but time ends the wait.
    WaitingOut,
    Done,
}

#[derive(Clone, Debug, Hash, PartialEq)]
struct Wait {
    at: Point,
    /// The readers that the script named, less those that Redis has vouched for, as a set of bits.
    missing: u8,
    /// Its push waits for a later one, and no readers were named to it.
    is_rider: bool,
    /// In a large fleet, the tokens of the pushes that may have gone out with its own.
    riders: u32,
    has_placeholder: bool,
    is_beside_old: bool,
    has_lasted_a_lease: bool,
    server: u8,
    /// No lease of another server was running at the eviction.
    is_settled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriterStep {
    Commit,
    Evict,
    EvictAsRider,
    /// It has no answer in time, queues the eviction, and returns.
    Fail,
    TakeAcks,
    LeasePasses,
    /// It asks Redis about the missing readers, and after a lease gives up on them.
    Poll,
    Die,
    IntentLapses,
}

impl Writer {
    pub fn steps(&self) -> &'static [WriterStep] {
        use WriterStep::*;
        match self.phase {
            Phase::Idle => &[Commit],
            Phase::Committed => &[Evict, EvictAsRider, Fail, Die],
            Phase::Waiting(_) => &[TakeAcks, LeasePasses, Poll, Fail],
            Phase::Dead => &[IntentLapses],
            Phase::WaitingOut => &[LeasePasses],
            Phase::Done => &[],
        }
    }
}

impl World {
    pub fn writer_step(
        &mut self,
        protocol: &Protocol,
        index: usize,
        step: WriterStep,
    ) -> Option<()> {
        let (writer, write) = (&mut self.writers[index], protocol.writes[index]);
        match (step, &mut writer.phase) {
            (WriterStep::Commit, phase) => {
                *phase = Phase::Committed;
                writer.has_intent = protocol.has(Guard::IntentBeforeBody);
                self.is_committed |= write != Write::OtherTag;
            }
            (WriterStep::Evict, _) if write == Write::OfFormat1 => {
                self.run_old_script(protocol)?;
                self.old.has_entry = false;
                match self.old.has_placeholder {
                    true => self.wait_out(index),
                    false => self.finish(protocol, index),
                }
            }
            (WriterStep::Evict, _) => self.evict(protocol, index, false)?,
            (WriterStep::EvictAsRider, _) => {
                protocol.is_large_fleet.then_some(())?;
                self.evict(protocol, index, true)?;
            }
            (WriterStep::Fail, phase) => {
                writer.is_cut_off.then_some(())?;
                (*phase, writer.owes_retry) = (Phase::Committed, true);
                self.has_returned |= write != Write::OtherTag;
            }
            (WriterStep::TakeAcks, phase) => {
                let Phase::Waiting(wait) = phase.clone() else {
                    return None;
                };
                self.has_heard_all(protocol, &wait).then_some(())?;
                self.told |= wait.riders;
                self.finish(protocol, index);
            }
            (WriterStep::LeasePasses, Phase::Waiting(wait)) => {
                wait.has_lasted_a_lease = true;
                self.fire_timer(index);
            }
            (WriterStep::LeasePasses, _) => {
                self.fire_timer(index);
                self.finish(protocol, index);
            }
            (WriterStep::Poll, _) => self.poll(protocol, index)?,
            (WriterStep::Die, phase) => {
                *phase = Phase::Dead;
                self.suffer(protocol, Fault::Death)?;
            }
            (WriterStep::IntentLapses, _) => {
                if writer.has_intent {
                    self.mark(true);
                }
                self.wait_out(index);
            }
        }
        Some(())
    }

    fn wait_out(&mut self, index: usize) {
        self.writers[index].phase = Phase::WaitingOut;
        self.start_timer(index);
    }

    fn finish(&mut self, protocol: &Protocol, index: usize) {
        self.writers[index] = Writer {
            phase: Phase::Done,
            ..Writer::default()
        };
        self.has_returned |= protocol.writes[index] != Write::OtherTag;
    }

    fn evict(&mut self, protocol: &Protocol, index: usize, is_rider: bool) -> Option<()> {
        (!self.writers[index].is_cut_off).then_some(())?;
        let is_beside_old = self.begin_script(protocol, Point::default())? == Access::BesideOld;
        self.old.has_state &= !protocol.has(Guard::DeleteOldState);
        let at = self.mark(protocol.writes[index] == Write::Tag);
        let (server, rows) = (self.server.id, self.server.rows.iter().enumerate());
        let is_settled = self.readers.iter().all(|reader| {
            let asked_for = reader.reply.as_ref().filter(|reply| reply.lease.is_some());
            (reader.lease.is_none() || reader.server == server)
                && asked_for.is_none_or(|reply| reply.server == server)
        });
        let riders = self.server.tokens() * u32::from(protocol.is_large_fleet && !is_rider);
        if !protocol.has(Guard::TellRidersLast) {
            self.told |= riders;
        }
        let writer = &mut self.writers[index];
        (writer.has_intent, writer.owes_retry) = (false, false);
        writer.phase = Phase::Waiting(Wait {
            at,
            missing: rows
                .map(|(index, row)| u8::from(row.is_some()) << index)
                .sum(),
            is_rider,
            riders,
            has_placeholder: self.server.has_placeholder,
            is_beside_old: is_beside_old && protocol.has(Guard::WaitForOldReaders),
            has_lasted_a_lease: false,
            server,
            is_settled: is_settled || !protocol.has(Guard::SettledServer),
        });
        self.start_timer(index);
        Some(())
    }

    fn has_heard_all(&self, protocol: &Protocol, wait: &Wait) -> bool {
        if wait.is_rider {
            return self.told & 1 << wait.at.token != 0 && !wait.is_beside_old;
        }
        let acks = self.acks.iter().filter(|ack| ack.1 == wait.at.token);
        let heard: u8 = acks.map(|(reader, _)| 1 << reader).sum();
        let has_all = match protocol.has(Guard::NamedReaders) {
            true => wait.missing & !heard == 0,
            false => heard.count_ones() >= wait.missing.count_ones(),
        };
        has_all && !wait.has_placeholder && !wait.is_beside_old
    }

    fn poll(&mut self, protocol: &Protocol, index: usize) -> Option<()> {
        let Phase::Waiting(mut wait) = self.writers[index].phase.clone() else {
            return None;
        };
        self.begin_script(protocol, wait.at)?;
        let (server, writer) = (&mut self.server, &mut self.writers[index]);
        if server.head.epoch != wait.at.epoch {
            let is_cold = server.id == wait.server && wait.is_settled && writer.has_evicted_again;
            if !is_cold && protocol.has(Guard::EvictAgainInNewEpoch) {
                (writer.phase, writer.has_evicted_again) = (Phase::Committed, true);
                return Some(());
            }
        } else {
            for (reader, row) in server.rows.iter_mut().enumerate() {
                let is_silent = |row: &mut Row| match protocol.has(Guard::RemoveOnlySilent) {
                    true => row.shown < wait.at.position,
                    false => row.applied < wait.at.position,
                };
                row.take_if(|row| wait.has_lasted_a_lease && is_silent(row));
                if row.is_none_or(|row| row.applied >= wait.at.position) {
                    wait.missing &= !(1 << reader);
                }
            }
            server.has_placeholder &= !wait.has_lasted_a_lease;
            wait.has_placeholder &= server.has_placeholder;
            let have_all_applied = !server.has_placeholder
                && (server.rows.iter().flatten()).all(|row| row.applied >= wait.at.position);
            if wait.is_rider && (have_all_applied || !protocol.has(Guard::RiderAsksAboutAll)) {
                self.told |= 1 << wait.at.token;
            }
        }
        match wait.has_lasted_a_lease {
            true => self.finish(protocol, index),
            false => writer.phase = Phase::Waiting(wait),
        }
        Some(())
    }
}
