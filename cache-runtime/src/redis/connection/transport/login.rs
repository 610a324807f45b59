//! The login to use now: the URL's, or the latest that the application's callback has given.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ::redis::{ErrorKind, RedisResult};
use futures_util::future::select;
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::refusals::back_off;
use crate::credentials::CredentialsCallback;
use crate::fork::PerProcess;
use crate::worker;

/// The least time between two calls of a callback.
const SPACING: Duration = Duration::from_millis(100);

#[derive(Clone, Default, PartialEq)]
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

/// The callback's last good answer, or why there has been none.
type Latest = Result<Login, String>;

pub(super) struct Logins {
    in_url: Login,
    callback: Option<CredentialsCallback>,
    renewal: PerProcess<Renewal>,
}

/// The task that asks the callback. It ends when this is dropped.
struct Renewal {
    /// Marked as changed after each call, even if the answer is the same.
    latest: watch::Receiver<Option<Latest>>,
    wanted: Arc<Notify>,
}

impl Logins {
    pub(super) fn new(in_url: Login, callback: Option<CredentialsCallback>) -> Self {
        Self {
            in_url,
            callback,
            renewal: PerProcess::new(),
        }
    }

    /// Waits only for the callback's first answer.
    pub(super) async fn current(&self) -> RedisResult<Login> {
        let Some(renewal) = self.renewal() else {
            return Ok(self.in_url.clone());
        };
        let mut latest = renewal.latest.clone();
        let _ = latest.wait_for(Option::is_some).await;
        let answer = latest.borrow().clone();
        let answer = answer.unwrap_or_else(|| Err("the callback is no longer asked".into()));
        answer.map_err(|reason| (ErrorKind::AuthenticationFailed, "no login", reason).into())
    }

    /// A login other than the one that was refused, if the callback has one now.
    pub(super) async fn in_place_of(&self, refused: &Login) -> Option<Login> {
        let renewal = self.renewal()?;
        let mut latest = renewal.latest.clone();
        if other_than(refused, &latest.borrow_and_update()).is_none() {
            renewal.wanted.notify_one();
            latest.changed().await.ok()?;
        }
        other_than(refused, &latest.borrow())
    }

    /// Waits until the login is no longer `old`, which without a callback is never.
    pub(super) async fn successor(&self, old: &Login) -> Login {
        if let Some(renewal) = self.renewal() {
            let mut latest = renewal.latest.clone();
            loop {
                if let Some(login) = other_than(old, &latest.borrow_and_update()) {
                    return login;
                }
                if latest.changed().await.is_err() {
                    break;
                }
            }
        }
        pending().await
    }

    fn renewal(&self) -> Option<&Renewal> {
        let callback = self.callback.as_ref()?;
        Some(self.renewal.get_or_init(|| {
            let ((sender, latest), wanted) = (watch::channel(None), Arc::new(Notify::new()));
            let (callback, user) = (callback.clone(), self.in_url.user.clone());
            let renewal = Renewal {
                latest,
                wanted: wanted.clone(),
            };
            worker::spawn(async move {
                let renewing = pin!(keep_renewing(&callback, user, &sender, &wanted));
                select(pin!(sender.closed()), renewing).await;
            });
            renewal
        }))
    }
}

fn other_than(old: &Login, latest: &Option<Latest>) -> Option<Login> {
    let login = latest.as_ref()?.as_ref().ok()?;
    (login != old).then(|| login.clone())
}

async fn keep_renewing(
    callback: &CredentialsCallback,
    user_in_url: Option<String>,
    latest: &watch::Sender<Option<Latest>>,
    wanted: &Notify,
) {
    let mut failures = 0;
    loop {
        match callback.ask().await {
            Ok(credentials) => {
                failures = 0;
                let user = credentials.user().or(user_in_url.as_deref());
                let password = Some(credentials.password().into());
                latest.send_replace(Some(Login::new(user.map(Into::into), password)));
                sleep(SPACING).await;
                let _ = timeout(credentials.renew_after(), wanted.notified()).await;
            }
            Err(error) => {
                if failures == 0 {
                    tracing::warn!(%error, "there are no new credentials for Redis, and the cache keeps asking");
                }
                // The last login may be good for a while yet.
                latest.send_modify(|latest| {
                    if !matches!(latest, Some(Ok(_))) {
                        *latest = Some(Err(error));
                    }
                });
                sleep(back_off(failures)).await;
                failures += 1;
            }
        }
    }
}
