use std::cell::Cell;
use std::sync::Arc;

use async_trait::async_trait;
use cache_runtime::{CacheKey, cacheable, evicts};

use crate::{Project, cached, run, send};

struct Path<T>(T);

#[derive(CacheKey)]
struct Service {
    tenant: u32,
    #[key(skip)]
    calls: u32,
}

fn service(tenant: u32) -> Service {
    Service { tenant, calls: 0 }
}

impl Service {
    #[cacheable(cluster = Project(id), ttl = "1h")]
    async fn shared(&self, id: u64) -> u32 {
        run()
    }

    #[cacheable(cluster = none, ttl = "1h")]
    async fn exclusive(&mut self) -> u32 {
        self.calls += 1;
        run()
    }

    #[cacheable(cluster = none, ttl = "1h")]
    async fn counted(self: Arc<Self>) -> u32 {
        run()
    }

    #[cacheable(cluster = none, ttl = "1h")]
    async fn owned(mut self) -> u32 {
        self.calls += 1;
        run() * self.calls
    }

    #[cacheable(cluster = none, ttl = "1h", skip(self), key(self.tenant % 2))]
    async fn by_parity(&self) -> u32 {
        run()
    }

    #[evicts(Project(id))]
    async fn touch(&mut self, id: u64) {
        self.calls += 1;
    }
}

#[test]
fn every_kind_of_receiver_is_part_of_the_key() {
    cached(async {
        for _ in 0..2 {
            assert_eq!(
                [send(service(1).shared(1)).await, service(2).shared(1).await],
                [1, 2]
            );
            assert_eq!(
                [
                    send(service(1).exclusive()).await,
                    service(2).exclusive().await
                ],
                [3, 4]
            );
            let [first, second] = [1, 2].map(|tenant| Arc::new(service(tenant)));
            assert_eq!(
                [send(first.counted()).await, second.counted().await],
                [5, 6]
            );
            assert_eq!(
                [send(service(1).owned()).await, service(2).owned().await],
                [7, 8]
            );
        }
        send(service(1).touch(1)).await;
        assert_eq!(service(2).shared(1).await, 9);
    });
}

#[test]
fn a_skipped_receiver_counts_only_through_its_key_expressions() {
    cached(async {
        assert_eq!(
            [
                service(1).by_parity().await,
                service(2).by_parity().await,
                service(3).by_parity().await
            ],
            [1, 2, 1]
        );
    });
}

#[test]
fn borrowed_generic_and_impl_trait_arguments_are_keyed() {
    #[cacheable(cluster = none, ttl = "1h")]
    async fn find<T: CacheKey>(
        name: &str,
        ids: &[u64],
        filter: Option<&T>,
        page: impl CacheKey,
    ) -> u32 {
        run()
    }

    cached(async {
        for _ in 0..2 {
            assert_eq!(send(find(&String::from("a"), &[1], Some(&1), 1)).await, 1);
            assert_eq!(find("b", &[1], Some(&1), 1).await, 2);
            assert_eq!(find("a", &[2], Some(&1), 1).await, 3);
            assert_eq!(find("a", &[1], Some(&2), 1).await, 4);
            assert_eq!(find("a", &[1], Some(&1), 2).await, 5);
        }
    });
}

#[test]
fn the_names_in_a_pattern_are_keyed_and_usable_in_options() {
    #[cacheable(cluster = Project(id), ttl = "1h", skip(trace))]
    async fn page(
        Path(id): Path<u64>,
        (mut size, trace): (u32, Path<()>),
        _: Path<()>,
        r#type: u8,
        _hint: u8,
    ) -> u32 {
        size += run();
        size
    }

    #[evicts(Project(id))]
    async fn edit(Path(id): Path<u64>) {}

    let call = |id, size, kind, hint| page(Path(id), (size, Path(())), Path(()), kind, hint);
    cached(async {
        for _ in 0..2 {
            assert_eq!([call(1, 10, 0, 0).await, call(2, 10, 0, 0).await], [11, 12]);
            assert_eq!(
                [
                    call(1, 20, 0, 0).await,
                    call(1, 10, 1, 0).await,
                    call(1, 10, 0, 1).await
                ],
                [23, 14, 15]
            );
        }
        edit(Path(1)).await;
        assert_eq!([call(1, 10, 0, 0).await, call(2, 10, 0, 0).await], [16, 12]);
    });
}

#[test]
fn key_attributes_work_on_arguments() {
    #[derive(serde::Serialize)]
    struct Filter(u8);

    #[cacheable(cluster = none, ttl = "1h")]
    async fn search(
        #[key(unordered)] ids: &[u64],
        #[key(serde)] filter: Filter,
        #[key(display)] colour: impl std::fmt::Display,
        #[key(skip)] trace: Path<u8>,
        #[cfg(any())] absent: Path<u8>,
    ) -> u32 {
        run()
    }

    cached(async {
        assert_eq!(search(&[1, 2], Filter(1), "red", Path(1)).await, 1);
        assert_eq!(search(&[2, 1], Filter(1), "red", Path(2)).await, 1);
        assert_eq!(search(&[1, 3], Filter(1), "red", Path(1)).await, 2);
        assert_eq!(search(&[1, 2], Filter(2), "red", Path(1)).await, 3);
        assert_eq!(search(&[1, 2], Filter(1), "blue", Path(1)).await, 4);
    });
}

#[test]
fn an_argument_that_is_send_but_not_sync_leaves_the_future_send() {
    #[cacheable(cluster = none, ttl = "1h", skip(cell), key(cell.get()))]
    async fn read(cell: Cell<u32>) -> u32 {
        tokio::task::yield_now().await;
        cell.get()
    }

    cached(async { assert_eq!(send(read(Cell::new(7))).await, 7) });
}

#[async_trait]
trait Repository: Sync {
    async fn load(&self, id: Path<u64>, name: String, unused: u8) -> std::io::Result<String>;
    async fn save(&mut self, id: u64, name: String);
    async fn finish(self) -> u32
    where
        Self: Sized;

    #[cacheable(cluster = none, ttl = "1h", skip(self))]
    async fn count(&self, prefix: &str) -> u32 {
        run()
    }
}

#[async_trait]
impl Repository for Service {
    #[cacheable(cluster = Project(id), ttl = "1h")]
    async fn load(&self, Path(id): Path<u64>, mut name: String, _: u8) -> std::io::Result<String> {
        name.push('!');
        Ok(format!("{name} {} {}", self.tenant, run()))
    }

    #[evicts(Project(id), refill = self.load(Path(id), name, 0))]
    async fn save(&mut self, id: u64, name: String) {
        self.calls += 1;
        assert!(!name.is_empty());
    }

    #[cacheable(cluster = none, ttl = "1h")]
    async fn finish(mut self) -> u32 {
        self.calls += 1;
        self.calls
    }
}

#[test]
fn async_trait_methods_are_cached_and_evict() {
    cached(async {
        let repository: &mut dyn Repository = &mut service(9);
        for unused in 0..2 {
            assert_eq!(
                repository.load(Path(1), "a".into(), unused).await.unwrap(),
                "a! 9 1"
            );
            assert_eq!(
                repository.load(Path(2), "a".into(), unused).await.unwrap(),
                "a! 9 2"
            );
            assert_eq!(
                [repository.count("x").await, repository.count("y").await],
                [3, 4]
            );
        }
        repository.save(1, "a".into()).await;
        assert_eq!(crate::runs(), 5);
        assert_eq!(
            repository.load(Path(1), "a".into(), 0).await.unwrap(),
            "a! 9 5"
        );
        assert_eq!(service(1).finish().await, 1);
    });
}

#[test]
fn an_instrumented_async_trait_method_still_keys_its_patterns() {
    #[async_trait]
    trait Sum {
        async fn sum(&self, pair: (u32, u32)) -> u32;
    }

    #[async_trait]
    impl Sum for Service {
        #[tracing::instrument(skip_all)]
        #[cacheable(cluster = none, ttl = "1h")]
        async fn sum(&self, (left, right): (u32, u32)) -> u32 {
            left + right + 100 * run()
        }
    }

    cached(async {
        assert_eq!(
            [
                service(1).sum((1, 2)).await,
                service(1).sum((1, 3)).await,
                service(1).sum((1, 2)).await
            ],
            [103, 204, 103]
        );
    });
}

#[test]
fn functions_written_by_macro_rules_are_cached() {
    macro_rules! getter {
        ($vis:vis $name:ident($argument:ident: $ty:ty) -> $output:ty, $cluster:expr, $ttl:literal, $body:block) => {
            #[cacheable(cluster = $cluster, ttl = $ttl)]
            $vis async fn $name($argument: $ty, page: u8) -> $output $body
        };
    }
    getter!(get(id: u64) -> Option<u32>, Project(id), "1h", { Some(run()) });

    cached(async {
        assert_eq!(
            [get(1, 1).await, get(1, 2).await, get(1, 1).await],
            [Some(1), Some(2), Some(1)]
        );
    });
}
