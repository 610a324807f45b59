//! Keeping a wide cluster's set near the number of its entries.
//!
//! Under `maxmemory` Redis drops entries and tells nobody, so their members would stay until their
//! TTL and crowd out the entries that are left. A script cannot look for them, since they are in other
//! slots. So writers sample a large set now and then, and go on while much of a sample is gone.

use std::sync::Arc;

use ::redis::RedisResult;

use super::scripts;
use crate::redis::Keys;
use crate::redis::connection::{Batcher, Connection, Effort, Link, Request};

/// A set of up to this many members is left alone.
const SMALL_SET: usize = 1024;
/// One in this many new members starts a pruning.
const EVERY: u32 = 256;
const SAMPLE: usize = 32;
/// With `SAMPLE`, this lets a pruning remove several times what has been added since the last.
const MAX_ROUNDS: usize = 64;

pub(super) struct Pruner(Batcher<String, ()>);

impl Pruner {
    pub fn start(link: Arc<Link>, keys: Arc<Keys>) -> Self {
        Self(Batcher::one_at_a_time(move |clusters: Vec<String>| {
            let (link, keys) = (link.clone(), keys.clone());
            async move {
                for cluster in &clusters {
                    prune(&link, &keys, cluster).await;
                }
                Vec::new()
            }
        }))
    }

    /// Says that a member is being added to this cluster's set.
    pub fn grew(&self, cluster: &str) {
        if fastrand::u32(..EVERY) == 0 {
            self.0.tell(cluster.into());
        }
    }
}

/// A member and its score.
type Member = (String, String);

/// A member is listed only after its entry has been stored, so one that has no entry has lost it.
async fn prune(link: &Link, keys: &Keys, cluster: &str) -> Option<()> {
    let set = [keys.set(cluster)];
    let (mut gone, mut goes_on) = (Vec::<Member>::new(), true);
    for round in 1.. {
        let picks = (0..SAMPLE).filter(|_| goes_on).map(|_| fastrand::f64());
        let args = (SMALL_SET, picks.collect::<Vec<_>>(), "-", &gone);
        let sample = link.eval(Effort::Light, link.timeout, &scripts::SAMPLE, &set, args);
        gone = without_entries(link, keys, cluster, sample.await.ok()?).await;
        if gone.is_empty() {
            break;
        }
        goes_on = round < MAX_ROUNDS && gone.len() >= SAMPLE / 4;
    }
    Some(())
}

async fn without_entries(
    link: &Link,
    keys: &Keys,
    cluster: &str,
    members: Vec<Member>,
) -> Vec<Member> {
    let exists = |(member, _): &Member| Exists(keys.entry_of_member(cluster, member));
    let entries: Vec<_> = members.iter().map(exists).collect();
    let found = link.send_all(&entries).await;
    let if_gone = |(member, exists)| (exists == Some(false)).then_some(member);
    members.into_iter().zip(found).filter_map(if_gone).collect()
}

struct Exists(String);

impl Request for Exists {
    type Reply = bool;

    fn key(&self) -> &str {
        &self.0
    }

    async fn send(mut connection: Connection, _: &str, all: &[&Self]) -> RedisResult<Vec<bool>> {
        let mut commands = ::redis::Pipeline::with_capacity(all.len());
        for exists in all {
            commands.exists(exists.key());
        }
        commands.query_async(&mut connection).await
    }
}
