//! A throwaway certificate authority.

use std::process::Command;

use crate::child::{Directory, run};

/// An authority, and a certificate from it that servers and clients on loopback share.
pub struct Certificates(Directory);

impl Certificates {
    /// Makes them with `openssl`.
    pub fn generate() -> Self {
        let directory = Directory::new();
        let openssl = |arguments: &str| {
            run(Command::new("openssl")
                .args(arguments.split(' '))
                .current_dir(directory.path()))
        };
        let extensions = "subjectAltName=DNS:localhost,IP:127.0.0.1\nbasicConstraints=CA:FALSE";
        std::fs::write(directory.join("extensions"), extensions).expect("a file");
        let request = "req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
        openssl(&format!(
            "{request} -x509 -subj /CN=authority -keyout ca.key -out ca.pem"
        ));
        openssl(&format!(
            "{request} -subj /CN=localhost -keyout key.pem -out request.pem"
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
