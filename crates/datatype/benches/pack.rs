//! Packing and unpacking common layouts in pieces, as a transport does, and reducing.

#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;
use rankwire_datatype::{Datatype, Error, Kernel, Operation, Order, Primitive};

const PIECE: usize = 8 << 10;

fn layouts() -> Result<Vec<(&'static str, Datatype)>, Error> {
    let [byte, int, double] = [Primitive::Byte, Primitive::Int, Primitive::Double].map(Datatype::primitive);
    let fields = Datatype::structure(&[1, 3, 1], &[0, 8, 56], &[int.clone(), double.clone(), byte.clone()])?;
    let particle = Datatype::resized(&fields, 0, 64)?;
    let rng = &mut Rng::with_seed(1);
    let starts: Vec<_> = (0..10_000).map(|index| index * 16 + rng.isize(0..4)).collect();
    let lengths: Vec<_> = starts.iter().map(|_| rng.usize(1..=12)).collect();
    Ok(vec![
        ("matrix-column", Datatype::vector(2048, 1, 2048, &double)?),
        ("cube-face", Datatype::subarray(&[128; 3], &[128, 128, 2], &[0; 3], Order::C, &double)?),
        ("inner-box", Datatype::subarray(&[34; 3], &[32, 32, 3], &[1; 3], Order::C, &double)?),
        ("struct-array", Datatype::contiguous(10_000, &particle)?),
        ("chosen-structs", Datatype::indexed_block(1, &starts, &particle)?),
        ("every-other-int", Datatype::vector(50_000, 1, 2, &int)?),
        ("odd-blocks", Datatype::vector(10_000, 13, 40, &byte)?),
        ("medium-blocks", Datatype::vector(1000, 40, 100, &double)?),
        ("long-blocks", Datatype::vector(200, 200, 400, &double)?),
        ("indexed-equal", Datatype::indexed_block(3, &starts, &double)?),
        ("indexed-ragged", Datatype::indexed(&lengths, &starts, &double)?),
    ])
}

fn packing(criterion: &mut Criterion) {
    for (name, layout) in layouts().unwrap() {
        let mut memory = vec![1; layout.span(1).unwrap().end as usize];
        let mut piece = vec![2; PIECE];
        let pieces = || (0..layout.size()).step_by(PIECE).map(|offset| (offset, PIECE.min(layout.size() - offset)));
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(layout.size() as u64));
        group.bench_function("pack", |bencher| {
            bencher
                .iter(|| pieces().try_for_each(|(at, n)| layout.pack_slice(&memory, 0, at, black_box(&mut piece[..n]))))
        });
        group.bench_function("unpack", |bencher| {
            bencher.iter(|| {
                pieces().try_for_each(|(at, n)| layout.unpack_slice(&mut memory, 0, at, black_box(&piece[..n])))
            })
        });
    }
}

fn reducing(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("reduce");
    group.throughput(Throughput::Bytes(PIECE as u64));
    for (operation, primitive) in [
        (Operation::Sum, Primitive::Double),
        (Operation::Max, Primitive::Float),
        (Operation::LogicalAnd, Primitive::Int),
        (Operation::Product, Primitive::CDoubleComplex),
    ] {
        let kernel = Kernel::new(operation, primitive).unwrap();
        let (mut left, right) = (vec![0; PIECE], vec![0; PIECE]);
        group.bench_function(format!("{operation:?}-{primitive:?}"), |bencher| {
            bencher.iter(|| kernel.apply_slice(black_box(&mut left), &right))
        });
    }
}

criterion_group!(benches, packing, reducing);
criterion_main!(benches);
