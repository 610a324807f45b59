//! A queue as an operator sees it: by its name alone, without the types of its writes.

use std::sync::Arc;
use std::time::Duration;

use ::redis::{FromRedisValue, ToRedisArgs};
use metrics::Label;

use super::ledger::Entry;
use super::member::keys_of;
use super::{RedisStore, on_worker, without_headers};
use crate::Error;
use crate::redis::connection::{Effort, Link, scripts};
use crate::write_behind::SetAside;
use crate::write_behind::builder::Settings;
use crate::write_behind::loss::Losses;

scripts! {
    LOOK = "#!lua flags=allow-oom\n" + "../../redis/connection/clock" + "lua/state" + "lua/ledger"
        + "lua/look";
}

pub(crate) struct Operator {
    pub link: Arc<Link>,
    pub namespace: String,
    pub queue: String,
}

pub(crate) struct Description {
    /// With those that are set aside.
    pub writes: u64,
    pub bytes: u64,
    /// Of the oldest write that is not set aside.
    pub age: Duration,
    pub attempts: u32,
    pub lost: u64,
    now: u64,
    aside: Vec<Entry>,
}

impl Description {
    pub fn set_aside(&self) -> Vec<SetAside> {
        let batches = self.aside.iter();
        batches.map(|batch| batch.as_set_aside(self.now)).collect()
    }
}

impl Operator {
    /// `None` if no process has opened the queue.
    pub async fn describe(&self) -> Result<Option<Description>, Error> {
        let reply: Option<(_, _, _, _, _, _, Vec<String>)> = self.look("describe").await?;
        let Some((writes, bytes, age, attempts, lost, now, aside)) = reply else {
            return Ok(None);
        };
        Ok(Some(Description {
            writes,
            bytes,
            age: Duration::from_millis(age),
            attempts,
            lost,
            now,
            aside: aside.into_iter().filter_map(Entry::parse).collect(),
        }))
    }

    /// The writes of a batch that is set aside, or `None` if the queue has no such batch.
    pub async fn read(&self, queue: &Description, id: &str) -> Result<Option<Vec<Vec<u8>>>, Error> {
        let Some(batch) = queue.aside.iter().find(|batch| batch.id == id) else {
            return Ok(None);
        };
        let writes = self.look(("read", batch.first, batch.last)).await?;
        Ok(Some(without_headers(writes)))
    }

    /// Puts batches back, or discards them, as a member that never pushes and so delays no flush.
    /// Returns the ids of those that were still set aside.
    pub async fn release(&self, ids: Vec<String>, is_wanted: bool) -> Result<Vec<String>, Error> {
        let (namespace, queue) = (&self.namespace, &self.queue);
        let losses = Arc::new(Losses::new(Label::new("cache", namespace.clone()), queue));
        let store = RedisStore::open(
            self.link.clone(),
            namespace,
            queue,
            Settings::DEFAULT,
            losses,
        );
        let (store, mut released) = (store.await?, Vec::new());
        for id in ids {
            if store.release(&id, is_wanted).await? {
                released.push(id);
            }
        }
        store.leave().await?;
        Ok(released)
    }

    async fn look<T: FromRedisValue + Send + 'static>(
        &self,
        args: impl ToRedisArgs + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let (link, keys) = (self.link.clone(), keys_of(&self.namespace, &self.queue));
        let limit = link.timeout;
        on_worker(async move { link.eval(Effort::Probe, limit, &LOOK, &keys, args).await }).await
    }
}
