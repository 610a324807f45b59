//! Durations as people type them: `"5m"`, `"1h 30m"`, `"1.5 hours"`.

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;
const LONGEST: u64 = 365 * DAY;

/// Longest first, which is the order in which they must be written.
const UNITS: [(u64, &[&str]); 6] = [
    (7 * DAY, &["w", "wk", "wks", "week", "weeks"]),
    (DAY, &["d", "day", "days"]),
    (HOUR, &["h", "hr", "hrs", "hour", "hours"]),
    (MINUTE, &["m", "min", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (
        1,
        &[
            "ms",
            "msec",
            "msecs",
            "millis",
            "millisecond",
            "milliseconds",
        ],
    ),
];

/// The milliseconds in `text`, or the rest of a sentence that begins with `text`.
pub(crate) fn millis(text: &str) -> Result<u64, String> {
    let mut rest = text.trim();
    let mut total = 0.0;
    let mut previous_unit = u64::MAX;
    loop {
        let (number, after) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        let Ok(count) = number.parse::<f64>() else {
            return Err(NOT_A_DURATION.into());
        };
        let (name, after) = split_while(after.trim_start(), char::is_alphabetic);
        if name.is_empty() && !after.is_empty() {
            return Err(NOT_A_DURATION.into());
        }
        let unit = unit(name, number)?;
        if unit >= previous_unit {
            return Err("repeats a unit or has them out of order: expected the longest unit first, as in \"1h 30m\"".into());
        }
        previous_unit = unit;
        total += count * unit as f64;
        rest = after.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        if rest.is_empty() {
            break;
        }
    }
    match total.round() as u64 {
        0 => Err("is no time at all: expected a duration of at least 1 ms".into()),
        millis @ ..=LONGEST => Ok(millis),
        _ => Err("is too long: expected a duration of at most 365 days".into()),
    }
}

const NOT_A_DURATION: &str =
    "is not a duration: expected a positive number and a unit, as in \"5m\" or \"1.5h\"";

fn unit(name: &str, number: &str) -> Result<u64, String> {
    if name.is_empty() {
        return Err(format!(
            "lacks a unit: expected a unit after {number}, as in \"{number}s\" or \"{number}m\""
        ));
    }
    if name == "M" {
        return Err(format!(
            "could mean minutes or months: expected a unit that is clear, as in \"{number}m\" or \"30d\""
        ));
    }
    let lowercase = name.to_lowercase();
    let known = UNITS
        .iter()
        .find(|(_, names)| names.contains(&lowercase.as_str()));
    known.map(|(unit, _)| *unit).ok_or_else(|| {
        format!("has the unknown unit `{name}`: expected a unit of ms, s, m, h, d or w")
    })
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, expected) in [
            ("5m", 300_000),
            ("1h30m", 5_400_000),
            ("1h 30m", 5_400_000),
            ("1 hour, 30 minutes", 5_400_000),
            ("1.5h", 5_400_000),
            (" 90 s ", 90_000),
            ("90\u{a0}s", 90_000),
            ("500ms", 500),
            (".5s", 500),
            ("2 Days", 172_800_000),
            ("365d", 31_536_000_000),
        ] {
            assert_eq!(millis(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn a_bad_duration_is_refused_with_its_reason() {
        for (text, reason) in [
            ("300", "lacks a unit"),
            ("1h30", "lacks a unit"),
            ("0s", "no time at all"),
            ("0.1ms", "no time at all"),
            ("365d 1ms", "too long"),
            ("99999999999999999999999999w", "too long"),
            ("5M", "minutes or months"),
            ("1 year", "unknown unit `year`"),
            ("5m 5m", "repeats a unit"),
            ("", "not a duration"),
            ("-5m", "not a duration"),
            ("1,5h", "not a duration"),
            ("1:30", "not a duration"),
            ("1.2.3s", "not a duration"),
            ("soon", "not a duration"),
        ] {
            let error = millis(text).unwrap_err();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }

    #[test]
    fn every_spelling_of_a_duration_gives_its_length() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..5000 {
            let length = rng.u64(1..=LONGEST) >> rng.u32(0..30) | 1;
            let (mut text, mut left) = (String::new(), length);
            for (unit, names) in UNITS {
                if unit == 1 || rng.bool() {
                    let [inner, outer] = [(); 2].map(|()| if rng.bool() { " " } else { "" });
                    let name = names[rng.usize(..names.len())];
                    text += &format!("{}{inner}{name}{outer}", left / unit);
                    left %= unit;
                }
            }
            assert_eq!(millis(&text), Ok(length), "{text}");
        }
    }

    #[test]
    fn arbitrary_text_is_refused_or_within_the_limits() {
        let alphabet: Vec<char> = "0123456789..  ,-mshdwMé٣".chars().collect();
        let mut rng = fastrand::Rng::with_seed(11);
        let mut accepted = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..8))
                .map(|_| alphabet[rng.usize(..alphabet.len())])
                .collect();
            if let Ok(length) = millis(&text) {
                assert!((1..=LONGEST).contains(&length), "{text}");
                accepted += 1;
            }
        }
        assert!(accepted > 100);
    }
}
