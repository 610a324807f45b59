//! An HTTP server on a loopback port, with replies that a test gives it.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

pub struct Server {
    pub url: String,
    /// Each request's head and body.
    pub requests: mpsc::UnboundedReceiver<(String, Vec<u8>)>,
}

impl Server {
    /// Each reply is a status line, which headers may follow, and a body. The last reply repeats.
    pub async fn start(replies: &[(&str, &str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::unbounded_channel();
        let format = |(status, body): &(&str, &str)| {
            let length = body.len();
            format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
            )
        };
        let replies: Vec<_> = replies.iter().map(format).collect();
        tokio::spawn(async move {
            for reply in replies.iter().chain(replies.last().into_iter().cycle()) {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let mut head = String::new();
                while stream.read_line(&mut head).await.unwrap() > 2 {}
                let length = head
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: "));
                let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
                stream.read_exact(&mut body).await.unwrap();
                let _ = sender.send((head, body));
                let _ = stream.write_all(reply.as_bytes()).await;
            }
        });
        Self { url, requests }
    }
}
