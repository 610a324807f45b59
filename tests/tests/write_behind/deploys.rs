//! Builds with different types on one queue.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::time::Duration;

use cache_runtime::write_behind::{Batch, Builder, Queue};
use cache_tests::{PATIENCE, eventually};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::{SOON, World};

trait Value: Serialize + DeserializeOwned + PartialEq + Debug + Send + 'static {}
impl<T: Serialize + DeserializeOwned + PartialEq + Debug + Send + 'static> Value for T {}

/// Starts a build that flushes. The receiver gets each value that it flushes.
async fn build<V: Value>(builder: Builder) -> (Queue<u8, V>, UnboundedReceiver<V>) {
    let (sender, values) = unbounded_channel();
    let flush = move |batch: Batch<u8, V>| {
        let mut values = batch.writes.into_iter();
        std::future::ready(values.try_for_each(|(_, value)| sender.send(value)))
    };
    let queue = builder.start(|old, new| *old = new, flush).await;
    (queue.unwrap(), values)
}

async fn next<V>(values: &mut UnboundedReceiver<V>) -> V {
    let next = tokio::time::timeout(PATIENCE, values.recv()).await;
    next.expect("no flush came").unwrap()
}

/// The old build flushes the write before the new build's, and neither that one nor the one after it.
async fn waits_for_the_new_build<Old: Value, New: Value>(old: fn() -> Old, new: fn() -> New) {
    let world = World::on_redis().await;
    let pusher = world.queue().start_without_flushing().await.unwrap();
    let (old_queue, mut by_old) = build::<Old>(world.queue()).await;
    old_queue.push(1, old()).await.unwrap();
    pusher.push(2, new()).await.unwrap();
    old_queue.push(3, old()).await.unwrap();
    assert_eq!(next(&mut by_old).await, old());
    let early = tokio::time::timeout(SOON * 20, by_old.recv()).await;
    assert!(early.is_err(), "{early:?}");

    let (new_queue, mut by_new) = build::<New>(world.queue()).await;
    assert_eq!(next(&mut by_new).await, new());
    new_queue.drain().await.unwrap();
    assert_eq!(by_old.len() + by_new.len(), 1);
    assert!(new_queue.set_aside().await.unwrap().is_empty());
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    cents: u32,
    note: Option<String>,
}

fn sale() -> Sale {
    let (cents, note) = (478, Some("old".into()));
    Sale { cents, note }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct WithTip {
    #[serde(flatten)]
    sale: Sale,
    #[serde(default)]
    tip: u32,
}

fn with_tip() -> WithTip {
    let (sale, tip) = (sale(), 54);
    WithTip { sale, tip }
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_write_with_an_added_field_waits_for_a_build_that_has_it() {
    waits_for_the_new_build(sale, with_tip).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_write_with_a_renamed_option_waits_for_a_build_that_has_the_name() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        cents: u32,
        remark: Option<String>,
    }
    let renamed = || Renamed {
        cents: 1,
        remark: Some("new".into()),
    };
    waits_for_the_new_build(sale, renamed).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_write_with_an_added_variant_waits_for_a_build_that_has_it() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Old {
        Paid,
        #[serde(other)]
        Unknown,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum New {
        Paid,
        Refunded,
    }
    waits_for_the_new_build(|| Old::Paid, || New::Refunded).await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn a_write_that_no_build_takes_is_set_aside_until_one_that_reads_it_starts() {
    let world = World::on_redis().await;
    let pusher = world.queue().start_without_flushing().await.unwrap();
    let impatient = world.queue().flush_timeout(Duration::from_millis(500));
    let (old_queue, mut by_old) = build::<Sale>(impatient).await;
    pusher.push(1, with_tip()).await.unwrap();
    old_queue.push(2, sale()).await.unwrap();
    assert_eq!(next(&mut by_old).await, sale());
    let aside = old_queue.set_aside().await.unwrap();
    assert!(matches!(&aside[..], [only] if only.is_undecodable && only.writes == 1));
    assert_eq!(old_queue.inspect(&aside[0].id).await.unwrap(), [None]);

    let (new_queue, mut by_new) = build::<WithTip>(world.queue()).await;
    assert_eq!(next(&mut by_new).await, with_tip());
    eventually("nothing is set aside", || async {
        new_queue.set_aside().await.unwrap().is_empty()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Redis: run scripts/test"]
async fn aliases_wider_numbers_and_hash_orders_lose_nothing_and_so_are_read() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Old {
        tags: HashSet<String>,
        groups: HashMap<i16, Vec<HashSet<u8>>>,
        ratio: f32,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct New {
        #[serde(alias = "tags")]
        labels: HashSet<String>,
        groups: HashMap<i64, Vec<HashSet<u64>>>,
        ratio: f64,
        #[serde(default)]
        added: u8,
    }
    let world = World::on_redis().await;
    let pusher = world.queue().start_without_flushing().await.unwrap();
    let (_queue, mut flushed) = build::<New>(world.queue()).await;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let mut set = || HashSet::from_iter((0..random.u8(..9)).map(|_| random.u8(..)));
        let tags = HashSet::from_iter(set().iter().map(u8::to_string));
        let groups = HashMap::from_iter((-2..2).map(|key| (key, vec![set(), set()])));
        let (labels, ratio) = (tags.clone(), random.f32());
        let old = Old {
            tags,
            groups,
            ratio,
        };
        pusher.push(1, old).await.unwrap();
        let new = next(&mut flushed).await;
        assert_eq!((new.labels, new.ratio), (labels, ratio.into()));
    }
}
