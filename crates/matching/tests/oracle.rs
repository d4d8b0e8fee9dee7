//! Seeded sequences of operations give the same answers as two plain lists.

use fastrand::Rng;
use rankwire_matching::{ContextId, Envelope, Fixed, FixedMatcher, MatcherIn, Pattern, Rank, Storage, Tag};

/// The standard's rule, word for word: the first entry that matches. Items are unique numbers.
#[derive(Default)]
struct Reference {
    receives: Vec<(Pattern, usize)>,
    messages: Vec<(Envelope, usize)>,
}

fn accepts(pattern: &Pattern, envelope: &Envelope) -> bool {
    pattern.context == envelope.context
        && [None, Some(envelope.source)].contains(&pattern.source)
        && [None, Some(envelope.tag)].contains(&pattern.tag)
}

fn take_first<T>(list: &mut Vec<T>, wanted: impl Fn(&T) -> bool) -> Option<T> {
    list.iter().position(wanted).map(|position| list.remove(position))
}

/// Each seed has its own ranges, so that some runs have long rings of equal match bits and others long chains.
struct Traffic {
    rng: Rng,
    ranges: [u32; 3],
    wildcards_in_16: [u8; 2],
}

impl Traffic {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let ranges = [(); 3].map(|()| rng.choice([1, 2, 5, 40]).unwrap());
        let wildcards_in_16 = [(); 2].map(|()| rng.choice([0, 1, 8, 16]).unwrap());
        Self { rng, ranges, wildcards_in_16 }
    }

    fn envelope(&mut self) -> Envelope {
        // Both 0 and u32::MAX occur: neither may be mistaken for a wildcard.
        let [context, source, tag] = self.ranges.map(|range| self.rng.u32(..range).wrapping_neg());
        Envelope { context: ContextId(context), source: Rank(source), tag: Tag(tag) }
    }

    fn pattern(&mut self) -> Pattern {
        let Envelope { context, source, tag } = self.envelope();
        let [has_source, has_tag] = self.wildcards_in_16.map(|odds| self.rng.u8(..16) >= odds);
        Pattern { context, source: has_source.then_some(source), tag: has_tag.then_some(tag) }
    }
}

fn check<S: Storage>(seed: u64, capacity: usize) {
    let mut matcher = MatcherIn::<usize, usize, S>::new();
    let mut reference = Reference::default();
    let mut traffic = Traffic::new(seed);
    let (mut receive_keys, mut message_keys) = (Vec::new(), Vec::new());
    for step in 0..3000 {
        let (envelope, pattern) = (traffic.envelope(), traffic.pattern());
        assert_eq!(pattern.matches(&envelope), accepts(&pattern, &envelope));
        let filling = step / 300 % 3 == 0;
        if traffic.rng.u8(..10) < if filling { 8 } else { 1 } {
            let (posted, pushed) = (matcher.try_post(pattern, step), matcher.try_push_message(envelope, step));
            assert_eq!(posted.err(), (reference.receives.len() == capacity).then_some(step), "seed {seed}");
            assert_eq!(pushed.err(), (reference.messages.len() == capacity).then_some(step), "seed {seed}");
            if let Ok(key) = posted {
                receive_keys.push((key, step));
                reference.receives.push((pattern, step));
            }
            if let Ok(key) = pushed {
                message_keys.push((key, step));
                reference.messages.push((envelope, step));
            }
        } else if traffic.rng.u8(..4) == 0 {
            if let Some(&(key, item)) = traffic.rng.choice(&receive_keys) {
                let expected = take_first(&mut reference.receives, |entry| entry.1 == item);
                assert_eq!(matcher.cancel_receive(key), expected.map(|entry| entry.1), "seed {seed}");
            }
            if let Some(&(key, item)) = traffic.rng.choice(&message_keys) {
                let expected = take_first(&mut reference.messages, |entry| entry.1 == item);
                assert_eq!(matcher.remove_message(key), expected.map(|entry| entry.1), "seed {seed}");
            }
        } else {
            let expected = take_first(&mut reference.receives, |entry| accepts(&entry.0, &envelope));
            assert_eq!(matcher.take_receive(&envelope), expected.map(|entry| entry.1), "seed {seed}");
            let expected = take_first(&mut reference.messages, |entry| accepts(&pattern, &entry.0));
            assert_eq!(matcher.peek_message(&pattern).map(|(found, &item)| (found, item)), expected, "seed {seed}");
            assert_eq!(matcher.take_message(&pattern), expected, "seed {seed}");
        }
        if step % 100 == 0 {
            assert!(matcher.receives().map(|(pattern, &item)| (pattern, item)).eq(reference.receives.clone()));
            assert!(matcher.messages().map(|(_, envelope, &item)| (envelope, item)).eq(reference.messages.clone()));
            assert!(matcher.messages().all(|(key, _, &item)| message_keys.contains(&(key, item))));
        }
    }
}

#[test]
#[cfg(feature = "alloc")]
fn a_growing_matcher_agrees_with_the_reference() {
    (0..100).for_each(|seed| check::<rankwire_matching::Growing>(seed, usize::MAX));
}

#[test]
fn a_fixed_matcher_agrees_with_the_reference_and_gives_back_what_does_not_fit() {
    (100..160).for_each(|seed| check::<Fixed<50>>(seed, 50));
    check::<Fixed<1>>(0, 1);
    check::<Fixed<0>>(0, 0);
}

#[test]
fn a_key_does_not_name_the_next_user_of_its_slot() {
    let mut matcher = FixedMatcher::<u8, u8, 1>::new();
    let stale = matcher.try_post(Pattern::default(), 1).unwrap();
    assert_eq!(matcher.take_receive(&Envelope::default()), Some(1));
    let fresh = matcher.try_post(Pattern::default(), 2).unwrap();
    assert_eq!((matcher.cancel_receive(stale), matcher.cancel_receive(fresh)), (None, Some(2)));
    assert_eq!(size_of_val(&fresh), 8);
}

/// A linear search would need 10^11 steps here.
#[test]
#[cfg(feature = "alloc")]
fn deep_queues_are_matched_in_reverse_with_every_wildcard() {
    const DEPTH: u32 = 200_000;
    let envelope = |n| Envelope { context: ContextId(n), source: Rank(n % 7), tag: Tag(n % 1000) };
    let pattern = |n| {
        let Envelope { context, source, tag } = envelope(n);
        Pattern { context, source: (n & 1 == 0).then_some(source), tag: (n & 2 == 0).then_some(tag) }
    };
    let mut matcher = rankwire_matching::Matcher::new();
    for n in 0..DEPTH {
        matcher.post(pattern(n), n);
        matcher.push_message(envelope(n), n);
    }
    for n in (0..DEPTH).rev() {
        assert_eq!(matcher.take_receive(&envelope(n)), Some(n));
        assert_eq!(matcher.take_message(&pattern(n)), Some((envelope(n), n)));
    }
}
