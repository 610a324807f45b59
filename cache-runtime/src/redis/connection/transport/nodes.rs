//! The nodes that a cluster has named, through which it is found when those in the URL are gone.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ::redis::{RedisResult, Value, from_redis_value_ref};
use parking_lot::Mutex;

use super::address::Address;
use super::session::Session;

/// Any one node will do, and all are tried at once.
const MAX: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Nodes {
    known: Arc<Mutex<Vec<Address>>>,
    /// There are several, behind one address that does not name them.
    pub are_hidden: Arc<AtomicBool>,
}

impl Nodes {
    pub(super) fn known(&self) -> Vec<Address> {
        self.known.lock().clone()
    }

    pub(super) async fn learn(&self, node: &mut Session) -> RedisResult<()> {
        let slots = ::redis::cmd("CLUSTER").arg("SLOTS").clone();
        let ranges: Vec<Vec<Value>> = slots.query_async(node).await?;
        let mut nodes = Vec::new();
        for address in ranges.iter().flatten().filter_map(address) {
            if nodes.len() < MAX && !nodes.contains(&address) {
                nodes.push(address);
            }
        }
        *self.known.lock() = nodes;
        Ok(())
    }
}

/// A range is two numbers, then a list for each of its nodes that begins with the host and port.
fn address(part: &Value) -> Option<Address> {
    let [host, port, ..] = part.as_sequence()? else {
        return None;
    };
    let (host, port) = (from_redis_value_ref(host), from_redis_value_ref(port));
    Some(Address::Tcp(host.ok()?, port.ok()?))
}
