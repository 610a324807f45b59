//! One server: its address, the login, and opening a connection to it.

use std::fmt;
use std::path::PathBuf;

use ::redis::aio::MultiplexedConnection;
use ::redis::io::tcp::TcpSettings;
use ::redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ErrorKind, IntoConnectionInfo,
    RedisConnectionInfo, RedisError, RedisResult,
};

use super::tls::{self, Tls};

#[derive(Clone, PartialEq)]
pub(crate) enum Address {
    Tcp(String, u16),
    Unix(PathBuf),
}

#[derive(Clone, Default)]
pub(super) struct Login {
    pub(super) user: Option<String>,
    pub(super) password: Option<String>,
}

impl Login {
    pub(super) fn new(user: Option<String>, password: Option<String>) -> Result<Self, String> {
        let user = user.filter(|user| !user.is_empty());
        if user.is_some() && password.is_none() {
            return Err("a user is given without a password".into());
        }
        // A `nopass` user still has to log in, and an empty password does for it.
        let password = password.filter(|password| user.is_some() || !password.is_empty());
        Ok(Self { user, password })
    }
}

impl Address {
    pub(super) fn client(&self, login: &Login, db: u32, tls: Option<&Tls>) -> RedisResult<Client> {
        let mut settings = RedisConnectionInfo::default().set_db(db.into());
        if let Some(user) = &login.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = &login.password {
            settings = settings.set_password(password);
        }
        let info = self.resolve(tls.is_some()).into_connection_info()?;
        let info = info
            .set_redis_settings(settings)
            .set_tcp_settings(tcp_settings());
        let Some(tls) = tls else {
            return Client::open(info);
        };
        tls::ensure_crypto_provider();
        Client::build_with_tls(info, tls.certificates().map_err(misconfigured)?)
    }

    pub(super) fn resolve(&self, encrypted: bool) -> ConnectionAddr {
        match self.clone() {
            Self::Tcp(host, port) if encrypted => ConnectionAddr::TcpTls {
                host,
                port,
                insecure: false,
                tls_params: None,
            },
            Self::Tcp(host, port) => ConnectionAddr::Tcp(host, port),
            Self::Unix(path) => ConnectionAddr::Unix(path),
        }
    }
}

/// Opens a connection without the crate's default timeouts, which would cut a large value short.
pub(super) async fn open(client: &Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None);
    client
        .get_multiplexed_async_connection_with_config(&config)
        .await
}

pub(super) fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

pub(super) fn misconfigured(detail: String) -> RedisError {
    (
        ErrorKind::InvalidClientConfig,
        "the Redis URL cannot be used",
        detail,
    )
        .into()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}
