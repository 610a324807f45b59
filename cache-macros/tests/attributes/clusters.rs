use std::net::Ipv4Addr;

use cache_runtime::{Cluster, Target, Targets, cacheable};

use crate::{cached, run};

#[derive(Cluster)]
struct Catalog;

#[derive(Cluster)]
struct LabelSet<'a> {
    owner: &'a str,
    set: u32,
}

#[derive(Cluster)]
#[cluster(name = "host", strict)]
#[cluster(external, crate = cache_runtime)]
struct Machine<T>(T);

fn tag(target: &impl Target) -> String {
    Targets::of(target)
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn a_cluster_is_its_kind_and_its_ids() {
    assert_eq!(tag(&Catalog), "catalog");
    assert_eq!(
        tag(&LabelSet {
            owner: "a:b",
            set: 3
        }),
        "label_set:a%3Ab:3"
    );
    assert_eq!(tag(&LabelSet::all()), "label_set:*");
    assert_eq!(tag(&Machine(Ipv4Addr::LOCALHOST)), "host:127.0.0.1");
    let flags = |kind: cache_runtime::Kind| (kind.strict, kind.external);
    assert_eq!(
        [Catalog::KIND, Machine::<u8>::KIND].map(flags),
        [(false, false), (true, true)]
    );
}

#[test]
fn clusters_are_part_of_the_key() {
    #[cacheable(cluster = (Catalog, (LabelSet { owner, set: 1 }, Machine(host))), ttl = "1h", skip(owner, host))]
    async fn read(owner: &str, host: Ipv4Addr) -> u32 {
        run()
    }

    cached(async {
        for _ in 0..2 {
            assert_eq!(read("a", Ipv4Addr::LOCALHOST).await, 1);
            assert_eq!(read("b", Ipv4Addr::LOCALHOST).await, 2);
            assert_eq!(read("a", Ipv4Addr::UNSPECIFIED).await, 3);
        }
    });
}
