//! `cachectl queue`

use anyhow::{Result, ensure};
use cache_runtime::admin::Admin;
use cache_runtime::write_behind::SetAside;
use serde_json::{Value, json};

use crate::connect::Redis;
use crate::exit::{unknown, usage};
use crate::output::{Format, Problem, count, json_line, note, quoted, span};
use crate::queues;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show each queue's backlog and flushers, and why it is stuck if it is
    List,
    /// List the batches that a queue has set aside, or print the writes in one
    Inspect {
        /// The queue's name
        queue: String,
        /// The id of a batch. Its writes are your users' data
        batch: Option<String>,
    },
    /// Have batches that are set aside flushed next
    PutBack(Batches),
    /// Delete batches that are set aside. Their writes are lost for good
    Discard(Batches),
}

#[derive(clap::Args)]
pub struct Batches {
    /// The queue's name
    queue: String,
    /// The ids that `queue inspect` shows
    #[arg(value_name = "BATCH", required_unless_present = "all")]
    ids: Vec<String>,
    /// Every batch that the queue has set aside
    #[arg(long, conflicts_with = "ids")]
    all: bool,
}

impl Command {
    pub async fn run(self, redis: &Redis, format: Format) -> Result<()> {
        let admin = &redis.admin()?;
        match self {
            Self::List => list(admin, format).await,
            Self::Inspect { queue, batch: None } => list_batches(admin, &queue, format).await,
            Self::Inspect {
                queue,
                batch: Some(id),
            } => print_writes(admin, &queue, id.trim(), format).await,
            Self::PutBack(batches) => {
                let ids = batches.choose(admin).await?;
                let done = admin.put_back(&batches.queue, ids.clone()).await?;
                report("Put back", &ids, done, format)
            }
            Self::Discard(batches) => {
                let ids = batches.choose(admin).await?;
                let done = admin.discard(&batches.queue, ids.clone()).await?;
                report("Discarded", &ids, done, format)
            }
        }
    }
}

async fn list(admin: &Admin, format: Format) -> Result<()> {
    let queues = admin.queues(&admin.workers().await?).await?;
    let problems = queues::problems(&queues);
    let mut lines = queues::table(&queues);
    match lines.first_mut() {
        Some(heading) => *heading = heading.trim_start().into(),
        None => note("No process has opened a write-behind queue in Redis."),
    }
    lines.extend(Problem::list(&problems));
    let json = json!({"queues": queues::as_json(&queues), "problems": Problem::as_json(&problems)});
    format.print(json, lines)
}

/// Fails if there is no such queue.
async fn set_aside(admin: &Admin, queue: &str) -> Result<Vec<SetAside>> {
    if let Some(batches) = admin.set_aside(queue).await? {
        return Ok(batches);
    }
    let known = admin.queues(&admin.workers().await?).await?;
    let known = Vec::from_iter(known.iter().map(|queue| queue.name.as_str()));
    Err(unknown("queue", queue, &known))
}

fn reason(batch: &SetAside) -> &'static str {
    match (batch.is_undecodable, batch.is_incomplete) {
        (true, _) => "undecodable",
        (_, true) => "incomplete",
        _ => "failed",
    }
}

async fn list_batches(admin: &Admin, queue: &str, format: Format) -> Result<()> {
    let batches = set_aside(admin, queue).await?;
    let row = |batch: &SetAside| {
        let (id, writes, age) = (&batch.id, batch.writes, span(batch.age));
        format!("{id}\t{writes}\t{age}\t{}", reason(batch))
    };
    let heading = (!batches.is_empty()).then(|| "BATCH\tWRITES\tAGE\tREASON".into());
    let as_json = |batch: &SetAside| {
        let age = batch.age.as_secs_f64();
        json!({"id": batch.id, "writes": batch.writes, "age_seconds": age, "reason": reason(batch)})
    };
    let json = json!({"batches": Value::from_iter(batches.iter().map(as_json))});
    format.print(json, heading.into_iter().chain(batches.iter().map(row)))?;
    let queue = quoted(queue);
    note(match batches.first() {
        Some(SetAside { id, .. }) => format!(
            "\nSee a batch's writes:    cachectl queue inspect {queue} {id}\n\
             Once the cause is gone:  cachectl queue put-back {queue} --all"
        ),
        None => format!("{queue} has set no batch aside."),
    });
    Ok(())
}

async fn print_writes(admin: &Admin, queue: &str, id: &str, format: Format) -> Result<()> {
    let Some(writes) = admin.inspect(queue, id).await? else {
        set_aside(admin, queue).await?;
        return Err(no_such_batch(queue, id));
    };
    let read = |write: &Vec<u8>| match rmpv::decode::read_value(&mut &write[..]).map(to_json) {
        Ok(Value::Array(pair)) if pair.len() == 2 => json!({"key": pair[0], "value": pair[1]}),
        _ => json!({"bytes": write}),
    };
    let writes = Vec::from_iter(writes.iter().map(read));
    format.print(json!({"writes": writes}), writes.iter().map(json_line))
}

/// JSON has no bytes and only text for keys, so those become lists and the key's own JSON.
fn to_json(value: rmpv::Value) -> Value {
    use rmpv::Value as Packed;
    let key = |key| match to_json(key) {
        Value::String(text) => text,
        other => other.to_string(),
    };
    match value {
        Packed::Nil => Value::Null,
        Packed::Boolean(flag) => flag.into(),
        Packed::Integer(n) => n.as_i64().map_or(n.as_u64().into(), Value::from),
        Packed::F32(number) => number.into(),
        Packed::F64(number) => number.into(),
        Packed::String(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        Packed::Binary(bytes) | Packed::Ext(_, bytes) => bytes.into(),
        Packed::Array(items) => items.into_iter().map(to_json).collect(),
        Packed::Map(map) => (map.into_iter().map(|(k, v)| (key(k), to_json(v)))).collect(),
    }
}

fn no_such_batch(queue: &str, id: &str) -> anyhow::Error {
    let (queue, id) = (quoted(queue), quoted(id));
    usage(format!(
        "{queue} has set aside no batch {id}: `cachectl queue inspect {queue}` lists those it has"
    ))
}

impl Batches {
    /// Fails, before anything is changed, if one of them is not set aside.
    async fn choose(&self, admin: &Admin) -> Result<Vec<String>> {
        let batches = set_aside(admin, &self.queue).await?;
        let mut ids = Vec::from_iter(batches.into_iter().map(|batch| batch.id));
        if self.all {
            return Ok(ids);
        }
        let typed = Vec::from_iter(self.ids.iter().map(|id| id.trim()));
        if let Some(id) = typed
            .iter()
            .find(|typed| !ids.iter().any(|id| id == *typed))
        {
            return Err(no_such_batch(&self.queue, id));
        }
        ids.retain(|id| typed.contains(&id.as_str()));
        Ok(ids)
    }
}

fn report(verb: &str, chosen: &[String], done: Vec<String>, format: Format) -> Result<()> {
    let batches = count(done.len() as u64, "batch", "batches");
    format.print(json!({"batches": done}), [format!("{verb} {batches}.")])?;
    ensure!(
        done.len() == chosen.len(),
        "somebody else dealt with the others meanwhile"
    );
    Ok(())
}
