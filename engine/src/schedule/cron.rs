//! Crontab lines. The `cron` crate parses the fields and steps through wall-clock time; this adds crontab's
//! weekday numbers, its rule for the two day fields, and its handling of clock changes.

use chrono::DateTime;
use cron::TimeUnitSpec;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::{Deserialize, Serialize};

use crate::journal::check_name;
use crate::{Error, Result, Timestamp};

const SHORTHANDS: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];
/// Each field's name, and what it takes.
const FIELDS: [(&str, &str); 5] = [
    ("minute", "0-59"),
    ("hour", "0-23"),
    ("day of the month", "1-31"),
    ("month", "1-12 or jan-dec"),
    ("weekday", "0-7 or sun-sat"),
];
const WEEKDAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];
const DAY: i64 = 86_400;

/// Seconds since 1970: in UTC for an instant, or as a wall clock shows them.
type Seconds = i64;

/// A crontab line in a time zone.
///
/// ```
/// # use tollgate_engine::*;
/// let weekdays = Cron::new("0 9 * * 1-5", "Europe/Berlin")?;
/// let saturday = "2030-01-05T00:00:00Z".parse()?;
/// assert_eq!(weekdays.after(saturday).next(), Some("2030-01-07T08:00:00Z".parse()?));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Cron {
    written: Written,
    zone: TimeZone,
    /// Two when both day fields are set, since either may match.
    patterns: Vec<cron::Schedule>,
    /// It names its times of day, so each fires once on a day when the clocks change.
    is_fixed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Written {
    expression: String,
    time_zone: String,
}

impl Cron {
    /// Reads five crontab fields, or `@daily` and the like, and an IANA time zone such as `Europe/Berlin`.
    pub fn new(expression: &str, time_zone: &str) -> Result<Self> {
        let expression = expression.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        check_name("crontab line", &expression)?;
        let refuse =
            |why: String| Error::invalid(format_args!("{expression:?} is not a crontab line: {why}"));
        let line =
            SHORTHANDS.iter().find(|(name, _)| *name == expression).map_or(&*expression, |(_, line)| line);
        let patterns = patterns(line).map_err(refuse)?;
        let is_interval = |item: &str| item.trim_end_matches("/1").contains(['*', '/']);
        let is_fixed = !line.split(' ').take(2).flat_map(|field| field.split(',')).any(is_interval);

        let zone = TimeZone::get(time_zone.trim()).ok().filter(|zone| zone.iana_name().is_some());
        let zone = zone.ok_or_else(|| {
            Error::invalid(format_args!(
                "{time_zone:?} is not a time zone; name one like Europe/Berlin or UTC"
            ))
        })?;
        let time_zone = zone.iana_name().unwrap_or_default().to_owned();
        let written = Written { expression: expression.clone(), time_zone };
        let cron = Self { written, zone, patterns, is_fixed };
        cron.next_on_wall(0).ok_or_else(|| refuse("none of its months has that day".into()))?;
        Ok(cron)
    }

    /// The line.
    pub fn expression(&self) -> &str {
        &self.written.expression
    }

    /// The time zone's name.
    pub fn time_zone(&self) -> &str {
        &self.written.time_zone
    }

    /// The slots later than `time`, in order, up to the year 2100.
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let first = self.next(time.as_millis().div_euclid(1000).max(0));
        std::iter::successors(first, |slot| self.next(*slot)).map(|slot| Timestamp(slot * 1000))
    }

    /// An instant as the zone's clocks show it, such as `Mon 2030-01-07 09:00 CET`.
    pub fn local_time(&self, time: Timestamp) -> String {
        let time = jiff::Timestamp::from_millisecond(time.as_millis()).unwrap_or(jiff::Timestamp::MAX);
        time.to_zoned_datetime(self.zone.clone()).strftime("%a %F %R %Z").to_string()
    }

    /// Looks through one stretch of constant offset after another.
    fn next(&self, mut after: Seconds) -> Option<Seconds> {
        let start = jiff::Timestamp::from_second(after).ok()?;
        let (mut offset, mut changes) = (self.zone.to_offset(start), self.zone.following(start).peekable());
        loop {
            let wall = self.next_on_wall(after + seconds(offset))?;
            let slot = wall - seconds(offset);
            if let Some(change) = changes.next_if(|change| change.timestamp().as_second() <= slot) {
                let at = change.timestamp().as_second();
                (after, offset) = (at - 1, change.offset());
                let resumes = at + seconds(offset);
                if self.is_fixed && wall < resumes && self.fires_on_day_of(resumes) {
                    return Some(at);
                }
            } else if self.is_fixed && self.is_repeat(slot, offset)? {
                after = slot;
            } else {
                return Some(slot);
            }
        }
    }

    fn next_on_wall(&self, after: Seconds) -> Option<Seconds> {
        let after = DateTime::from_timestamp(after, 0)?;
        self.patterns.iter().filter_map(|pattern| pattern.after(&after).next()).min().map(|at| at.timestamp())
    }

    fn fires_on_day_of(&self, wall: Seconds) -> bool {
        let midnight = wall - wall.rem_euclid(DAY);
        self.next_on_wall(midnight - 1).is_some_and(|first| first < midnight + DAY)
    }

    /// Whether the wall clock shows this time for the second time.
    fn is_repeat(&self, instant: Seconds, offset: Offset) -> Option<bool> {
        let wall = offset.to_datetime(jiff::Timestamp::from_second(instant).ok()?);
        let readings = self.zone.to_ambiguous_timestamp(wall).offset();
        Some(matches!(readings, AmbiguousOffset::Fold { after, .. } if after == offset))
    }
}

fn seconds(offset: Offset) -> Seconds {
    offset.seconds().into()
}

fn patterns(line: &str) -> Result<Vec<cron::Schedule>, String> {
    let Ok(fields @ [minute, hour, day, month, weekday]) =
        <[&str; 5]>::try_from(Vec::from_iter(line.split(' ')))
    else {
        return Err(if line.starts_with('@') {
            format!("the shorthands are {}", SHORTHANDS.map(|(name, _)| name).join(", "))
        } else {
            format!("it needs five fields ({})", FIELDS.map(|(name, _)| name).join(", "))
        });
    };
    let fault = |index: usize| {
        let ((name, takes), field) = (FIELDS[index], fields[index]);
        format!(
            "the {name} is {field:?}; it takes {takes}, as `*`, a list, a rising range, or a step within those"
        )
    };
    if let Some(index) = (0..4).find(|index| alone(*index, fields[*index]).is_none()) {
        return Err(fault(index));
    }
    let weekdays = weekdays(weekday).ok_or_else(|| fault(4))?;
    let days = if day == "*" || weekday == "*" {
        vec![(day, &*weekdays)]
    } else {
        vec![(day, "*"), ("*", &weekdays)]
    };
    let parse =
        |(day, weekday)| format!("0 {minute} {hour} {day} {month} {weekday}").parse::<cron::Schedule>();
    days.into_iter().map(parse).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// Parses one field with the others left open, so that a fault can be pinned on it.
fn alone(index: usize, field: &str) -> Option<cron::Schedule> {
    let mut fields = ["*"; 5];
    fields[index] = field;
    // The crate would take `?`, and would read `5*` or `1,` as part of two fields.
    let is_whole = |item: &str| {
        let mut values = item.trim_prefix("*/").split(['-', '/']);
        item == "*" || values.all(|value| value.parse::<u8>().is_ok() || is_word(value))
    };
    format!("0 {}", fields.join(" ")).parse().ok().filter(|_| field.split(',').all(is_whole))
}

fn is_word(text: &str) -> bool {
    text.len() >= 3 && text.bytes().all(|byte| byte.is_ascii_alphabetic())
}

/// The crate counts from Sunday as 1, where crontab has it as both 0 and 7. So the field is expanded as if it held
/// minutes, which also start at 0, and then renumbered.
fn weekdays(field: &str) -> Option<String> {
    let number = |day: &str| {
        let named = WEEKDAYS.iter().position(|name| is_word(day) && name.starts_with(day));
        named.or(day.parse().ok())
    };
    let item = |item: &str| {
        let (range, step) = item.split_once('/').unwrap_or((item, "1"));
        let (from, to) = match range.split_once('-') {
            None if range == "*" => (0, 6),
            None => (number(range)?, if item == range { number(range)? } else { 7 }),
            Some((from, to)) if to.starts_with("sun") && number(from)? > 0 => (number(from)?, 7),
            Some((from, to)) => (number(from)?, number(to)?),
        };
        (to <= 7).then(|| format!("{from}-{to}/{step}"))
    };
    let expanded = alone(0, &field.split(',').map(item).collect::<Option<Vec<_>>>()?.join(","))?;
    Some(expanded.minutes().iter().map(|day| (day % 7 + 1).to_string()).collect::<Vec<_>>().join(","))
}

impl PartialEq for Cron {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl TryFrom<Written> for Cron {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self> {
        Self::new(&written.expression, &written.time_zone)
    }
}

impl From<Cron> for Written {
    fn from(cron: Cron) -> Self {
        cron.written
    }
}
