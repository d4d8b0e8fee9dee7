//! The standard's examples, the limits, and bad arguments.

use std::{ptr, thread};

use rankwire_datatype::{Contents, Datatype, Distribution, Error, Order, Primitive};

fn of(primitive: Primitive) -> Datatype {
    Datatype::primitive(primitive)
}

fn bounds(datatype: &Datatype) -> [isize; 4] {
    [datatype.lower_bound(), datatype.extent(), datatype.true_lower_bound(), datatype.true_extent()]
}

#[test]
fn pairs_have_the_padding_of_their_c_structs() {
    use Primitive::*;
    for (pair, size, extent, true_extent) in [
        (FloatInt, 8, 8, 8),
        (DoubleInt, 12, 16, 12),
        (ShortInt, 6, 8, 8),
        (LongDoubleInt, 20, 32, 20),
        (TwoInt, 8, 8, 8),
    ] {
        assert_eq!((of(pair).size(), bounds(&of(pair))), (size, [0, extent, 0, true_extent]), "{pair:?}");
    }
    for (index, &primitive) in Primitive::ALL.iter().enumerate() {
        assert_eq!((primitive as usize, of(primitive).size()), (index, primitive.size()));
    }
}

#[test]
fn an_extent_pads_the_data_and_not_the_elements() {
    let record = Datatype::structure(&[1, 1], &[0, 8], &[of(Primitive::Double), of(Primitive::Char)]).unwrap();
    assert_eq!((record.extent(), Datatype::hvector(2, 1, 9, &record).unwrap().extent()), (16, 24));
    let inner = Datatype::hvector(3, 4, 25, &of(Primitive::Int)).unwrap();
    let outer = Datatype::hvector(2, 3, 273, &inner).unwrap();
    assert_eq!((inner.extent(), outer.true_extent(), outer.extent()), (68, 475, 476));
}

#[test]
fn blocks_that_share_sets_of_the_cache_are_copied_like_any_others() {
    for (stride, length) in [1024, 2048, 3072, 4096, 16384].into_iter().flat_map(|stride| [(stride, 8), (stride, 33)]) {
        let column = Datatype::hvector(20, length, stride as isize, &of(Primitive::Char)).unwrap();
        let memory: Vec<u8> = (0..20 * stride).map(|index| (1 + index % 251) as u8).collect();
        let (mut packed, mut copy) = (vec![0; 20 * length], vec![0; memory.len()]);
        column.pack_slice(&memory, 0, 0, &mut packed).unwrap();
        column.unpack_slice(&mut copy, 0, 0, &packed).unwrap();
        assert!(packed.iter().eq(memory.chunks(stride).flat_map(|row| &row[..length])), "{stride}");
        assert!((0..copy.len()).all(|at| copy[at] == if at % stride < length { memory[at] } else { 0 }), "{stride}");
    }
}

#[test]
fn explicit_bounds_are_inherited_and_outrank_data() {
    let backwards = Datatype::resized(&of(Primitive::Int), 6, -9).unwrap();
    assert_eq!(bounds(&Datatype::contiguous(3, &backwards).unwrap()), [-12, 9, -18, 22]);
    let mixed = Datatype::structure(&[1, 1], &[0, 100], &[backwards, of(Primitive::Double)]).unwrap();
    assert_eq!(bounds(&mixed), [6, -9, 0, 108]);
}

#[test]
fn empty_blocks_affect_neither_bounds_nor_alignment_nor_uniformity() {
    let padded = Datatype::structure(&[0, 3], &[-64, 1], &[of(Primitive::Double), of(Primitive::Char)]).unwrap();
    assert_eq!((bounds(&padded), padded.uniform_primitive()), ([1, 3, 1, 3], Some(Primitive::Char)));
    let empty = Datatype::contiguous(0, &of(Primitive::Int)).unwrap();
    assert_eq!((empty.uniform_primitive(), empty.elements_in(0)), (Some(Primitive::Int), Some(0)));
    assert_eq!(empty.pack_slice(&[], 0, 0, &mut [0]), Err(Error::Empty { bytes: 1 }));
}

#[test]
fn a_pair_is_one_uniform_type_and_two_basic_elements() {
    let pairs = Datatype::vector(3, 1, 2, &of(Primitive::DoubleInt)).unwrap();
    assert_eq!((pairs.uniform_primitive(), pairs.elements_in(20)), (Some(Primitive::DoubleInt), Some(3)));
    let by_hand = Datatype::structure(&[1, 1], &[0, 8], &[of(Primitive::Double), of(Primitive::Int)]).unwrap();
    assert_eq!(by_hand.uniform_primitive(), None);
}

#[test]
fn contents_are_the_arguments_as_given() {
    let datatype = Datatype::indexed(&[2, 0, 2], &[0, 9, 2], &of(Primitive::Int)).unwrap();
    let Contents::Indexed { block_lengths, displacements, element } = datatype.contents() else { panic!() };
    assert_eq!((&block_lengths[..], &displacements[..]), (&[2, 0, 2][..], &[0, 9, 2][..]));
    assert!(matches!(element.contents(), Contents::Primitive(Primitive::Int)));
    assert_eq!(format!("{datatype:?}"), "Indexed(size 16, extent 16)");
}

#[test]
#[allow(unsafe_code)]
fn displacements_may_be_addresses_from_a_null_base() {
    let (first, mut second) = (*b"ab", Box::new(*b"cde"));
    let addresses = [first.as_ptr().expose_provenance(), second.as_mut_ptr().expose_provenance()].map(|at| at as isize);
    let datatype = Datatype::hindexed(&[2, 3], &addresses, &of(Primitive::Char)).unwrap();
    let mut packed = [0; 5];
    // SAFETY: the type names two live arrays, and bytes 3 and 4 of its stream are in the writable one.
    unsafe {
        datatype.pack(ptr::null(), 0, &mut packed);
        datatype.unpack(ptr::null_mut(), 3, b"xy");
    }
    assert_eq!((&packed, &*second), (b"abcde", b"cxy"));
}

#[test]
fn trillions_of_blocks_are_built_and_sought_at_once() {
    let (many, byte) = (1 << 42, of(Primitive::Byte));
    let repeated = Datatype::hvector(many, 1, 0, &Datatype::vector(2, 1, 2, &byte).unwrap()).unwrap();
    let mut packed = [0; 3];
    repeated.pack_slice(b"a.b", 0, 2 * many - 3, &mut packed).unwrap();
    assert_eq!((&packed, repeated.elements_in(many + 1)), (b"bab", Some(many + 1)));
    let face = Datatype::subarray(&[1 << 21, 1 << 21, 4], &[1 << 21, 1 << 21, 1], &[0; 3], Order::C, &byte).unwrap();
    let dealt =
        Datatype::darray(2, 1, &[4 * many + 3], &[Distribution::Cyclic], &[Some(2)], &[2], Order::C, &byte).unwrap();
    assert_eq!((face.size(), dealt.size()), (many, 2 * many + 1));
}

#[test]
fn the_deepest_type_fits_a_small_stack_and_a_deeper_one_is_refused() {
    let nest = || {
        let (mut datatype, byte) = (of(Primitive::Byte), of(Primitive::Byte));
        for _ in 0..Datatype::MAX_DEPTH {
            datatype = Datatype::structure(&[1, 1], &[2, 0], &[datatype, byte.clone()]).unwrap();
        }
        assert_eq!(Datatype::dup(&datatype).unwrap_err(), Error::TooDeep);
        let extent = datatype.extent() as usize;
        let memory: Vec<u8> = (0..3 * extent).map(|index| (index % 251) as u8).collect();
        let offsets =
            (0..3).flat_map(|element| (0..=Datatype::MAX_DEPTH).rev().map(move |at| element * extent + 2 * at));
        let mut packed = vec![0; 3 * datatype.size() - 1];
        datatype.pack_slice(&memory, 0, 1, &mut packed).unwrap();
        assert_eq!(packed, offsets.skip(1).map(|offset| memory[offset]).collect::<Vec<_>>());
        assert_eq!(datatype.elements_in(1), Some(1));
    };
    thread::Builder::new().stack_size(2 << 20).spawn(nest).unwrap().join().unwrap();
}

#[test]
fn overflow_is_an_error() {
    let (int, most) = (&of(Primitive::Int), isize::MAX);
    for result in [
        Datatype::contiguous(usize::MAX, int),
        Datatype::contiguous(1 << 61, int),
        Datatype::vector(2, 1, most, int),
        Datatype::hvector(1 << 62, 1, 0, int),
        Datatype::hvector(3, 1, isize::MIN, int),
        Datatype::indexed(&[1], &[most], int),
        Datatype::indexed(&[usize::MAX, 1], &[0, 0], int),
        Datatype::hindexed_block(1, &[most], int),
        Datatype::hindexed_block(1, &[-most, most - 4], int),
        Datatype::structure(&[1 << 60, 1 << 60], &[0, 0], &[int.clone(), int.clone()]),
        Datatype::resized(int, most, 1),
        Datatype::subarray(&[1 << 40, 1 << 40], &[1, 1], &[0, 0], Order::C, int),
        Datatype::darray(1, 0, &[usize::MAX], &[Distribution::Cyclic], &[None], &[1], Order::C, int),
    ] {
        assert!(matches!(result, Err(Error::Overflow { .. })), "{result:?}");
    }
    assert!(matches!(int.span(usize::MAX), Err(Error::Overflow { .. })));
    assert!(matches!(int.pack_slice(&[], 0, usize::MAX, &mut [0]), Err(Error::Overflow { .. })));
    assert_eq!(int.bytes_of_elements(usize::MAX), None);
}

#[test]
fn bad_arguments_are_named() {
    let int = &of(Primitive::Int);
    let darray = |processes, rank, block| {
        Datatype::darray(processes, rank, &[10], &[Distribution::Block], &[block], &[2], Order::C, int)
    };
    for (result, message) in [
        (Datatype::indexed(&[1, 2], &[0], int), "1 displacements were given where 2 are needed"),
        (Datatype::subarray(&[], &[], &[], Order::C, int), "an array needs at least one dimension"),
        (
            Datatype::subarray(&[4], &[3], &[2], Order::C, int),
            "in dimension 0, 3 elements starting at 2 do not fit an array of 4",
        ),
        (darray(3, 0, None), "a process grid with 2 places does not match 3 processes"),
        (darray(2, 2, None), "rank 2 is not among 2 processes"),
        (darray(2, 0, Some(4)), "in dimension 0, blocks of 4 on 2 processes cannot cover 10 elements"),
    ] {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
}

#[test]
fn blocks_of_every_length_are_copied_exactly() {
    let (byte, memory) = (of(Primitive::Byte), (0..90_000).map(|index| (index % 251) as u8).collect::<Vec<_>>());
    let mut lists: Vec<Vec<usize>> = (1..300).map(|length| vec![length; 5]).collect();
    lists.push((1..300).map(|index| index * 7 % 300).collect());
    for lengths in lists {
        let starts: Vec<_> = (0..lengths.len() as isize).map(|index| index * 300).collect();
        let datatype = Datatype::indexed(&lengths, &starts, &byte).unwrap();
        let blocks = || memory.chunks(300).zip(&lengths).map(|(row, &length)| &row[..length]);
        let (mut packed, mut unpacked) = (vec![0; datatype.size()], vec![0; 300 * lengths.len()]);
        datatype.pack_slice(&memory, 0, 0, &mut packed).unwrap();
        assert_eq!(packed, blocks().collect::<Vec<_>>().concat());
        datatype.unpack_slice(&mut unpacked, 0, 0, &packed).unwrap();
        assert!(
            unpacked.chunks(300).zip(blocks()).all(|(row, block)| row == [block, &[0; 300][block.len()..]].concat())
        );
    }
}
