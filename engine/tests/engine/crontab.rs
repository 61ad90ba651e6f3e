//! What a crontab line means.

use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use tollgate_engine::*;

use crate::support::refused;

fn slots(line: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
    let cron = Cron::new(line, zone).unwrap();
    cron.after(after.parse().unwrap()).take(count).map(|slot| slot.to_string()).collect()
}

/// The days of the month of its first slots in January 2030, which begins on a Tuesday.
fn days(line: &str, count: usize) -> Vec<u8> {
    slots(line, "UTC", "2029-12-31T23:59:59Z", count)
        .iter()
        .map(|slot| slot[8..10].parse().unwrap())
        .collect()
}

#[test]
fn weekdays_are_numbered_as_in_crontab() {
    assert_eq!(days("0 9 * * 1-5", 6), [1, 2, 3, 4, 7, 8]);
    assert_eq!(days("0 9 * * MON-Fri", 6), [1, 2, 3, 4, 7, 8]);
    for sunday in ["0 9 * * 0", "0 9 * * 7", "0 9 * * sun", "@weekly", "\t0  9 * * Sunday\r\n"] {
        assert_eq!(days(sunday, 2), [6, 13], "{sunday}");
    }
    assert_eq!(days("0 9 * * 5-7", 4), [4, 5, 6, 11]);
    assert_eq!(days("0 9 * * fri-sun", 4), [4, 5, 6, 11]);
}

#[test]
fn either_day_field_may_match_when_both_are_set() {
    assert_eq!(days("0 9 13 * 5", 4), [4, 11, 13, 18]);
}

#[test]
fn a_daily_job_fires_once_on_the_days_that_the_clocks_change() {
    let spring = slots("30 2 * * *", "Europe/Berlin", "2030-03-30T12:00:00Z", 2);
    assert_eq!(spring, ["2030-03-31T01:00:00Z", "2030-04-01T00:30:00Z"]);
    let autumn = slots("30 2 * * *", "europe/berlin", "2030-10-26T12:00:00Z", 2);
    assert_eq!(autumn, ["2030-10-27T00:30:00Z", "2030-10-28T01:30:00Z"]);
    let hourly = slots("30 * * * *", "Europe/Berlin", "2030-10-27T00:00:00Z", 2);
    assert_eq!(hourly, ["2030-10-27T00:30:00Z", "2030-10-27T01:30:00Z"]);
}

#[test]
fn a_bad_line_is_refused_with_its_cause() {
    for (line, cause) in [
        ("0 0 9 * * *", "five fields"),
        ("60 9 * * *", "the minute is \"60\""),
        ("1, 9 * * *", "the minute"),
        ("5* 9 * * *", "the minute"),
        ("*/0 9 * * *", "the minute"),
        ("0 22-2 * * *", "rising range"),
        ("0 9 L * *", "day of the month"),
        ("0 9 * 13 *", "the month"),
        ("0 9 * * 8", "the weekday is \"8\""),
        ("0 9 30 2 *", "none of its months has that day"),
        ("@reboot", "@daily"),
    ] {
        refused(Cron::new(line, "UTC"), ErrorCode::InvalidInput, cause);
    }
    refused(Cron::new("@daily", "Europe/Bern"), ErrorCode::InvalidInput, "not a time zone");
}

/// Changes at midnight, by half an hour, by two hours and by a whole day, in both hemispheres.
const ZONES: &[&str] = &[
    "UTC",
    "Europe/Berlin",
    "Europe/Dublin",
    "America/New_York",
    "America/Sao_Paulo",
    "America/Havana",
    "America/Nuuk",
    "America/St_Johns",
    "Africa/Casablanca",
    "Asia/Kathmandu",
    "Asia/Tehran",
    "Australia/Lord_Howe",
    "Antarctica/Troll",
    "Pacific/Apia",
];

fn field(low: u8, high: u8) -> impl Strategy<Value = String> {
    let range = move || (low..=high, low..=high).prop_map(|(a, b)| format!("{}-{}", a.min(b), a.max(b)));
    let item = prop_oneof![
        3 => (low..=high).prop_map(|value| value.to_string()),
        1 => range(),
        1 => (range(), 2..=high).prop_map(|(range, step)| format!("{range}/{step}")),
    ];
    prop_oneof![
        1 => Just("*".to_owned()),
        1 => (1..=high).prop_map(|step| format!("*/{step}")),
        4 => prop::collection::vec(item, 1..3).prop_map(|items| items.join(",")),
    ]
}

fn line() -> impl Strategy<Value = String> {
    let mostly_open = |low, high| prop_oneof![2 => Just("*".to_owned()), 1 => field(low, high)];
    let hour = prop_oneof![field(0, 3), field(0, 3), field(0, 23), Just("23".to_owned())];
    (field(0, 59), hour, mostly_open(1, 31), mostly_open(1, 12), mostly_open(0, 7))
        .prop_map(|(minute, hour, day, month, weekday)| format!("{minute} {hour} {day} {month} {weekday}"))
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn slots_agree_with_croner_across_zones_and_clock_changes(
        line in line(),
        zone in select(ZONES),
        around in 1_260_000_000..2_000_000_000_i64,
        lead in prop_oneof![-7200..7200_i64, 0..200_000_i64, 0..20_000_000_i64],
    ) {
        let (tz, around) = (TimeZone::get(zone).unwrap(), jiff::Timestamp::from_second(around).unwrap());
        let change = tz.following(around).next().map_or(around, |change| change.timestamp());
        let start = jiff::Timestamp::from_second(change.as_second() - lead).unwrap();

        let oracle = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(&line).unwrap();
        let next = |after: &jiff::ZonedDateTime| oracle.find_next_occurrence(after, false).ok();
        let theirs = std::iter::successors(next(&start.to_zoned_datetime(tz.clone())), next).take(12);
        let theirs: Vec<_> = theirs.map(|slot| Timestamp::from_millis(slot.timestamp().as_millisecond())).collect();
        let after = Timestamp::from_millis(start.as_millisecond());
        let ours: Vec<_> = Cron::new(&line, zone).map_or_default(|cron| cron.after(after).take(12).collect());
        prop_assert_eq!(ours, theirs);
    }

    #[test]
    fn a_mangled_line_is_refused_or_reads_back_and_has_rising_slots(
        mut line in line(),
        noise in "[-*/,?@ 0-9a-zé+]{0,3}|[0-9]{4,22}",
        place in any::<prop::sample::Index>(),
        overwrites in any::<bool>(),
    ) {
        let at = place.index(line.len());
        line.replace_range(at..at + usize::from(overwrites), &noise);
        match Cron::new(&line, "Europe/Berlin") {
            Ok(cron) => {
                prop_assert!(line.split_whitespace().count() == 5 && !line.contains(['?', '@', 'é']));
                prop_assert_eq!(&Payload::encode(&cron)?.decode::<Cron>()?, &cron);
                let slots = Vec::from_iter(cron.after(Timestamp::from_millis(0)).take(2));
                prop_assert!(slots.len() == 2 && slots[0] < slots[1]);
            }
            Err(error) => prop_assert!(error.message().contains("is not a crontab line")),
        }
    }
}
