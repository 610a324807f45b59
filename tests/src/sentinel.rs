//! A primary and a replica, watched by sentinels.

use std::collections::HashMap;

use crate::{Certificates, Redis, eventually_blocking, server};

const SERVICE: &str = "cache";

/// Two servers and three sentinels, which know them as the service `cache`.
///
/// The sentinels fail over by themselves once the primary has been away for five seconds.
pub struct Sentinel {
    /// The first is the primary at the start.
    pub servers: [Redis; 2],
    /// [`failover`](Self::failover) goes through the last, so stop or pause the others.
    pub sentinels: [Redis; 3],
}

impl Sentinel {
    /// Starts them all.
    pub fn start() -> Self {
        Self::launch(None)
    }

    /// Starts them all with TLS.
    pub fn tls(certificates: &Certificates) -> Self {
        Self::launch(Some(certificates))
    }

    fn launch(tls: Option<&Certificates>) -> Self {
        let servers = [(); 2].map(|()| Redis::launch(&[], tls, false));
        servers[1].follow(servers[0].port());
        let config = format!(
            "sentinel monitor {SERVICE} 127.0.0.1 {} 2\n\
             sentinel down-after-milliseconds {SERVICE} 5000\n\
             sentinel failover-timeout {SERVICE} 10000",
            servers[0].port()
        );
        let sentinels = [(); 3].map(|()| Redis::launch(&[&config], tls, true));
        Self { servers, sentinels }
    }

    /// The URL of the service, through all the sentinels.
    pub fn url(&self) -> String {
        server::url(&self.sentinels, "+sentinel", &format!("/{SERVICE}"))
    }

    /// The server that the last sentinel names as the primary.
    pub fn primary(&self) -> &Redis {
        let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE];
        let (_, port): (String, u16) = self.sentinels[2].query(&question);
        self.servers
            .iter()
            .find(|server| server.port() == port)
            .expect("one of our servers")
    }

    /// Forces a failover, and returns once the replica is the primary.
    ///
    /// As in production, the old primary accepts writes for several seconds more.
    pub fn failover(&self) {
        let (old, sentinel) = (self.primary().port(), &self.sentinels[2]);
        eventually_blocking("Sentinel has a replica to promote", || {
            // Just after a failover, the old primary is listed before it has been demoted.
            let replicas: Vec<HashMap<String, String>> =
                sentinel.query(&["SENTINEL", "REPLICAS", SERVICE]);
            let mut failover = redis::cmd("SENTINEL");
            replicas
                .iter()
                .any(|replica| replica["role-reported"] == "slave")
                && failover
                    .arg("FAILOVER")
                    .arg(SERVICE)
                    .exec(&mut sentinel.connection())
                    .is_ok()
        });
        eventually_blocking("the replica is promoted", || self.primary().port() != old);
    }
}
