//! The TLS that a URL asks for.

use std::io;
use std::net::IpAddr;

use crate::tls::{Socket, Tls, Verify};

#[derive(Clone)]
pub(super) struct Encryption {
    pub(super) verify: Verify,
    /// The path of the certificates to trust. Without it, the system's are trusted.
    pub(super) ca: Option<String>,
    /// The paths of the client's certificate and its key.
    pub(super) identity: Option<(String, String)>,
    /// The hosts in the URL. Clusters and sentinels announce addresses, which a certificate seldom
    /// lists, so one for any of these hosts is good for every server.
    pub(super) hosts: Vec<String>,
}

impl Encryption {
    pub(super) fn check(&self) -> Result<(), String> {
        self.settings(None)?.check()
    }

    pub(super) async fn connect(
        &self,
        host: Option<&str>,
        socket: Box<dyn Socket>,
    ) -> io::Result<Box<dyn Socket>> {
        let tls = self.settings(host).map_err(io::Error::other)?;
        tls.connect(socket).await.map_err(advise)
    }

    /// Reads the files anew, so that a reconnection picks up renewed certificates.
    fn settings(&self, host: Option<&str>) -> Result<Tls, String> {
        let mut names = Vec::from_iter(host.map(String::from));
        names.extend_from_slice(&self.hosts);
        // A server chooses its certificate by a name, and cannot be sent an address.
        names.sort_by_key(|name| name.parse::<IpAddr>().is_ok());
        let identity = match &self.identity {
            Some((cert, key)) => Some((read("cert", cert)?, read("key", key)?)),
            None => None,
        };
        Ok(Tls {
            verify: self.verify,
            trusts_system: self.ca.is_none(),
            trusted: self.ca.as_ref().map(|ca| read("ca", ca)).transpose()?,
            names,
            identity,
        })
    }
}

/// The path stays out of the message: people paste the key itself in its place.
fn read(parameter: &str, path: &str) -> Result<Vec<u8>, String> {
    std::fs::read(path)
        .map_err(|error| format!("cannot read the file that `{parameter}` names: {error}"))
}

fn advise(error: io::Error) -> io::Error {
    const ADVICE: &str = "to trust a private authority or a self-signed certificate, name its \
                          file with `?ca=/path/cert.pem`";
    let text = error.to_string();
    match text.contains("UnknownIssuer") || text.contains("CaUsedAsEndEntity") {
        true => io::Error::new(error.kind(), format!("{text} ({ADVICE})")),
        false => error,
    }
}
