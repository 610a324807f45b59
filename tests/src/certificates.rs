//! A throwaway certificate authority.

use std::process::Command;

use crate::child::{Directory, run};

const REQUEST: &str = "req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";

/// An authority, and a certificate from it that servers and clients on loopback share.
pub struct Certificates(Directory);

impl Certificates {
    /// Makes them with `openssl`.
    pub fn generate() -> Self {
        Self::for_names("DNS:localhost,IP:127.0.0.1")
    }

    /// What a plain `openssl req -x509` makes: a certificate that is its own authority, and lists no names.
    pub fn self_signed() -> Self {
        let directory = Directory::new();
        let request = format!("{REQUEST} -x509 -subj /CN=redis -keyout key.pem -out cert.pem");
        openssl(&directory, &request);
        std::fs::copy(directory.join("cert.pem"), directory.join("ca.pem")).expect("a file");
        Self(directory)
    }

    /// As [`generate`](Self::generate), for only these names, such as `DNS:localhost`.
    pub fn for_names(names: &str) -> Self {
        let directory = Directory::new();
        let openssl = |arguments: &str| openssl(&directory, arguments);
        let extensions = format!("subjectAltName={names}\nbasicConstraints=CA:FALSE");
        std::fs::write(directory.join("extensions"), extensions).expect("a file");
        openssl(&format!(
            "{REQUEST} -x509 -subj /CN=authority -keyout ca.key -out ca.pem"
        ));
        openssl(&format!(
            "{REQUEST} -subj /CN=localhost -keyout key.pem -out request.pem"
        ));
        openssl(
            "x509 -req -in request.pem -CA ca.pem -CAkey ca.key -set_serial 1 \
             -extfile extensions -out cert.pem",
        );
        Self(directory)
    }

    /// The path of the authority's certificate.
    pub fn ca(&self) -> String {
        self.0.join("ca.pem").display().to_string()
    }

    /// The path of the certificate.
    pub fn cert(&self) -> String {
        self.0.join("cert.pem").display().to_string()
    }

    /// The path of the certificate's key.
    pub fn key(&self) -> String {
        self.0.join("key.pem").display().to_string()
    }
}

fn openssl(directory: &Directory, arguments: &str) {
    run(Command::new("openssl")
        .args(arguments.split(' '))
        .current_dir(directory.path()));
}
