//! A Redis on loopback, or as far away as one in another zone.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::Redis;

/// Added in each direction. `Proxy` would round it up to tokio's whole milliseconds.
const DELAY: Duration = Duration::from_micros(250);

/// How far a benchmark is from its Redis.
#[derive(Clone, Copy)]
pub enum Distance {
    /// Nothing is added.
    Loopback,
    /// A relay adds 0.25 ms each way.
    Network,
}

impl Distance {
    /// The URL by which `redis` is this far away.
    pub fn url(self, redis: &Redis) -> io::Result<String> {
        let Self::Network = self else {
            return Ok(redis.url());
        };
        let (listener, target) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, redis.port());
        let url = format!("redis://{}", listener.local_addr()?);
        thread::spawn(move || -> io::Result<()> {
            loop {
                let client = listener.accept()?.0;
                let server = TcpStream::connect((Ipv4Addr::LOCALHOST, target))?;
                relay(client.try_clone()?, server.try_clone()?)?;
                relay(server, client)?;
            }
        });
        Ok(url)
    }

    /// The name of a row that was measured at this distance.
    pub fn label(self, work: &str) -> String {
        match self {
            Self::Loopback => work.into(),
            Self::Network => format!("{work}, 0.25 ms away"),
        }
    }
}

/// Copies one direction. Reading runs ahead of writing, so that delays do not add up.
fn relay(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, chunks) = mpsc::sync_channel(1024);
    thread::spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = sender.send((Instant::now() + DELAY, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        for (due, chunk) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&chunk)?;
        }
        to.shutdown(Shutdown::Write)
    });
    Ok(())
}
