//! Clients that take little of the machine: one thread, open sockets, and reads that are built beforehand.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::workload::{Subject, Workload};

const CLIENTS: usize = 32;

pub struct Generator {
    addresses: Vec<String>,
    subjects: Vec<Subject>,
    /// For each subject, the sum of the weights up to it.
    weights: Vec<f64>,
    /// For each subject, the request for each of its pages.
    reads: Vec<Vec<String>>,
}

pub struct Answer {
    pub took: Duration,
    pub is_write: bool,
    /// Whether it lacks a write that had returned before its request was sent.
    pub is_stale: bool,
}

impl Generator {
    pub fn new(workload: Workload, addresses: Vec<String>) -> Arc<Self> {
        let subjects = workload.subjects();
        let weights = subjects.iter().scan(0.0, |sum, subject| {
            *sum += subject.weight;
            Some(*sum)
        });
        let reads = subjects.iter().map(|subject| {
            let pages = subject.pages.iter();
            Vec::from_iter(pages.map(|page| request("GET", &page.path, subject.user, "")))
        });
        Arc::new(Self {
            addresses,
            weights: weights.collect(),
            reads: reads.collect(),
            subjects,
        })
    }

    /// Reads every page from every instance.
    pub async fn warm_up(self: &Arc<Self>) {
        self.on_each_client(|this, client, mut connections| async move {
            for read in this.reads.iter().skip(client).step_by(CLIENTS).flatten() {
                for connection in &mut connections {
                    connection.send(read, 200).await;
                }
            }
        })
        .await;
    }

    /// Each client sends a request to either instance as soon as its last one is answered.
    pub async fn run(self: &Arc<Self>, time: Duration, writes_percent: u64) -> Vec<Answer> {
        let end = Instant::now() + time;
        let answers = self.on_each_client(|this, _, mut connections| async move {
            let mut answers = Vec::new();
            while Instant::now() < end {
                let connection = fastrand::choice(&mut connections).unwrap();
                answers.push(match fastrand::u64(..100) < writes_percent {
                    true => this.write(connection).await,
                    false => this.read(connection).await,
                });
            }
            answers
        });
        answers.await.into_iter().flatten().collect()
    }

    async fn on_each_client<F: Future<Output: Send> + Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(Arc<Self>, usize, Vec<Connection>) -> F,
    ) -> Vec<F::Output> {
        let mut tasks = JoinSet::new();
        for client in 0..CLIENTS {
            let mut connections = Vec::new();
            for address in &self.addresses {
                connections.push(Connection::open(address));
            }
            tasks.spawn(work(self.clone(), client, connections));
        }
        tasks.join_all().await
    }

    fn choose_subject(&self) -> usize {
        let point = fastrand::f64() * self.weights.last().unwrap();
        self.weights.partition_point(|sum| *sum < point)
    }

    async fn read(&self, connection: &mut Connection) -> Answer {
        let chosen = self.choose_subject();
        let subject = &self.subjects[chosen];
        let page = fastrand::usize(..subject.pages.len());
        let (expected, sent) = (subject.version(), Instant::now());
        let body = connection.send(&self.reads[chosen][page], 200).await;
        Answer {
            took: sent.elapsed(),
            is_write: false,
            is_stale: subject.pages[page].is_older(body, expected),
        }
    }

    async fn write(&self, connection: &mut Connection) -> Answer {
        let subject = &self.subjects[self.choose_subject()];
        let write = subject.next_write().await;
        let (body, sent) = (write.body().to_string(), Instant::now());
        let request = request(subject.method, &subject.path, subject.user, &body);
        connection.send(&request, 204).await;
        write.returned();
        Answer {
            took: sent.elapsed(),
            is_write: true,
            is_stale: false,
        }
    }
}

fn request(method: &str, path: &str, user: u32, body: &str) -> String {
    let content = match body.len() {
        0 => String::new(),
        length => format!("content-type: application/json\r\ncontent-length: {length}\r\n"),
    };
    format!("{method} {path} HTTP/1.1\r\nhost: localhost\r\nx-user: {user}\r\n{content}\r\n{body}")
}

struct Connection {
    stream: TcpStream,
    response: Vec<u8>,
}

impl Connection {
    /// It blocks, so that no client starts before all are connected.
    fn open(address: &str) -> Self {
        let stream = std::net::TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_nonblocking(true).unwrap();
        Self {
            stream: stream.try_into().unwrap(),
            response: Vec::with_capacity(8 << 10),
        }
    }

    /// The body of the response, which must have this status.
    async fn send(&mut self, request: &str, status: u16) -> &str {
        self.stream.write_all(request.as_bytes()).await.unwrap();
        self.response.clear();
        loop {
            let count = self.stream.read_buf(&mut self.response).await.unwrap();
            assert!(count > 0, "no response to {request}");
            if let Some((found, body_start)) = parse(&self.response) {
                assert_eq!(found, status, "{request}");
                return str::from_utf8(&self.response[body_start..]).unwrap();
            }
        }
    }
}

/// A response's status and where its body starts, once all of it has come.
fn parse(bytes: &[u8]) -> Option<(u16, usize)> {
    let mut headers = [httparse::EMPTY_HEADER; 8];
    let mut head = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(body_start) = head.parse(bytes).unwrap() else {
        return None;
    };
    let length = head
        .headers
        .iter()
        .find(|header| header.name == "content-length");
    let length = length.map_or(0, |header| {
        str::from_utf8(header.value).unwrap().parse().unwrap()
    });
    (bytes.len() >= body_start + length).then_some((head.code?, body_start))
}
