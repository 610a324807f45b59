//! The functions here are never called: the audit reads only their attributes.
#![allow(dead_code, unused_variables)]

use cache_runtime::{Audit, audit};

use crate::kit::failure;

fn of(module: &str) -> Audit {
    audit().within(&format!("{}::{module}", module_path!()))
}

fn short(text: String) -> String {
    text.replace("observe::audit::", "")
}

mod shop {
    use cache_runtime::{Cluster, Tag, cacheable, depends_on, evicts};

    #[derive(Cluster)]
    pub struct Product(pub u64);
    #[derive(Cluster)]
    struct Seller(u64);
    #[derive(Cluster)]
    #[cluster(external, name = "a|\"b\"")]
    struct Rates;

    #[cacheable(cluster = (Product(id), Rates), ttl = "1m")]
    async fn price(id: u64) {}

    #[cacheable(cluster = Product::all(), ttl = "1m")]
    async fn list() {
        depends_on(Seller(1));
    }

    #[evicts(Product(id), tag)]
    async fn reprice(id: u64, tag: Tag) {}

    /// The planted fault: it lacks `#[evicts(Seller(id))]`.
    async fn rename_seller(id: u64) {}
}

#[test]
fn a_kind_that_is_cached_and_never_evicted_fails_the_audit() {
    assert_eq!(
        short(failure(|| of("shop").assert_all_evicted())),
        "the cache audit failed:\n\
         - `seller` is cached by `shop::list` and nothing evicts it: add `#[evicts(..)]` to what \
         changes it, or `#[cluster(external)]` if something else does\n\
         - unknown, so not counted: `tag` in `shop::reprice`"
    );
}

#[test]
fn the_map_is_a_table_and_a_graph() {
    let markdown = short(of("shop").markdown());
    assert!(
        markdown.starts_with(
            "| Mutation | Evicts | Reads affected |\n\
         |---|---|---|\n\
         | `shop::reprice` | `product`, unknown | `shop::list`, `shop::price` |\n\
         | external | `a\\|\"b\"` | `shop::price` |\n\nProblems:\n"
        ),
        "{markdown}"
    );
    assert!(markdown.ends_with("Unknown:\n\n- `tag` in `shop::reprice`\n"));
    assert_eq!(
        short(of("shop").mermaid()),
        r#"flowchart LR
    k0(["a#124;#34;b#34; (external)"])
    k1(["product"])
    k2(["seller (never evicted)"])
    r0("shop::list")
    k1 --> r0
    k2 --> r0
    r1("shop::price")
    k0 --> r1
    k1 --> r1
    w0["shop::reprice"]
    w0 --> k1
    w0 -.-> w0u(["unknown"])
"#
    );
}

mod forms {
    use std::fmt::Display;

    use cache_runtime::{Cluster, Target, Targets, affects, cacheable, each, evicts};

    #[derive(Cluster)]
    struct Thing<T>(T);

    enum Event {
        Moved { id: u64 },
    }

    impl Target for Event {
        fn add_to(&self, targets: &mut Targets) {
            let Self::Moved { id } = self;
            targets.add(&Thing(id));
        }
    }
    affects!(Event: Thing<u64>);

    struct Store<T>(T);

    impl<T: Display + cache_runtime::CacheKey> Store<T> {
        #[cacheable(cluster = Thing(&self.0), ttl = "1m", skip(self))]
        async fn read(&self) {}

        #[evicts(Thing::<T>::all())]
        async fn whole_kind(&self) {}
    }

    #[evicts(each(ids.iter().copied().map(Thing)))]
    async fn mapped(ids: Vec<u64>) {}
    #[evicts(ids.iter().map(|id| self::Thing(*id)).collect::<Vec<_>>())]
    async fn collected(ids: Vec<u64>) {}
    #[evicts(if id > 0 { Some(vec![Thing(id)]) } else { None })]
    async fn chosen(id: u64) {}
    #[evicts(|id| Thing(*id))]
    async fn from_output() -> Result<u64, ()> {
        Ok(1)
    }
    #[evicts(Event::Moved { id })]
    async fn variant(id: u64) {}
    #[evicts(events)]
    async fn argument(events: &[Option<Event>]) {}
    #[evicts(|events| events)]
    async fn returned(events: u64) -> std::io::Result<Vec<Event>> {
        Ok(Vec::new())
    }
}

#[test]
fn the_usual_ways_to_write_a_target_are_all_followed() {
    let audit = of("forms");
    audit.assert_all_evicted();
    assert_eq!(audit.unknown(), [""; 0]);
    assert_eq!(
        short(audit.markdown())
            .matches("| `thing` | `forms::read` |")
            .count(),
        8
    );
}

mod twins {
    use cache_runtime::{cacheable, evicts};

    mod billing {
        #[derive(cache_runtime::Cluster)]
        pub struct Plan(pub u64);
        #[derive(cache_runtime::Cluster)]
        #[cluster(name = "invoice_item")]
        pub struct Item(pub u64);
    }

    mod travel {
        #[derive(cache_runtime::Cluster)]
        pub struct Plan(pub u64);
        #[derive(cache_runtime::Cluster)]
        pub struct Item(pub u64);
    }

    use travel::Item;

    #[cacheable(cluster = billing::Item(1), ttl = "1m")]
    async fn read() {}

    #[evicts(travel::Item(1), Item(2))]
    async fn write() {}
}

#[test]
fn namesakes_are_told_apart_or_left_unknown_and_two_types_may_not_claim_one_name() {
    let problems = short(of("twins").problems().join("\n"));
    assert!(problems.starts_with("`invoice_item` is cached by `twins::read` and nothing"));
    assert!(problems.contains(
        "\n`plan` is the name of several types, `twins::billing::Plan`, `twins::travel::Plan`"
    ));
    assert_eq!(
        short(of("twins").unknown().concat()),
        "`Item(2)` in `twins::write`"
    );
}

#[test]
fn an_audit_of_a_misspelt_module_does_not_pass() {
    assert!(failure(|| drop(of("sho"))).starts_with("nothing is cached or evicted in"));
}

mod handles {
    use cache_runtime::{Cluster, cacheable, evicts};

    #[derive(Cluster)]
    struct Page(u64);

    #[cacheable(cluster = Page(id), ttl = "1m", entry = title_entry)]
    async fn title(id: u64) {}

    #[cacheable(cluster = Page(id), ttl = "1m")]
    async fn text(id: u64) {}

    #[evicts(title_entry(id))]
    async fn retitle(id: u64) {}
}

#[test]
fn a_handle_evicts_its_own_function_and_no_other_of_the_kind() {
    let markdown = short(of("handles").markdown());
    assert!(markdown.contains("| `handles::retitle` | an entry of `title` | `handles::title` |"));
    assert!(markdown.contains("`page` is cached by `handles::text` and nothing"));
}
