use std::sync::{Arc, Barrier, Weak};
use std::thread;

use super::{Memory, OVERHEAD, Resident, Sweep, Usage};

struct Entry {
    hash: u64,
    weight: usize,
    usage: Usage,
    on_drop: Option<Box<dyn Fn() + Send + Sync>>,
}

impl Resident for Arc<Entry> {
    fn hash(&self) -> u64 {
        self.hash
    }
    fn weight(&self) -> usize {
        self.weight
    }
    fn usage(&self) -> &Usage {
        &self.usage
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.on_drop.iter().for_each(|on_drop| on_drop());
    }
}

const SMALL: usize = 100;

fn hash(key: u64) -> u64 {
    fastrand::Rng::with_seed(key).u64(..)
}

fn entry(key: u64, weight: usize) -> Arc<Entry> {
    Arc::new(Entry {
        hash: hash(key),
        weight,
        usage: Usage::default(),
        on_drop: None,
    })
}

fn room_for(entries: usize) -> Memory<Arc<Entry>> {
    Memory::new(entries * (SMALL + OVERHEAD))
}

fn put(memory: &Memory<Arc<Entry>>, key: u64, weight: usize) -> Weak<Entry> {
    let entry = entry(key, weight);
    let watch = Arc::downgrade(&entry);
    memory.insert(entry);
    watch
}

fn fill(memory: &Memory<Arc<Entry>>, keys: std::ops::Range<u64>) -> Vec<Weak<Entry>> {
    keys.map(|key| put(memory, key, SMALL)).collect()
}

fn get(memory: &Memory<Arc<Entry>>, key: u64) -> Option<Arc<Entry>> {
    memory.read(hash(key), |entry| Some(Arc::clone(entry)))
}

fn sweep_all(memory: &Memory<Arc<Entry>>, keep: impl FnMut(&Arc<Entry>) -> bool) {
    assert!(memory.sweep(&mut Sweep::default(), usize::MAX, keep));
}

fn alive(watches: &[Weak<Entry>]) -> usize {
    watches.iter().filter(|w| w.strong_count() > 0).count()
}

#[test]
fn no_capacity_keeps_nothing() {
    let memory = Memory::new(0);
    assert_eq!(put(&memory, 1, 0).strong_count(), 0);
    assert_eq!((memory.len(), memory.bytes(), memory.capacity()), (0, 0, 0));
}

#[test]
fn whatever_fits_is_readable_right_after_its_insert() {
    let memory = Memory::new(20_000);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let key = random.u64(..200);
        let weight = match random.u8(..100) {
            0 => 20_000 - OVERHEAD,
            1 => random.usize(..19_000),
            _ => random.usize(..200),
        };
        put(&memory, key, weight);
        assert_eq!(get(&memory, key).map(|entry| entry.weight), Some(weight));
        assert!(memory.bytes() <= memory.capacity());
    }
}

#[test]
fn the_table_agrees_with_a_map_however_the_hashes_crowd() {
    // From hashes that all differ, to those that share one bucket and one mark.
    for mask in [u64::MAX, 0xff00_0000_ffff_0003, 0xffff_0000] {
        let (memory, mut model) = (room_for(1_000), std::collections::HashMap::new());
        let mut random = fastrand::Rng::with_seed(mask);
        for _ in 0..10_000 {
            let mut entry = entry(random.u64(..600), SMALL);
            Arc::get_mut(&mut entry).unwrap().hash &= mask;
            let found = memory.read(entry.hash, |found| Some(Arc::clone(found)));
            let expected = model.remove(&entry.hash);
            assert_eq!(
                found.as_ref().map(Arc::as_ptr),
                expected.as_ref().map(Arc::as_ptr)
            );
            match found.filter(|_| random.bool()) {
                Some(found) => memory.remove(&found),
                None => {
                    model.insert(entry.hash, Arc::clone(&entry));
                    memory.insert(entry);
                }
            }
        }
        assert_eq!(memory.len(), model.len());
    }
}

#[test]
fn an_entry_is_found_throughout_while_the_table_grows_around_it() {
    let memory = room_for(100_000);
    fill(&memory, 0..20);
    thread::scope(|scope| {
        let writer = scope.spawn(|| fill(&memory, 10..50_000));
        while !writer.is_finished() {
            assert!((0..20).all(|key| get(&memory, key).is_some()));
        }
    });
}

#[test]
fn an_entry_too_large_removes_the_older_one_of_its_hash_and_no_other() {
    let memory = room_for(10);
    fill(&memory, 0..2);
    put(&memory, 0, usize::MAX);
    assert!(get(&memory, 0).is_none() && get(&memory, 1).is_some());
    assert_eq!(memory.bytes(), SMALL + OVERHEAD);
}

#[test]
fn remove_takes_only_the_very_entry() {
    let memory = room_for(10);
    let (old, new) = (entry(1, SMALL), entry(1, SMALL));
    memory.insert(Arc::clone(&old));
    memory.insert(Arc::clone(&new));
    memory.remove(&old);
    assert!(get(&memory, 1).is_some());
    memory.remove(&new);
    assert!(get(&memory, 1).is_none());
    assert_eq!((memory.len(), memory.bytes()), (0, 0));
}

#[test]
fn a_scan_spares_used_entries_and_their_replacements_but_not_refused_ones() {
    let memory = room_for(100);
    fill(&memory, 0..3);
    for _ in 0..3 {
        get(&memory, 0);
        get(&memory, 1);
        memory.read(hash(2), |_| None::<()>);
    }
    put(&memory, 1, SMALL);
    fill(&memory, 10..2_000);
    let kept = [0, 1, 2].map(|key| get(&memory, key).is_some());
    assert_eq!(kept, [true, true, false]);
}

#[test]
fn an_entry_that_returns_soon_after_its_eviction_outlasts_a_scan() {
    let memory = room_for(100);
    fill(&memory, 0..101);
    assert!(get(&memory, 0).is_none());
    put(&memory, 0, SMALL);
    fill(&memory, 200..2_000);
    assert!(get(&memory, 0).is_some());
}

#[test]
fn a_pass_visits_each_entry_once_within_its_budgets() {
    let memory = room_for(1_000);
    fill(&memory, 0..1_000);
    let (mut cursor, mut seen) = (Sweep::default(), Vec::new());
    for call in 1..=4 {
        let complete = memory.sweep(&mut cursor, 300, |entry| {
            seen.push(entry.hash);
            seen.len() % 2 == 0
        });
        assert_eq!((complete, seen.len()), (call == 4, 1_000.min(call * 300)));
    }
    seen.sort_unstable();
    seen.dedup();
    assert_eq!((seen.len(), memory.len()), (1_000, 500));
}

#[test]
fn a_sweep_spares_the_entry_that_replaced_the_one_it_judged() {
    let memory = room_for(10);
    put(&memory, 1, 1);
    sweep_all(&memory, |_| {
        put(&memory, 1, 2);
        false
    });
    assert_eq!(get(&memory, 1).map(|entry| entry.weight), Some(2));
}

#[test]
fn a_large_value_is_freed_as_soon_as_it_leaves() {
    let memory = Memory::new(64 << 20);
    let watches: Vec<_> = [0, 0, 1, 2, 3, 4]
        .map(|key| put(&memory, key, 16 << 20))
        .into();
    assert_eq!((memory.len(), alive(&watches)), (3, 3));
    memory.remove(&get(&memory, 4).unwrap());
    assert_eq!(alive(&watches), 2);
}

#[test]
fn a_pass_frees_what_another_thread_replaced_or_removed() {
    let memory = room_for(10_000);
    let write = || {
        let watches = [0, 0, 1].map(|key| put(&memory, key, SMALL));
        memory.remove(&get(&memory, 1).unwrap());
        watches
    };
    let watches = thread::scope(|scope| scope.spawn(write).join().unwrap());
    sweep_all(&memory, |_| true);
    assert_eq!(watches.map(|watch| watch.strong_count()), [0, 1, 0]);
}

#[test]
fn readers_hold_back_a_swept_entry_only_until_they_are_done() {
    let memory = room_for(10_000);
    let watch = put(&memory, 1, SMALL);
    let (readers, all) = (8, Barrier::new(9));
    thread::scope(|scope| {
        for _ in 0..readers {
            scope.spawn(|| memory.read(hash(1), |_| Some([all.wait(), all.wait()])));
        }
        all.wait();
        sweep_all(&memory, |_| false);
        let during = watch.strong_count();
        all.wait();
        assert_eq!(during, 1);
    });
    assert_eq!(watch.strong_count(), 0);
}

#[test]
fn dropping_the_memory_frees_everything() {
    let memory = room_for(1_000);
    let watches = fill(&memory, 0..1_010);
    drop(memory);
    assert_eq!(alive(&watches), 0);
}

#[test]
fn an_entry_may_use_the_memory_as_it_is_dropped() {
    let memory = Arc::new(room_for(10));
    let (unlocked, drops) = std::sync::mpsc::channel();
    for key in 0..500 {
        let (weak, unlocked) = (Arc::downgrade(&memory), unlocked.clone());
        let mut entry = entry(key % 40, SMALL);
        Arc::get_mut(&mut entry).unwrap().on_drop = Some(Box::new(move || {
            let memory = weak.upgrade().unwrap();
            let free = !memory.books.0.is_locked();
            unlocked.send(free).unwrap();
            if free {
                memory.remove(&self::entry(0, 0));
            }
        }));
        memory.insert(entry);
    }
    sweep_all(&memory, |_| false);
    assert_eq!(drops.try_iter().filter(|free| *free).count(), 500);
}

#[test]
fn the_books_balance_after_concurrent_use() {
    let memory = Memory::new(50_000);
    let work = |seed| {
        let (mut random, mut cursor) = (fastrand::Rng::with_seed(seed), Sweep::default());
        let mut watches = Vec::new();
        for _ in 0..10_000 {
            let key = random.u64(..400);
            match (random.u8(..100), get(&memory, key)) {
                (0, _) => _ = memory.sweep(&mut cursor, 50, |entry| entry.weight % 3 > 0),
                (1..20, Some(entry)) => memory.remove(&entry),
                (20..40, _) | (_, None) => watches.push(put(&memory, key, random.usize(..500))),
                (_, Some(entry)) => assert_eq!(entry.hash, hash(key)),
            }
            assert!(memory.bytes() <= memory.capacity());
        }
        watches
    };
    let watches = thread::scope(|scope| {
        let threads = [1, 2, 3, 4].map(|seed| scope.spawn(move || work(seed)));
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    let held = (0..400).filter_map(|key| get(&memory, key));
    let charges: Vec<_> = held.map(|entry| entry.weight + OVERHEAD).collect();
    assert_eq!(memory.len(), charges.len());
    assert_eq!(memory.bytes(), charges.iter().sum::<usize>());
    sweep_all(&memory, |_| false);
    assert_eq!(memory.bytes(), 0);
    assert_eq!(alive(&watches), 0);
}
