//! The collectives that move data, each blocking, nonblocking and persistent.

use rankwire::reduce::Sum;
use rankwire::{Comm, ErrorKind, Layout, Operation, Regions, Result, Split, op};

use crate::{Check, LONG, assert_fails, block};

pub const CHECKS: &[Check] = &[
    rooted_forms_match_the_oracle,
    unrooted_forms_match_the_oracle,
    plain_methods_find_the_counts,
    regions_transpose_a_matrix,
    lengths_that_do_not_fit_are_errors,
    short_lengths_that_differ_between_ranks_are_errors,
];

/// Runs the operation that `describe` makes of some buffers in each of the three ways, and has `check` look at them.
pub fn in_every_form<B, O: 'static>(
    comm: &Comm,
    buffers: impl Fn() -> B,
    describe: impl Fn(B) -> Operation<O>,
    check: impl Fn(O),
) -> Result<()> {
    comm.run(describe(buffers()))?;
    check(comm.start(describe(buffers()))?.wait()?.0);
    let mut persistent = comm.prepare(describe(buffers()))?;
    persistent.start()?;
    persistent.into_buffers().map(check)
}

/// A block for each rank.
fn blocks(comm: &Comm, make: impl Fn(usize) -> Vec<u64>) -> Vec<Vec<u64>> {
    (0..comm.size()).map(make).collect()
}

/// Blocks as long as these, blank but for the one to `keep`.
fn blank(full: &[Vec<u64>], keep: Option<usize>) -> Vec<Vec<u64>> {
    let blank =
        |(index, block): (usize, &Vec<u64>)| if Some(index) == keep { block.clone() } else { vec![0; block.len()] };
    full.iter().enumerate().map(blank).collect()
}

fn rooted_forms_match_the_oracle(comm: &Comm) -> Result<()> {
    let me = comm.rank();
    for (root, count) in [(0, 0), (comm.size() - 1, 3), (comm.size() / 2, LONG)] {
        let at_root = |all: Vec<Vec<u64>>, otherwise: Vec<Vec<u64>>| if me == root { all } else { otherwise };
        let data = block(root, 0, count);
        let start = || if me == root { data.clone() } else { vec![0; count] };
        in_every_form(comm, start, |b| op::broadcast(b, root), |b| assert_eq!(b, data))?;

        for step in [0, 1] {
            let all = blocks(comm, |rank| block(rank, 0, count + step * rank));
            let (own, gathered) = (all[me].clone(), at_root(all.clone(), vec![]));
            let (room, nothing) = (blank(&gathered, None), vec![0; own.len()]);
            let (before_gather, after_gather) =
                (at_root(blank(&all, Some(me)), vec![own.clone()]), at_root(all.clone(), vec![own.clone()]));
            let before_scatter = at_root(all.clone(), vec![nothing.clone()]);
            if step == 0 {
                let (gathered, after) = (gathered.concat(), after_gather.concat());
                let gather = |(data, into)| op::gather(data, into, root);
                in_every_form(comm, || (own.clone(), room.concat()), gather, |b| assert_eq!(b.1, gathered))?;
                let gather = |b| op::gather_in_place(b, root);
                in_every_form(comm, || before_gather.concat(), gather, |b| assert_eq!(b, after))?;
                let scatter = |(data, into)| op::scatter(data, into, root);
                in_every_form(comm, || (gathered.clone(), nothing.clone()), scatter, |b| assert_eq!(b.1, own))?;
                let scatter = |b| op::scatter_in_place(b, root);
                in_every_form(comm, || before_scatter.concat(), scatter, |b| assert_eq!(b, after))?;
            } else {
                let gather = |(data, into)| op::gather_varying(data, into, root);
                in_every_form(comm, || (own.clone(), room.clone()), gather, |b| assert_eq!(b.1, gathered))?;
                let gather = |b| op::gather_varying_in_place(b, root);
                in_every_form(comm, || before_gather.clone(), gather, |b| assert_eq!(b, after_gather))?;
                let scatter = |(data, into)| op::scatter_varying(data, into, root);
                in_every_form(comm, || (gathered.clone(), nothing.clone()), scatter, |b| assert_eq!(b.1, own))?;
                let scatter = |b| op::scatter_varying_in_place(b, root);
                in_every_form(comm, || before_scatter.clone(), scatter, |b| assert_eq!(b, after_gather))?;
            }
        }
    }
    Ok(())
}

fn unrooted_forms_match_the_oracle(comm: &Comm) -> Result<()> {
    let me = comm.rank();
    in_every_form(comm, || (), |()| op::barrier(), drop)?;
    for count in [0, 3, LONG] {
        let all = blocks(comm, |from| block(from, 0, count));
        let (sides, whole) = (|| (all[me].clone(), blank(&all, None).concat()), all.concat());
        in_every_form(comm, sides, |(data, into)| op::all_gather(data, into), |b| assert_eq!(b.1, whole))?;
        in_every_form(comm, || blank(&all, Some(me)).concat(), op::all_gather_in_place, |b| assert_eq!(b, whole))?;

        let all = blocks(comm, |from| block(from, 0, count + from));
        let sides = || (all[me].clone(), blank(&all, None));
        in_every_form(comm, sides, |(data, into)| op::all_gather_varying(data, into), |b| assert_eq!(b.1, all))?;
        in_every_form(comm, || blank(&all, Some(me)), op::all_gather_varying_in_place, |b| assert_eq!(b, all))?;

        let (sent, due) = (blocks(comm, |to| block(me, to, count)), blocks(comm, |from| block(from, me, count)));
        let (sides, whole) = (|| (sent.concat(), blank(&due, None).concat()), due.concat());
        in_every_form(comm, sides, |(data, into)| op::all_to_all(data, into), |b| assert_eq!(b.1, whole))?;
        in_every_form(comm, || sent.concat(), op::all_to_all_in_place, |b| assert_eq!(b, whole))?;

        let sent = blocks(comm, |to| block(me, to, count + me + to));
        let due = blocks(comm, |from| block(from, me, count + me + from));
        let sides = || (sent.clone(), blank(&due, None));
        in_every_form(comm, sides, |(data, into)| op::all_to_all_varying(data, into), |b| assert_eq!(b.1, due))?;
        in_every_form(comm, || sent.clone(), op::all_to_all_varying_in_place, |b| assert_eq!(b, due))?;
    }
    Ok(())
}

fn plain_methods_find_the_counts(comm: &Comm) -> Result<()> {
    let (me, root) = (comm.rank(), comm.size() - 1);
    let mut items = block(me, 0, me + 1);
    comm.broadcast_vec(&mut items, root)?;
    assert_eq!(items, block(root, 0, root + 1));

    let equal = blocks(comm, |rank| block(rank, 0, 2));
    assert_eq!(comm.gather(&equal[me], root)?, (me == root).then(|| equal.concat()));
    assert_eq!(comm.all_gather(&equal[me])?, equal.concat());
    assert_eq!(comm.scatter(&if me == root { equal.concat() } else { vec![] }, root)?, equal[me]);
    let due = blocks(comm, |from| block(from, me, 2)).concat();
    assert_eq!(comm.all_to_all(&blocks(comm, |to| block(me, to, 2)).concat())?, due);

    let varying = blocks(comm, |rank| block(rank, 0, rank));
    let split = Split::new(varying.concat(), Vec::from_iter(0..comm.size()))?;
    assert_eq!(comm.gather_varying(&varying[me], root)?, (me == root).then(|| split.clone()));
    assert_eq!(comm.all_gather_varying(&varying[me])?, split);
    assert_eq!(comm.scatter_varying(&split, root)?, varying[me]);
    let received = comm.all_to_all_varying(blocks(comm, |to| block(me, to, 2 * me + to)))?;
    assert_eq!(Vec::from_iter(received.blocks()), blocks(comm, |from| block(from, me, 2 * from + me)));
    Ok(())
}

/// Each rank has two rows, and gets two columns as rows.
fn regions_transpose_a_matrix(comm: &Comm) -> Result<()> {
    let (me, width) = (comm.rank(), 2 * comm.size());
    let rows: Vec<_> = (0..2 * width).map(|index| (2 * me + index / width, index % width)).collect();
    let square = |rank| Layout::strided(2 * rank, 2, 2, width)?.view(&rows);
    let turned = |rank: usize| Layout::ranges([0, width, 1, width + 1].map(|at| 2 * rank + at..2 * rank + at + 1));
    let regions = Regions::new((0..comm.size()).map(turned).collect::<Result<Vec<_>>>()?)?;
    let (squares, mut columns) = ((0..comm.size()).map(square).collect::<Result<Vec<_>>>()?, vec![(0, 0); 2 * width]);
    comm.run(op::all_to_all_varying(squares, regions.split(&mut columns)?))?;
    assert_eq!(columns, Vec::from_iter(rows.iter().map(|&(row, column)| (column, row))));
    Ok(())
}

fn lengths_that_do_not_fit_are_errors(comm: &Comm) -> Result<()> {
    let (size, mut room) = (comm.size(), vec![0u8; comm.size() + 1]);
    assert_fails(Split::new(&room, [1, usize::MAX]), ErrorKind::Count);
    assert_fails(comm.run(op::all_gather(&0u8, &mut room)), ErrorKind::Count);
    assert_fails(comm.run(op::all_to_all(vec![0; size], &mut room)), ErrorKind::Count);
    assert_fails(comm.run(op::all_reduce(&0u8, &mut room, Sum)), ErrorKind::Count);
    assert_fails(comm.all_to_all_varying(vec![vec![0u8]; size + 1]), ErrorKind::Count);
    assert_fails(comm.run(op::neighbor_all_gather(&0u8, &mut room)), ErrorKind::Topology);
    if size > 1 {
        assert_fails(comm.scatter(&room, 0), ErrorKind::Count);
    }
    // Only one rank's buffers disagree. Its next collective must not be taken for this one.
    for length in [1, 10_000] {
        let (ones, mut sums) = (vec![1u8; length], vec![0u8; length + usize::from(comm.rank() == 0)]);
        assert_fails(comm.run(op::all_reduce(&ones, &mut sums, Sum)), ErrorKind::Count);
    }
    assert_eq!(comm.all_reduce(1, Sum)?, size);
    Ok(())
}

/// The last rank has one item more or fewer than the others, or none. Some rank must notice, and all must return.
fn short_lengths_that_differ_between_ranks_are_errors(comm: &Comm) -> Result<()> {
    let last = comm.size() - 1;
    for odd_length in [0, 1, 3] {
        let data = || vec![1u32; if comm.rank() == last { odd_length } else { 2 }];
        let outcomes = [
            comm.broadcast(&mut data(), 0),
            comm.broadcast(&mut data(), last),
            comm.all_reduce_in_place(&mut data(), Sum),
            comm.start(op::all_reduce_in_place(data(), Sum))?.wait().map(drop),
            comm.run(op::reduce_in_place(data(), Sum, 0)).map(drop),
            comm.run(op::scan_in_place(data(), Sum)).map(drop),
            comm.gather(&data(), 0).map(drop),
            comm.all_gather(&data()).map(drop),
            comm.all_to_all(&data().repeat(comm.size())).map(drop),
        ];
        for (index, outcome) in outcomes.into_iter().enumerate() {
            let kind = outcome.err().map(|error| error.kind());
            assert!(matches!(kind, None | Some(ErrorKind::Count | ErrorKind::Truncated)), "{index}: {kind:?}");
            assert_eq!(comm.all_reduce(u32::from(kind.is_some()), Sum)? > 0, last > 0, "collective {index}");
        }
    }
    Ok(())
}
