//! Random nested types against the naive type map.

mod oracle;

use std::iter;

use fastrand::Rng;
use oracle::Naive;
use rankwire_datatype::{Datatype, Error, Section};

fn for_random_types(cases: u64, check: impl Fn(&mut Rng, &Datatype, &Naive, u64)) {
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let budget = rng.choice([8, 60, 400, 2000]).unwrap();
        let (datatype, naive) = oracle::random_type(rng, 4, budget);
        check(rng, &datatype, &naive, seed);
    }
}

fn random_bytes(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}

#[test]
fn sizes_and_bounds_follow_the_type_map() {
    for_random_types(3000, |_, datatype, naive, seed| {
        let (lower, upper) = naive.true_bounds();
        assert_eq!(datatype.size(), naive.byte_offsets(1).len(), "seed {seed}");
        assert_eq!((datatype.lower_bound(), datatype.extent()), (naive.lower_bound(), naive.extent()), "seed {seed}");
        assert_eq!((datatype.true_lower_bound(), datatype.true_extent()), (lower, upper - lower), "seed {seed}");
    });
}

#[test]
fn every_single_run_is_recognised() {
    for_random_types(2000, |rng, datatype, naive, seed| {
        let count = rng.usize(..3);
        let offsets = naive.byte_offsets(count);
        let is_run = offsets.windows(2).all(|pair| pair[1] == pair[0] + 1);
        let start = datatype.contiguous_start(count);
        assert_eq!(start.is_some(), is_run, "seed {seed}");
        assert!(start.zip(offsets.first()).is_none_or(|(start, &first)| start == first), "seed {seed}");
    });
}

#[test]
fn pieces_cut_anywhere_pack_and_unpack_in_any_order() {
    for_random_types(3000, |rng, datatype, naive, seed| {
        let count = rng.usize(1..=(6000 / (datatype.size() + 1)).max(2));
        let offsets = naive.byte_offsets(count);
        let span = datatype.span(count).unwrap();
        let (least, most) = (offsets.iter().min(), offsets.iter().max());
        assert_eq!(span, *least.unwrap_or(&0)..most.map_or(0, |last| last + 1), "seed {seed}");
        let base = (-span.start).max(0) as usize;
        let indices: Vec<_> = offsets.iter().map(|&offset| base.strict_add_signed(offset)).collect();
        let memory = random_bytes(rng, base.strict_add_signed(span.end));
        let expected: Vec<_> = indices.iter().map(|&index| memory[index]).collect();

        let cuts = rng.choice([0, 1, 4, 40]).unwrap();
        let mut cuts: Vec<_> = (0..cuts).map(|_| rng.usize(..=expected.len())).chain([0, expected.len()]).collect();
        cuts.sort_unstable();
        let mut pieces: Vec<_> = cuts.windows(2).map(|pair| pair[0]..pair[1]).collect();
        rng.shuffle(&mut pieces);

        let (mut unpacked, mut restored) = (vec![0xee; memory.len()], vec![0xee; memory.len()]);
        for piece in pieces {
            let mut guarded = vec![0xee; piece.len() + 64];
            datatype.pack_slice(&memory, base, piece.start, &mut guarded[32..32 + piece.len()]).unwrap();
            assert!(guarded == [&[0xee; 32], &expected[piece.clone()], &[0xee; 32]].concat(), "seed {seed}, {piece:?}");
            datatype.unpack_slice(&mut unpacked, base, piece.start, &guarded[32..32 + piece.len()]).unwrap();
        }
        indices.iter().for_each(|&index| restored[index] = memory[index]);
        assert!(unpacked == restored, "seed {seed}");

        if let Some((_, short)) = memory.split_last().filter(|_| !expected.is_empty()) {
            let refusal = datatype.pack_slice(short, base, 0, &mut expected.clone());
            assert!(matches!(refusal, Err(Error::OutOfBounds { .. })), "seed {seed}");
        }
    });
}

#[test]
fn signatures_and_element_counts_follow_the_type_map() {
    for_random_types(1500, |rng, datatype, naive, seed| {
        let basics = naive.entries.iter().map(|&(basic, _)| basic).collect::<Vec<_>>().repeat(2);
        let signature: Vec<_> = datatype.signature(2).flat_map(|(basic, count)| iter::repeat_n(basic, count)).collect();
        assert_eq!(signature, basics, "seed {seed}");
        assert_eq!(datatype.external32_size() * 2, basics.iter().map(|basic| basic.external32_size()).sum());
        if let Some(uniform) = datatype.uniform_primitive() {
            let (value, index) = uniform.pair().unwrap_or((uniform, uniform));
            assert!(basics.chunks(2).all(|pair| pair == [value, index]), "seed {seed}");
        }
        let mut ends = vec![0];
        basics.iter().for_each(|basic| ends.push(ends[ends.len() - 1] + basic.size()));
        for _ in 0..20 {
            let (elements, bytes) = (rng.usize(..ends.len()), rng.usize(..=2 * datatype.size()));
            assert_eq!(datatype.bytes_of_elements(elements), Some(ends[elements]), "seed {seed}");
            assert_eq!(datatype.elements_in(ends[elements]), Some(elements), "seed {seed}");
            assert_eq!(datatype.elements_in(bytes), ends.binary_search(&bytes).ok(), "seed {seed}");
        }
    });
}

#[test]
fn external32_of_a_type_is_that_of_its_basic_elements_in_order() {
    for_random_types(400, |rng, datatype, naive, seed| {
        let (lower, upper) = naive.true_bounds();
        let base = (-lower).max(0) as usize;
        let external = random_bytes(rng, datatype.external32_size());
        let (mut memory, mut expected) =
            (vec![0; base.strict_add_signed(upper)], vec![0; base.strict_add_signed(upper)]);
        assert_eq!(datatype.unpack_external32_slice(&mut memory, base, 1, &external), Ok(external.len()));
        let mut position = 0;
        for &(basic, at) in &naive.entries {
            let (basic, at) = (Datatype::primitive(basic), base.strict_add_signed(at));
            position += basic.unpack_external32_slice(&mut expected, at, 1, &external[position..]).unwrap();
        }

        // Where elements overlap, the order of unpacking is free.
        let mut offsets = naive.byte_offsets(1);
        offsets.sort_unstable();
        if offsets.windows(2).all(|pair| pair[0] < pair[1]) {
            assert!(memory == expected, "seed {seed}");
            let mut again = vec![0; external.len()];
            datatype.pack_external32_slice(&memory, base, 1, &mut again).unwrap();
            memory.fill(0);
            datatype.unpack_external32_slice(&mut memory, base, 1, &again).unwrap();
            assert!(memory == expected, "seed {seed}");
        }
    });
}

#[test]
fn elements_in_a_section_are_where_they_would_be_in_a_copy_of_it() {
    for_random_types(1500, |rng, datatype, naive, seed| {
        let count = rng.usize(..=(2000 / (datatype.size() + 1)).max(1));
        let (offsets, span) = (naive.byte_offsets(count), datatype.span(count).unwrap());
        let start = rng.isize(0..20) - span.start;
        let end = (start + span.end) as usize;

        // The real offset of each of the section's bytes, with dimensions added until it is long enough.
        let element_size = rng.usize(1..=12);
        let (mut real, mut dimensions) = (Vec::from_iter(0..element_size as isize), Vec::new());
        while real.len() < end {
            let extent = real.iter().max().unwrap() - real.iter().min().unwrap() + 1;
            let (length, stride) = (rng.isize(1..9), (extent + rng.isize(0..3)) * if rng.bool() { 1 } else { -1 });
            real = (0..length).flat_map(|index| real.iter().map(move |offset| offset + index * stride)).collect();
            dimensions.push((length as usize, stride));
        }
        let section = Section::new(element_size, dimensions).unwrap();

        let placed = section.place(start, count, datatype).unwrap();
        let mut found = Vec::new();
        placed.stripes(1, |offset, length, times, stride| {
            found.extend((0..times as isize).flat_map(|index| (offset + index * stride..).take(length)));
        });
        assert!(found.into_iter().eq(offsets.iter().map(|offset| real[(start + offset) as usize])), "seed {seed}");
        assert_eq!(placed.basic_elements(), count * datatype.basic_elements(), "seed {seed}");

        for outside in [-span.start - 1, real.len() as isize + 1 - span.end] {
            let is_refused = matches!(section.place(outside, count, datatype), Err(Error::OutOfBounds { .. }));
            assert_eq!(is_refused, !offsets.is_empty(), "seed {seed}");
        }
    });
}
