//! Real Redis servers that are restricted as managed services restrict theirs.

use crate::{Port, Redis, eventually_blocking};

/// A kind of managed service. Put a [`Gateway`](crate::Gateway) in front of its server.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    /// `INFO` is refused, as in the scripts of Redis Cloud and Azure Managed Redis.
    WithoutInfo,
    /// `TIME` is refused, as in the scripts of ElastiCache Serverless.
    WithoutTime,
    /// A command must keep to one slot, and there is no cluster API.
    Sharded,
}

impl Host {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::WithoutInfo, Self::WithoutTime, Self::Sharded];

    /// Starts a server whose default user has the restriction.
    pub fn start(self) -> Redis {
        let user = |forbidden| format!("user default on nopass ~* &* +@all {forbidden}");
        match self {
            Self::WithoutInfo => Redis::with(&[&user("-info")]),
            Self::WithoutTime => Redis::with(&[&user("-time")]),
            Self::Sharded => {
                // One node with every slot still answers `CROSSSLOT`.
                let bus = Port::reserve();
                let port = format!("cluster-port {}", bus.number());
                let redis = Redis::with(&["cluster-enabled yes", &port, &user("-cluster -asking")]);
                redis.command(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
                eventually_blocking("the node serves every slot", || {
                    let state: String = redis.query(&["CLUSTER", "INFO"]);
                    state.contains("cluster_state:ok")
                });
                redis
            }
        }
    }
}
