//! A reader: its renewals, the pushes that it applies, and what it adopts from an earlier epoch.

use crate::server::{Access, Point, Row, Server};
use crate::world::{Fault, Guard, Lease, NEW_LEASE, Protocol, World};

#[derive(Clone, Debug, Default, Hash, PartialEq)]
pub struct Reader {
    /// The replication id in the last reply.
    pub server: u8,
    pub cursor: Point,
    /// The tokens of the positions that it has applied, as a set of bits.
    tokens: u32,
    mark: u8,
    floor: u8,
    is_held: bool,
    pub lease: Lease,
    /// Where the load of the old value began.
    pub entry: Option<Point>,
    pub has_adopted: bool,
    /// The reply that is on its way.
    pub reply: Option<Reply>,
}

#[derive(Clone, Debug, Hash, PartialEq)]
pub struct Reply {
    pub server: u8,
    head: Point,
    tokens: u32,
    /// The tag's mark, if it is after the cursor that was sent and was not left out.
    mark: u8,
    /// Marks up to this position may have been left out.
    from: u8,
    /// It has no marks at all, and the reader waits for their pushes.
    relies_on_pushes: bool,
    is_held: bool,
    access: Access,
    pub lease: Lease,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReaderStep {
    Load,
    Renew,
    RenewWithGap,
    RenewRelyingOnPushes,
    TakeReply,
    LoseReply,
    TakePush(usize),
    Leave,
}

impl Reader {
    pub fn warm(server: &Server) -> Self {
        Self {
            server: server.id,
            cursor: server.head,
            tokens: server.tokens(),
            is_held: server.is_held,
            lease: NEW_LEASE,
            entry: Some(server.head),
            ..Self::default()
        }
    }

    pub fn steps(&self, protocol: &Protocol, world: &World) -> Vec<ReaderStep> {
        use ReaderStep::*;
        let mut steps: Vec<_> = (0..world.pushes.len()).map(TakePush).collect();
        match self.reply {
            Some(_) => steps.extend([TakeReply, LoseReply]),
            None if world.renewals < protocol.renewals => {
                steps.extend([Renew, RenewWithGap, RenewRelyingOnPushes, Leave])
            }
            None => steps.push(Leave),
        }
        steps.extend((!world.is_committed && self.entry.is_none()).then_some(Load));
        steps
    }

    pub fn has_valid_entry(&self) -> bool {
        let is_valid = |entry: Point| entry.position >= self.mark.max(self.floor);
        !self.is_held && self.entry.is_some_and(is_valid)
    }

    fn has_applied(&self, protocol: &Protocol, point: Point) -> bool {
        match protocol.has(Guard::Tokens) {
            true => self.tokens & 1 << point.token != 0,
            false => point.epoch == self.cursor.epoch && point.position <= self.cursor.position,
        }
    }

    fn take_reply(&mut self, protocol: &Protocol, reply: Reply) {
        if reply.access == Access::BesideOld {
            self.lease = None;
        }
        if reply.head.epoch != self.cursor.epoch {
            self.begin_epoch(protocol, &reply);
        } else if !self.is_of_one_history_with(protocol, &reply) {
            return;
        }
        if reply.relies_on_pushes {
            if !self.has_applied(protocol, reply.head) && protocol.has(Guard::LeaseAfterPushes) {
                return;
            }
        } else if reply.head.position >= self.cursor.position {
            if reply.from > self.cursor.position && protocol.has(Guard::Floor) {
                self.floor = reply.from;
            }
            (self.cursor, self.is_held) = (reply.head, reply.is_held);
            self.mark = self.mark.max(reply.mark);
            self.tokens |= reply.tokens;
        } else if !protocol.has(Guard::MergeReplies) {
            (self.cursor, self.mark) = (reply.head, reply.mark);
        }
        self.server = reply.server;
        if reply.access == Access::Open {
            let on_arrival = NEW_LEASE.filter(|_| !protocol.has(Guard::LeaseFromSending));
            self.lease = on_arrival.or(reply.lease);
        }
    }

    /// Pushes may have moved the cursor since the renewal was sent, and Redis may have gone back.
    fn is_of_one_history_with(&self, protocol: &Protocol, reply: &Reply) -> bool {
        self.has_applied(protocol, reply.head)
            || reply.tokens & 1 << self.cursor.token != 0
            || !(protocol.has(Guard::Tokens) && protocol.has(Guard::Witness))
    }

    /// An adopted entry is judged from then on as if it had been loaded at the epoch's start.
    fn begin_epoch(&mut self, protocol: &Protocol, reply: &Reply) {
        self.is_held &= protocol.has(Guard::HeldTagsStayHeld);
        if !protocol.has(Guard::AdoptOnlyAboveFloor) {
            self.floor = 0;
        }
        let has_adopted = self.has_valid_entry()
            && reply.server != self.server
            && (self.lease.is_some() || !protocol.has(Guard::AdoptOnlyUnderLease));
        let cursor = Point {
            position: 0,
            ..reply.head
        };
        *self = Self {
            cursor,
            lease: self.lease,
            entry: has_adopted.then_some(cursor),
            has_adopted,
            ..Self::default()
        };
    }
}

impl World {
    pub fn reader_step(
        &mut self,
        protocol: &Protocol,
        index: usize,
        step: ReaderStep,
    ) -> Option<()> {
        let reader = &mut self.readers[index];
        match step {
            ReaderStep::Load => reader.entry = Some(reader.cursor).filter(|at| at.epoch != 0),
            ReaderStep::Renew => self.renew(protocol, index, step)?,
            ReaderStep::RenewWithGap => {
                self.suffer(protocol, Fault::Gap)?;
                self.renew(protocol, index, step)?;
            }
            ReaderStep::RenewRelyingOnPushes => {
                protocol.is_large_fleet.then_some(())?;
                self.renew(protocol, index, step)?;
            }
            ReaderStep::TakeReply => {
                let reply = reader.reply.take()?;
                reader.take_reply(protocol, reply);
            }
            ReaderStep::LoseReply => reader.reply = None,
            ReaderStep::TakePush(push) => self.take_push(protocol, index, push),
            ReaderStep::Leave => {
                let must_end = protocol.has(Guard::EndLeaseBeforeLeaving);
                reader.lease = reader.lease.filter(|_| !must_end);
                let cursor = reader.cursor;
                self.suffer(protocol, Fault::Leave)?;
                self.begin_script(protocol, cursor)?;
                self.server.rows[index] = None;
            }
        }
        Some(())
    }

    fn renew(&mut self, protocol: &Protocol, index: usize, step: ReaderStep) -> Option<()> {
        let cursor = self.readers[index].cursor;
        let access = self.begin_script(protocol, cursor)?;
        self.renewals += 1;
        let server = &mut self.server;
        let is_current = cursor.epoch == server.head.epoch;
        let (shown, applied) = (server.head.position, cursor.position * u8::from(is_current));
        match &mut server.rows[index] {
            row if access == Access::Open => *row = Some(Row { shown, applied }),
            Some(row) => row.applied = applied,
            None => {}
        }
        let from = if step == ReaderStep::RenewWithGap {
            shown
        } else {
            applied
        };
        self.readers[index].reply = Some(Reply {
            server: server.id,
            head: server.head,
            tokens: server.tokens(),
            mark: Some(server.mark()).filter(|&mark| mark > from).unwrap_or(0),
            from,
            relies_on_pushes: step == ReaderStep::RenewRelyingOnPushes && is_current,
            is_held: server.is_held,
            access,
            lease: NEW_LEASE,
        });
        Some(())
    }

    fn take_push(&mut self, protocol: &Protocol, index: usize, push: usize) {
        let (reader, push) = (&mut self.readers[index], self.pushes[push]);
        let is_later =
            push.at.epoch == reader.cursor.epoch && push.at.position > reader.cursor.position;
        let is_next = is_later
            && reader.has_applied(protocol, push.before)
            && push.before.position == reader.cursor.position;
        if is_next || (is_later && !protocol.has(Guard::NoGap)) {
            reader.cursor = push.at;
            reader.tokens |= 1 << push.at.token;
            if push.is_of_tag {
                reader.mark = push.at.position;
            }
            if !protocol.has(Guard::PushGivesNoLease) {
                reader.lease = NEW_LEASE;
            }
        }
        if reader.has_applied(protocol, push.at) || !protocol.has(Guard::AcknowledgeOnlyApplied) {
            self.acks.insert((index, push.at.token));
        }
    }
}
