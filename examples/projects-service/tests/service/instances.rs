//! Two cached instances share a database and a Redis. An uncached one has a database of its own,
//! and gets every request too.

use std::collections::BTreeMap;
use std::sync::mpsc;

use cache_tests::{Postgres, Redis, Role, eventually_blocking};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::client::{self, Client, Request};
use crate::requests::Place;

fn sample_database() -> String {
    let url = Postgres::shared().database().url();
    client::set_up(&url);
    url
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

#[test]
#[ignore = "needs Redis and Postgres: run scripts/test"]
fn a_cached_response_reaches_only_those_who_may_see_it() {
    if let Some(role) = Role::current() {
        return client::be_an_instance(role, |app| app);
    }
    let (redis, database) = (Redis::start(), sample_database());
    let [(_one, one), (_other, other)] =
        [(); 2].map(|()| client::start("cached", &database, Some(&redis.url())));
    let get = |user, path| {
        let request = Request::get(path);
        one.send(&Request { user, ..request })
    };

    // User 3 is in group 1, and user 4 is not.
    let paths = ["/projects/1", "/groups/1/projects"];
    for (path, handler) in paths.into_iter().zip(["project", "projects"]) {
        let function = format!("projects_service::http::reads::{handler}\"");
        eventually_blocking("the response is cached", || {
            assert_eq!(get(3, path).0, 200);
            let (_, metrics) = get(3, "/metrics");
            let mut series = metrics.lines().filter(|line| line.contains(&function));
            series.any(|line| line.starts_with("cache_hits_total") && !line.ends_with(" 0"))
        });
        assert_eq!(get(4, path).0, 403);
    }
    assert!(get(3, "/workspace").1.contains("Street signs"));
    assert!(!get(4, "/workspace").1.contains("Street signs"));

    let leave = Request::new("PUT", "/groups/1/members/3", json!({ "role": "outsider" }));
    assert_eq!(other.send(&leave).0, 204);
    assert_eq!(paths.map(|path| get(3, path).0), [403; 2]);
}

#[test]
#[ignore = "needs Redis and Postgres: run scripts/test"]
fn two_instances_answer_random_requests_as_an_uncached_one_does() {
    if let Some(role) = Role::current() {
        return client::be_an_instance(role, |app| app);
    }
    let (seed, rounds) = (
        setting("CACHE_TEST_SEED", 1),
        setting("CACHE_TEST_ROUNDS", 80),
    );
    let (redis, database) = (Redis::start(), sample_database());
    let [(_one, one), (_other, other)] =
        [(); 2].map(|()| client::start("cached", &database, Some(&redis.url())));
    let (_uncached, uncached) = client::start("uncached", &sample_database(), None);
    let cached = [one, other];

    let mut statuses = BTreeMap::<u16, u32>::new();
    let mut compare = |instance: usize, request: &Request| {
        let response = cached[instance].send(request);
        assert_eq!(response, uncached.send(request), "seed {seed}: {request:?}");
        *statuses.entry(response.0).or_default() += 1;
    };

    // Reads that race each write, so that a load may straddle its commit. Either answer is right
    // for them, but what they leave in the cache is compared.
    let (race, races) = mpsc::sync_channel::<(usize, Vec<Request>)>(0);
    let clients = cached.each_ref().map(Client::another);
    let racer = std::thread::spawn(move || {
        for (instance, reads) in races {
            for read in reads {
                assert!(clients[instance].send(&read).0 < 500, "{read:?}");
            }
        }
    });

    let mut rng = Rng::with_seed(seed);
    for _ in 0..rounds {
        let place = Place::random(&mut rng);
        let reads = place.reads(&mut rng.clone());
        let mut racing = place.reads(&mut rng);
        rng.shuffle(&mut racing);
        for read in &reads {
            compare(rng.usize(..2), read);
        }
        race.send((rng.usize(..2), racing)).unwrap();
        compare(rng.usize(..2), &place.write(&mut rng));
        for read in &reads {
            compare(rng.usize(..2), read);
        }
    }
    drop(race);
    racer.join().unwrap();

    // Views are written behind, so they agree only once they are flushed.
    for group in 1..=2 {
        let all = json!([1, 2, 3, 4, 5, 6]);
        compare(
            0,
            &Request::new("DELETE", format!("/groups/{group}/trash"), all),
        );
    }
    let paths = [1, 2, 3, 4, 5, 6].map(|project| format!("/projects/{project}/views"));
    for path in &paths {
        cached[0].send(&Request::get(path));
        compare(1, &Request::new("POST", path, Value::Null));
    }
    for read in paths.map(Request::get) {
        eventually_blocking("the view counts agree", || {
            let expected = uncached.send(&read);
            expected.1 != "0"
                && cached
                    .iter()
                    .all(|instance| instance.send(&read) == expected)
        });
    }

    println!("responses by status: {statuses:?}");
    assert!(statuses.keys().all(|status| *status < 500));
    assert!(statuses[&200] > statuses.values().sum::<u32>() / 2);
    assert!(statuses.contains_key(&204), "no write succeeded");
    for instance in &cached {
        let [hits, misses] =
            ["cache_hits_total", "cache_misses_total"].map(|name| instance.metric(name));
        println!("{hits} hits, {misses} misses");
        assert!(
            hits > misses,
            "the comparison says little about a cache that is not used"
        );
    }
    assert_eq!(uncached.metric("cache_hits_total"), 0.0);
}
