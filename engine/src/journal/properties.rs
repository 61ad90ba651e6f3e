//! Seeded properties of what the journal encodes and parses.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

/// Any Unicode, with control characters.
const TEXT: &str = "(?s).{0,12}";

/// An event of each shape that has free text, a whole number, an optional field or a nested value.
fn event() -> impl Strategy<Value = Event> {
    (TEXT, TEXT, any::<u64>(), any::<i64>(), any::<bool>(), 0..8usize).prop_map(
        |(a, b, op, at, flag, shape)| {
            let (run, gate) = (RunId::new(), GateId::new());
            let start = crate::Start::new().key(&a).label(&b, &a).priority(at as i32);
            match shape {
                0 => Event::Started(Box::new(start.origin(&crate::start::Kind::new(&a, &b), &b, None, 0))),
                1 => Event::ActivityStarted(Begun {
                    op,
                    name: a,
                    class: EffectClass::Once,
                    gate: flag.then_some(gate),
                    attempt: op as u32,
                    deadline: at,
                    check_only: flag,
                }),
                2 => Event::SignalReceived { name: a, by: b.clone(), request: flag.then_some(b) },
                3 => Event::GateOpened { op, gate, name: a, expires_at: flag.then_some(at) },
                4 => Event::GateClosed { op, gate, verdict: Verdict::Approved, by: vec![a, b] },
                5 => Event::Waiting { on: if flag { Wait::Signals(vec![a, b]) } else { Wait::Time } },
                6 => Event::Continued { run, next_op: op, unread: [(a, op)].into(), in_doubt: vec![op] },
                _ => Event::Labelled { key: a, value: b },
            }
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..Config::default() })]

    #[test]
    fn an_entry_reads_back_as_it_was_sealed_and_not_with_a_character_less(
        event in event(),
        ts in any::<i64>(),
        text in proptest::option::of(TEXT),
        cut in any::<prop::sample::Index>(),
    ) {
        let (before, payload) = (Chain::new(), text.map(|text| Payload::of(&text)));
        let (sealed, mut stored) = before.clone().seal(ts, Some(WorkerId::new()), event, payload);
        let read = before.clone().follow(stored.clone()).unwrap();
        prop_assert_eq!((read.body, read.payload), (sealed.body, sealed.payload));

        let (at, _) = *cut.get(&Vec::from_iter(stored.body.char_indices()));
        stored.body.remove(at);
        prop_assert!(before.clone().follow(stored).is_err());
    }

    #[test]
    fn a_duration_reads_back_as_it_is_written(millis in 0..1000 * 365 * 86_400_000_u64, scale in 0..45_u32) {
        let duration = Duration::from_millis(millis >> scale);
        let text = format_duration(duration);
        prop_assert_eq!(parse_duration(&text).ok(), Some(duration));
        prop_assert_eq!(parse_duration(&format!(" {}\r\n", text.to_uppercase())).ok(), Some(duration));
    }

    #[test]
    fn any_other_text_is_a_duration_or_is_refused_by_name(text in "[-+]?([0-9]{0,20}[.,]?[0-9]?[dhmswyé ]{0,2}){0,3}") {
        match parse_duration(&text) {
            Ok(duration) => prop_assert!(duration.is_zero() || !text.starts_with('-')),
            Err(error) => prop_assert!(error.message().contains("is not a duration")),
        }
    }

    #[test]
    fn a_time_reads_back_as_it_is_written(millis in -62_000_000_000_000..253_000_000_000_000_i64) {
        prop_assert_eq!(Timestamp(millis).to_string().parse().ok(), Some(Timestamp(millis)));
    }
}

#[test]
fn ids_that_are_made_together_keep_their_order_and_share_their_last_digit() {
    let ids = Vec::from_iter((0..10_000).map(|_| RunId::new()));
    assert!(ids.is_sorted_by(|a, b| a < b));
    for [a, b] in ids.array_windows().map(|pair: &[RunId; 2]| pair.map(|id| id.to_string())) {
        assert!(a[..11] != b[..11] || a[35..] == b[35..], "{a} {b}");
    }
}
