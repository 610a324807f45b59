//! Inputs that are not a `CacheKey`, and clusters that own their ids.

use std::fmt::{Debug, Display};
use std::path::Path;

use cache_runtime::testing::TestCache;
use cache_runtime::{CacheKey, Cluster, Tag, Targets, cacheable, evicts};
use cache_tests::Redis;

use crate::{Project, run, two_processes};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Label(u64);

#[test]
fn a_generic_argument_is_keyed_by_what_its_bounds_show() {
    #[cacheable(cluster = none, ttl = "1h")]
    fn text(name: impl AsRef<str> + Send, more: &[impl AsRef<str>]) -> (String, u64) {
        (format!("{}{}", name.as_ref(), more.len()), run())
    }
    #[cacheable(cluster = none, ttl = "1h")]
    fn named<P, D: Display + ?Sized>(_path: P, _label: Option<&D>) -> u64
    where
        P: AsRef<Path> + Debug,
    {
        run()
    }
    #[cacheable(cluster = none, ttl = "1h")]
    fn owned(name: impl Into<String>, _page: impl Into<Option<u8>> + Copy) -> (usize, u64) {
        let name = name.into();
        (name.len(), run())
    }

    let _cache = TestCache::new().enter();
    for _ in 0..2 {
        let texts = [("a", ["b", "c"]), ("b", ["b", "c"]), ("a", ["bc", ""])];
        assert_eq!(texts.map(|(name, more)| text(name, &more).1), [1, 2, 3]);
        let names = [("a", Some("b")), ("b", Some("b")), ("a", None)];
        assert_eq!(names.map(|(path, label)| named(path, label)), [4, 5, 6]);
        assert_eq!(
            [owned("a", 1), owned("bc", 1), owned("a", 2)],
            [(1, 7), (2, 8), (1, 9)]
        );
    }
}

#[test]
fn hashable_inputs_are_keyed_through_options_slices_and_expressions() {
    #[cacheable(cluster = none, ttl = "1h", skip(third), key(Label(third)))]
    fn find(_first: Option<&Label>, _second: &[Label], third: u64) -> u64 {
        run()
    }

    let _cache = TestCache::new().enter();
    for _ in 0..2 {
        assert_eq!(find(None, &[], 1), 1);
        assert_eq!(find(Some(&Label(1)), &[], 1), 2);
        assert_eq!(find(None, &[Label(1)], 1), 3);
        assert_eq!(find(None, &[], 2), 4);
    }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn an_entry_that_is_keyed_by_equality_stays_in_its_process_and_is_evicted_there() {
    #[cacheable(cluster = Project(1), ttl = "1h")]
    async fn by_label(_label: Label) -> u64 {
        run()
    }
    #[cacheable(cluster = Project(1), ttl = "1h")]
    async fn by_url(_url: url::Url) -> u64 {
        run()
    }

    let redis = Redis::start();
    let [one, other] = two_processes(&redis).await;
    let both = async || {
        (
            by_label(Label(1)).await,
            by_url("a:b".parse().unwrap()).await,
        )
    };
    assert_eq!(one.scope(both()).await, (1, 2));
    assert_eq!(other.scope(both()).await, (3, 2));
    assert_eq!(one.scope(both()).await, (1, 2));
    other.evict(Project(1)).await.unwrap();
    assert_eq!(one.scope(both()).await, (4, 5));
}

#[tokio::test]
async fn a_cluster_can_own_an_input_that_the_body_consumes() {
    #[derive(Clone, CacheKey)]
    struct TenantId(String);
    #[derive(Cluster)]
    struct User(String);
    #[derive(Cluster)]
    struct Tenant {
        id: TenantId,
    }
    struct Service {
        tenant: TenantId,
    }

    impl Service {
        #[cacheable(cluster = (User(name), Tenant { id: self.tenant }), ttl = "1h", skip(self))]
        async fn greet(&self, name: String) -> (String, u64) {
            (name, run())
        }
    }
    #[evicts(User(name))]
    async fn rename(name: String) -> String {
        name
    }
    #[evicts(Tenant { id })]
    async fn close(id: TenantId) -> String {
        id.0
    }

    #[evicts(User(request.get_ref().0))]
    async fn rename_by_rpc(request: tonic::Request<(String,)>) {}

    let _cache = TestCache::new().enter();
    let tenant = |name: &str| TenantId(name.into());
    let greet = async |name| {
        Service {
            tenant: tenant(name),
        }
        .greet("ada".into())
        .await
        .1
    };
    assert_eq!(
        [greet("a").await, greet("b").await, greet("a").await],
        [1, 2, 1]
    );
    close(tenant("a")).await;
    assert_eq!([greet("a").await, greet("b").await], [3, 2]);
    rename("ada".into()).await;
    assert_eq!(greet("b").await, 4);
    rename_by_rpc(tonic::Request::new(("ada".into(),))).await;
    assert_eq!(greet("b").await, 5);
    assert_eq!(
        Targets::of(&Tenant { id: tenant("a") }),
        Targets::of(&Tag::cluster("tenant", ["a"]))
    );
}

#[test]
fn inputs_that_are_equal_and_print_differently_have_their_own_entries() {
    #[derive(Clone, Debug, Eq)]
    struct Price(u64, #[allow(dead_code, reason = "`Debug` shows it")] u8);

    impl PartialEq for Price {
        fn eq(&self, other: &Self) -> bool {
            self.0 == other.0
        }
    }

    impl std::hash::Hash for Price {
        fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }

    #[cacheable(cluster = none, ttl = "1h")]
    fn show(_owned: Price, _borrowed: &Price) -> u64 {
        run()
    }

    let _cache = TestCache::new().enter();
    let digits = [(1, 1), (2, 1), (1, 2), (1, 1)];
    assert_eq!(
        digits.map(|(a, b)| show(Price(7, a), &Price(7, b))),
        [1, 2, 3, 1]
    );
}
