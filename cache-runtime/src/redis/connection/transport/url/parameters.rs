//! A URL's parameters, under the names that providers and other clients give them.

use std::collections::HashMap;

use super::super::address::Address;
use super::super::encryption::Encryption;
use super::super::login::Login;
use super::{ENCODE, Scheme, decode};
use crate::tls::Verify;

/// Each parameter's name, and then its other spellings.
const COMMON: &[&[&str]] = &[&["db"], &["user", "username"], &["pass", "password"]];
const TLS: &[&[&str]] = &[
    &["ssl", "tls"],
    &["ssl_cert_reqs"],
    &["ca", "ssl_ca_certs"],
    &["cert", "ssl_certfile"],
    &["key", "ssl_keyfile"],
];
const SENTINEL: &[&[&str]] = &[&["sentinel_username"], &["sentinel_password"]];
/// These tune other clients, and change nothing about which server is meant.
const IGNORED: [&str; 2] = ["family", "protocol"];

#[derive(Default)]
pub(super) struct Parameters(HashMap<&'static str, String>);

impl Parameters {
    pub fn of_query(query: &str, scheme: Scheme) -> Result<Self, String> {
        let known = match scheme {
            Scheme::Tcp => [COMMON, TLS].concat(),
            Scheme::Sentinel => [COMMON, TLS, SENTINEL].concat(),
            Scheme::Unix => COMMON.to_vec(),
        };
        let mut parameters = Self::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let Some((name, value)) = pair.split_once('=') else {
                return Err(format!("a parameter has no `=`: {ENCODE}"));
            };
            if let Some(spellings) = known.iter().find(|spellings| spellings.contains(&name)) {
                parameters.set(spellings[0], decode(value)?)?;
            } else if !IGNORED.contains(&name) {
                let takes = Vec::from_iter(known.iter().map(|spellings| spellings[0])).join(", ");
                let may_be_password = parameters.0.keys().any(|name| name.contains("pass"));
                return Err(match may_be_password {
                    true => format!("a parameter is unknown (this scheme takes {takes}): {ENCODE}"),
                    false => {
                        let name = name.escape_debug();
                        format!("the parameter `{name}` is unknown (this scheme takes {takes})")
                    }
                });
            }
        }
        Ok(parameters)
    }

    pub fn set(&mut self, name: &'static str, value: String) -> Result<(), String> {
        match self.0.insert(name, value) {
            Some(_) => Err(format!("the parameter `{name}` is given twice")),
            None => Ok(()),
        }
    }

    fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub fn login(&self, before_at: Login) -> Result<Login, String> {
        match (self.get("user"), self.get("pass")) {
            (None, None) => Ok(before_at),
            (user, password) if before_at.password.is_none() => Login::new(user, password),
            _ => Err("the login is given twice: before `@` and as parameters".into()),
        }
    }

    pub fn sentinel_login(&self) -> Result<Login, String> {
        Login::new(self.get("sentinel_username"), self.get("sentinel_password"))
    }

    pub fn db(&self, in_path: &str) -> Result<u32, String> {
        let parse = |text: &str| match text.trim_end_matches('/') {
            "" => Ok(None),
            number => number
                .parse()
                .map(Some)
                .map_err(|_| "the database is not a number, as in redis://host:6379/0"),
        };
        match (parse(in_path)?, parse(&self.get("db").unwrap_or_default())?) {
            (Some(one), Some(other)) if one != other => {
                Err("the path and `db` name different databases".into())
            }
            (one, other) => Ok(one.or(other).unwrap_or(0)),
        }
    }

    pub fn ssl(&self) -> Result<Option<bool>, String> {
        match self.get("ssl").map(|ssl| ssl.to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "1" | "yes") => Ok(Some(true)),
            Some("false" | "0" | "no") => Ok(Some(false)),
            Some(_) => Err("`ssl` must be true or false".into()),
        }
    }

    pub fn encryption(
        &self,
        scheme_has_tls: bool,
        has_insecure_fragment: bool,
        addresses: &[Address],
    ) -> Result<Option<Encryption>, String> {
        match (scheme_has_tls, self.ssl()?) {
            (true, Some(false)) => return Err("the scheme asks for TLS, and `ssl` for none".into()),
            (true, _) | (_, Some(true)) => {}
            _ => {
                let mut names = TLS[1..].iter().map(|spellings| spellings[0]);
                let given = names.find(|name| self.0.contains_key(name));
                return match given.or(has_insecure_fragment.then_some("#insecure")) {
                    Some(name) => Err(format!(
                        "`{name}` needs TLS: use rediss:// or rediss+sentinel://"
                    )),
                    None => Ok(None),
                };
            }
        }
        let requirement = self.get("ssl_cert_reqs").map(|text| text.to_lowercase());
        let requirement = requirement.as_deref();
        let verify = match requirement.map(|text| text.trim_start_matches("cert_")) {
            Some("none") => Verify::Nothing,
            None if has_insecure_fragment => Verify::Nothing,
            // To a client, the two mean the same.
            None | Some("required" | "optional") => Verify::IssuerAndName,
            Some(_) => return Err("`ssl_cert_reqs` must be required or none".into()),
        };
        if verify == Verify::Nothing && self.0.contains_key("ca") {
            return Err("`ca` would be ignored: remove `ssl_cert_reqs=none` or `#insecure`".into());
        }
        let identity = match (self.get("cert"), self.get("key")) {
            (Some(cert), Some(key)) => Some((cert, key)),
            (None, None) => None,
            _ => return Err("a client certificate needs both `cert` and `key`".into()),
        };
        let hosts = addresses.iter().filter_map(Address::host);
        Ok(Some(Encryption {
            verify,
            ca: self.get("ca"),
            identity,
            hosts: hosts.map(String::from).collect(),
        }))
    }
}
