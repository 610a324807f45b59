use std::sync::Arc;

use loom::thread;

use crate::clock;
use crate::cluster::{Tag, TagList, TagSet, marked_by};
use crate::validity::{Epoch, Pending, Position, Proof, Sent, Stamp, Update, Verdict, View};

const EPOCH: Epoch = Epoch(7);

fn at(position: u64) -> Stamp {
    Stamp {
        epoch: EPOCH,
        position: Position(position),
    }
}

fn rows(ids: impl IntoIterator<Item = u8>) -> TagSet {
    let row = |id| Tag::cluster("row", [id]);
    ids.into_iter().map(row).collect()
}

/// The reply to a renewal, in which `tags` are evicted at `head`.
fn update(from: u64, head: Stamp, tags: &TagSet) -> Update<'static> {
    let mark = |tag| (&*String::from(tag).leak(), head.position);
    Update {
        head,
        from: Position(from),
        marks: marked_by(tags).map(mark).collect(),
        held: Vec::new(),
        is_from_new_server: false,
    }
}

fn renew(view: &View, update: &Update<'_>) {
    view.apply(update);
    view.extend_lease(Sent::now());
}

/// A view without a lease, and an entry with these tags that has passed its filter.
fn start(tags: &TagSet) -> (Arc<View>, Arc<Proof>) {
    let view = View::follower(100);
    view.apply(&update(0, at(1), &rows([])));
    let proof = Proof::new(TagList::new(tags), at(1));
    assert_eq!(view.check(&proof), Verdict::Valid(at(1)));
    (view.into(), proof.into())
}

/// As a memory hit asks, and as every other call does.
const WAYS_TO_ASK: [fn(&View, &Proof) -> bool; 2] = [
    |view, proof| {
        let leased = view.leased(clock::coarse());
        leased.is_some_and(|view| view.is_valid(proof))
    },
    |view, proof| matches!(view.ask(proof), (true, Verdict::Valid(_))),
];

/// Runs `model` in every order, for each way to ask.
fn explore(model: impl Fn(fn(&View, &Proof) -> bool) + Copy + Send + Sync + 'static) {
    for serves in WAYS_TO_ASK {
        loom::model(move || model(serves));
    }
}

/// The write has returned, because this process had no lease.
#[test]
fn a_new_lease_never_vouches_for_the_marks_that_it_replaced() {
    explore(|serves| {
        let (view, proof) = start(&rows([1]));
        let follower = view.clone();
        let follower = thread::spawn(move || {
            renew(&follower, &update(1, at(2), &rows([1])));
        });
        assert!(!serves(&view, &proof));
        follower.join().unwrap();
    });
}

/// A hit records in the entry that it was checked. That must not hide a change made meanwhile.
fn hit_races(tags: fn() -> TagSet, change: fn(&View)) {
    explore(move |serves| {
        let (view, proof) = start(&tags());
        renew(&view, &update(1, at(2), &rows([])));
        // A change that the entry outlives sends its next hit past the filter.
        Pending::new(&view).add(&tags());
        let reader = (view.clone(), proof.clone());
        let reader = thread::spawn(move || serves(&reader.0, &reader.1));
        change(&view);
        assert!(!serves(&view, &proof));
        reader.join().unwrap();
        assert!(!serves(&view, &proof));
    });
}

#[test]
fn the_filter_never_hides_a_mark() {
    let mark = |view: &View| view.apply(&update(2, at(3), &rows([3])));
    hit_races(|| rows([3]), mark);
    hit_races(|| rows(1..=3), mark);
    hit_races(|| rows(0..=3), mark);
    hit_races(|| TagSet::of(Tag::kind("row")), mark);
}

#[test]
fn the_filter_never_hides_the_eviction_of_a_kind_or_of_everything() {
    fn mark(view: &View, tag: Tag) {
        view.apply(&update(2, at(3), &TagSet::of(tag)));
    }
    hit_races(|| rows([1]), |view| mark(view, Tag::kind("row")));
    hit_races(|| rows([]), |view| mark(view, Tag::everything()));
}

#[test]
fn the_filter_never_hides_a_gap_or_a_new_epoch() {
    let gap = |view: &View| view.apply(&update(5, at(6), &rows([])));
    let reset = |view: &View| {
        view.apply(&update(
            0,
            Stamp {
                epoch: Epoch(8),
                ..at(0)
            },
            &rows([]),
        ))
    };
    hit_races(|| rows([1]), gap);
    hit_races(|| rows([1]), reset);
}

/// The write returned with its eviction undelivered, and now the retry goes through.
#[test]
fn a_process_never_serves_what_its_own_failed_eviction_ends() {
    explore(|serves| {
        let (view, proof) = start(&rows([1]));
        renew(&view, &update(1, at(1), &rows([])));
        assert!(serves(&view, &proof));
        let mut pending = Pending::new(&view);
        pending.add(&rows([1]));
        let evictor = view.clone();
        let evictor = thread::spawn(move || {
            assert!(evictor.apply_own(&rows([1]), at(5)));
            drop(pending);
        });
        assert!(!serves(&view, &proof));
        evictor.join().unwrap();
        assert!(!serves(&view, &proof));
    });
}
