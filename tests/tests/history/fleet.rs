//! The processes of a run, their links and their servers.

use cache_tests::{Cluster, Gateway, Host, Process, Proxy, Redis, eventually_blocking};
use fastrand::Rng;
use tempfile::NamedTempFile;

use crate::board::{Board, Cell, Score};
use crate::faults::Fault;
use crate::member::{MEMBERS, Orders};

pub enum Servers {
    /// Each member reaches it by a link of its own.
    One(Box<Redis>, Vec<Proxy>),
    Cluster(Box<Cluster>),
}

pub struct Fleet {
    pub processes: Vec<Process>,
    pub servers: Servers,
    /// The managed service that the server imitates, and its endpoint.
    pub host: Option<Host>,
    pub gateway: Option<Gateway>,
    pub board: &'static Board,
    pub rng: Rng,
    max_marks: usize,
    bystanders: usize,
    file: NamedTempFile,
}

impl Fleet {
    pub fn start(host: Option<Host>, bystanders: usize, faults: &[Fault], seed: u64) -> Self {
        let mut gateway = None;
        let servers = if matches!(faults, [Fault::Resharding | Fault::Promotion]) {
            Servers::Cluster(Cluster::start().into())
        } else {
            let redis = host.map_or_else(Redis::start, Host::start);
            gateway = host.map(|_| Gateway::start(redis.port()));
            let port = gateway.as_ref().map_or(redis.port(), Gateway::port);
            let links = MEMBERS.iter().map(|_| Proxy::start(port)).collect();
            Servers::One(redis.into(), links)
        };
        let file = NamedTempFile::new().unwrap();
        let board = Board::open(file.path());
        let holds_last = !faults.iter().any(|fault| fault.loses_state());
        board.holds_last.set(holds_last.into());
        let mut fleet = Self {
            processes: Vec::new(),
            servers,
            host,
            gateway,
            board,
            rng: Rng::with_seed(seed),
            // Fewer marks than rows, so that floors rise and a member that was away finds a gap.
            max_marks: if faults == [Fault::Calm] { 1000 } else { 12 },
            bystanders,
            file,
        };
        fleet.processes = (0..MEMBERS.len()).map(|index| fleet.spawn(index)).collect();
        fleet
    }

    pub fn spawn(&mut self, index: usize) -> Process {
        let orders = Orders {
            index,
            board: self.file.path().into(),
            url: match &self.servers {
                Servers::One(_, links) => links[index].url(),
                Servers::Cluster(cluster) => cluster.url(),
            },
            max_marks: self.max_marks,
            bystanders: self.bystanders / MEMBERS.len(),
            seed: self.rng.u64(..),
        };
        Process::spawn(&serde_json::to_string(&orders).unwrap())
    }

    pub fn server(&mut self) -> (&mut Redis, &[Proxy]) {
        match &mut self.servers {
            Servers::One(redis, links) => (redis, links),
            Servers::Cluster(_) => panic!("this fault needs a single server"),
        }
    }

    /// Waits until every member is doing all of its duties, with the cache's help.
    pub fn wait_until_working(&self) {
        let mut awaited: Vec<(&str, usize, &Cell, u64)> = Vec::new();
        for (index, (duties, score)) in MEMBERS.iter().zip(&self.board.members).enumerate() {
            let mut expect = |what, count: &'static Cell, more: u64| {
                awaited.push((what, index, count, count.get() + more));
            };
            match (duties.readers, duties.has_memory) {
                (0, _) => {}
                (_, true) => expect("hits memory", &score.memory_hits, 200),
                (_, false) => expect("hits Redis", &score.redis_hits, 5),
            }
            if duties.writers > 0 {
                expect("evicts", &score.writes, 2);
            }
        }
        for (what, index, count, enough) in awaited {
            eventually_blocking(&format!("member {index} {what}"), || count.get() >= enough);
        }
    }
}

/// Waits until a count of the whole fleet has grown by `more`.
pub fn wait_for_more(board: &Board, what: &str, count: fn(&Score) -> &Cell, more: u64) {
    let enough = board.total(count) + more;
    eventually_blocking(what, || board.total(count) >= enough);
}
