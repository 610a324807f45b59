//! Checks whether a Redis can keep a queue, and says what its persistence risks.

use std::time::Duration;

use crate::Error;
use crate::redis::connection::{Connection, Effort, Link};

/// Asks through `INFO`, since managed services forbid `CONFIG`, and asks every primary, since slots move.
pub(super) async fn check(
    link: &Link,
    effort: Effort,
    limit: Duration,
    queue: &str,
) -> Result<(), Error> {
    let ask = |mut connection: Connection| async move {
        let (command, mut infos) = (::redis::cmd("INFO"), Vec::<String>::new());
        for primary in connection.primaries().await? {
            infos.push(connection.on_primary(&primary, &command).await?);
        }
        Ok(infos)
    };
    let infos = link.run(effort, limit, ask).await?;
    for info in &infos {
        let policy = field(info, "maxmemory_policy:").unwrap_or("unknown");
        if policy != "noeviction" && !policy.starts_with("volatile-") {
            return Err(Error::Refused(
                format!(
                    "its `maxmemory-policy` is {policy:?}, which could drop a write-behind queue; \
                 set it to `volatile-lru`, another `volatile-` policy or `noeviction`"
                )
                .into(),
            ));
        }
    }
    if (infos.iter()).all(|info| field(info, "aof_enabled:") == Some("1")) {
        tracing::info!(
            ?queue,
            "Redis has an append-only file: a crash can lose the writes since its last fsync, and a \
             failover those not yet replicated, but only if the process that pushed them ends too"
        );
    } else {
        tracing::warn!(
            ?queue,
            "Redis reports no append-only file: a restart can lose every write since its last \
             snapshot, but only if the process that pushed it ends too; `appendonly yes` narrows that"
        );
    }
    Ok(())
}

fn field<'a>(info: &'a str, prefix: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(prefix))
}
