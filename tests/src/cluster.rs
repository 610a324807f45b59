//! A Redis Cluster that can be resharded while in use.

use crate::{Certificates, Port, Redis, eventually_blocking, server};

const SLOTS: usize = 16384;

/// Three primaries with a third of the slots each.
///
/// Starting takes over two seconds, because a new node refuses writes for that long.
pub struct Cluster {
    /// The primaries.
    pub nodes: [Redis; 3],
    bus: [Port; 3],
}

impl Cluster {
    /// Starts the cluster, and waits until it serves every slot.
    pub fn start() -> Self {
        Self::launch(None)
    }

    /// Starts a cluster that speaks TLS.
    pub fn tls(certificates: &Certificates) -> Self {
        Self::launch(Some(certificates))
    }

    fn launch(tls: Option<&Certificates>) -> Self {
        let bus = [(); 3].map(|()| Port::reserve());
        let nodes = bus.each_ref().map(|bus| start_node(bus, tls));
        for (index, node) in nodes.iter().enumerate() {
            let (first, last) = (SLOTS * index / 3, SLOTS * (index + 1) / 3 - 1);
            node.command(&[
                "CLUSTER",
                "ADDSLOTSRANGE",
                &first.to_string(),
                &last.to_string(),
            ]);
            node.command(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
            for (other, bus) in nodes[..index].iter().zip(&bus) {
                let (port, bus) = (other.port().to_string(), bus.number().to_string());
                node.command(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
            }
        }
        eventually_blocking("the cluster serves every slot", || {
            let state = |node: &Redis| node.query::<String>(&["CLUSTER", "INFO"]);
            nodes
                .iter()
                .all(|node| state(node).contains("cluster_state:ok"))
        });
        Self { nodes, bus }
    }

    /// A URL with every node as a seed. A node's own URL serves too.
    pub fn url(&self) -> String {
        server::url(&self.nodes, "", "")
    }

    /// The slot of `key`.
    pub fn slot(&self, key: &str) -> u16 {
        self.nodes[0].query(&["CLUSTER", "KEYSLOT", key])
    }

    /// The index of the node that serves `slot`.
    pub fn owner(&self, slot: u16) -> usize {
        let claims = |node: &Redis| {
            let table: String = node.query(&["CLUSTER", "NODES"]);
            let own = table
                .lines()
                .find(|line| line.contains("myself"))
                .expect("its own line");
            own.split(' ').skip(8).any(|range| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                matches!((first.parse(), last.parse()), (Ok(a), Ok(b)) if (a..=b).contains(&slot))
            })
        };
        self.nodes
            .iter()
            .position(claims)
            .expect("a node that serves the slot")
    }

    /// The slots that hold keys.
    pub fn used_slots(&self) -> Vec<u16> {
        let mut slots = std::collections::BTreeSet::new();
        for node in &self.nodes {
            let mut pipeline = redis::pipe();
            for key in node.query::<Vec<Vec<u8>>>(&["KEYS", "*"]) {
                pipeline.cmd("CLUSTER").arg("KEYSLOT").arg(key);
            }
            if !pipeline.is_empty() {
                slots.extend(
                    pipeline
                        .query::<Vec<u16>>(&mut node.connection())
                        .expect("slots"),
                );
            }
        }
        slots.into_iter().collect()
    }

    /// Gives the node at `index` a replica, calls `meanwhile`, kills the node and promotes the replica.
    pub fn promote_replica(&mut self, index: usize, meanwhile: impl FnOnce()) {
        let bus = Port::reserve();
        let replica = start_node(&bus, None);
        for (node, bus) in self.nodes.iter().zip(&self.bus) {
            let (port, bus) = (node.port().to_string(), bus.number().to_string());
            replica.command(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
        }
        let id = |node: &Redis| node.query::<String>(&["CLUSTER", "MYID"]);
        let knows = |node: &Redis, other| {
            let table: String = node.query(&["CLUSTER", "NODES"]);
            table.lines().any(|line| line.starts_with(&id(other)))
        };
        eventually_blocking("the replica has met the nodes", || {
            let has_met = |node| knows(&replica, node) && knows(node, &replica);
            self.nodes.iter().all(has_met)
        });
        replica.command(&["CLUSTER", "REPLICATE", &id(&self.nodes[index])]);
        eventually_blocking("the replica is in sync", || {
            replica.info("master_link_status").as_deref() == Some("up")
        });
        meanwhile();
        let old = id(&self.nodes[index]);
        self.nodes[index].stop();
        replica.command(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
        (self.nodes[index], self.bus[index]) = (replica, bus);
        eventually_blocking("the nodes have seen the promotion", || {
            let has_no_slots = |line: &str| !line.starts_with(&old) || line.ends_with("connected");
            let table = |node: &Redis| node.query::<String>(&["CLUSTER", "NODES"]);
            self.nodes
                .iter()
                .all(|node| table(node).lines().all(has_no_slots))
        });
        for node in &self.nodes {
            node.command(&["CLUSTER", "FORGET", &old]);
        }
    }

    /// Moves `slot` and its keys to the next node, as `redis-cli --cluster reshard` does.
    pub fn migrate(&self, slot: u16) {
        self.migrate_with(slot, || {});
    }

    /// Like [`migrate`](Self::migrate), but calls `midway` when just one key has moved,
    /// so that commands meet `ASK` and `TRYAGAIN`.
    pub fn migrate_with(&self, slot: u16, midway: impl FnOnce()) {
        let owner = self.owner(slot);
        let [source, target, bystander] = [0, 1, 2].map(|step| &self.nodes[(owner + step) % 3]);
        let id = |node: &Redis| node.query::<String>(&["CLUSTER", "MYID"]);
        let slot = slot.to_string();
        let move_keys = |count: &str| {
            let keys: Vec<Vec<u8>> = source.query(&["CLUSTER", "GETKEYSINSLOT", &slot, count]);
            if keys.is_empty() {
                return false;
            }
            let mut migrate = redis::cmd("MIGRATE");
            migrate.arg("127.0.0.1").arg(target.port());
            migrate
                .arg(&["", "0", "30000", "AUTH2", "harness", "harness", "KEYS"])
                .arg(keys);
            migrate
                .exec(&mut source.connection())
                .expect("the keys to move");
            true
        };
        target.command(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source)]);
        source.command(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target)]);
        move_keys("1");
        midway();
        while move_keys("100") {}
        for node in [target, source, bystander] {
            node.command(&["CLUSTER", "SETSLOT", &slot, "NODE", &id(target)]);
        }
        // Until all know the target's new epoch, a further move could lose to this one.
        eventually_blocking("the nodes agree on the epochs", || {
            let [a, b, c] = self.nodes.each_ref().map(epochs);
            a == b && b == c
        });
    }
}

fn start_node(bus: &Port, tls: Option<&Certificates>) -> Redis {
    let bus = format!("cluster-port {}", bus.number());
    let config = [
        "cluster-enabled yes",
        "cluster-allow-replica-migration no",
        &bus,
    ];
    Redis::launch(&config, tls, false)
}

/// Each node's id and configuration epoch, as `node` knows them.
fn epochs(node: &Redis) -> std::collections::BTreeSet<Vec<String>> {
    let table: String = node.query(&["CLUSTER", "NODES"]);
    let fields = |line: &str| {
        line.split(' ')
            .step_by(6)
            .take(2)
            .map(String::from)
            .collect()
    };
    table.lines().map(fields).collect()
}
