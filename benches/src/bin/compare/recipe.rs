//! What services write by hand on the `redis` crate: a lock for each load, and a set for each cluster.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncCommands, AsyncConnectionConfig, IntoConnectionInfo, RedisResult};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Recipe(MultiplexedConnection);

pub async fn connect(url: &str) -> RedisResult<MultiplexedConnection> {
    let info = url
        .into_connection_info()?
        .set_tcp_settings(TcpSettings::default().set_nodelay(true));
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    redis::Client::open(info)?
        .get_multiplexed_async_connection_with_config(&config)
        .await
}

impl Recipe {
    pub async fn connect(url: &str) -> RedisResult<Self> {
        connect(url).await.map(Self)
    }

    pub async fn get<T: Serialize + DeserializeOwned>(
        &self,
        cluster: u64,
        id: u64,
        load: impl Fn() -> T,
    ) -> T {
        self.try_get(cluster, id, load)
            .await
            .expect("Redis answers")
    }

    async fn try_get<T>(&self, cluster: u64, id: u64, load: impl Fn() -> T) -> anyhow::Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        let (mut redis, key) = (self.0.clone(), format!("recipe:project:{cluster}:{id}"));
        loop {
            if let Some(bytes) = redis.get::<_, Option<Vec<u8>>>(&key).await? {
                return Ok(rmp_serde::from_slice(&bytes)?);
            }
            let lock = format!("{key}:lock");
            if redis::cmd("SET")
                .arg((&lock, 1, "NX", "PX", 2000))
                .query_async(&mut redis)
                .await?
            {
                let (value, set) = (load(), format!("recipe:set:{cluster}"));
                let mut fill = redis::pipe();
                fill.set_ex(&key, rmp_serde::to_vec_named(&value)?, 300)
                    .sadd(&set, &key)
                    .expire(&set, 300);
                fill.unlink(&lock).exec_async(&mut redis).await?;
                return Ok(value);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub async fn evict(&self, cluster: u64) {
        let (mut redis, set) = (self.0.clone(), format!("recipe:set:{cluster}"));
        let keys: Vec<String> = redis.smembers(&set).await.expect("Redis answers");
        redis
            .unlink::<_, ()>((keys, set))
            .await
            .expect("Redis answers");
    }
}
