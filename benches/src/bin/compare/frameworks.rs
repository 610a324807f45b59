//! `hitbox`, `cachet` and `cacheable` on one Redis server, each with its quickest codec.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use cacheable::CacheRuntimeGuard;
use cacheable::cache::{CacheBackend, CacheLayer, GroupedCache};
use cachet::{CacheEntry, CacheTier, InsertOutcome};
use hitbox::policy::PolicyConfig;
use hitbox_redis::{ConnectionMode, RedisBackend};
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use serde::{Deserialize, Serialize};

use crate::recipe::connect;
use crate::values::Detail;

const TTL: Duration = Duration::from_secs(300);

/// None of them keeps anything in memory.
pub struct Frameworks {
    hitbox: hitbox_fn::Cache<RedisBackend>,
    cachet: cachet::Cache<u64, Detail>,
    cacheable: GroupedCache<MultiplexedConnection>,
}

#[derive(Clone, Debug, Serialize, Deserialize, hitbox_fn::CacheableResponse)]
struct Response {
    detail: Detail,
}

#[hitbox_fn::cached]
async fn hitbox_detail(id: u64) -> Response {
    Response {
        detail: Detail::new(id),
    }
}

impl Frameworks {
    pub async fn connect(url: &str) -> Result<Self> {
        let backend = RedisBackend::builder().connection(ConnectionMode::single(url));
        let hitbox = hitbox_fn::Cache::builder().backend(backend.build()?);
        let cachet = cachet::Cache::builder(tick::Clock::new_tokio());
        Ok(Self {
            hitbox: hitbox
                .policy(PolicyConfig::builder().ttl(TTL).build())
                .build(),
            cachet: cachet.storage(Server(connect(url).await?)).build(),
            // Its TTL needs Redis 7.4, so it has none.
            cacheable: GroupedCache::new(connect(url).await?, 0),
        })
    }

    pub async fn hitbox(&self, id: u64) -> Detail {
        hitbox_detail(id).cache(&self.hitbox).await.detail
    }

    pub async fn cachet(&self, id: u64) -> Detail {
        let entry = self.cachet.get_or_insert(&id, || async { Detail::new(id) });
        entry.await.expect("Redis answers").into_value()
    }

    pub async fn cacheable(&self, id: u64) -> Detail {
        let (group, field) = (format!("cacheable:{}", id / 10), id.to_string());
        let load = || async { Ok(Detail::new(id)) };
        let detail = self.cacheable.get_or_load(&group, &field, load);
        detail.await.expect("Redis answers")
    }
}

/// Installs `cacheable`'s two tiers and its invalidation channel.
pub async fn start_cacheable(url: &str) -> Result<CacheRuntimeGuard> {
    let server = Arc::new(Server(connect(url).await?));
    let layer = CacheLayer::with_backend(server, TTL.as_secs(), TTL.as_secs());
    CacheRuntimeGuard::start(Arc::new(layer), Some(url)).await
}

/// `cachet` comes with no Redis tier, and `cacheable`'s second tier only with one for a cluster.
struct Server(MultiplexedConnection);

impl CacheTier<u64, Detail> for Server {
    async fn get(&self, id: &u64) -> cachet::Result<Option<CacheEntry<Detail>>> {
        let bytes: Option<Vec<u8>> = tier_result(self.0.clone().get(cachet_key(*id)).await)?;
        let decode = |bytes: Vec<u8>| tier_result(postcard::from_bytes(&bytes));
        Ok(bytes.map(decode).transpose()?.map(CacheEntry::new))
    }

    async fn insert(&self, id: u64, entry: CacheEntry<Detail>) -> cachet::Result<InsertOutcome> {
        let (mut redis, bytes) = (self.0.clone(), postcard::to_stdvec(entry.value()));
        let set = redis.set_ex(cachet_key(id), tier_result(bytes)?, TTL.as_secs());
        tier_result(set.await).map(|()| InsertOutcome::Accepted)
    }

    async fn invalidate(&self, id: &u64) -> cachet::Result<()> {
        tier_result(self.0.clone().del(cachet_key(*id)).await)
    }

    async fn clear(&self) -> cachet::Result<()> {
        Err(cachet::Error::from_message("the benchmark never clears"))
    }
}

fn cachet_key(id: u64) -> String {
    format!("cachet:{id}")
}

fn tier_result<T>(
    result: Result<T, impl std::error::Error + Send + Sync + 'static>,
) -> cachet::Result<T> {
    result.map_err(cachet::Error::from_source)
}

#[async_trait::async_trait]
impl CacheBackend for Server {
    async fn health_check(&self) -> Result<()> {
        Ok(self.0.clone().ping().await?)
    }

    async fn get(&self, key: &str) -> Result<Option<String>> {
        Ok(self.0.clone().get(key).await?)
    }

    async fn set(&self, key: &str, value: &str, millis: u64) -> Result<()> {
        Ok(self.0.clone().pset_ex(key, value, millis).await?)
    }

    async fn delete(&self, key: &str) -> Result<()> {
        Ok(self.0.clone().del(key).await?)
    }
}
