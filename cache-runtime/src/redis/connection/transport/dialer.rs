//! Opens a socket to a server, encrypts it, and logs in. Every connection is made here.

use ::redis::{ErrorKind, RedisConnectionInfo, RedisError, RedisResult};

use super::address::Address;
use super::encryption::Encryption;
use super::login::{Login, Logins};
use super::refusals::Refusals;
use crate::tls::Socket;

pub(super) struct Dialer {
    pub(super) logins: Logins,
    pub(super) db: u32,
    pub(super) encryption: Option<Encryption>,
    refusals: Refusals,
}

impl Dialer {
    pub(super) fn new(logins: Logins, db: u32, encryption: Option<Encryption>) -> Self {
        Self {
            logins,
            db,
            encryption,
            refusals: Refusals::default(),
        }
    }

    /// `start` makes a connection of the socket, and logs in as its settings say. Returns that
    /// connection with the login that was accepted.
    pub(super) async fn dial<T, F>(
        &self,
        address: &Address,
        start: impl Fn(RedisConnectionInfo, Box<dyn Socket>) -> F,
    ) -> RedisResult<(T, Login)>
    where
        F: Future<Output = RedisResult<T>>,
    {
        self.refusals.check(address)?;
        let start = &start;
        let attempt = |login: Login| async move {
            let connection = start(self.settings(&login), self.open(address).await?).await?;
            Ok((connection, login))
        };
        let is_refusal = |error: &RedisError| error.kind() == ErrorKind::AuthenticationFailed;
        let login = self.logins.current().await?;
        let mut result = attempt(login.clone()).await;
        if result.as_ref().is_err_and(is_refusal)
            && let Some(newer) = self.logins.in_place_of(&login).await
        {
            result = attempt(newer).await;
        }
        match &result {
            Ok(_) => self.refusals.forget(address),
            Err(error) if is_refusal(error) => self.refusals.note(address, error),
            Err(_) => {}
        }
        result
    }

    async fn open(&self, address: &Address) -> std::io::Result<Box<dyn Socket>> {
        let socket = address.open().await?;
        match &self.encryption {
            Some(encryption) => encryption.connect(address.host(), socket).await,
            None => Ok(socket),
        }
    }

    fn settings(&self, login: &Login) -> RedisConnectionInfo {
        let mut settings = RedisConnectionInfo::default().set_db(self.db.into());
        if let Some(user) = &login.user {
            settings = settings.set_username(user);
        }
        if let Some(password) = &login.password {
            settings = settings.set_password(password);
        }
        settings
    }
}

pub(super) fn misconfigured(detail: String) -> RedisError {
    let kind = ErrorKind::InvalidClientConfig;
    (kind, "the Redis URL cannot be used", detail).into()
}
