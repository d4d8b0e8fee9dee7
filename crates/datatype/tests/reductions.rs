//! Every kernel against arithmetic on small whole numbers, which every type holds exactly.

use std::array;

use fastrand::Rng;
use rankwire_datatype::Operation::{self, *};
use rankwire_datatype::{Kernel, Primitive};
use rustc_apfloat::{Float, FloatConvert, ieee};

const OPERATIONS: [Operation; 14] =
    [Sum, Product, Min, Max, BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor, MinLoc, MaxLoc, Replace, NoOp];

/// The groups of types, told from their names.
#[derive(Clone, Copy, PartialEq)]
enum Group {
    Integer,
    Logical,
    Real,
    Complex,
    Pair,
    Byte,
    Other,
}

fn group(primitive: Primitive) -> Group {
    let named = |words: &[&str]| words.iter().any(|word| primitive.name().contains(word));
    match primitive {
        _ if primitive.pair().is_some() => Group::Pair,
        Primitive::Byte => Group::Byte,
        _ if named(&["PACKED", "WCHAR"]) => Group::Other,
        _ if named(&["COMPLEX"]) => Group::Complex,
        _ if named(&["FLOAT", "DOUBLE", "REAL"]) => Group::Real,
        _ if named(&["LOGICAL", "BOOL"]) => Group::Logical,
        _ => Group::Integer,
    }
}

fn allowed(operation: Operation, primitive: Primitive) -> bool {
    let groups: &[Group] = match operation {
        Sum | Product => &[Group::Integer, Group::Real, Group::Complex],
        Min | Max => &[Group::Integer, Group::Real],
        BitAnd | BitOr | BitXor => &[Group::Integer, Group::Byte],
        LogicalAnd | LogicalOr | LogicalXor => &[Group::Integer, Group::Logical],
        MinLoc | MaxLoc => {
            return primitive.pair().is_some_and(|(value, _)| !matches!(group(value), Group::Other | Group::Complex));
        }
        Replace | NoOp => return true,
    };
    groups.contains(&group(primitive))
}

fn converted<T: Float>(value: f64) -> u128
where
    ieee::Double: FloatConvert<T>,
{
    ieee::Double::from_bits(value.to_bits().into()).convert(&mut false).value.to_bits()
}

fn real(primitive: Primitive, size: usize, value: f64) -> Vec<u8> {
    let bits = value.to_bits() as u128;
    let magnitude =
        if value == 0. { 0 } else { ((bits >> 52 & 0x7ff) + 16383 - 1023) << 64 | 1 << 63 | (bits % (1 << 52)) << 11 };
    match size {
        2 => (converted::<ieee::Half>(value) as u16).to_ne_bytes().into(),
        4 => (value as f32).to_ne_bytes().into(),
        8 => value.to_ne_bytes().into(),
        _ if !(primitive.name().contains("LONG") && cfg!(target_arch = "x86_64")) => {
            converted::<ieee::Quad>(value).to_ne_bytes().into()
        }
        _ => (bits >> 63 << 79 | magnitude).to_ne_bytes().into(),
    }
}

/// The packed form of a number, a complex number or a pair.
fn encode(primitive: Primitive, [first, second]: [f64; 2]) -> Vec<u8> {
    match (primitive.pair(), group(primitive), primitive.size()) {
        (Some((value, index)), ..) => [encode(value, [first, 0.]), encode(index, [second, 0.])].concat(),
        (_, Group::Complex, size) => [first, second].map(|part| real(primitive, size / 2, part)).concat(),
        (_, Group::Real, size) => real(primitive, size, first),
        (_, _, size) => (first as i128).to_le_bytes().repeat(2)[..size].into(),
    }
}

fn expected(operation: Operation, primitive: Primitive, left: [f64; 2], right: [f64; 2]) -> [f64; 2] {
    let ([a, b], [c, d]) = (left, right);
    let unsigned = primitive.name().starts_with("MPI_U")
        || primitive == Primitive::Character
        || (primitive == Primitive::Char && std::ffi::c_char::MIN == 0);
    let less = if unsigned { (a as i64 as u64) < (c as i64 as u64) } else { a < c };
    let whole = |value: i64| [value as f64, 0.];
    let truth = |is_true: bool| match primitive.name().contains("LOGICAL") {
        true if is_true => whole(a as i64 | c as i64),
        _ => whole(is_true.into()),
    };
    match operation {
        Sum => [a + c, b + d],
        Product if group(primitive) == Group::Complex => [a * c - b * d, a * d + b * c],
        Product => [a * c, 0.],
        MinLoc | MaxLoc if a == c => [a, b.min(d)],
        Min | MinLoc | Max | MaxLoc if less == matches!(operation, Min | MinLoc) => left,
        Min | MinLoc | Max | MaxLoc | Replace => right,
        BitAnd => whole(a as i64 & c as i64),
        BitOr => whole(a as i64 | c as i64),
        BitXor => whole(a as i64 ^ c as i64),
        LogicalAnd => truth(a != 0. && c != 0.),
        LogicalOr => truth(a != 0. || c != 0.),
        LogicalXor => truth((a != 0.) != (c != 0.)),
        NoOp => left,
    }
}

#[test]
#[allow(unsafe_code)]
fn every_allowed_kernel_is_right_unaligned_and_in_place() {
    let rng = &mut Rng::with_seed(1);
    for (&primitive, operation) in Primitive::ALL.iter().flat_map(|primitive| OPERATIONS.map(|op| (primitive, op))) {
        let kernel = Kernel::new(operation, primitive);
        assert_eq!(kernel.is_some(), allowed(operation, primitive), "{operation:?} on {primitive:?}");
        let Some(kernel) = kernel else { continue };
        assert_eq!(kernel.element_size(), primitive.size());
        let largest = if primitive == Primitive::Complex4 { 30 } else { 120 };
        for (left, right, out) in [(0, 1, 2), (0, 1, 0), (0, 1, 1), (0, 0, 0)] {
            let (count, most) = (rng.usize(..150), rng.choice([2, largest]).unwrap());
            let values: [Vec<[f64; 2]>; 3] =
                array::from_fn(|_| (0..count).map(|_| array::from_fn(|_| rng.i32(-most..=most).into())).collect());
            let guarded = |values: &[[f64; 2]]| -> Vec<u8> {
                [7].into_iter().chain(values.iter().flat_map(|&value| encode(primitive, value))).chain([7]).collect()
            };
            let mut buffers = values.each_ref().map(|values| guarded(values));
            let pointers = buffers.each_mut().map(|buffer| buffer[1..].as_mut_ptr());
            // SAFETY: each buffer holds `count` elements, and any two are the same or apart.
            unsafe { kernel.apply(pointers[left], pointers[right], pointers[out], count * primitive.size()) };
            let results: Vec<_> =
                (0..count).map(|i| expected(operation, primitive, values[left][i], values[right][i])).collect();
            assert_eq!(buffers[out], guarded(&results), "{operation:?} on {primitive:?} into {out}");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn long_double_keeps_all_64_bits_of_its_significand() {
    let (one, least_step, not_a_number) =
        (0x3fff_8000_0000_0000_0000, (0x3fff - 63) << 64 | 1 << 63, 0xffff << 63 | 1 << 62);
    let apply = |operation, left: u128, right: u128| {
        let mut left = left.to_ne_bytes();
        Kernel::new(operation, Primitive::LongDouble).unwrap().apply_slice(&mut left, &right.to_ne_bytes());
        u128::from_ne_bytes(left)
    };
    assert_eq!(apply(Sum, one, least_step), one + 1);
    assert_eq!(apply(Product, one + 1, one + 1), one + 2);
    assert_eq!(apply(Max, one + 1, one), one + 1);
    assert_eq!(apply(Min, not_a_number, one), one);
}
