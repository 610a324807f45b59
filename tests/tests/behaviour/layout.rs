//! What stands in Redis, and what happens when something else stands there.

use cache_runtime::cacheable;
use cache_tests::eventually;
use xxhash_rust::xxh3::xxh3_64;

use crate::source::{HOUR, Source, Tenant};
use crate::world::{REDIS, World};

/// The hash in its key covers its tokens and its path, so editing or moving it changes the hash.
#[cacheable(cluster = Tenant(tenant), ttl = "1h", codec = json)]
async fn golden(tenant: &str, password: &str) -> Vec<u8> {
    vec![1, 2, 3]
}

async fn keys_keep_their_layout_and_show_only_cluster_ids(world: World) {
    let cache = world.builder().build_id("1").connect().await.unwrap();
    cache.scope(golden("a b:c", "hunter2")).await;
    let set = format!("{}:set:1:tenant:a%20b%3Ac", world.namespace);
    let members = || REDIS.query::<Vec<String>>(&["ZRANGE", &set, "0", "-1"]);
    eventually("it is listed", async || !members().is_empty()).await;
    let key = format!(
        "{}:1:tenant:a%20b%3Ac:golden:{{76a48d0671b60f04}}",
        world.namespace
    );
    assert_eq!(world.keys("1:*"), [key.as_str()]);
    assert_eq!(members(), [":golden:{76a48d0671b60f04}"]);
    let record: Vec<u8> = REDIS.query(&["GET", &key]);
    let record = String::from_utf8_lossy(&record);
    assert!(record.contains("[1,2,3]") && !record.contains("hunter2"));
}

async fn jitter_spreads_expiries_and_only_shortens_them(world: World) {
    let source = Source::default();
    for page in 0..30 {
        source.page(1, page, HOUR).await;
    }
    REDIS.await_stores(&world.namespace);
    let life = |key: &String| REDIS.query::<u64>(&["PTTL", key]);
    let mut lives: Vec<_> = world.keys("1:*").iter().map(life).collect();
    lives.sort_unstable();
    assert!(lives[0] > HOUR / 100 * 85 && lives[29] <= HOUR, "{lives:?}");
    assert!(lives[29] - lives[0] > HOUR / 50, "{lives:?}");
}

async fn bytes_that_are_not_the_entry_are_a_counted_miss_and_are_replaced(world: World) {
    #[cacheable(cluster = none, ttl = "1h", skip(source))]
    async fn numbers(source: &Source, from: u8) -> Vec<u8> {
        source.read().await;
        vec![from, 2, 3]
    }
    let source = Source::default();
    let get = |key: &str| REDIS.query::<Vec<u8>>(&["GET", key]);
    numbers(&source, 1).await;
    REDIS.await_stores(&world.namespace);
    let key = world.keys("1:*").remove(0);
    numbers(&source, 9).await;
    REDIS.await_stores(&world.namespace);
    let other = world.keys("1:*").into_iter().find(|other| *other != key);
    let good = get(&key);
    // The value is its format, a length and three items, in five bytes, and a checksum of eight follows it.
    let with_value = |value: &[u8]| {
        let record = [&good[..good.len() - 13], value].concat();
        [record.as_slice(), &xxh3_64(&record).to_be_bytes()].concat()
    };
    assert_eq!(with_value(&[3, 3, 1, 2, 3]), good);
    let cases = [
        ("SET", Vec::new()),
        ("SET", good[..good.len() - 1].to_vec()),
        ("SET", b"another program's value, of some length".repeat(5)),
        ("SET", get(&other.unwrap())),
        // A false length, a byte too many, and a format that this build does not read.
        ("SET", with_value(&[3, 0xff, 0xff, 0xff, 0xff, 0x0f, 1])),
        ("SET", with_value(&[3, 3, 1, 2, 3, 4])),
        ("SET", with_value(&[2, 3, 1, 2, 3])),
        ("SET", with_value(&[&[0][..], &[0x91; 100_000]].concat())),
        ("LPUSH", good.clone()),
    ];
    for (case, (command, bytes)) in cases.into_iter().enumerate() {
        let mut damage = redis::pipe();
        damage.del(&key).cmd(command).arg(&key).arg(bytes);
        damage.exec(&mut REDIS.connection()).unwrap();
        let (first, second) = (world.peer().await, world.peer().await);
        let reads = source.reads();
        for cache in [&first, &second] {
            assert_eq!(cache.scope(numbers(&source, 1)).await, [1, 2, 3]);
        }
        let counts = (first.stats().corrupt, source.reads() - reads);
        assert_eq!(counts, (1, 1), "case {case}");
    }
}

tests!(shared:
    keys_keep_their_layout_and_show_only_cluster_ids,
    jitter_spreads_expiries_and_only_shortens_them,
    bytes_that_are_not_the_entry_are_a_counted_miss_and_are_replaced,
);
