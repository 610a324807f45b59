//! Bloom filters in Redis, under `shop:{bloom:users}:current` and `:next`.

use std::sync::{Arc, LazyLock};

use ::redis::{FromRedisValue, RedisResult, ToRedisArgs};
use futures_util::future::{BoxFuture, join_all};

use super::{Bits, Filters, Hashed, Size};
use crate::redis::connection::{Batcher, Connection, Effort, Link, Request, Script};
use crate::{Error, Tag, random, worker};

const IDS_PER_SCRIPT: usize = 500;
const BYTES_PER_SCRIPT: usize = 1 << 18;

const SOURCE: &str = include_str!("lua/filter.lua");
/// Testing and adding take no memory, and must work when Redis is full. Building need not.
static USE: LazyLock<Script> =
    LazyLock::new(|| Script::new(format!("#!lua flags=allow-oom\n{SOURCE}")));
static BUILD: LazyLock<Script> = LazyLock::new(|| Script::new(format!("#!lua\n{SOURCE}")));

pub(super) struct Test {
    keys: Vec<String>,
    id: Hashed,
}

impl Request for Test {
    /// `None` if there is no filter.
    type Reply = Option<bool>;

    fn key(&self) -> &str {
        &self.keys[0]
    }

    async fn send(connection: Connection, _: &str, all: &[&Self]) -> RedisResult<Vec<Self::Reply>> {
        let mut scripts = Vec::new();
        for tests in all.chunk_by(|one, other| one.keys == other.keys) {
            let mut connection = connection.clone();
            let ids: Vec<_> = tests.iter().map(|test| (test.id.0, test.id.1)).collect();
            scripts.push(async move {
                let answers = connection.eval::<Vec<i8>>(&USE, &tests[0].keys, ("test", ids));
                answers.await
            });
        }
        let mut replies = Vec::with_capacity(all.len());
        for answers in join_all(scripts).await {
            replies.extend(answers?.into_iter().map(|n| (n >= 0).then_some(n != 0)));
        }
        Ok(replies)
    }
}

pub(super) struct RedisFilters {
    link: Arc<Link>,
    namespace: String,
    tests: Batcher<Test, Option<bool>>,
}

impl Filters for RedisFilters {
    fn test(&self, name: &'static str, id: Hashed) -> BoxFuture<'_, Option<bool>> {
        Box::pin(async move {
            self.link.is_up().then_some(())?;
            let keys = filter_keys(&self.namespace, name, None);
            let answer = self.tests.ask(Test { keys, id });
            worker::timeout(self.link.timeout, answer).await.ok()??
        })
    }

    fn add<'a>(
        &'a self,
        name: &'static str,
        ids: &'a [Hashed],
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            for ids in ids.chunks(IDS_PER_SCRIPT) {
                let ids: Vec<_> = ids.iter().map(|id| (id.0, id.1)).collect();
                let keys = filter_keys(&self.namespace, name, None);
                self.on_filter::<()>(&USE, keys, ("add", ids)).await?;
            }
            Ok(())
        })
    }

    fn begin(&self, name: &'static str, size: Size) -> BoxFuture<'_, Result<u64, Error>> {
        Box::pin(async move {
            let args = ("begin", text(random::id()), size.bits, size.hashes);
            let keys = filter_keys(&self.namespace, name, None);
            let generation: String = self.on_filter(&BUILD, keys, args).await?;
            u64::from_str_radix(&generation, 16)
                .map_err(|_| Error::RebuildInterrupted("another program has written over it"))
        })
    }

    fn finish(
        &self,
        name: &'static str,
        generation: u64,
        scanned: Bits,
    ) -> BoxFuture<'_, Result<bool, Error>> {
        Box::pin(async move {
            let keys = filter_keys(&self.namespace, name, Some(random::id()));
            for (index, part) in scanned.bytes.chunks(BYTES_PER_SCRIPT).enumerate() {
                let args = ("upload", index * BYTES_PER_SCRIPT, part.to_vec());
                if !self.on_filter::<bool>(&BUILD, keys.clone(), args).await? {
                    return Ok(false);
                }
            }
            self.on_filter(&USE, keys, ("finish", text(generation)))
                .await
        })
    }
}

impl RedisFilters {
    pub fn new(link: &Arc<Link>, namespace: &str) -> Self {
        Self {
            link: link.clone(),
            namespace: namespace.into(),
            tests: link.batcher(),
        }
    }

    async fn on_filter<T: FromRedisValue + Send + 'static>(
        &self,
        script: &'static Script,
        keys: Vec<String>,
        args: impl ToRedisArgs + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let link = self.link.clone();
        worker::run(async move {
            link.eval(Effort::Persistent, link.timeout, script, &keys, args)
                .await
        })
        .await
    }
}

/// The `KEYS` of `lua/filter.lua`.
pub(crate) fn filter_keys(namespace: &str, name: &str, scan: Option<u64>) -> Vec<String> {
    let name = Tag::cluster("bloom", [name]);
    let key = |part: &str| format!("{namespace}:{{{name}}}:{part}");
    let scan = scan.map(|id| key(&text(id)));
    let filters = ["current", "next"].map(key);
    filters.into_iter().chain(scan).collect()
}

fn text(number: u64) -> String {
    format!("{number:016x}")
}
