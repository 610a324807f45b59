use super::Action::{Defer, Evict, EvictAndDefer, EvictAndTellRequest, Hold, HoldAndTellRequest};
use super::Commit::{Inside, Later, Presumed, Unseen};
use super::*;

const PLAIN: Facts = Facts {
    ending: Ending::Ok,
    commit: Unseen,
    activity: Activity::Other,
    enclosure: Enclosure::None,
    was_slow: false,
    on_ok: false,
    again_after: None,
};
const LAG: Option<Duration> = Some(Duration::from_secs(5));
const ONCE: Option<Duration> = Some(AGAIN_AFTER);

/// Each row gives the facts that differ from `PLAIN`, and the plan.
macro_rules! table {
    ($({$($fact:ident: $value:expr),*} => $action:ident, $backstop:expr, $again:expr, $doubt:ident;)*) => {$(
        let facts = Facts { $($fact: $value,)* ..PLAIN };
        let plan = decide(facts);
        assert_eq!(
            (plan.action, plan.has_backstop, plan.again_after, plan.doubt),
            ($action, $backstop, $again, Doubt::$doubt),
            "{facts:?}"
        );
    )*};
}

#[test]
fn each_case_has_its_plan() {
    use Activity::{OnlyRollbacks, OnlyTransactions};
    use Enclosure::{Deferring, DistantRequest, Mutation, Request};
    use Ending::{Confirmed, Err, Savepoint, Unknown, Unobserved};
    table! {
        {} => Evict, true, None, None;
        {commit: Inside} => Evict, false, None, None;
        {commit: Later} => Hold, false, None, None;
        {on_ok: true} => Evict, false, None, None;
        {on_ok: true, commit: Later} => Hold, false, None, None;
        {again_after: LAG} => Evict, true, LAG, None;
        {activity: OnlyTransactions} => Evict, false, None, None;
        {activity: OnlyTransactions, commit: Later} => Hold, false, None, None;
        {activity: Activity::Savepoint, commit: Inside} => Hold, false, None, None;

        {ending: Err} => Evict, false, ONCE, Slight;
        {ending: Err, again_after: LAG} => Evict, false, LAG, Slight;
        {ending: Err, was_slow: true} => Evict, false, None, Serious;
        {ending: Err, was_slow: true, activity: OnlyRollbacks} => Evict, false, None, None;
        {ending: Err, was_slow: true, on_ok: true, again_after: LAG} => Evict, false, None, None;
        {ending: Err, commit: Later, enclosure: Deferring} => Defer, false, None, None;
        {ending: Err, enclosure: Deferring} => Defer, false, ONCE, Slight;
        {ending: Unknown} => Evict, false, None, Serious;
        {ending: Unknown, on_ok: true} => Evict, false, None, Serious;

        {enclosure: Request} => EvictAndTellRequest, true, None, None;
        {enclosure: Request, on_ok: true} => EvictAndTellRequest, false, None, None;
        {enclosure: Request, commit: Later} => EvictAndTellRequest, true, None, None;
        {commit: Presumed} => Evict, false, None, None;
        {enclosure: Request, commit: Presumed} => EvictAndTellRequest, false, None, None;
        {enclosure: DistantRequest} => EvictAndTellRequest, true, None, None;
        {enclosure: DistantRequest, commit: Later} => HoldAndTellRequest, false, None, None;
        {enclosure: Request, commit: Inside} => Evict, false, None, None;
        {enclosure: Request, commit: Later, ending: Unknown} => HoldAndTellRequest, false, None, Serious;
        {enclosure: Request, ending: Confirmed} => Evict, false, None, None;
        {enclosure: Request, ending: Savepoint} => EvictAndTellRequest, false, None, None;

        {enclosure: Mutation, commit: Later} => EvictAndDefer, false, None, None;
        {enclosure: Deferring, commit: Inside} => Defer, false, None, None;
        {ending: Unobserved} => Evict, false, ONCE, None;
        {ending: Unobserved, enclosure: Deferring} => EvictAndDefer, false, ONCE, None;
        {ending: Confirmed, enclosure: Deferring} => EvictAndDefer, false, None, None;
        {ending: Savepoint} => Hold, false, None, None;
        {ending: Savepoint, enclosure: Deferring} => Defer, false, None, None;
    }
}

#[test]
fn whatever_the_facts_only_on_ok_cancels_and_a_later_commit_is_covered() {
    use {Activity as A, Enclosure as C, Ending as E};
    let mut rng = fastrand::Rng::with_seed(1);
    #[rustfmt::skip]
    let mut random = || Some(Facts {
        ending: rng.choice([E::Ok, E::Err, E::Unobserved, E::Savepoint, E::Unknown])?,
        commit: rng.choice([Inside, Presumed, Unseen, Later])?,
        activity: rng.choice([A::OnlyRollbacks, A::OnlyTransactions, A::Savepoint, A::Other])?,
        enclosure: rng.choice([C::None, C::Request, C::DistantRequest, C::Mutation, C::Deferring])?,
        was_slow: rng.bool(),
        on_ok: rng.bool(),
        again_after: rng.choice([None, LAG])?,
    });
    for facts in std::iter::from_fn(&mut random).take(20_000) {
        let plan = decide(facts);
        assert_eq!(!plan.has_written, facts.on_ok && facts.ending == E::Err);
        assert!(facts.commit != Later || plan.action != Evict, "{facts:?}");
    }
}
