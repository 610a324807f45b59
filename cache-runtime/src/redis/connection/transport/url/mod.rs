//! Reads a Redis URL.
//!
//! A general URL parser will not do: it has no lists of hosts, and it takes a
//! `/` or `#` in a password for the end of the host. In a mistyped URL any part
//! may be the password, so the messages describe what is wrong without quoting it.

mod connection_string;
mod parameters;
#[cfg(test)]
mod tests;

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

use self::parameters::Parameters;
use super::address::Address;
use super::encryption::Encryption;
use super::login::Login;

const SCHEMES: &str = "the URL must start with redis://, rediss://, valkey://, valkeys://, \
                       redis+sentinel://, rediss+sentinel://, unix:// or redis+unix://";
const ENCODE: &str = "percent-encode special characters in passwords and parameters \
                      (`@` is %40, `?` is %3F, `&` is %26, `%` is %25)";

/// What a URL says.
pub(super) struct Url {
    /// Never empty.
    pub addresses: Vec<Address>,
    /// If the addresses are those of sentinels: the service's name, and the login for them.
    pub service: Option<(String, Login)>,
    pub login: Login,
    pub db: u32,
    pub encryption: Option<Encryption>,
}

#[derive(Clone, Copy, PartialEq)]
enum Scheme {
    Tcp,
    Sentinel,
    Unix,
}

pub(super) fn parse(url: &str) -> Result<Url, String> {
    let url = unquote(url);
    if let Some((hosts, options)) = connection_string::split(url) {
        return connection_string::parse(hosts, options);
    }
    let (scheme, rest) = url.split_once("://").ok_or(SCHEMES)?;
    let (scheme, is_encrypted) = match scheme.to_ascii_lowercase().as_str() {
        "redis" | "valkey" => (Scheme::Tcp, false),
        "rediss" | "valkeys" => (Scheme::Tcp, true),
        "redis+sentinel" | "valkey+sentinel" => (Scheme::Sentinel, false),
        "rediss+sentinel" | "valkeys+sentinel" => (Scheme::Sentinel, true),
        "unix" | "redis+unix" | "valkey+unix" => (Scheme::Unix, false),
        _ => return Err(SCHEMES.into()),
    };
    let before_at = rest.split('@').next().unwrap_or_default();
    if before_at.to_ascii_lowercase().contains(",password=") {
        return Err(
            "a connection string has no scheme: write host:6380,password=..,ssl=True".into(),
        );
    }
    let (login, rest) = match rest.rsplit_once('@') {
        Some((login, after)) if !(scheme == Scheme::Unix && rest.starts_with('/')) => {
            (parse_login(login)?, after)
        }
        _ => (Login::default(), rest),
    };
    let (rest, is_insecure) = match rest.strip_suffix("#insecure") {
        Some(rest) if scheme != Scheme::Unix => (rest, true),
        _ => (rest, false),
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, path) = location.split_once('/').unwrap_or((location, ""));

    // A fault in the hosts is reported first: it may mean that the query is half a password.
    let addresses = match scheme {
        Scheme::Tcp => parse_hosts(hosts, 6379)?,
        Scheme::Sentinel => parse_hosts(hosts, 26379)?,
        Scheme::Unix if hosts.is_empty() && !path.is_empty() => {
            vec![Address::Unix(decode(location)?.into())]
        }
        Scheme::Unix => {
            return Err("the socket needs an absolute path, as in unix:///run/redis.sock".into());
        }
    };
    let parameters = Parameters::of_query(query, scheme)?;
    let (service, db) = match scheme {
        Scheme::Tcp => (None, path),
        Scheme::Unix => (None, ""),
        Scheme::Sentinel => {
            let (service, db) = path.split_once('/').unwrap_or((path, ""));
            if service.is_empty() {
                return Err("a Sentinel URL needs the name of the service, \
                            as in redis+sentinel://host:26379/mymaster"
                    .into());
            }
            (Some((decode(service)?, parameters.sentinel_login()?)), db)
        }
    };
    Ok(Url {
        login: parameters.login(login)?,
        db: parameters.db(db)?,
        encryption: parameters.encryption(is_encrypted, is_insecure, &addresses)?,
        addresses,
        service,
    })
}

/// Removes what an env file or a mounted secret leaves around a value.
fn unquote(url: &str) -> &str {
    let url = url.trim_start_matches('\u{feff}').trim();
    let inner = |quote| url.strip_prefix(quote)?.strip_suffix(quote);
    inner('"').or_else(|| inner('\'')).unwrap_or(url).trim()
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded
        .map_err(|_| format!("a `%` escape is not UTF-8: {ENCODE}"))?
        .into())
}

fn parse_login(text: &str) -> Result<Login, String> {
    if text.contains('?') {
        return Err(format!(
            "a `?` comes before an `@`, which is ambiguous: {ENCODE}"
        ));
    }
    match text.split_once(':') {
        Some((user, password)) => Login::new(Some(decode(user)?), Some(decode(password)?)),
        None if text.is_empty() => Ok(Login::default()),
        // Clients disagree about which of the two this is.
        None => Err("the text before `@` could be a user or a password: \
                     write `:password@` or `user:password@`"
            .into()),
    }
}

fn parse_hosts(hosts: &str, default_port: u16) -> Result<Vec<Address>, String> {
    let parse = |text: &str| {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port)),
            _ => (text, None),
        };
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let host = match host
            .strip_prefix('[')
            .and_then(|host| host.strip_suffix(']'))
        {
            Some(address) if address.parse::<Ipv6Addr>().is_ok() => address,
            None if host.is_empty() => return Err("a host is missing"),
            None if host.chars().all(is_name) => host,
            _ => return Err("a host is not a name, an IPv4 address or an [IPv6] address"),
        };
        let port = port.map_or(Some(default_port), |port| port.parse().ok());
        let port = port.filter(|&port| port != 0);
        let port = port.ok_or("a port is not a number from 1 to 65535")?;
        Ok(Address::Tcp(host.into(), port))
    };
    hosts
        .split(',')
        .map(|text| Ok(parse(text.trim())?))
        .collect()
}
