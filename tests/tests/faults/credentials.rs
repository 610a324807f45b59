//! Passwords that change while the cache runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use cache_runtime::{Builder, Credentials};
use cache_tests::{Cluster, Redis, Sentinel, eventually};
use parking_lot::Mutex;

use crate::log::Log;
use crate::service::{Service, builder};

/// Where a service finds its login. Without one, the callback fails.
#[derive(Clone, Default)]
struct Vault {
    login: Arc<Mutex<Option<Credentials>>>,
    asked: Arc<AtomicUsize>,
}

impl Vault {
    fn with(login: Credentials) -> Self {
        let vault = Self::default();
        vault.put(login);
        vault
    }

    fn put(&self, login: Credentials) {
        *self.login.lock() = Some(login);
    }

    fn callback(
        &self,
    ) -> impl Fn() -> std::future::Ready<Result<Credentials, &'static str>> + use<> {
        let vault = self.clone();
        move || {
            vault.asked.fetch_add(1, SeqCst);
            std::future::ready(vault.login.lock().clone().ok_or("the vault is sealed"))
        }
    }

    fn builder(&self, url: &str) -> Builder {
        builder(url).credentials(self.callback())
    }
}

/// Leaves `user` with this password alone, and closes its connections.
fn set_password(servers: &[Redis], user: &str, password: &str) {
    for server in servers {
        server.add_user(
            user,
            password,
            &format!("resetpass >{password} ~* &* +@all"),
        );
        server.command(&["CLIENT", "KILL", "USER", user]);
    }
}

fn clients_of(servers: &[Redis], user: &str) -> Vec<String> {
    let lists = servers
        .iter()
        .map(|server| server.query::<String>(&["CLIENT", "LIST"]));
    let lists = String::from_iter(lists);
    let lines = lists
        .lines()
        .filter(|line| line.contains(&format!(" user={user} ")));
    lines.map(String::from).collect()
}

async fn until_subscribed(servers: &[Redis], user: &str, count: usize) {
    eventually("every cache has its two channels", || async {
        let clients = clients_of(servers, user);
        clients
            .iter()
            .filter(|client| client.contains(" sub=2 "))
            .count()
            == count
    })
    .await;
}

async fn evictions_arrive(writer: &Service, reader: &Service) {
    reader.warm(1).await;
    let version = writer.write(1).await;
    assert_eq!(reader.read(1).await, version);
    reader.share_with(writer).await;
    assert_eq!(writer.cache.stats().failed_evictions, 0);
}

/// Changes the login first with notice, as a token does, and then without.
async fn rotate(servers: &[Redis], url: &str) {
    set_password(servers, "old", "one");
    set_password(servers, "new", "two");
    let token = Credentials::new("one").with_user("old");
    let vault = Vault::with(token.valid_for(Duration::from_millis(200)));
    let writer = Service::connect(vault.builder(url)).await;
    let reader = writer.peer(vault.builder(url)).await;
    evictions_arrive(&writer, &reader).await;
    until_subscribed(servers, "old", 2).await;

    vault.put(Credentials::new("two\n").with_user("new"));
    let have_moved = || async { clients_of(servers, "old").is_empty() };
    eventually("every connection has the new login", have_moved).await;
    until_subscribed(servers, "new", 2).await;
    evictions_arrive(&writer, &reader).await;

    // The callback is not due for a minute, so only the refusal can lead to the new password.
    vault.put(Credentials::new("three").with_user("new"));
    set_password(servers, "new", "three");
    evictions_arrive(&writer, &reader).await;
    until_subscribed(servers, "new", 2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_login_to_one_server_rotates() {
    let redis = [Redis::with(&["requirepass unknown"])];
    rotate(&redis, &format!("{}/2", redis[0].url())).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_login_to_a_cluster_rotates() {
    let cluster = Cluster::start();
    for node in &cluster.nodes {
        node.command(&["ACL", "SETUSER", "default", "off"]);
    }
    rotate(&cluster.nodes, &cluster.nodes[0].url()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn the_logins_to_sentinels_and_their_servers_rotate() {
    let sentinel = Sentinel::start();
    rotate(&sentinel.servers, &sentinel.url()).await;

    set_password(&sentinel.sentinels, "asker", "one");
    let vault = Vault::with(Credentials::new("one").with_user("asker"));
    let with_vault = builder(&sentinel.url()).sentinel_credentials(vault.callback());
    let _service = Service::connect(with_vault).await;
    vault.put(Credentials::new("two").with_user("asker"));
    set_password(&sentinel.sentinels, "asker", "two");
    let are_back = || async { clients_of(&sentinel.sentinels, "asker").len() >= 3 };
    eventually("the sentinels are asked with the new password", are_back).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_refused_login_is_tried_ever_more_seldom_until_it_works() {
    let (redis, log) = ([Redis::start()], Log("refused-login"));
    set_password(&redis, "shop", "first-secret");
    let vault = Vault::with(Credentials::new("first-secret"));
    let url = redis[0].url_as("shop", "");
    let service = Service::connect(log.builder(&url).credentials(vault.callback())).await;
    service.warm(1).await;

    set_password(&redis, "shop", "second-secret");
    let start = std::time::Instant::now();
    while start.elapsed() < Duration::from_secs(2) {
        service.read(1).await;
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    log.until("WRONGPASS").await;
    // Two seconds hold five rounds, in each of which up to four connections may try.
    let refusals = redis[0].info("errorstat_WRONGPASS").unwrap();
    let refusals: usize = refusals.trim_start_matches("count=").parse().unwrap();
    assert!(
        refusals <= 24 && vault.asked.load(SeqCst) <= 24,
        "{refusals}"
    );

    vault.put(Credentials::new("second-secret"));
    service.warm(1).await;
    assert_eq!(log.lines("secret"), [""; 0]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Redis: run scripts/test"]
async fn a_callback_that_fails_is_reported_and_its_last_answer_is_kept() {
    let (redis, vault) = ([Redis::with(&["requirepass unknown"])], Vault::default());
    let url = redis[0].url();
    let error = vault.builder(&url).connect().await.unwrap_err().to_string();
    assert!(error.contains("the vault is sealed"), "{error}");
    let panics =
        builder(&url).credentials(|| -> std::future::Ready<Result<_, String>> { panic!() });
    let error = panics.connect().await.unwrap_err().to_string();
    assert!(error.contains("it panicked"), "{error}");

    set_password(&redis, "shop", "one");
    let service = Service::new(vault.builder(&url).connect_lazy().unwrap());
    vault.put(
        Credentials::new("one")
            .with_user("shop")
            .valid_for(Duration::ZERO),
    );
    service.warm(1).await;
    *vault.login.lock() = None;
    let asked = vault.asked.load(SeqCst);
    eventually("the callback has failed", || async {
        vault.asked.load(SeqCst) > asked + 1
    })
    .await;
    set_password(&redis, "shop", "one");
    until_subscribed(&redis, "shop", 1).await;
    service.warm(2).await;
}
