//! A rolling deploy from the last release of format 1, and back, against that release's real code.

mod pod;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cache_tests::{Process, Redis, Role, eventually_blocking};
use tempfile::NamedTempFile;

use pod::Board;

/// The ACL that the release's manual gives.
const RELEASED_ACL: &str = "~shop:* &shop:control +eval +evalsha +info +time +ping +publish \
    +subscribe +get +mget +getrange +set +exists +unlink +pttl +pexpire +hget +hmget +hgetall \
    +hkeys +hlen +hexists +hset +hincrby +hdel +zadd +zcard +zcount +zmscore +zrange +zpopmin \
    +zrem +zremrangebyrank";

static RELEASED_POD: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/build-released");
    let built = Command::new(script).arg("upgrade-pod").output().unwrap();
    let complaint = String::from_utf8_lossy(&built.stderr);
    assert!(built.status.success(), "{complaint}");
    String::from_utf8(built.stdout).unwrap().trim().into()
});

struct Deployment {
    board: &'static Board,
    role: String,
    _servers: (Redis, NamedTempFile),
}

#[derive(Clone, Copy)]
enum Build {
    Old,
    New,
}

impl Deployment {
    /// `None` in a pod's own process, once it has played its part.
    fn start() -> Option<Self> {
        if let Some(role) = Role::current() {
            pod::play(&role);
            return None;
        }
        LazyLock::force(&RELEASED_POD);
        let (redis, file) = (Redis::start(), NamedTempFile::new().unwrap());
        let url = redis.add_user(pod::NAMESPACE, "secret", RELEASED_ACL);
        Some(Self {
            board: Board::open(file.path()),
            role: format!("{url} {}", file.path().display()),
            _servers: (redis, file),
        })
    }

    fn reader(&self, build: Build) -> Process {
        let mut pod = match build {
            Build::Old => Process::spawn_program(&RELEASED_POD, &self.role),
            Build::New => Process::spawn(&self.role),
        };
        pod.ask("read");
        pod
    }

    fn writer(&self, build: Build) -> Process {
        let mut pod = self.reader(build);
        pod.ask("write");
        pod
    }

    /// Lets the pods that are running make several writes of each sort, and read after them.
    fn work(&self) {
        let wait_for = |what, count: &AtomicU64, more| {
            let enough = count.load(SeqCst) + more;
            eventually_blocking(what, || count.load(SeqCst) >= enough);
        };
        wait_for("strict writes go on", &self.board.strict_writes, 2);
        wait_for("writes go on", &self.board.writes, 3);
        wait_for("reads go on", &self.board.reads, 200);
    }

    fn assert_nothing_was_stale_or_refused(&self) {
        let board = self.board;
        let counts = [&board.reads, &board.writes, &board.stale, &board.refused];
        let [reads, writes, stale, refused] = counts.map(|count| count.load(SeqCst));
        println!("{reads} reads, {writes} writes, {stale} stale, {refused} refused");
        assert_eq!((stale, refused), (0, 0));
    }
}

/// Returns how long it took.
fn wait_until_caching(pod: &mut Process) -> Duration {
    let mut hits = || pod.ask("hits").parse::<u64>().unwrap();
    let (began, enough) = (Instant::now(), hits() + 50);
    eventually_blocking("the pod hits its memory", || hits() > enough);
    began.elapsed()
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_rolling_deploy_and_its_rollback_serve_nothing_stale_and_refuse_nothing() {
    let Some(deployment) = Deployment::start() else {
        return;
    };
    let mut pods = [Build::Old; 3].map(|build| deployment.writer(build));
    wait_until_caching(&mut pods[0]);
    for (leaving, coming) in [(Build::Old, Build::New), (Build::New, Build::Old)] {
        for index in 0..pods.len() {
            pods[index] = deployment.writer(coming);
            if let Some(next) = pods.get_mut(index + 1) {
                deployment.work();
                // A pod that has yet to be replaced crashes and starts again.
                *next = deployment.writer(leaving);
                deployment.work();
            }
        }
        let took = wait_until_caching(&mut pods[0]);
        println!("caching again {took:.1?} after the last pod was replaced");
        assert!(took < Duration::from_secs(10), "{took:?}");
        deployment.work();
    }
    deployment.assert_nothing_was_stale_or_refused();
}

/// The reader's cache is warm when the other build's first write comes.
fn writes_reach(reader: Build, writer: Build) {
    let Some(deployment) = Deployment::start() else {
        return;
    };
    let mut reader = deployment.reader(reader);
    for _ in 0..2 {
        wait_until_caching(&mut reader);
        let _writer = deployment.writer(writer);
        deployment.work();
    }
    wait_until_caching(&mut reader);
    deployment.assert_nothing_was_stale_or_refused();
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn an_old_job_that_comes_and_goes_leaves_nothing_stale_in_a_new_pod() {
    writes_reach(Build::New, Build::Old);
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_new_job_that_comes_and_goes_leaves_nothing_stale_in_an_old_pod() {
    writes_reach(Build::Old, Build::New);
}
