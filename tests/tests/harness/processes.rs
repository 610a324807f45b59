use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use cache_tests::{Process, Redis, Role, eventually_blocking};

#[test]
fn a_child_answers_except_while_paused_or_dead() {
    if let Some(role) = Role::current() {
        while let Some(line) = role.receive() {
            role.send(format!("{} heard {line}", role.name));
        }
        return;
    }
    let mut child = Process::spawn("echo");
    assert_eq!(child.ask(1), "echo heard 1");
    child.pause();
    child.send(2);
    assert_eq!(child.receive_within(Duration::from_millis(100)), None);
    child.resume();
    assert_eq!(child.receive(), "echo heard 2");
    child.kill();
    assert!(!child.finish().success());
    assert!(Process::spawn("idle").finish().success());
}

#[test]
#[ignore = "needs Redis: run scripts/test"]
fn a_killed_test_leaves_no_server_and_no_files() {
    if let Some(role) = Role::current() {
        let redis = Redis::start();
        role.send(redis.port());
        role.send(redis.unix_url().trim_start_matches("unix://"));
        role.receive();
        return;
    }
    let mut test = Process::spawn("doomed");
    let port: u16 = test.receive().parse().unwrap();
    let socket = test.receive();
    let mut connection = TcpStream::connect(("127.0.0.1", port)).unwrap();
    connection
        .set_read_timeout(Some(cache_tests::PATIENCE))
        .unwrap();
    test.kill();
    let end = std::io::Read::read(&mut connection, &mut [0]).map_err(|error| error.kind());
    assert!(
        matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)),
        "{end:?}"
    );
    eventually_blocking("the files are gone", || {
        !Path::new(&socket).parent().unwrap().exists()
    });
}
