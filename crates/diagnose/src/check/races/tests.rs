use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use super::*;

fn random_range(random: &mut fastrand::Rng) -> Range<usize> {
    let (start, longest) = (random.usize(..500), 1 << random.u32(..8));
    start..start + random.usize(1..=longest)
}

#[test]
fn spans_find_what_a_search_of_all_does() {
    let (mut random, mut spans) = (fastrand::Rng::with_seed(1), Spans::default());
    let all = Vec::from_iter((0..200).map(|serial| (serial, random_range(&mut random))));
    all.iter().for_each(|(serial, span)| spans.insert(span, *serial, *serial));
    all[..50].iter().for_each(|(serial, span)| spans.remove(span, *serial));
    for wanted in (0..200).map(|_| random_range(&mut random)) {
        let mut found = Vec::from_iter(spans.overlapping(&wanted).copied());
        found.sort_unstable();
        let expected = all[50..].iter().filter(|(_, span)| span.start < wanted.end && wanted.start < span.end);
        assert_eq!(found, Vec::from_iter(expected.map(|it| it.0)));
    }
}

#[test]
fn pieces_overlap_if_they_share_a_byte() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..500 {
        let lists = [(); 2].map(|()| Vec::from_iter((0..3).map(|_| random_range(&mut random))));
        let is_shared = (0..700).any(|byte| lists.iter().all(|list| list.iter().any(|it| it.contains(&byte))));
        let [one, other] = lists.map(|list| Pieces::new(list.into_iter(), 0..700));
        assert_eq!(one.overlaps(&other), is_shared);
    }
}

#[test]
fn a_clock_is_the_same_after_being_an_array() {
    let (mut clock, mut copy, mut array) = (Clock::default(), Clock::default(), vec![0; Clock::array_bytes(4)]);
    clock.tick(0);
    clock.raise(3, 1 << 40);
    clock.is_partial = true;
    clock.write_array(&mut array);
    copy.merge_array(&array);
    assert_eq!(copy, clock);
}

#[test]
fn under_a_lock_a_store_races_with_a_later_put_unless_both_write_the_same() {
    for (is_passive, put, races) in
        [(true, [7, 0], false), (true, [8, 0], true), (true, [7, 1], true), (false, [7, 0], true)]
    {
        let (mut history, mut clock) = (History::default(), Clock::default());
        let access = Access {
            origin: 0,
            site: "MPI_Put".into(),
            effect: Effect::WRITE,
            pieces: Pieces::new(core::iter::once(0..2), 0..2),
            is_passive,
            fetches: false,
            is_buffer: false,
            clock: Clock::default(),
            done: 1,
            seen: 1,
            contents: Some(Contents { start: 0, before: [7, 0].into(), after: put.into() }),
        };
        history.add("a part", access).unwrap();
        clock.tick(1);
        let store = OwnAccesses {
            rank: 1,
            since: Clock::default(),
            clock,
            before: "MPI_Win_free".into(),
            changes: [Change { start: 0, old: [0, 0].into(), new: [7, 0].into() }].into(),
            touches: [Touch { bytes: 0..2, place: Some("store.c:1") }].into(),
            polls: false,
        };
        let report = history.race_with_owner("a part", &[store], &(0..0), &Clock::default());
        assert_eq!(report.is_some(), races, "{put:?}: {report:?}");
    }
}
