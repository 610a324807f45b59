//! `cachectl doctor`

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::Duration;

use cache_runtime::Error;
use cache_runtime::admin::{Admin, Server};
use serde_json::{Value, json};

use super::status::persistence;
use crate::connect::Redis;
use crate::output::{Format, Problem, count, size};
use crate::{queues, workers};

/// Beyond this, Redis is hardly quicker than a database.
const SLOW: Duration = Duration::from_millis(10);
/// A cache's default `timeout`.
const TOO_SLOW: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Report {
    checks: Vec<Check>,
    /// A queue is the only data that Redis holds alone, so it makes persistence matter.
    has_queues: bool,
}

struct Check {
    level: &'static str,
    name: &'static str,
    found: String,
    fix: Option<String>,
}

pub async fn run(redis: &Redis, format: Format) -> anyhow::Result<ExitCode> {
    let mut report = Report::default();
    report.examine(&redis.admin()?, redis).await;
    let checks = report.checks;
    let has_failed = checks.iter().any(|check| check.level == "FAIL");
    let json =
        json!({"ok": !has_failed, "checks": Value::from_iter(checks.iter().map(Check::as_json))});
    let printed = format.print(json, checks.iter().map(Check::as_text));
    // The verdict stands even if nobody reads the report.
    if has_failed {
        return Ok(ExitCode::FAILURE);
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

impl Check {
    fn as_text(&self) -> String {
        let fix = self.fix.as_ref().map(|fix| format!("\n\t\tfix: {fix}"));
        let (level, name, found) = (self.level, self.name, &self.found);
        format!("{level}\t{name}\t{found}{}", fix.unwrap_or_default())
    }

    fn as_json(&self) -> Value {
        let level = self.level.to_lowercase();
        json!({"level": level, "check": self.name, "found": self.found, "fix": self.fix})
    }
}

impl Report {
    async fn examine(&mut self, admin: &Admin, redis: &Redis) {
        let namespace = admin.namespace();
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
        self.namespace(admin, redis).await;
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

    async fn namespace(&mut self, admin: &Admin, redis: &Redis) {
        let namespace = admin.namespace();
        let status = match admin.status().await {
            Ok(status) => status,
            Err(Error::UnknownNamespace { .. }) => {
                let fix = redis.namespace_fix().await;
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
        if let Err(error) = self.workers_and_queues(admin).await {
            self.cannot_connect(&error);
        }
    }

    async fn workers_and_queues(&mut self, admin: &Admin) -> Result<(), Error> {
        let workers = admin.workers().await?;
        if workers::shown(&workers).next().is_some() {
            let fine = "the relays and followers are running, and up to date";
            self.review("workers", workers::problems(&workers), fine);
        }
        let queues = admin.queues(&workers).await?;
        self.has_queues = !queues.is_empty();
        if self.has_queues {
            let fine = "no write-behind queue is stuck";
            self.review("queues", queues::problems(&queues), fine);
        }
        Ok(())
    }

    fn review(&mut self, name: &'static str, problems: Vec<Problem>, fine: &str) {
        if problems.is_empty() {
            self.ok(name, fine);
        }
        for Problem { found, fix } in problems {
            self.warn(name, found, fix);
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
        } else if self.has_queues && policy.starts_with("allkeys-") {
            let found = format!("{found}: a full Redis may drop queued writes");
            self.fail("eviction policy", found, fix);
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

        let found = persistence(server);
        if server.has_failed_to_save {
            let fix =
                "free space on its disk, and read Redis's log; it may refuse writes meanwhile";
            self.warn("persistence", found, fix);
        } else if self.has_queues && server.has_append_only_file == Some(false) {
            let found = format!("{found}: a restart loses queued writes whose process has ended");
            self.warn("persistence", found, "CONFIG SET appendonly yes");
        } else if self.has_queues && server.has_append_only_file == Some(true) {
            self.ok("persistence", found);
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

    fn ok(&mut self, name: &'static str, found: impl Into<String>) {
        self.add("ok", name, found.into(), None);
    }

    fn warn(&mut self, name: &'static str, found: impl Into<String>, fix: impl Into<String>) {
        self.add("warn", name, found.into(), Some(fix.into()));
    }

    fn fail(&mut self, name: &'static str, found: impl Into<String>, fix: impl Into<String>) {
        self.add("FAIL", name, found.into(), Some(fix.into()));
    }

    fn add(&mut self, level: &'static str, name: &'static str, found: String, fix: Option<String>) {
        self.checks.push(Check {
            level,
            name,
            found,
            fix,
        });
    }
}
