//! Reductions, against a fold in rank order.

use std::fmt::Debug;

use rankwire::reduce::*;
use rankwire::{Comm, Receivable, Result, Split, op};

use crate::collectives::in_every_form;
use crate::{Check, LONG};

pub const CHECKS: &[Check] = &[predefined_reducers_fold, closures_fold_in_rank_order, every_form_matches_the_oracle];

fn check_values<T: Receivable + PartialEq + Debug>(
    comm: &Comm,
    reducer: impl Reducer<T>,
    value: impl Fn(usize) -> T,
    fold: impl Fn(T, T) -> T,
) -> Result<()> {
    let (me, root, of_first) = (comm.rank(), comm.size() / 2, |count| (0..count).map(&value).reduce(&fold));
    assert_eq!(Some(comm.all_reduce(value(me), &reducer)?), of_first(comm.size()));
    assert_eq!(comm.reduce(value(me), &reducer, root)?, of_first(comm.size()).filter(|_| me == root));
    assert_eq!(Some(comm.scan(value(me), &reducer)?), of_first(me + 1));
    assert_eq!(comm.exclusive_scan(value(me), &reducer)?, of_first(me));
    Ok(())
}

fn predefined_reducers_fold(comm: &Comm) -> Result<()> {
    let mixed = |rank: usize| (rank as i32 * 5 + 3) % 7 - 3;
    check_values(comm, Sum, |rank| 200 + rank as u8, u8::wrapping_add)?;
    check_values(comm, Sum, |rank| (rank as u128) << 100, |a, b| a + b)?;
    check_values(comm, Sum, |rank| [rank as f64, 0.5], |a, b| [a[0] + b[0], a[1] + b[1]])?;
    check_values(comm, Product, |rank| rank as isize - 10, isize::wrapping_mul)?;
    check_values(comm, Min, mixed, i32::min)?;
    check_values(comm, Max, |rank| mixed(rank) as usize, usize::max)?;
    check_values(comm, Max, |rank| mixed(rank) as f32, f32::max)?;
    check_values(comm, BitAnd, |rank| !mixed(rank), |a, b| a & b)?;
    check_values(comm, BitOr, |rank| mixed(rank) as u16, |a, b| a | b)?;
    check_values(comm, BitXor, |rank| mixed(rank) as i128, |a, b| a ^ b)?;
    check_values(comm, LogicalAnd, |rank| u8::from(rank != 2), |a, b| a & b)?;
    check_values(comm, LogicalOr, |rank| i64::from(rank == 2), |a, b| a | b)?;
    check_values(comm, LogicalXor, |_| 1u32, |a, b| a ^ b)?;
    check_values(comm, MinLoc, |rank| (mixed(rank) as f64, rank as i32), |a, b| if b.0 < a.0 { b } else { a })?;
    check_values(comm, MaxLoc, |rank| (mixed(rank) as i16, rank as i32), |a, b| if b.0 > a.0 { b } else { a })
}

/// The map `x -> a * x + b`, which has padding.
type Affine = (u8, u64);

fn compose(first: Affine, second: Affine) -> Affine {
    (first.0.wrapping_mul(second.0), (first.1 * u64::from(second.0) + second.1) % 256)
}

fn closures_fold_in_rank_order(comm: &Comm) -> Result<()> {
    check_values(comm, Custom::ordered(compose), |rank| (2 * rank as u8 + 3, rank as u64), compose)?;
    let modulus = 11 + comm.size();
    let add = move |a: usize, b: usize| (a + b) % modulus;
    check_values(comm, Custom::commutative(add), |rank| rank + 5, add)
}

fn every_form_matches_the_oracle(comm: &Comm) -> Result<()> {
    check_vectors(comm, Sum, LONG / comm.size(), |rank, index| rank * index, |a, b| a + b)?;
    check_vectors(comm, Sum, 0, |_, _| 0u8, |a, b| a + b)?;
    let map = |rank: usize, index: usize| ((2 * (rank + index) + 1) as u8, rank as u64);
    check_vectors(comm, Custom::ordered(compose), 3, map, compose)
}

fn check_vectors<T: Receivable + PartialEq + Debug>(
    comm: &Comm,
    reducer: impl Reducer<T>,
    share: usize,
    value: impl Fn(usize, usize) -> T,
    fold: impl Fn(T, T) -> T,
) -> Result<()> {
    let (me, size, root, reducer) = (comm.rank(), comm.size(), comm.size() - 1, &reducer);
    let own: Vec<T> = (0..share * size).map(|index| value(me, index)).collect();
    let of_first = |count| -> Vec<T> {
        (0..own.len())
            .map(|index| (0..count).map(|rank| value(rank, index)).reduce(&fold).unwrap_or(own[index]))
            .collect()
    };
    let (total, inclusive, exclusive) = (of_first(size), of_first(me + 1), of_first(me));
    let (one, two, at_root) = (|| own.clone(), || (own.clone(), own.clone()), if me == root { &total } else { &own });

    in_every_form(comm, two, |(a, b)| op::reduce(a, b, reducer, root), |b| assert_eq!(&b.1, at_root))?;
    in_every_form(comm, one, |b| op::reduce_in_place(b, reducer, root), |b| assert_eq!(&b, at_root))?;
    in_every_form(comm, two, |(a, b)| op::all_reduce(a, b, reducer), |b| assert_eq!(b.1, total))?;
    in_every_form(comm, one, |b| op::all_reduce_in_place(b, reducer), |b| assert_eq!(b, total))?;
    in_every_form(comm, two, |(a, b)| op::scan(a, b, reducer), |b| assert_eq!(b.1, inclusive))?;
    in_every_form(comm, one, |b| op::scan_in_place(b, reducer), |b| assert_eq!(b, inclusive))?;
    in_every_form(comm, two, |(a, b)| op::exclusive_scan(a, b, reducer), |b| assert_eq!(b.1, exclusive))?;
    in_every_form(comm, one, |b| op::exclusive_scan_in_place(b, reducer), |b| assert_eq!(b, exclusive))?;

    let (due, sides) = (&total[me * share..][..share], || (own.clone(), own[..share].to_vec()));
    in_every_form(comm, sides, |(a, b)| op::reduce_scatter(a, b, reducer), |b| assert_eq!(b.1, due))?;
    in_every_form(comm, one, |b| op::reduce_scatter_in_place(b, reducer), |b| assert_eq!(&b[..share], due))?;

    // Rank 0 gives its share to the last.
    let mut counts = vec![share; size];
    counts[0] -= share;
    counts[root] += share;
    let (split, due) = (Split::new(own.clone(), &*counts)?, &total[counts[..me].iter().sum()..][..counts[me]]);
    let sides = || (split.clone(), own[..due.len()].to_vec());
    in_every_form(comm, sides, |(a, b)| op::reduce_scatter_varying(a, b, reducer), |b| assert_eq!(b.1, due))?;
    let in_place = |b| op::reduce_scatter_varying_in_place(b, reducer);
    in_every_form(comm, || split.clone(), in_place, |b| assert_eq!(&b.items()[..due.len()], due))?;

    let mut items = own.clone();
    comm.all_reduce_in_place(&mut items, reducer)?;
    assert_eq!(items, total);
    Ok(())
}
