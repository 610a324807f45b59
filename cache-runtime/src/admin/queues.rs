//! Looking into write-behind queues, and dealing with the batches that they have set aside.

use std::time::Duration;

use super::{Admin, WorkerStatus, printable};
use crate::write_behind::{Description, Operator, SetAside};
use crate::{Error, WorkerState};

/// A write-behind queue in Redis.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueStatus {
    /// Its name, which is not escaped.
    pub name: String,
    /// The writes that wait for a flush, without those that are set aside.
    pub waiting: u64,
    /// How long the oldest of them has waited.
    pub oldest_age: Duration,
    /// The size of all its writes, as its `capacity` counts it.
    pub bytes: u64,
    /// The running processes that flush it.
    pub flushers: usize,
    /// How often a flush of the first batch in line has been tried. Every try but the last has failed.
    pub attempts: u32,
    /// The batches that wait for an operator, the oldest first.
    pub set_aside: Vec<SetAside>,
    /// An estimate of the writes that Redis has lost since the queue was made.
    pub lost: u64,
}

impl Admin {
    /// The queues in Redis that `workers`, as [`Admin::workers`] has returned them, have had open.
    pub async fn queues(&self, workers: &[WorkerStatus]) -> Result<Vec<QueueStatus>, Error> {
        let members = Vec::from_iter(workers.iter().filter(|worker| worker.role == "queue"));
        let mut queues = Vec::new();
        for members in members.chunk_by(|one, other| one.name == other.name) {
            let name = &members[0].name;
            let Some(queue) = self.operator(name).describe().await? else {
                continue;
            };
            let set_aside = batches_of(&queue);
            let aside = set_aside.iter().map(|batch| batch.writes);
            let states = members.iter().filter_map(|member| member.state);
            queues.push(QueueStatus {
                name: name.clone(),
                waiting: aside.fold(queue.writes, u64::saturating_sub),
                oldest_age: queue.age,
                bytes: queue.bytes,
                flushers: states.filter(|&s| s == WorkerState::Working).count(),
                attempts: queue.attempts,
                set_aside,
                lost: queue.lost,
            });
        }
        Ok(queues)
    }

    /// The batches that a queue has set aside, the oldest first. `None` if there is no such queue.
    pub async fn set_aside(&self, queue: &str) -> Result<Option<Vec<SetAside>>, Error> {
        let queue = self.operator(queue).describe().await?;
        Ok(queue.as_ref().map(batches_of))
    }

    /// The pushes in a batch that is set aside, each as the MessagePack pair of its key and its value.
    /// `None` if the queue has set aside no such batch.
    pub async fn inspect(&self, queue: &str, id: &str) -> Result<Option<Vec<Vec<u8>>>, Error> {
        let operator = self.operator(queue);
        match operator.describe().await? {
            Some(description) => operator.read(&description, id).await,
            None => Ok(None),
        }
    }

    /// As [`Queue::put_back`](crate::write_behind::Queue::put_back). Returns the ids that were set aside.
    pub async fn put_back(&self, queue: &str, ids: Vec<String>) -> Result<Vec<String>, Error> {
        self.release(queue, ids, true).await
    }

    /// As [`Queue::discard`](crate::write_behind::Queue::discard). Returns the ids that were set aside.
    pub async fn discard(&self, queue: &str, ids: Vec<String>) -> Result<Vec<String>, Error> {
        self.release(queue, ids, false).await
    }

    async fn release(
        &self,
        queue: &str,
        ids: Vec<String>,
        is_wanted: bool,
    ) -> Result<Vec<String>, Error> {
        let operator = self.operator(queue);
        // Joining a queue that does not exist would create it.
        match operator.describe().await? {
            Some(_) => operator.release(ids, is_wanted).await,
            None => Ok(Vec::new()),
        }
    }

    fn operator(&self, queue: &str) -> Operator {
        Operator {
            link: self.redis.link.clone(),
            namespace: self.namespace().into(),
            queue: queue.into(),
        }
    }
}

fn batches_of(queue: &Description) -> Vec<SetAside> {
    let mut batches = queue.set_aside();
    for batch in &mut batches {
        batch.id = printable(&batch.id);
    }
    batches
}
