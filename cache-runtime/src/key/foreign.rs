//! Keys of other crates' types, each behind the feature of that name.
//!
//! These crates' `==` is often too lax for a key: a body can print a time's offset or a decimal's
//! trailing zeros, so those are written too.

#[cfg(feature = "uuid")]
super::scalars::key_as! {
    <uuid::Uuid> => |id| id.as_u128();
}

#[cfg(feature = "url")]
super::scalars::key_as! {
    <url::Url> => |url| url.as_str();
}

#[cfg(feature = "rust_decimal")]
super::scalars::key_as! {
    <rust_decimal::Decimal> => |n| (n.mantissa(), n.scale(), n.is_sign_negative());
}

#[cfg(feature = "chrono")]
mod chrono_keys {
    use std::fmt::Debug;

    use chrono::{
        DateTime, Datelike, FixedOffset, Month, NaiveDate, NaiveDateTime, NaiveTime, Offset,
        TimeDelta, TimeZone, Timelike, Utc, Weekday,
    };

    use crate::{CacheKey, KeyWriter, key::scalars::key_as};

    key_as! {
        <NaiveDate> => |date| date.num_days_from_ce();
        <NaiveTime> => |time| (time.num_seconds_from_midnight(), time.nanosecond());
        <NaiveDateTime> => |at| (at.date(), at.time());
        <TimeDelta> => |span| (span.num_seconds(), span.subsec_nanos());
        <FixedOffset> => |offset| offset.local_minus_utc();
        <Utc> => |_| ();
        <Weekday> => |day| *day as u8;
        <Month> => |month| *month as u8;
    }

    impl<Tz: TimeZone + Debug> CacheKey for DateTime<Tz> {
        fn write_key(&self, key: &mut KeyWriter) {
            (self.naive_utc(), self.offset().fix()).write_key(key);
            // Two zones can share an offset today and differ tomorrow. Only `Debug` names one.
            if size_of::<Tz>() > 0 {
                key.display(format_args!("{:?}", self.timezone()));
            }
        }
    }
}

#[cfg(feature = "time")]
super::scalars::key_as! {
    <time::Date> => |date| date.to_julian_day();
    <time::Time> => |time| time.as_hms_nano();
    <time::PrimitiveDateTime> => |at| (at.date(), at.time());
    <time::UtcDateTime> => |at| (at.date(), at.time());
    <time::OffsetDateTime> => |at| (at.date(), at.time(), at.offset());
    <time::UtcOffset> => |offset| offset.whole_seconds();
    <time::Duration> => |span| (span.whole_seconds(), span.subsec_nanoseconds());
    <time::Weekday> => |day| day.number_from_monday();
    <time::Month> => |month| u8::from(*month);
}

#[cfg(feature = "jiff")]
mod jiff_keys {
    use jiff::{
        SignedDuration, Span, Timestamp, Zoned, civil,
        fmt::temporal::DateTimePrinter,
        tz::{Offset, TimeZone},
    };

    use crate::{CacheKey, KeyWriter, key::scalars::key_as};

    key_as! {
        <Timestamp> => |at| at.as_nanosecond();
        <Zoned> => |at| (at.timestamp(), at.offset(), at.time_zone());
        <Offset> => |offset| offset.seconds();
        <SignedDuration> => |span| span.as_nanos();
        <civil::Date> => |date| (date.year(), date.month(), date.day());
        <civil::Time> => |time| (time.hour(), time.minute(), time.second(), time.subsec_nanosecond());
        <civil::DateTime> => |at| (at.date(), at.time());
        <civil::Weekday> => |day| day.to_monday_one_offset();
        <Span> => |span| (
            (span.get_years(), span.get_months(), span.get_weeks(), span.get_days()),
            (span.get_hours(), span.get_minutes(), span.get_seconds()),
            (span.get_milliseconds(), span.get_microseconds(), span.get_nanoseconds()),
        );
    }

    impl CacheKey for TimeZone {
        fn write_key(&self, key: &mut KeyWriter) {
            if let Some(name) = self.iana_name() {
                return name.write_key(key);
            }
            match DateTimePrinter::new().time_zone_to_string(self) {
                Ok(rule) => rule.write_key(key),
                Err(_) => key.abandon(),
            }
        }
    }
}

#[cfg(feature = "serde_json")]
mod json_keys {
    use serde_json::{Map, Number, Value};

    use crate::{CacheKey, KeyWriter, key::canonical, key::collections::Unordered};

    macro_rules! through_serde {
        ($($ty:ty),*) => {$(
            impl CacheKey for $ty {
                fn write_key(&self, key: &mut KeyWriter) {
                    canonical::write(self, key);
                }
            }
        )*};
    }

    through_serde!(Value, Number, Map<String, Value>);

    /// Ignores the order of each object's members, at every depth. Arrays keep theirs.
    impl Unordered for Value {
        fn write_unordered(&self, key: &mut KeyWriter) {
            key.nested(|key| match self {
                Self::Object(members) => {
                    0u8.write_key(key);
                    members.write_unordered(key);
                }
                Self::Array(items) => {
                    1u8.write_key(key);
                    key.count(items.len());
                    key.each(items, Self::write_unordered);
                }
                scalar => (2u8, scalar).write_key(key),
            });
        }
    }

    impl Unordered for Map<String, Value> {
        fn write_unordered(&self, key: &mut KeyWriter) {
            key.sorted(self.iter(), |(name, value), key| {
                name.write_key(key);
                value.write_unordered(key);
            });
        }
    }
}
