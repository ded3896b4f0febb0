//! ISO 8601 dates, to and from BSON's milliseconds.

use std::fmt::Write;

use bson::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::{SignedDuration, civil};

// Civil arithmetic, because a jiff timestamp stops short of the common sentinel 9999-12-31.
const EPOCH: civil::DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);

const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const LONGEST_TEXT: usize = "9999-12-31T23:59:59.999Z".len();

/// Reads `YYYY-MM-DD` with an optional time and offset. Without an offset it is UTC.
pub(crate) fn parse(text: &str) -> Option<DateTime> {
    let text = text.trim();
    if text.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset();
    if offset.is_none() && pieces.time_zone_annotation().is_some() {
        return None;
    }
    let local = pieces.date().to_datetime(pieces.time().unwrap_or(civil::Time::midnight()));
    let millis = i64::try_from(local.duration_since(EPOCH).as_nanos().div_euclid(1_000_000)).ok()?;
    Some(DateTime::from_millis(millis - offset.map_or(0, |offset| i64::from(offset.seconds()) * 1000)))
}

/// The date in UTC, if its year has four digits.
pub(crate) fn format(date: DateTime) -> Option<String> {
    let civil = EPOCH.checked_add(SignedDuration::from_millis(date.timestamp_millis())).ok()?;
    if civil.year() < 0 {
        return None;
    }
    let mut text = String::with_capacity(LONGEST_TEXT);
    write!(text, "{civil}Z").ok()?;
    Some(text)
}

/// In UTC, to the second, for people.
pub(crate) fn to_the_second(date: DateTime) -> String {
    format(date).unwrap_or_default().chars().take(19).collect::<String>().replace('T', " ")
}

/// The instant that lies an age such as `90m`, `2h` or `7 days` in the past.
pub(crate) fn ago(text: &str) -> Option<DateTime> {
    let span: jiff::Span = text.trim().to_lowercase().parse().ok()?;
    let age = span.abs().to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    Some(DateTime::now().saturating_add_millis(-i64::try_from(age.as_millis()).ok()?))
}

/// Whether it is the start of a day in UTC, as a day that is written without a time is.
pub(crate) fn is_midnight(date: DateTime) -> bool {
    date.timestamp_millis() % DAY_MS == 0
}

pub(crate) fn next_day(date: DateTime) -> DateTime {
    date.saturating_add_millis(DAY_MS)
}
