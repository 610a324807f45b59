//! `cachectl status`

use std::process::ExitCode;

use cache_runtime::admin::{Reader, Server, Status};
use serde_json::{Value, json};

use crate::connect::Redis;
use crate::output::{print, size};

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Args {
    pub async fn run(self, redis: &Redis) -> anyhow::Result<ExitCode> {
        let (admin, namespace) = (redis.admin()?, redis.namespace()?);
        let (status, servers) = (admin.status().await?, admin.servers().await?);
        match self.json {
            true => print([format!("{:#}", as_json(namespace, &status, &servers))])?,
            false => print(as_text(namespace, &status, &servers))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn epoch(status: &Status) -> Option<String> {
    status.epoch.map(|epoch| format!("{epoch:016x}"))
}

fn as_text(namespace: &str, status: &Status, servers: &[Server]) -> Vec<String> {
    let lost = "none: Redis has lost the state, so every entry is a miss";
    let forgotten = match status.floor {
        0 => "none forgotten".into(),
        floor => format!("forgotten up to batch {floor}"),
    };
    let mut lines = vec![
        format!("Namespace\t{namespace}"),
        format!("Epoch\t{}", epoch(status).as_deref().unwrap_or(lost)),
        format!("Eviction batches\t{}", status.head),
        format!("Marks\t{} ({forgotten})", status.marks),
        format!("Holds\t{}", status.holds),
        format!("Readers\t{}", status.readers.len()),
    ];
    if status.has_old_release {
        lines.push("Format 1\tin use lately, so later releases cache nothing".into());
    }
    if !status.readers.is_empty() {
        lines.push("\nREADER\tLAG\tLEASE".into());
    }
    lines.extend(status.readers.iter().map(|reader| {
        let lease = match reader.is_silent {
            true => "silent: paused, starved or dead",
            false => "renewed",
        };
        format!("{}\t{}\t{lease}", reader.name, reader.lag)
    }));
    lines.push("\nSERVER\tMEMORY\tLIMIT\tKEYS\tDROPPED KEYS".into());
    lines.extend(servers.iter().map(|Server { address, stats, .. }| {
        let limit = match stats.max_memory {
            0 => "none".into(),
            limit => size(limit).to_string(),
        };
        let (memory, keys, dropped) = (size(stats.memory), stats.keys, stats.dropped_keys);
        format!("{address}\t{memory}\t{limit}\t{keys}\t{dropped}")
    }));
    lines
}

fn as_json(namespace: &str, status: &Status, servers: &[Server]) -> Value {
    let reader = |reader: &Reader| json!({"name": reader.name, "lag": reader.lag, "silent": reader.is_silent});
    let server = |server: &Server| {
        json!({
            "address": server.address,
            "version": server.version,
            "policy": server.policy,
            "latency_seconds": server.latency.as_secs_f64(),
            "memory_bytes": server.stats.memory,
            "max_memory_bytes": server.stats.max_memory,
            "keys": server.stats.keys,
            "dropped_keys": server.stats.dropped_keys,
        })
    };
    json!({
        "namespace": namespace,
        "epoch": epoch(status),
        "old_release": status.has_old_release,
        "head": status.head,
        "floor": status.floor,
        "marks": status.marks,
        "holds": status.holds,
        "readers": Value::from_iter(status.readers.iter().map(reader)),
        "servers": Value::from_iter(servers.iter().map(server)),
    })
}
