//! The form that Azure hands out, which is StackExchange.Redis's: `host:6380,password=..,ssl=True`.

use super::super::login::Login;
use super::parameters::Parameters;
use super::{Url, parse_hosts};

/// Each option, in lower case, with the URL's parameter that means the same.
const OPTIONS: [(&str, &str); 4] = [
    ("password", "pass"),
    ("user", "user"),
    ("ssl", "ssl"),
    ("defaultdatabase", "db"),
];
/// These tune that client alone.
const IGNORED: [&str; 8] = [
    "abortconnect",
    "allowadmin",
    "asynctimeout",
    "connectretry",
    "connecttimeout",
    "keepalive",
    "name",
    "synctimeout",
];
/// It quotes nothing, since the option may be the rest of a password.
const UNKNOWN: &str = "the connection string has an unknown option (it takes password, user, ssl \
                       and defaultDatabase); for a password with a comma, use a rediss:// URL";

/// The hosts and the options that follow them, if the text has this form.
pub(super) fn split(text: &str) -> Option<(&str, &str)> {
    let end = text[..text.find('=')?].rfind(',')?;
    let (hosts, options) = (&text[..end], &text[end + 1..]);
    (!hosts.contains(['/', '@'])).then_some((hosts, options))
}

pub(super) fn parse(hosts: &str, options: &str) -> Result<Url, String> {
    let mut parameters = Parameters::default();
    for option in options
        .split(',')
        .filter(|option| !option.trim().is_empty())
    {
        let (name, value) = option.split_once('=').ok_or(UNKNOWN)?;
        let name = name.trim().to_ascii_lowercase();
        match OPTIONS.iter().find(|(known, _)| *known == name) {
            Some((_, parameter)) => parameters.set(parameter, value.trim().into())?,
            None if IGNORED.contains(&name.as_str()) => {}
            None => return Err(UNKNOWN.into()),
        }
    }
    let is_encrypted = parameters.ssl()? == Some(true);
    let addresses = parse_hosts(hosts, if is_encrypted { 6380 } else { 6379 })?;
    Ok(Url {
        login: parameters.login(Login::default())?,
        db: parameters.db("")?,
        encryption: parameters.encryption(is_encrypted, false, &addresses)?,
        addresses,
        service: None,
    })
}
