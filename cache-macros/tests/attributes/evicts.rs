use std::fmt::Display;

use cache_runtime::{Cluster, cacheable, deferred, each, evicts};

use crate::{Project, cached, run, runs, send};

#[derive(Cluster)]
struct Tenant<'a>(&'a str);

#[cacheable(cluster = (Project(id), Tenant(tenant.to_lowercase().as_str())), ttl = "1h")]
async fn read(id: u64, tenant: &str) -> u32 {
    run()
}

/// Which of the projects 1 to 3, of the tenants a to c, `write` evicts.
async fn evicted_by<T>(write: impl Future<Output = T>) -> Vec<u64> {
    const ROWS: [(u64, &str); 3] = [(1, "A"), (2, "B"), (3, "C")];
    for (id, tenant) in ROWS {
        read(id, tenant).await;
    }
    let before = runs();
    write.await;
    let mut evicted = Vec::new();
    for (id, tenant) in ROWS {
        if read(id, tenant).await > before {
            evicted.push(id);
        }
    }
    evicted
}

#[test]
fn targets_are_read_before_the_body_moves_the_arguments() {
    #[evicts(Tenant(&name), each(ids.iter().copied().map(Project)), parent.map(Project))]
    async fn consume(name: String, ids: Vec<u64>, parent: Option<u64>) -> (String, Vec<u64>) {
        (name, ids)
    }

    #[evicts(Project::all())]
    async fn clear() {}

    cached(async {
        assert_eq!(
            evicted_by(send(consume("a".into(), vec![3], None))).await,
            [1, 3]
        );
        assert_eq!(evicted_by(consume("z".into(), vec![], Some(2))).await, [2]);
        assert_eq!(evicted_by(clear()).await, [1, 2, 3]);
    });
}

#[test]
fn ok_targets_can_borrow_the_result_and_use_the_arguments() {
    #[evicts(|ok| Tenant(&ok.0), |(_, ids)| Some((Project(*ids.first()?), Project(also))), on = ok)]
    async fn create(succeeds: bool, also: u64) -> Result<(String, Vec<u64>), ()> {
        if succeeds {
            Ok(("a".into(), vec![2]))
        } else {
            Err(())
        }
    }

    #[evicts(|id| Project(*id))]
    async fn infallible() -> u64 {
        2
    }

    cached(async {
        assert_eq!(evicted_by(create(false, 3)).await, [0; 0]);
        assert_eq!(evicted_by(send(create(true, 3))).await, [1, 2, 3]);
        assert_eq!(evicted_by(infallible()).await, [2]);
    });
}

#[test]
fn an_err_evicts_unless_on_ok_even_behind_impl_trait() {
    #[evicts(Project(1), again_after = "1h")]
    async fn fails() -> Result<impl Display, &'static str> {
        Err::<u8, _>("no")
    }

    #[evicts(Project(2), on = ok)]
    async fn rolls_back() -> impl Send {
        Err::<(), _>("no")
    }

    cached(async {
        assert_eq!(evicted_by(rolls_back()).await, [0; 0]);
        assert_eq!(evicted_by(fails()).await, [1]);
    });
}

#[test]
fn refill_reloads_the_entry_after_a_success_only() {
    #[evicts(Project(id), on = ok, refill = (read(id, &tenant), read(id, "other")))]
    async fn write(id: u64, mut tenant: String, outcome: Result<(), String>) -> Result<(), String> {
        tenant.push('!');
        outcome
    }

    cached(async {
        write(1, "a".into(), Err("no".into())).await.unwrap_err();
        assert_eq!(runs(), 0);
        send(write(1, "a".into(), Ok(()))).await.unwrap();
        assert_eq!(runs(), 2);
        assert_eq!([read(1, "a!").await, read(1, "other").await], [1, 2]);
    });
}

#[test]
fn a_write_in_its_callers_transaction_keeps_the_cluster_uncached_unless_deferred() {
    struct PgConnection;

    #[evicts(Project(id))]
    async fn detected(connection: &mut PgConnection, id: u64) {}

    #[evicts(Project(id), in_transaction = false)]
    async fn denied(connection: &mut PgConnection, id: u64) {}

    #[evicts(Project(id), in_transaction = true)]
    async fn declared(id: u64) {}

    cached(async {
        detected(&mut PgConnection, 1).await;
        denied(&mut PgConnection, 2).await;
        declared(3).await;
        deferred(detected(&mut PgConnection, 4)).await;
        for (id, is_cached) in [(1, false), (2, true), (3, false), (4, true)] {
            assert_eq!(
                read(id, "a").await == read(id, "a").await,
                is_cached,
                "project {id}"
            );
        }
    });
}

#[test]
fn a_strict_cluster_is_evicted_by_a_function_that_can_be_refused() {
    #[derive(Cluster)]
    #[cluster(strict)]
    struct Grants(u64);

    #[cacheable(cluster = Grants(user), ttl = "1h")]
    async fn grants(user: u64) -> u32 {
        run()
    }

    #[evicts(Grants(user))]
    async fn revoke(user: u64) -> anyhow::Result<()> {
        Ok(())
    }

    cached(async {
        assert_eq!([grants(1).await, grants(1).await], [1, 1]);
        revoke(1).await.unwrap();
        assert_eq!(grants(1).await, 2);
    });
}
