//! A stand-in for a database, which all of a contender's processes query over loopback.
//!
//! It runs a few queries at a time and queues the rest. A query goes on when its caller has left.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};

use crate::cases::{Case, Trouble};

const QUERIES_AT_ONCE: usize = 32;

const ROW: u8 = 0;
const NO_ROW: u8 = 1;
const FAILED: u8 = 2;

/// A query is known by the arrival of the call that sent it, in nanoseconds from the start.
type QueryId = u64;

pub struct Source {
    case: &'static Case,
    places: Semaphore,
    started: OnceLock<Instant>,
    queries: Mutex<Vec<Duration>>,
}

impl Source {
    /// Serves until the runtime ends. Returns the source and its address.
    pub async fn listen(case: &'static Case) -> Result<(Arc<Self>, String)> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        let source = Arc::new(Self {
            case,
            places: Semaphore::new(QUERIES_AT_ONCE),
            started: OnceLock::new(),
            queries: Mutex::default(),
        });
        let server = source.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(stream));
            }
        });
        Ok((source, address))
    }

    pub fn begin_trouble(&self) {
        self.started.get_or_init(Instant::now);
    }

    /// For each query so far, when its call arrived.
    pub fn queries(&self) -> Vec<Duration> {
        self.queries.lock().expect("no panic").clone()
    }

    async fn serve(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let (reader, writer) = stream.into_split();
        let (mut reader, writer) = (BufReader::new(reader), tokio::sync::Mutex::new(writer));
        let writer = Arc::new(writer);
        loop {
            let id: QueryId = reader.read_u64().await?;
            let (source, writer) = (self.clone(), writer.clone());
            tokio::spawn(async move {
                let reply = [&id.to_be_bytes()[..], &[source.run(id).await]].concat();
                writer.lock().await.write_all(&reply).await
            });
        }
    }

    async fn run(&self, id: QueryId) -> u8 {
        let arrival = Duration::from_nanos(id);
        self.queries.lock().expect("no panic").push(arrival);
        let _place = self.places.acquire().await;
        let is_troubled = self.started.wait().elapsed() < self.case.lasts;
        let (takes, outcome) = match is_troubled.then_some(self.case.trouble) {
            Some(Trouble::Hiccup(takes) | Trouble::Slow(takes)) => (takes, ROW),
            Some(Trouble::Failing) => (self.case.query, FAILED),
            Some(Trouble::MissingRow) => (self.case.query, NO_ROW),
            _ => (self.case.query, ROW),
        };
        tokio::time::sleep(takes).await;
        outcome
    }
}

/// One process's connection to the source.
pub struct Client {
    writer: tokio::sync::Mutex<tokio::net::tcp::OwnedWriteHalf>,
    waiting: Arc<Mutex<HashMap<QueryId, oneshot::Sender<u8>>>>,
}

impl Client {
    pub async fn connect(address: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let (reader, writer) = stream.into_split();
        let client = Self {
            writer: writer.into(),
            waiting: Arc::default(),
        };
        let (mut reader, waiting) = (BufReader::new(reader), client.waiting.clone());
        tokio::spawn(async move {
            while let (Ok(id), Ok(outcome)) = (reader.read_u64().await, reader.read_u8().await) {
                let caller = waiting.lock().expect("no panic").remove(&id);
                let _ = caller.map(|caller| caller.send(outcome));
            }
        });
        Ok(client)
    }

    /// The plain function, for the call that arrived at `arrival`.
    pub async fn row(&self, key: u64, arrival: Duration) -> Result<Option<u64>> {
        let (id, (caller, reply)) = (arrival.as_nanos() as QueryId, oneshot::channel());
        self.waiting.lock().expect("no panic").insert(id, caller);
        self.writer.lock().await.write_u64(id).await?;
        let outcome = reply.await?;
        (outcome != FAILED)
            .then_some((outcome == ROW).then_some(key))
            .context("the query failed")
    }
}
