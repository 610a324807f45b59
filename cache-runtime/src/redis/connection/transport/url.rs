//! Reads a Redis URL.
//!
//! A general URL parser will not do: it has no lists of hosts, and it takes a
//! `/` or `#` in a password for the end of the host. In a mistyped URL any part
//! may be the password, so the messages describe what is wrong without quoting it.

use std::net::Ipv6Addr;

use percent_encoding::percent_decode_str;

use super::address::{Address, Login};
use super::endpoint::{Deployment, Endpoint};
use super::sentinel::Sentinels;
use super::tls::Tls;

const SCHEMES: &str = "the URL must start with redis://, rediss://, valkey://, valkeys://, \
                       redis+sentinel://, rediss+sentinel://, unix:// or redis+unix://";
const ENCODE: &str = "percent-encode special characters in passwords and parameters \
                      (`@` is %40, `?` is %3F, `&` is %26, `%` is %25)";

#[derive(PartialEq)]
enum Scheme {
    Tcp,
    Sentinel,
    Unix,
}

pub(super) fn parse(url: &str) -> Result<Endpoint, String> {
    let (scheme, rest) = unquote(url).split_once("://").ok_or(SCHEMES)?;
    let (scheme, encrypted) = match scheme.to_ascii_lowercase().as_str() {
        "redis" | "valkey" => (Scheme::Tcp, false),
        "rediss" | "valkeys" => (Scheme::Tcp, true),
        "redis+sentinel" | "valkey+sentinel" => (Scheme::Sentinel, false),
        "rediss+sentinel" | "valkeys+sentinel" => (Scheme::Sentinel, true),
        "unix" | "redis+unix" | "valkey+unix" => (Scheme::Unix, false),
        _ => return Err(SCHEMES.into()),
    };
    let (mut login, rest) = match rest.rsplit_once('@') {
        Some((login, after)) if !(scheme == Scheme::Unix && rest.starts_with('/')) => {
            (parse_login(login)?, after)
        }
        _ => (Login::default(), rest),
    };
    let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (hosts, path) = location.split_once('/').unwrap_or((location, ""));

    let mut known = match scheme {
        Scheme::Tcp => vec![],
        Scheme::Sentinel => vec!["sentinel_username", "sentinel_password"],
        Scheme::Unix => vec!["db", "user", "pass"],
    };
    if encrypted {
        known.extend(["ca", "cert", "key"]);
    }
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
    let parameters = parse_query(query, &known)?;
    let get = |name| {
        let found = parameters.iter().find(|(known, _)| *known == name);
        found.map(|(_, value)| value.clone())
    };

    let (deployment, db) = match scheme {
        Scheme::Tcp => (Deployment::Direct(addresses), parse_db(path)?),
        Scheme::Sentinel => {
            let (service, db) = path.split_once('/').unwrap_or((path, ""));
            if service.is_empty() {
                return Err("a Sentinel URL needs the name of the service, \
                            as in redis+sentinel://host:26379/mymaster"
                    .into());
            }
            let login = Login::new(get("sentinel_username"), get("sentinel_password"))?;
            let sentinels = Sentinels::new(addresses, decode(service)?, login);
            (Deployment::Sentinel(sentinels), parse_db(db)?)
        }
        Scheme::Unix => {
            if get("user").or(get("pass")).is_some() {
                if login.password.is_some() {
                    return Err("the login is given twice: before `@` and as parameters".into());
                }
                login = Login::new(get("user"), get("pass"))?;
            }
            let db = parse_db(&get("db").unwrap_or_default())?;
            (Deployment::Direct(addresses), db)
        }
    };
    let identity = match (get("cert"), get("key")) {
        (Some(cert), Some(key)) => Some((cert, key)),
        (None, None) => None,
        _ => return Err("a client certificate needs both `cert` and `key`".into()),
    };
    let tls = encrypted.then(|| Tls {
        ca: get("ca"),
        identity,
    });
    if let Some(tls) = &tls {
        tls.certificates()?;
    }
    Ok(Endpoint {
        deployment,
        login,
        db,
        tls,
        nodes: Default::default(),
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

fn parse_db(text: &str) -> Result<u32, String> {
    match text.trim_end_matches('/') {
        "" => Ok(0),
        number => number
            .parse()
            .map_err(|_| "the database is not a number, as in redis://host:6379/0".into()),
    }
}

fn parse_query<'a>(query: &'a str, known: &[&str]) -> Result<Vec<(&'a str, String)>, String> {
    let mut parameters: Vec<(&str, String)> = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let Some((name, value)) = pair.split_once('=') else {
            return Err(format!("a parameter has no `=`: {ENCODE}"));
        };
        if !known.contains(&name) {
            let takes = match known {
                [] => "none".into(),
                _ => known.join(", "),
            };
            let after_password = parameters.iter().any(|(name, _)| name.contains("pass"));
            return Err(if after_password {
                format!("a parameter is unknown (this scheme takes {takes}): {ENCODE}")
            } else if ["ca", "cert", "key"].contains(&name) {
                format!("the parameter `{name}` needs TLS: use rediss:// or rediss+sentinel://")
            } else {
                let name = name.escape_debug();
                format!("the parameter `{name}` is unknown (this scheme takes {takes})")
            });
        }
        if parameters.iter().any(|(seen, _)| *seen == name) {
            return Err(format!("the parameter `{name}` is given twice"));
        }
        parameters.push((name, decode(value)?));
    }
    Ok(parameters)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

    use super::*;

    #[test]
    fn every_form_is_understood() {
        for (url, shown) in [
            ("redis://localhost", "redis://localhost:6379"),
            (" \"REDIS://u:p@h:1/2\"\r\n", "redis://h:1/2"),
            ("'valkeys://:p@[::1]/'", "rediss://[::1]:6379"),
            ("valkey://a:1, [::1]:2", "redis://a:1,[::1]:2"),
            (
                "unix:///run/a@b.sock?db=3&user=u&pass=p",
                "unix:///run/a@b.sock?db=3",
            ),
            ("redis+unix://u:p@/run/r.sock", "unix:///run/r.sock"),
            (
                "rediss+sentinel://u:p@a,b:2/main/4?sentinel_username=s&sentinel_password=q",
                "rediss+sentinel://a:26379,b:2/main/4",
            ),
        ] {
            assert_eq!(parse(url).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_bad_url_is_told_what_is_wrong() {
        for (url, cause) in [
            ("localhost:6379", "must start with"),
            ("http://h", "must start with"),
            ("redis://", "host is missing"),
            ("redis://::1", "[IPv6]"),
            ("redis://h:65536", "port"),
            ("redis://h/main", "database"),
            ("redis://who@h", "user or a password"),
            ("redis://h?timeout=1", "`timeout` is unknown"),
            ("redis://h?ca=/ca.pem", "needs TLS"),
            ("rediss://h?cert=/c.pem", "both `cert` and `key`"),
            (
                "rediss://h?ca=/no/such.pem",
                "cannot read the file that `ca` names",
            ),
            ("redis+sentinel://h", "name of the service"),
            (
                "redis+sentinel://h/s?sentinel_username=u",
                "without a password",
            ),
            ("unix://run/r.sock", "absolute path"),
            ("unix:///r.sock?db=1&db=2", "twice"),
        ] {
            let message = parse(url).unwrap_err();
            assert!(message.contains(cause), "{url}: {message}");
        }
    }

    #[test]
    fn any_password_works_or_is_refused_and_is_never_shown() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [
            "@", ":", "/", "?", "#", "&", "=", ",", "[", "+", " ", "é", "%", "1", "XQ",
        ];
        for _ in 0..5_000 {
            let middle: String = (0..random.usize(..6))
                .map(|_| random.choice(pieces).unwrap())
                .collect();
            let password = format!("XQ{middle}XQ");
            let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC);
            let endpoint = parse(&format!("redis://u:{encoded}@h:1/2")).unwrap();
            assert_eq!(endpoint.login.password.as_ref(), Some(&password));

            match parse(&format!("redis://u:{password}@h:1/2")) {
                Ok(endpoint) => {
                    assert_eq!(endpoint.to_string(), "redis://h:1/2");
                    assert_eq!(endpoint.login.password, decode(&password).ok());
                }
                Err(message) => assert!(message.contains("percent-encode"), "{message}"),
            }
            for url in [
                format!("redis://:{password}@h"),
                format!("redis+sentinel://:{password}@h/s?sentinel_password={password}"),
                format!("unix:///r.sock?pass={password}"),
            ] {
                let shown = format!("{:?}", parse(&url));
                assert!(!shown.contains("XQ"), "{url}: {shown}");
            }
        }
    }
}
