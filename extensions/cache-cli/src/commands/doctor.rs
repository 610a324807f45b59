//! `cachectl doctor`

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use cache_runtime::Error;
use cache_runtime::admin::{Admin, Server};

use crate::connect::Redis;
use crate::output::{count, print, size};

/// Beyond this, Redis is hardly quicker than a database.
const SLOW: Duration = Duration::from_millis(10);
/// A cache's default `timeout`.
const TOO_SLOW: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Report {
    lines: Vec<String>,
    has_failed: bool,
}

pub async fn run(redis: &Redis) -> anyhow::Result<ExitCode> {
    let (admin, namespace) = (redis.admin()?, redis.namespace()?);
    let mut report = Report::default();
    report.examine(&admin, namespace).await;
    let printed = print(&report.lines);
    // The verdict stands even if nobody reads the report.
    if report.has_failed {
        return Ok(ExitCode::FAILURE);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

impl Report {
    async fn examine(&mut self, admin: &Admin, namespace: &str) {
        let grant = |commands: &[String]| {
            let rules = commands
                .iter()
                .map(|name| format!(" +{}", name.to_lowercase()));
            let rules = String::from_iter(rules);
            format!(
                "ACL SETUSER <user> ~{namespace}:* &{namespace}:control &{namespace}:control:*{rules}"
            )
        };
        let forbidden = match admin.forbidden().await {
            Ok(forbidden) => forbidden,
            Err(Error::Refused(reason)) if reason.contains("permission") => {
                let reason = reason.to_string();
                // Connecting can need a command too, such as SELECT or CLUSTER SLOTS.
                let named = reason
                    .split("run the '")
                    .nth(1)
                    .and_then(|s| s.split('\'').next());
                let commands = BTreeSet::from_iter(["eval", "evalsha"].into_iter().chain(named));
                let fix = grant(&Vec::from_iter(commands.into_iter().map(String::from)));
                return self.fail("acl", reason, fix);
            }
            Err(error) => return self.cannot_connect(&error),
        };
        let (needed, useful) = (&forbidden.to_caches, &forbidden.to_operators);
        if !needed.is_empty() {
            let found = format!("the cache may not run {}", needed.join(", "));
            return self.fail("acl", found, grant(needed));
        } else if !useful.is_empty() {
            let found = format!("ls or purge may not run {}", useful.join(", "));
            self.warn("acl", found, grant(useful));
        } else {
            self.ok("acl", "allows all that the cache needs");
        }
        self.namespace(admin, namespace).await;
        match admin.servers().await {
            Ok(servers) => servers.iter().for_each(|server| self.server(server)),
            Err(error) => self.cannot_connect(&error),
        }
    }

    fn cannot_connect(&mut self, error: &Error) {
        let fix = match error {
            Error::Unreachable(_) => {
                "check that Redis runs, and that the URL leads to its primary (rediss:// for TLS)"
            }
            _ => "check the URL's login, and that the server is Redis 7.0 or later, or Valkey",
        };
        self.fail("connection", error.to_string(), fix);
    }

    async fn namespace(&mut self, admin: &Admin, namespace: &str) {
        let status = match admin.status().await {
            Ok(status) => status,
            Err(Error::UnknownNamespace { .. }) => {
                let fix =
                    "check its spelling and the URL's database, or start a service that uses it";
                return self.fail("namespace", format!("{namespace} does not exist"), fix);
            }
            Err(error) => {
                let fix = "use the release of cachectl that the services' library has";
                return self.fail("namespace", error.to_string(), fix);
            }
        };
        if status.has_old_release {
            let found = "a release of format 1 has used it lately, so later ones cache nothing";
            self.warn(
                "namespace",
                found,
                "finish the deploy, and look for old jobs",
            );
        }
        if !status.has_replication_id {
            let found =
                "scripts may not run INFO, so a lost eviction is not always noticed at once";
            self.warn(
                "failover",
                found,
                "ACL SETUSER <user> +info, if the service allows it",
            );
        }
        let silent = status.readers.iter().filter(|reader| reader.is_silent);
        match Vec::from_iter(silent.map(|reader| reader.name.as_str())).as_slice() {
            [] => {
                let readers = count(status.readers.len() as u64, "reader", "readers");
                self.ok("namespace", format!("{namespace} has {readers}"));
            }
            silent => self.warn(
                "namespace",
                format!("writes wait for silent readers: {}", silent.join(", ")),
                "look for a paused or starved process",
            ),
        }
    }

    fn server(&mut self, server: &Server) {
        // An older one is refused when connecting.
        self.ok(
            "version",
            format!("{} at {}", server.version, server.address),
        );

        let (policy, limit) = (&server.policy, server.stats.max_memory);
        let found = format!("{policy}, {} of {}", size(server.stats.memory), size(limit));
        let fix = "CONFIG SET maxmemory-policy volatile-lru";
        if policy.is_empty() {
            let fix = "see that it is volatile-lru, in the service's own settings";
            self.warn("eviction policy", "unknown, since INFO is refused", fix);
        } else if limit == 0 {
            let fix = "CONFIG SET maxmemory <bytes> maxmemory-policy volatile-lru";
            self.warn(
                "eviction policy",
                "no maxmemory: Redis can fill its machine",
                fix,
            );
        } else if policy.starts_with("volatile-") {
            self.ok("eviction policy", found);
        } else {
            let risk = match policy.starts_with("allkeys-") {
                true => "may drop a control key, which makes every entry a miss",
                false => "takes no new entries",
            };
            self.warn(
                "eviction policy",
                format!("{found}: a full Redis {risk}"),
                fix,
            );
        }

        let found = format!("{:.2} ms", server.latency.as_secs_f64() * 1000.0);
        let fix = "move Redis nearer to the services, and look at its CPU and SLOWLOG GET";
        if server.latency >= TOO_SLOW {
            self.fail("latency", format!("{found}, over the default timeout"), fix);
        } else if server.latency >= SLOW {
            self.warn("latency", format!("{found} from here"), fix);
        } else {
            self.ok("latency", found);
        }
    }

    fn ok(&mut self, check: &str, found: impl Into<String>) {
        self.lines.push(format!("ok\t{check}\t{}", found.into()));
    }

    fn warn(&mut self, check: &str, found: impl Into<String>, fix: impl Into<String>) {
        self.problem("warn", check, &found.into(), &fix.into());
    }

    fn fail(&mut self, check: &str, found: impl Into<String>, fix: impl Into<String>) {
        self.has_failed = true;
        self.problem("FAIL", check, &found.into(), &fix.into());
    }

    fn problem(&mut self, level: &str, check: &str, found: &str, fix: &str) {
        self.lines.push(format!("{level}\t{check}\t{found}"));
        self.lines.push(format!("\t\tfix: {fix}"));
    }
}
