//! What `#[evicts]` and `Cache::evict` can name.

use std::collections::HashSet;

use cache_runtime::transaction::evict_committed;
use cache_runtime::{Cluster, Tag, Target, Targets, cacheable, each, evicts};
use futures_util::future::join_all;

use crate::source::{Catalog, HOUR, Project, Source, Tenant};
use crate::world::World;

async fn tuples_options_collections_and_iterators_are_targets(_: World) {
    #[evicts((Project(1), Project(2)), parent.map(Project), [Project(4)], set, each(ids.iter().copied().map(Project)), in_transaction = false)]
    async fn write(parent: Option<u64>, set: HashSet<Project>, ids: Vec<u64>) {
        drop((set, ids));
    }
    let source = Source::default();
    let all = write(Some(3), [Project(5)].into(), vec![7, 8]);
    assert_eq!(source.evicted_by(all).await, [1, 2, 3, 4, 5, 7, 8]);
    let few = write(None, [].into(), vec![]);
    assert_eq!(source.evicted_by(few).await, [1, 2, 4]);
}

async fn a_domain_event_is_a_target(_: World) {
    struct Merged(u64, u64);
    impl Target for Merged {
        fn add_to(&self, targets: &mut Targets) {
            targets.add(&Project(self.0)).add(&Project(self.1));
        }
    }
    #[evicts(event)]
    async fn publish(event: &Merged) {}
    let evicted = Source::default().evicted_by(publish(&Merged(2, 6))).await;
    assert_eq!(evicted, [2, 6]);
}

async fn targets_are_read_before_the_body_changes_the_arguments(_: World) {
    #[evicts(Project(*id))]
    async fn advance(id: &mut u64) {
        *id += 1;
    }
    assert_eq!(Source::default().evicted_by(advance(&mut 3)).await, [3]);
}

async fn targets_can_come_from_an_ok_result(_: World) {
    #[evicts(Project(0), |ok| Project(*ok), on = ok)]
    async fn create(result: Result<u64, ()>) -> Result<u64, ()> {
        result
    }
    let source = Source::default();
    assert_eq!(source.evicted_by(create(Ok(7))).await, [0, 7]);
    assert!(source.evicted_by(create(Err(()))).await.is_empty());
}

async fn a_kind_is_all_of_its_clusters_and_no_others(world: World) {
    #[evicts(Project::all())]
    async fn migrate() {}
    let source = Source::default();
    source.list().await;
    assert_eq!(source.evicted_by(migrate()).await.len(), 10);
    assert!(source.is_hit(source.list()).await);
    assert!(source.is_hit(source.detail(1)).await);
    world.cache.evict(Tag::everything()).await.unwrap();
    assert!(source.caches(|| source.list()).await);
}

async fn an_entry_in_two_clusters_goes_with_either(world: World) {
    let source = Source::default();
    let page = || source.page(1, 0, HOUR);
    assert!(source.caches(page).await);
    world.cache.evict(Project(1)).await.unwrap();
    assert!(source.caches(page).await);
    world.cache.evict(Catalog).await.unwrap();
    assert!(source.caches(page).await);
}

async fn a_target_named_twice_is_evicted_once(world: World) {
    #[evicts(Project(1), Project(1), [Project(1), Project(2)], |ok| Project(*ok))]
    async fn write() -> Result<u64, ()> {
        Ok(2)
    }
    assert_eq!(Source::default().evicted_by(write()).await, [1, 2]);
    assert_eq!(world.cache.stats().evictions, 2);
}

async fn one_call_evicts_tens_of_thousands_of_targets(world: World) {
    let targets = each((5..30_000).map(Project));
    let evict = async { world.cache.evict(targets).await.unwrap() };
    let evicted = Source::default().evicted_by(evict).await;
    assert!(evicted.ends_with(&[5, 6, 7, 8, 9]), "{evicted:?}");
}

async fn a_named_kind_survives_renaming_its_type(world: World) {
    #[derive(Cluster)]
    #[cluster(name = "project")]
    struct Workspace(String);
    let evict = world.cache.evict(Workspace("3".into()));
    assert_eq!(Source::default().evicted_by(evict).await, [3]);
}

async fn an_id_is_any_text_of_any_length(world: World) {
    let long = "é".repeat(2_000);
    let (a, b) = (format!("{long}a"), format!("{long}b"));
    let short = [
        "", " ", "*", "?", "a", "B", "a:b", "a%3Ab", "a b", "{a}", "\r\n\0", "']]--", "한글",
    ];
    let names = [&short[..], &[&a, &b]].concat();
    let source = Source::default();
    for name in &names {
        assert!(source.caches(|| source.tenant(name)).await);
    }
    assert!(world.keys("*").iter().all(|key| key.len() < 300));
    for evicted in &names {
        // With the backstop, an earlier round's entry would end during this loop on a slow machine.
        evict_committed(&world.cache, Tenant(evicted))
            .await
            .unwrap();
        assert!(!source.is_hit(source.tenant(evicted)).await);
        let all = join_all(names.iter().map(|name| source.tenant(name)));
        assert!(source.is_hit(all).await);
    }
    let all = each(names.iter().map(|name| Tenant(name)));
    world.cache.evict(all).await.unwrap();
    world.becomes_empty().await;
}

async fn the_fields_of_an_id_do_not_run_together(world: World) {
    #[derive(Cluster)]
    struct Pair<'a>(&'a str, &'a str);
    #[cacheable(cluster = Pair(ids.0, ids.1), ttl = "1h", skip(source, ids))]
    async fn pair(source: &Source, ids: (&str, &str)) -> u64 {
        source.read().await
    }
    let source = Source::default();
    assert!(source.caches(|| pair(&source, ("a:b", "c"))).await);
    assert!(source.caches(|| pair(&source, ("a", "b:c"))).await);
    world.cache.evict(Pair("a", "b:c")).await.unwrap();
    assert!(source.is_hit(pair(&source, ("a:b", "c"))).await);
    assert!(!source.is_hit(pair(&source, ("a", "b:c"))).await);
}

tests!(everywhere:
    tuples_options_collections_and_iterators_are_targets,
    a_domain_event_is_a_target,
    targets_are_read_before_the_body_changes_the_arguments,
    targets_can_come_from_an_ok_result,
    a_kind_is_all_of_its_clusters_and_no_others,
    an_entry_in_two_clusters_goes_with_either,
    a_target_named_twice_is_evicted_once,
    one_call_evicts_tens_of_thousands_of_targets,
    a_named_kind_survives_renaming_its_type,
    an_id_is_any_text_of_any_length,
    the_fields_of_an_id_do_not_run_together,
);
