//! Cluster sets: listing entries in them, and deleting an evicted cluster's entries in small steps.
//!
//! This gives the memory back. Correctness never rests on it, so whatever fails is left to its TTL.

use std::sync::Arc;
use std::time::Duration;

use ::redis::{AsyncCommands, RedisResult};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::record::stamp_bytes;
use super::scripts;
use crate::Tag;
use crate::backend::StoreClock;
use crate::cluster::{TagList, TagSet};
use crate::observe::Observer;
use crate::redis::connection::{Connection, Link, Request};
use crate::redis::{Keys, has_set};
use crate::validity::{Stamp, View};

/// Each cluster waits this long, so that the processes that are listing its entries have heard of the
/// eviction. Evictions of a cluster that come meanwhile share the next drain.
const DELAY: Duration = Duration::from_millis(20);
/// Entries in one command.
const STEP: usize = 256;
const MAX_CLUSTERS: usize = 100_000;

pub(crate) struct Drain {
    keys: Arc<Keys>,
    link: Arc<Link>,
    clock: Arc<StoreClock>,
    view: Arc<View>,
    observer: Arc<Observer>,
    /// The clusters to drain, and whether some are being drained.
    queue: Mutex<(HashMap<Tag, Stamp>, bool)>,
    wake: Notify,
}

struct Job {
    cluster: Tag,
    evicted_at: Stamp,
    /// Bounds the work by the set's size at the start, however fast it refills.
    left: u64,
    spared: Vec<Enlist>,
}

impl Drain {
    pub fn new(
        keys: Arc<Keys>,
        link: Arc<Link>,
        clock: Arc<StoreClock>,
        view: Arc<View>,
        observer: Arc<Observer>,
    ) -> Self {
        Self {
            keys,
            link,
            clock,
            view,
            observer,
            queue: Mutex::default(),
            wake: Notify::new(),
        }
    }

    pub fn add(&self, tags: &TagSet, at: Stamp) {
        let (clusters, _) = &mut *self.queue.lock();
        let room = MAX_CLUSTERS.saturating_sub(clusters.len());
        clusters.extend(
            tags.iter()
                .filter(|tag| has_set(tag.as_str()))
                .take(room)
                .map(|tag| (tag.clone(), at)),
        );
        self.wake.notify_one();
    }

    /// For an entry that has just been listed, and so may have missed the drain of an eviction that ended it.
    pub fn add_if_evicted(&self, tags: &TagList, stamp: Stamp) {
        for cluster in tags.iter().filter(|tag| has_set(tag)) {
            let cluster = TagList::from_text(cluster);
            if let Some(at) = self.view.evicted_since(&cluster, stamp) {
                let mut clusters = TagSet::default();
                clusters.extend_from_list(&cluster);
                self.add(&clusters, at);
            }
        }
    }

    pub fn is_idle(&self) -> bool {
        let (clusters, is_busy) = &*self.queue.lock();
        clusters.is_empty() && !is_busy
    }

    pub async fn run(self: Arc<Self>) {
        loop {
            self.wake.notified().await;
            let (clusters, _) =
                std::mem::replace(&mut *self.queue.lock(), (HashMap::default(), true));
            tokio::time::sleep(DELAY).await;
            let mut waiting = clusters.into_iter();
            let mut jobs = Vec::new();
            loop {
                for (cluster, evicted_at) in waiting.by_ref().take(STEP / 4 - jobs.len()) {
                    jobs.push(Job {
                        cluster,
                        evicted_at,
                        left: u64::MAX,
                        spared: Vec::new(),
                    });
                }
                if jobs.is_empty() {
                    break;
                }
                self.step(&mut jobs).await;
            }
            self.queue.lock().1 = false;
        }
    }

    async fn step(&self, jobs: &mut Vec<Job>) {
        let keys = &self.keys;
        let count = STEP / jobs.len();
        let pops: Vec<_> = jobs
            .iter()
            .map(|job| Pop {
                set: keys.set(job.cluster.as_str()),
                count,
            })
            .collect();
        let (mut unlinks, mut origins, now) = (Vec::new(), Vec::new(), self.clock.now_millis());
        for (index, (pop, popped)) in pops.iter().zip(self.link.send_all(&pops).await).enumerate() {
            let (job, (left, members)) = (&mut jobs[index], popped.unwrap_or_default());
            job.left = left.min(job.left.saturating_sub(count as u64));
            for (member, expiry) in members {
                let entry = keys.entry_of_member(job.cluster.as_str(), &member);
                unlinks.push(Unlink {
                    entry,
                    evicted_at: job.evicted_at,
                });
                origins.push((
                    index,
                    Enlist {
                        set: pop.set.clone(),
                        member,
                        now,
                        life: expiry.saturating_sub(now),
                    },
                ));
            }
        }
        let outcomes = self.link.send_all(&unlinks).await;
        self.observer.keys_deleted(
            outcomes
                .iter()
                .filter(|&&outcome| outcome == Some(1))
                .count(),
        );
        for ((index, enlist), outcome) in origins.into_iter().zip(outcomes) {
            if outcome.is_none_or(|outcome| outcome < 0) && enlist.life > 0 {
                jobs[index].spared.push(enlist);
            }
        }
        let spared: Vec<_> = jobs
            .extract_if(.., |job| job.left == 0)
            .flat_map(|job| job.spared)
            .collect();
        for chunk in spared.chunks(STEP) {
            self.link.send_all(chunk).await;
        }
    }
}

/// Lists an entry in a cluster's set.
pub(super) struct Enlist {
    pub set: String,
    pub member: String,
    /// The store's time, and the entry's life from then, in milliseconds.
    pub now: u64,
    pub life: u64,
}

struct Pop {
    set: String,
    count: usize,
}

struct Unlink {
    entry: String,
    evicted_at: Stamp,
}

impl Request for Enlist {
    type Reply = ();

    fn key(&self) -> &str {
        &self.set
    }

    async fn send(mut connection: Connection, _: &str, all: &[&Self]) -> RedisResult<Vec<()>> {
        let mut sorted = all.to_vec();
        sorted.sort_by_key(|enlist| &enlist.set);
        let (mut sets, mut additions) = (Vec::new(), Vec::new());
        for group in sorted.chunk_by(|one, other| one.set == other.set) {
            let longest = group.iter().map(|enlist| enlist.life).max();
            let members = group.iter().map(|it| (it.now + it.life, &it.member));
            sets.push(&group[0].set);
            additions.push((longest, group.len(), Vec::from_iter(members)));
        }
        let args = (all[0].now, additions);
        connection.eval::<()>(&scripts::ENLIST, &sets, args).await?;
        Ok(vec![(); all.len()])
    }
}

impl Request for Pop {
    type Reply = (u64, Vec<(String, u64)>);

    fn key(&self) -> &str {
        &self.set
    }

    async fn send(
        mut connection: Connection,
        _: &str,
        all: &[&Self],
    ) -> RedisResult<Vec<Self::Reply>> {
        let (sets, counts) = (
            Self::keys(all),
            Vec::from_iter(all.iter().map(|pop| pop.count)),
        );
        // Many evictions find nothing cached, and a plain command tells so for far less than the script.
        match connection.exists(&sets).await? {
            0_usize => Ok(vec![Self::Reply::default(); all.len()]),
            _ => connection.eval(&scripts::POP, &sets, counts).await,
        }
    }
}

impl Request for Unlink {
    type Reply = i8;

    fn key(&self) -> &str {
        &self.entry
    }

    async fn send(mut connection: Connection, _: &str, all: &[&Self]) -> RedisResult<Vec<i8>> {
        let args: Vec<_> = all
            .iter()
            .map(|unlink| stamp_bytes(unlink.evicted_at).to_vec())
            .collect();
        connection
            .eval(&scripts::UNLINK, &Self::keys(all), args)
            .await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redis::connection::Endpoint;
    use crate::validity::{Epoch, Position, Update};

    #[test]
    fn a_late_entry_has_only_its_evicted_clusters_drained_and_a_floor_is_no_eviction() {
        let endpoint = Endpoint::parse("redis://127.0.0.1", Default::default()).unwrap();
        let view = Arc::new(View::follower(100));
        let drain = Drain::new(
            Arc::new(Keys::new("test")),
            Arc::new(Link::new(endpoint, "test", Duration::ZERO)),
            Arc::default(),
            view.clone(),
            Arc::new(Observer::new("test")),
        );
        let at = |position| Stamp {
            epoch: Epoch(1),
            position: Position(position),
        };
        view.apply(&Update {
            head: at(9),
            from: Position(5),
            marks: vec![("row:1", Position(7))],
            held: Vec::new(),
            is_from_new_server: false,
        });
        let tags = TagList::from_text("row:1 row:2");
        drain.add_if_evicted(&tags, at(7));
        assert!(drain.is_idle());
        drain.add_if_evicted(&tags, at(2));
        let queued = Vec::from_iter(drain.queue.lock().0.drain());
        assert_eq!(queued, [(Tag::cluster("row", [1]), at(7))]);
    }
}
