//! `cachectl status`

use cache_runtime::admin::{Reader, Server, Status};
use serde_json::{Value, json};

use crate::connect::Redis;
use crate::output::{Format, Problem, size};
use crate::{queues, workers};

pub async fn run(redis: &Redis, format: Format) -> anyhow::Result<()> {
    let (admin, namespace) = (redis.admin()?, redis.namespace()?);
    let (status, workers) = tokio::try_join!(admin.status(), admin.workers())?;
    let (queues, servers) = (admin.queues(&workers).await?, admin.servers().await?);
    let mut problems = workers::problems(&workers);
    problems.extend(queues::problems(&queues));

    let mut lines = as_text(namespace, &status, &servers);
    lines.extend(workers::table(&workers));
    lines.extend(queues::table(&queues));
    lines.extend(Problem::list(&problems));
    let mut json = as_json(namespace, &status, &servers);
    json["workers"] = workers::as_json(&workers);
    json["queues"] = queues::as_json(&queues);
    json["problems"] = Problem::as_json(&problems);
    format.print(json, lines)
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
    lines.push("\nSERVER\tMEMORY\tLIMIT\tKEYS\tDROPPED KEYS\tPERSISTENCE".into());
    lines.extend(servers.iter().map(|server| {
        let Server { address, stats, .. } = server;
        let limit = match stats.max_memory {
            0 => "none".into(),
            limit => size(limit).to_string(),
        };
        let (memory, keys, dropped) = (size(stats.memory), stats.keys, stats.dropped_keys);
        format!(
            "{address}\t{memory}\t{limit}\t{keys}\t{dropped}\t{}",
            persistence(server)
        )
    }));
    lines
}

pub fn persistence(server: &Server) -> &'static str {
    match server.has_append_only_file {
        _ if server.has_failed_to_save => "its last save failed",
        Some(true) => "append-only file",
        Some(false) => "no append-only file",
        None => "unknown",
    }
}

pub fn readers_as_json(readers: &[Reader]) -> Value {
    let reader = |reader: &Reader| json!({"name": reader.name, "lag": reader.lag, "silent": reader.is_silent});
    readers.iter().map(reader).collect()
}

fn as_json(namespace: &str, status: &Status, servers: &[Server]) -> Value {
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
            "append_only_file": server.has_append_only_file,
            "save_failed": server.has_failed_to_save,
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
        "readers": readers_as_json(&status.readers),
        "servers": Value::from_iter(servers.iter().map(server)),
    })
}
