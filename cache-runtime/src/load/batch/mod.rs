//! `batch(id in ids)`: one entry and one [`Call`] for each id, and one body for all that are missing.

mod claim;
mod output;
mod rows;
mod spelling;

use std::pin::Pin;
use std::sync::Arc;

use foldhash::{HashSet, HashSetExt};
use parking_lot::Mutex;

use self::claim::{Find, Refused, Reload, Stage, claim, together};
pub use self::output::Batched;
pub use self::rows::Rows;
use super::call::Call;
use super::lookup::lookup;
use super::run::Load;
use super::shape::FallibleOptional;
use crate::declared::Site;
use crate::declared::Warning;
use crate::entry::{Hit, ValueRepr};
use crate::handle::Handles;
use crate::observe::Event;
use crate::singleflight::Watched;
use crate::{Cache, KeyWriter, Unavailable};

/// The body's own dependencies are copied to each entry. Past this many copies, and
/// `MIN_SHARED_TAGS` for each entry, the entries depend on those clusters' whole kinds instead.
const MAX_TAG_COPIES: usize = 1 << 16;
const MIN_SHARED_TAGS: usize = 8;

/// What the body gave for one id. The error itself belongs to the batch.
type Each<O> = FallibleOptional<<O as Batched>::Value, ()>;
type Policy<O> = super::Policy<Each<O>>;
type Members<O> = Vec<Member<O>>;

/// An id that the memory hit could not answer.
struct Member<O: Batched> {
    id: O::Id,
    call: Box<Call>,
    policy: Policy<O>,
    state: State,
    value: Option<O::Value>,
    locks: bool,
    /// The body may have answered it under another id, so it is not known to be absent.
    is_in_doubt: bool,
}

enum State {
    Missing,
    /// Missing, and another loader has it.
    Busy,
    Refused,
    /// Answered, but it is time to load the next value.
    Due(Hit),
    Done,
}

/// Where the body finds its ids once it runs.
pub struct Missing<K>(Arc<Mutex<Vec<K>>>);

impl<K> Missing<K> {
    pub fn take<C: FromIterator<K>>(self) -> C {
        std::mem::take(&mut *self.0.lock()).into_iter().collect()
    }
}

pub struct Batch<O: Batched> {
    seen: HashSet<O::Id>,
    found: Vec<(O::Id, O::Value)>,
    members: Members<O>,
    missing: Missing<O::Id>,
    is_detached: bool,
    handles: Handles,
    refuse: Option<fn(Unavailable) -> O>,
}

impl<O: Batched> Batch<O> {
    pub fn new(count: usize, handles: Handles) -> Self {
        Self {
            seen: HashSet::with_capacity(count),
            found: Vec::with_capacity(count),
            members: Vec::new(),
            missing: Missing(Arc::default()),
            is_detached: false,
            handles,
            refuse: None,
        }
    }

    pub fn shape(&self) -> Each<O> {
        FallibleOptional::new()
    }

    pub fn missing(&self) -> Missing<O::Id> {
        Missing(self.missing.0.clone())
    }

    /// `overload = fail`.
    pub fn refuse_with(mut self, refuse: fn(Unavailable) -> O) -> Self {
        self.refuse = Some(refuse);
        self
    }

    /// Whether `id` is yet to be answered, after the memory hit has had its chance. `is_wanted` is
    /// the option `when`.
    pub fn lacks(
        &mut self,
        id: &O::Id,
        repr: ValueRepr<O::Value>,
        site: Site,
        cache: Option<&Cache>,
        key: &KeyWriter,
        is_wanted: bool,
    ) -> bool {
        if !self.seen.insert(id.clone()) {
            return false;
        }
        if !is_wanted || self.handles.sees_uncommitted() {
            return true;
        }
        let Some(Ok(value)) = lookup(self.shape(), repr, site, cache, key) else {
            return true;
        };
        self.found.extend(value.map(|value| (id.clone(), value)));
        false
    }

    pub fn add(&mut self, id: &O::Id, mut call: Box<Call>, policy: Policy<O>) {
        policy.prepare(&mut call);
        call.refuses = self.refuse.is_some();
        // One future drives all the members, so they have one heartbeat.
        call.heartbeat = self.members.first_mut().map(|first| first.call.heartbeat());
        self.members.push(Member {
            id: id.clone(),
            call,
            policy,
            state: State::Missing,
            value: None,
            locks: false,
            is_in_doubt: false,
        });
    }

    pub fn run<F>(mut self, body: F) -> Pin<Box<impl Future<Output = O>>>
    where
        F: Future<Output = O>,
    {
        let body = Box::pin(body);
        Box::pin(async move {
            if self.members.is_empty() {
                return O::join(self.found);
            }
            // Its box keeps the future of a batch that memory has answered small.
            let rest = Box::pin(async move {
                match self.search().await {
                    Ok(()) => self.load(body).await,
                    Err(Refused) => self.refused(),
                }
            });
            rest.await
        })
    }

    /// As `run`, for a body that owns its inputs. If no id is missing, it reloads in the background.
    pub fn run_detachable<F>(mut self, body: F) -> Pin<Box<impl Future<Output = O>>>
    where
        O: Batched<Id: Send, Value: Send> + Send + 'static,
        F: Future<Output = O> + Send + 'static,
    {
        let body = Box::pin(body);
        Box::pin(async move {
            if self.search().await.is_err() {
                return self.refused();
            }
            if self.members.iter().any(Member::is_missing) {
                return self.load(body).await;
            }
            for member in &mut self.members {
                if let State::Due(hit) = &member.state {
                    member.call.serve(hit);
                    member.call.context.dependencies = None;
                }
            }
            self.collect();
            let output = O::join(std::mem::take(&mut self.found));
            if let Some(detached) = self.members.first_mut().and_then(|m| m.call.detach()) {
                self.is_detached = true;
                detached.spawn(async move {
                    self.load(body).await;
                });
            }
            output
        })
    }

    async fn search(&mut self) -> Result<(), Refused> {
        together(&mut self.members, |_| true, &Find).await;
        let heartbeat = self.members.first_mut().map(|first| first.call.heartbeat());
        Watched::new(heartbeat, claim(&mut self.members)).await
    }

    /// Runs the body for the ids that are missing or due, if there are any.
    async fn load(mut self, body: impl Future<Output = O>) -> O {
        let is_detached = self.is_detached;
        together(&mut self.members, Member::is_due, &Reload { is_detached }).await;
        if self.members.iter().any(Member::is_wanted) {
            let Some(load) = self.begin().await else {
                return self.refused();
            };
            let wanted = self.members.iter().filter(|member| member.is_wanted());
            let ids: Vec<_> = wanted.map(|member| member.id.clone()).collect();
            let limit = MIN_SHARED_TAGS.max(MAX_TAG_COPIES / ids.len());
            *self.missing.0.lock() = ids;
            if is_detached {
                load.expect_keys(self.members.iter().map(|member| &*member.call));
            }
            let failure = self.distribute(load.run(body).await);
            load.limit_tags(limit);
            let finish = Finish {
                load: &load,
                has_failed: failure.is_some(),
            };
            together(&mut self.members, Member::is_wanted, &finish).await;
            if let Some(failure) = failure
                && self.members.iter().any(Member::is_missing)
            {
                return failure;
            }
        }
        self.collect();
        O::join(self.found)
    }

    /// One permit of `max_loads`, and one position, for all the ids.
    async fn begin(&mut self) -> Option<Box<Load>> {
        for member in &self.members {
            if member.is_missing() && member.call.is_cached {
                member.call.count(Event::Miss);
            }
        }
        let is_loaded = |member: &Member<O>| member.is_wanted() && member.call.is_cached;
        let Some(first) = self.members.iter().position(is_loaded) else {
            return Some(self.members.first()?.call.load_at(None).without_targets());
        };
        let call = &mut self.members[first].call;
        let cache = call.cache.clone();
        if let Some(permits) = cache.0.permits.as_ref().filter(|_| !call.try_permit()) {
            tokio::select! {
                permit = permits.acquire() => call.permit = Some(permit),
                () = cache.0.clock.sleep_until(call.wait_until()) => (!call.refuses).then_some(())?,
            }
        }
        let load = call.begin().await;
        (self.members[first + 1..].iter_mut()).for_each(|member| member.call.announce(&load));
        Some(load.without_targets())
    }

    /// Gives each member its value. Returns the output if it is a failure.
    fn distribute(&mut self, output: O) -> Option<O> {
        let mut values = match output.split() {
            Ok(values) => values,
            Err(failure) => return Some(failure),
        };
        for member in self.members.iter_mut().filter(|m| m.is_wanted()) {
            member.value = values.remove(&member.id);
        }
        let has_strays = !values.is_empty();
        if has_strays {
            self.members[0].call.function().warn(Warning::StrayId);
        }
        spelling::mark_doubts(&mut self.members, has_strays);
        if self.members.iter().any(|member| member.is_in_doubt) {
            self.found.extend(values);
        }
        None
    }

    /// Moves the members' values to `found`, and keeps only the members that are due.
    fn collect(&mut self) {
        for member in &mut self.members {
            let value = member.value.take();
            self.found.extend(value.map(|v| (member.id.clone(), v)));
        }
        self.members.retain(Member::is_due);
    }

    fn refused(&self) -> O {
        self.members[0].call.count(Event::Refused);
        let refuse = self.refuse.expect("only `overload = fail` refuses a call");
        refuse(Unavailable::overloaded())
    }
}

impl<O: Batched> Member<O> {
    fn is_due(&self) -> bool {
        matches!(self.state, State::Due(_))
    }

    fn is_wanted(&self) -> bool {
        self.is_missing() || self.is_due()
    }
}

/// Stores one id's part of the body's output. If the body failed, an older value may answer it.
struct Finish<'a> {
    load: &'a Load,
    has_failed: bool,
}

impl<O: Batched> Stage<O> for Finish<'_> {
    async fn run(&self, member: &mut Member<O>) {
        let mut load = self.load.part_for(&member.call);
        if let State::Due(hit) = &member.state {
            load.replaces = Some(hit.entry.clone());
            // It keeps the value that it was answered with.
            if self.has_failed {
                member.call.pass_up(hit);
            }
        }
        if member.is_in_doubt {
            member.state = State::Done;
            return member.call.complete(load, None, false, None).await;
        }
        let output = match self.has_failed {
            true => Err(()),
            false => Ok(member.value.take()),
        };
        if let Ok(value) = member.policy.finish(&mut member.call, load, output).await {
            (member.value, member.state) = (value, State::Done);
        }
    }
}
