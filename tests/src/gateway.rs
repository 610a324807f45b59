//! The single endpoint that a managed service puts in front of its servers.

use std::collections::VecDeque;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};

use crate::Port;

/// A proxy that keeps its clients' connections when the server behind it is replaced. It subscribes
/// again for them, and sends their unanswered commands again. It also hides cluster mode.
///
/// It knows only RESP2, and clients that do not log in.
pub struct Gateway {
    port: Port,
    target: watch::Sender<u16>,
    _stop: oneshot::Sender<()>,
}

/// What a client's connection has to be given again on a new server.
#[derive(Default)]
struct Session {
    /// Bytes from the client that are not yet a whole command.
    partial: Vec<u8>,
    unanswered: VecDeque<Vec<u8>>,
    subscriptions: Vec<Vec<u8>>,
}

impl Gateway {
    /// Starts a gateway to the server at `target` on 127.0.0.1.
    pub fn start(target: u16) -> Self {
        let (port, target) = (Port::reserve(), watch::Sender::new(target));
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port.number()));
        let listener = listener.expect("the reserved port");
        listener.set_nonblocking(true).expect("a socket");
        let ((_stop, stopped), targets) = (oneshot::channel(), target.subscribe());
        std::thread::spawn(move || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().build().expect("a runtime");
            runtime.spawn(async move {
                let listener = TcpListener::from_std(listener).expect("a listener");
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(serve(client, targets.clone()));
                }
            });
            let _ = runtime.block_on(stopped);
        });
        Self {
            port,
            target,
            _stop,
        }
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// Its URL.
    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port())
    }

    /// Moves every connection to the server at another port.
    pub fn retarget(&self, target: u16) {
        self.target.send_replace(target);
    }
}

/// Returns when the client has gone.
async fn serve(mut client: TcpStream, mut target: watch::Receiver<u16>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut session = Session::default();
    loop {
        let address = (Ipv4Addr::LOCALHOST, *target.borrow_and_update());
        match TcpStream::connect(address).await {
            Ok(server) => session.relay(&mut client, server, &mut target).await?,
            Err(_) => tokio::time::sleep(Duration::from_millis(5)).await,
        }
    }
}

impl Session {
    /// Returns `Ok` when the server has gone or is replaced, and an error when the client has gone.
    async fn relay(
        &mut self,
        client: &mut TcpStream,
        mut server: TcpStream,
        target: &mut watch::Receiver<u16>,
    ) -> io::Result<()> {
        let _ = server.set_nodelay(true);
        let (mut replies, mut own_replies) = (Vec::new(), self.subscriptions.len());
        let again = self.subscriptions.iter().chain(&self.unanswered);
        let mut requests: Vec<u8> = again.flatten().copied().collect();
        while server
            .write_all(&std::mem::take(&mut requests))
            .await
            .is_ok()
        {
            tokio::select! {
                _ = target.changed() => break,
                length = client.read_buf(&mut self.partial) => if length? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                },
                length = server.read_buf(&mut replies) => if length.unwrap_or(0) == 0 {
                    break;
                },
            }
            while let Some(request) = take_frame(&mut self.partial) {
                requests.extend(&request);
                self.unanswered.push_back(request);
            }
            let mut answers = Vec::new();
            while let Some(reply) = take_frame(&mut replies) {
                if reply.starts_with(b"*3\r\n$7\r\nmessage\r\n") {
                    answers.extend(reply);
                } else if own_replies > 0 {
                    own_replies -= 1;
                } else {
                    answers.extend(self.answer(reply));
                }
            }
            client.write_all(&answers).await?;
        }
        Ok(())
    }

    fn answer(&mut self, reply: Vec<u8>) -> Vec<u8> {
        let request = self.unanswered.pop_front().unwrap_or_default();
        if request.starts_with(b"*2\r\n$5\r\nHELLO\r\n") {
            let greeting = String::from_utf8_lossy(&reply);
            return greeting
                .replace("$7\r\ncluster", "$10\r\nstandalone")
                .into();
        }
        if reply.starts_with(b"*3\r\n$9\r\nsubscribe\r\n") {
            self.subscriptions.push(request);
        }
        reply
    }
}

fn take_frame(bytes: &mut Vec<u8>) -> Option<Vec<u8>> {
    let rest = bytes.split_off(frame_length(bytes)?);
    Some(std::mem::replace(bytes, rest))
}

/// The length of the first value in `bytes`, if all of it is there.
fn frame_length(bytes: &[u8]) -> Option<usize> {
    let header = bytes.iter().position(|&byte| byte == b'\n')? + 1;
    let count = str::from_utf8(&bytes[1..header]).map(|text| text.trim().parse::<usize>());
    match (bytes[0], count) {
        (b'$', Ok(Ok(length))) => Some(header + length + 2).filter(|&end| end <= bytes.len()),
        (b'*', Ok(Ok(items))) => {
            (0..items).try_fold(header, |end, _| Some(end + frame_length(&bytes[end..])?))
        }
        _ => Some(header),
    }
}
