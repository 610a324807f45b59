//! The whole state, the steps that can follow it, and the promise.

use stateright::{Model, Property};

use crate::faults::{FaultStep, OldRelease};
use crate::reader::{Reader, ReaderStep};
use crate::server::{Access, Push, Row, Server};
use crate::writer::{Writer, WriterStep};

pub const STALE: &str = "nothing stale can be served";
pub const WARM: &str = "an entry outlives a failover";

/// A rule of the protocol that the model can leave out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    /// An evictor matches acknowledgements to names, and does not count them.
    NamedReaders,
    LeaseFromSending,
    EndLeaseBeforeLeaving,
    /// A push is applied only if it follows the reader's cursor.
    NoGap,
    AcknowledgeOnlyApplied,
    PushGivesNoLease,
    /// A renewal's reply does not undo the pushes that overtook it.
    MergeReplies,
    /// A renewal that leaves marks out raises the reader's floor.
    Floor,
    /// Giving up removes only the readers that have not renewed since the eviction.
    RemoveOnlySilent,
    Placeholder,
    AdoptOnlyUnderLease,
    AdoptOnlyAboveFloor,
    HeldTagsStayHeld,
    EvictAgainInNewEpoch,
    /// An evictor stops evicting again only if no lease of another server can be running.
    SettledServer,
    Grace,
    /// A script resets the namespace if its caller has seen a position that the server lacks.
    Witness,
    /// Positions are compared by their tokens, since a rollback reuses the numbers.
    Tokens,
    IntentBeforeBody,
    ClosedBesideOld,
    NewEpochAfterOld,
    DeleteOldState,
    WaitForOldReaders,
    /// A reply without marks gives a lease only once their pushes have been applied.
    LeaseAfterPushes,
    /// An evictor tells its riders only when every reader has answered it.
    TellRidersLast,
    /// A rider that asks Redis is given the least cursor of all readers.
    RiderAsksAboutAll,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Another server takes over, with any part of the data or none.
    Failover,
    /// The same server loses a control key.
    Flush,
    /// A server that has no replication id goes back to an earlier state.
    Rollback,
    /// Every process loses Redis for a while.
    Stall,
    /// A renewal's reply leaves marks out.
    Gap,
    /// A reader gives its lease back, because it is idle or slow.
    Leave,
    /// A writer dies.
    Death,
    /// A process of format 1 makes its state.
    OldProcess,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Tag,
    OtherTag,
    /// A write of the tag by a process of format 1.
    OfFormat1,
}

/// A scenario.
#[derive(Clone)]
pub struct Protocol {
    /// Readers that begin with a lease and the entry.
    pub readers: usize,
    /// Readers that have yet to join.
    pub newcomers: usize,
    pub writes: Vec<Write>,
    pub faults: &'static [Fault],
    pub max_faults: u8,
    pub renewals: u8,
    /// The tag is held from the start, and its strict write has been committed.
    pub is_held: bool,
    pub must_stay_warm: bool,
    /// A push may wait for a later one, and a renewal may rely on pushes.
    pub is_large_fleet: bool,
    pub without: Option<Guard>,
}

/// The model has no clock. A timer runs for one lease, and when it fires it ends the leases that were
/// asked for before it started. A lease has a bit for each timer that it outlasts.
pub type Lease = Option<u8>;
pub const NEW_LEASE: Lease = Some(u8::MAX);
/// Each writer's timer has the writer's index. These come after them.
pub const STALL_TIMER: usize = 2;
pub const OLD_PLACEHOLDER_TIMER: usize = 3;

#[derive(Clone, Debug, Hash, PartialEq)]
pub struct World {
    pub server: Server,
    pub snapshot: Option<Server>,
    pub readers: Vec<Reader>,
    pub writers: Vec<Writer>,
    pub old: OldRelease,
    /// Everything that was ever published: pushes, and acknowledgements as a reader and a token.
    pub pushes: Vec<Push>,
    pub acks: std::collections::BTreeSet<(usize, u8)>,
    /// The tokens whose evictors have been told that every reader has them, as a set of bits.
    pub told: u32,
    pub is_committed: bool,
    pub has_returned: bool,
    pub faults: u8,
    pub renewals: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Reader(usize, ReaderStep),
    Writer(usize, WriterStep),
    Fault(FaultStep),
}

impl Protocol {
    pub fn of(readers: usize, writes: &[Write]) -> Self {
        Self {
            readers,
            newcomers: 0,
            writes: writes.into(),
            faults: &[],
            max_faults: 1,
            renewals: 2,
            is_held: false,
            must_stay_warm: false,
            is_large_fleet: false,
            without: None,
        }
    }

    pub fn has(&self, guard: Guard) -> bool {
        self.without != Some(guard)
    }

    fn can_serve_old_entry(&self, world: &World) -> bool {
        let (server, has_rollbacks) = (&world.server, self.faults.contains(&Fault::Rollback));
        // A process that never saw an eviction which Redis has lost is misled: a stated limit.
        if has_rollbacks && server.mark() == 0 {
            return false;
        }
        let is_open = server.is_up && server.access(self, &world.old) == Access::Open;
        let is_served = |reader: &Reader| match reader.lease {
            Some(_) => reader.has_valid_entry(),
            None => {
                let is_misled = !has_rollbacks || server.has_seen(self, reader.cursor);
                is_open && is_misled && reader.entry.is_some_and(|entry| server.is_valid(entry))
            }
        };
        let is_old_served = world.old.lease.is_some() && world.old.has_entry;
        world.readers.iter().any(is_served) || is_old_served
    }
}

impl World {
    fn leases(&mut self) -> impl Iterator<Item = &mut Lease> {
        let of_readers = self.readers.iter_mut().flat_map(|reader| {
            let asked_for = reader.reply.as_mut().map(|reply| &mut reply.lease);
            asked_for.into_iter().chain([&mut reader.lease])
        });
        of_readers.chain([&mut self.old.lease])
    }

    pub fn start_timer(&mut self, timer: usize) {
        for outlasts in self.leases().flatten() {
            *outlasts &= !(1 << timer);
        }
    }

    pub fn fire_timer(&mut self, timer: usize) {
        for lease in self.leases() {
            *lease = lease.filter(|outlasts| outlasts & (1 << timer) != 0);
        }
    }

    /// Counts a fault, if the scenario allows one more of its kind.
    pub fn suffer(&mut self, protocol: &Protocol, fault: Fault) -> Option<()> {
        self.faults += 1;
        (protocol.faults.contains(&fault) && self.faults <= protocol.max_faults).then_some(())
    }
}

impl Model for Protocol {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        let mut server = Server::new(self.readers + self.newcomers, self.is_held);
        server.rows[..self.readers].fill(Some(Row::default()));
        let mut readers = vec![Reader::warm(&server); self.readers];
        readers.resize(server.rows.len(), Reader::default());
        vec![World {
            server,
            snapshot: None,
            readers,
            writers: vec![Writer::default(); self.writes.len()],
            old: OldRelease::default(),
            pushes: Vec::new(),
            acks: Default::default(),
            told: 0,
            is_committed: self.is_held,
            has_returned: self.is_held,
            faults: 0,
            renewals: 0,
        }]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        for (index, reader) in world.readers.iter().enumerate() {
            let own = reader.steps(self, world).into_iter();
            steps.extend(own.map(|step| Step::Reader(index, step)));
        }
        for (index, writer) in world.writers.iter().enumerate() {
            steps.extend(writer.steps().iter().map(|&step| Step::Writer(index, step)));
        }
        steps.extend(FaultStep::of(self).map(Step::Fault));
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        let mut next = world.clone();
        match step {
            Step::Reader(index, step) => next.reader_step(self, index, step),
            Step::Writer(index, step) => next.writer_step(self, index, step),
            Step::Fault(step) => next.fault_step(self, step),
        }?;
        (next != *world).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let mut properties = vec![Property::always(STALE, |protocol: &Self, world: &World| {
            !(world.has_returned && protocol.can_serve_old_entry(world))
        })];
        if self.without.is_none() {
            let returns = |_: &Self, world: &World| world.has_returned;
            properties.push(Property::sometimes("the write returns", returns));
        }
        if self.without.is_none() && self.must_stay_warm {
            properties.push(Property::sometimes(WARM, |_, world: &World| {
                let is_warm = |reader: &Reader| reader.has_adopted && reader.has_valid_entry();
                world.readers.iter().any(is_warm)
            }));
        }
        properties
    }
}
