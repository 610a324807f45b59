use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::super::{Callbacks, Endpoint};
use super::*;
use crate::tls::Verify;

/// What a user would be shown: the URL without its login, or the error.
fn show(url: &str) -> String {
    let endpoint = Endpoint::parse(url, Callbacks::default());
    endpoint.map_or_else(|error| error, |endpoint| endpoint.to_string())
}

#[test]
#[cfg(feature = "tls-ring")]
fn every_form_is_understood() {
    for (url, shown) in [
        ("redis://localhost", "redis://localhost:6379"),
        (" \"REDIS://u:p@h:1/2\"\r\n", "redis://h:1/2"),
        ("'valkeys://:p@[::1]/'", "rediss://[::1]:6379"),
        ("valkey://a:1, [::1]:2", "redis://a:1,[::1]:2"),
        (
            "unix:///run/a@b.sock?db=3&user=u&pass=p",
            "unix:///run/a@b.sock?db=3",
        ),
        ("redis://h?db=2&family=0&protocol=resp3", "redis://h:6379/2"),
        ("redis://h/2?db=2&ssl=true", "rediss://h:6379/2"),
        ("rediss://:p@h:1/#insecure", "rediss://h:1"),
        (
            "h,password=p=,ssl=True,abortConnect=False",
            "rediss://h:6380",
        ),
        ("redis+unix://u:p@/run/r.sock", "unix:///run/r.sock"),
        (
            "rediss+sentinel://u:p@a,b:2/main/4?sentinel_username=s&sentinel_password=q",
            "rediss+sentinel://a:26379,b:2/main/4",
        ),
    ] {
        assert_eq!(show(url), shown);
    }
}

#[test]
fn a_bad_url_is_told_what_is_wrong() {
    for (url, cause) in [
        ("localhost:6379", "must start with"),
        ("http://h", "must start with"),
        ("redis://", "host is missing"),
        ("redis://::1", "[IPv6]"),
        ("redis://h:65536", "port"),
        ("redis://h/main", "database"),
        ("redis://who@h", "user or a password"),
        ("redis://h?timeout=1", "`timeout` is unknown"),
        ("redis://h?ca=/ca.pem", "needs TLS"),
        ("rediss://h?cert=/c.pem", "both `cert` and `key`"),
        (
            "rediss://h?ca=/no/such.pem",
            "cannot read the file that `ca` names",
        ),
        ("redis://h#insecure", "needs TLS"),
        ("rediss://h?ssl=false", "`ssl` for none"),
        ("redis://h?ssl=maybe", "true or false"),
        ("rediss://h?ssl_cert_reqs=", "required or none"),
        ("rediss://h?ca=/ca.pem#insecure", "would be ignored"),
        ("redis://h/1?db=2", "different databases"),
        ("redis://:p@h?password=p", "given twice"),
        ("h:6380,password=p,serviceName=main", "unknown option"),
        ("rediss://h:6380,password=p,ssl=True", "has no scheme"),
        ("redis+sentinel://h", "name of the service"),
        (
            "redis+sentinel://h/s?sentinel_username=u",
            "without a password",
        ),
        ("unix://run/r.sock", "absolute path"),
        ("unix:///r.sock?db=1&db=2", "twice"),
    ] {
        let message = show(url);
        assert!(message.contains(cause), "{url}: {message}");
    }
}

#[test]
fn any_password_works_or_is_refused_and_is_never_shown() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = [
        "@", ":", "/", "?", "#", "&", "=", ",", "[", "+", " ", "é", "%", "1", "XQ",
    ];
    for _ in 0..5_000 {
        let middle: String = (0..random.usize(..6))
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        let password = format!("XQ{middle}XQ");
        let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC);
        let url = parse(&format!("redis://u:{encoded}@h:1/2")).unwrap();
        assert_eq!(url.login.password.as_ref(), Some(&password));

        let text = format!("redis://u:{password}@h:1/2");
        match parse(&text) {
            Ok(url) => {
                assert_eq!(show(&text), "redis://h:1/2");
                assert_eq!(url.login.password, decode(&password).ok());
            }
            Err(message) => assert!(message.contains("percent-encode"), "{message}"),
        }
        for url in [
            format!("redis://:{password}@h"),
            format!("redis+sentinel://:{password}@h/s?sentinel_password={password}"),
            format!("unix:///r.sock?pass={password}"),
            format!("rediss://h?password={password}&ssl_cert_reqs=none"),
            format!("h:6380,password={password},ssl=True"),
            format!("h:6380,ssl=True,password={password}"),
            format!("rediss://h:6380,password={password},ssl=True"),
            format!("rediss://h:6380,ssl=True,password={password}"),
            format!("password={password},h:6380"),
            format!("u:{password}@h:1"),
        ] {
            let shown = show(&url);
            assert!(!shown.contains("XQ"), "{url}: {shown}");
        }
    }
}

#[test]
fn every_spelling_of_the_same_settings_means_the_same() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..5_000 {
        let (port, db) = (random.u16(1..), random.u32(..16));
        let user = random.bool().then_some("shop");
        // Access keys are in base 64.
        let password =
            String::from_iter((0..8).map(|_| char::from(random.choice(*b"Az9+/=").unwrap())));
        let verify = [None, Some(Verify::Nothing), Some(Verify::IssuerAndName)][random.usize(..3)];
        let mut pick = |options: &[&'static str]| options[random.usize(..options.len())];

        let (mut scheme, mut login, mut path) = ("redis", String::new(), String::new());
        let mut query = vec![pick(&["", "family=0", "protocol=resp3"]).to_owned()];
        match pick(&["", "pass", "password"]) {
            "" => login = format!("{}:{password}@", user.unwrap_or_default()),
            name => {
                query.push(format!("{name}={password}"));
                query.extend(user.map(|user| format!("{}={user}", pick(&["user", "username"]))));
            }
        }
        match pick(&["/", "db="]) {
            "/" => path = format!("/{db}"),
            name => query.push(format!("{name}{db}")),
        }
        match (verify, pick(&["", "ssl=true", "ssl=True", "tls=1"])) {
            (None, _) => query.push(pick(&["", "ssl=false"]).into()),
            (_, "") => scheme = "rediss",
            (_, parameter) => query.push(parameter.into()),
        }
        let check = match verify {
            None => "",
            Some(Verify::Nothing) => pick(&[
                "#insecure",
                "&ssl_cert_reqs=none",
                "&ssl_cert_reqs=CERT_NONE",
            ]),
            Some(_) => pick(&[
                "",
                "&ssl_cert_reqs=required",
                "&ssl_cert_reqs=CERT_OPTIONAL",
            ]),
        };
        random.shuffle(&mut query);
        let mut spellings = vec![format!(
            "{scheme}://{login}h:{port}{path}?{}{check}",
            query.join("&")
        )];
        if verify != Some(Verify::Nothing) {
            let mut options = [
                format!("password={password}"),
                format!("user={}", user.unwrap_or_default()),
                format!("ssl={}", if verify.is_some() { "True" } else { "False" }),
                format!("defaultDatabase={db}"),
                "abortConnect=False".into(),
            ];
            random.shuffle(&mut options);
            spellings.push(format!("h:{port},{}", options.join(",")));
        }

        for text in spellings {
            let url = parse(&text).unwrap_or_else(|error| panic!("{text}: {error}"));
            assert!(url.addresses == [Address::Tcp("h".into(), port)], "{text}");
            let login = (url.login.user.as_deref(), url.login.password.as_ref());
            assert_eq!(login, (user, Some(&password)), "{text}");
            assert_eq!(
                (url.db, url.encryption.map(|tls| tls.verify)),
                (db, verify),
                "{text}"
            );
        }
    }
}
