//! Serialized values, vectors whose length only the sender knows, and the pool.

use std::collections::HashMap;

use rankwire::{Any, Comm, ErrorKind, MapError, Result, op, wait_all};
use serde::{Deserialize, Serialize};

use crate::{assert_fails, ring};

/// The last rank's is past the eager limit.
fn table(rank: usize) -> HashMap<String, Vec<usize>> {
    [("r".repeat(rank * 40_000), vec![rank; rank])].into()
}

#[rankwire::test(ranks = 3)]
fn values_travel_blocking_or_not(world: &Comm) -> Result<()> {
    let (me, (previous, next)) = (world.rank(), ring(world));
    let (all, word, join) =
        ([0, 1, 2].map(table).to_vec(), me.to_string(), |left: String, right: String| left + &right);
    let (at_root, given) = (me == 2, if me == 2 { &all[..] } else { &[] });

    let sending = world.start_send_serialized(&table(me), next, 0)?;
    assert_eq!(world.receive_serialized::<HashMap<_, _>>(previous, 0)?.0, table(previous));
    sending.wait()?;
    assert_eq!(world.broadcast_serialized(at_root.then(|| table(2)), 2)?, table(2));
    assert_eq!(world.gather_serialized(&table(me), 2)?, at_root.then(|| all.clone()));
    assert_eq!(world.all_gather_serialized(&table(me))?, all);
    assert_eq!(world.scatter_serialized(given, 2)?, table(me));
    assert_eq!(world.reduce_serialized(&word, join, 2)?, at_root.then(|| "012".into()));
    assert_eq!(world.all_reduce_serialized(&word, join)?, "012");

    // All at once, with a blocking collective among them, and waited for in another order.
    let receiving = world.start_receive_serialized::<String>(Any, 1)?;
    let broadcast = world.start_broadcast_serialized(at_root.then(|| table(2)), 2)?;
    let (gather, all_gather) =
        (world.start_gather_serialized(&table(me), 2)?, world.start_all_gather_serialized(&table(me))?);
    let (scatter, vector) =
        (world.start_scatter_serialized(given, 2)?, world.start_broadcast_vec(vec![Some(me); me], 2)?);
    assert_eq!(world.all_gather(&me)?, [0, 1, 2]);
    let (reduce, all_reduce) =
        (world.start_reduce_serialized(&word, join, 2)?, world.start_all_reduce_serialized(&word, join)?);
    world.send_serialized("text", next, 1)?;
    assert_eq!(all_reduce.wait()?.0, "012");
    assert_eq!(reduce.wait()?.0, at_root.then(|| "012".into()));
    assert_eq!((scatter.wait()?.0, vector.wait()?.0), (table(me), vec![Some(2); 2]));
    assert_eq!((gather.wait()?.0, all_gather.wait()?.0), (at_root.then(|| all.clone()), all));
    assert_eq!(broadcast.wait()?.0, table(2));
    let (text, status) = receiving.wait()?;
    assert_eq!((&*text, status.source()), ("text", Some(previous)));

    // One rank loses interest, and still does its part.
    let broadcast = world.start_broadcast_vec(vec![me; me], 1)?;
    if me != 1 {
        assert_eq!(broadcast.wait()?.0, [1]);
    } else {
        drop(broadcast);
    }
    world.barrier()
}

/// Its length is not known in advance, which the format cannot write.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Flat {
    #[serde(flatten)]
    rest: HashMap<String, u8>,
}

#[rankwire::test(ranks = 2)]
fn a_bad_value_is_an_error_on_every_rank(world: &Comm) -> Result<()> {
    let me = world.rank();
    assert_fails(world.broadcast_serialized(None::<String>, 0), ErrorKind::Type);
    assert_fails(world.start_scatter_serialized(&[1, 2, 3], 0)?.wait(), ErrorKind::Type);
    assert_fails(world.all_gather_serialized(&(me == 0).then(Flat::default)), ErrorKind::Type);
    assert_fails(world.send_serialized(&Flat::default(), me, 0), ErrorKind::Type);
    assert_fails(world.start_broadcast_vec(vec![0u8], 2), ErrorKind::Rank);
    let sends = [world.start_send_serialized("text", me, 0)?, world.start_send_serialized(&200u8, me, 0)?];
    assert_fails(world.receive_serialized::<u8>(me, 0), ErrorKind::Type);
    assert_fails(world.start_receive_serialized::<String>(me, 0)?.wait(), ErrorKind::Type);
    wait_all(sends).map(drop)
}

#[rankwire::test(ranks = 2)]
fn receives_of_any_length_match_in_order_and_can_be_cancelled(world: &Comm) -> Result<()> {
    let (other, lengths) = (1 - world.rank(), [3, 0, 50_000, 1]);
    drop(world.start_receive_vec::<u32>(other, 0)?);
    let cancelled = world.start_receive_vec::<u32>(other, 0)?;
    cancelled.cancel()?;
    let receives = lengths.iter().map(|_| world.start_receive_vec::<u32>(other, 0)).collect::<Result<Vec<_>>>()?;
    world.barrier()?;
    let sends = lengths.iter().map(|&length| world.start(op::send(vec![7u32; length], other, 0)));
    let (received, _, (nothing, status)) = wait_all((receives, sends.collect::<Result<Vec<_>>>()?, cancelled))?;
    assert!(received.into_iter().map(|(items, _)| items).eq(lengths.map(|length| vec![7; length])));
    assert!(nothing.is_empty() && status.is_cancelled());
    assert_eq!(world.start_receive_vec::<u32>(None, 0)?.wait()?.0, [0; 0]);
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_message_that_has_arrived_goes_to_the_receive_that_starts_first(world: &Comm) -> Result<()> {
    let other = 1 - world.rank();
    let sends = [world.start_send_serialized("first", other, 0)?, world.start_send_serialized("second", other, 0)?];
    world.probe(other, 0)?;
    let earlier = world.start_receive_serialized::<String>(other, 0)?;
    assert_eq!(world.receive_serialized::<String>(other, 0)?.0, "second");
    assert_eq!(earlier.wait()?.0, "first");
    wait_all(sends).map(drop)
}

#[rankwire::test(ranks = 2)]
#[should_panic(expected = "a probe for a message from rank")]
fn a_receive_of_any_length_takes_part_in_a_deadlock(world: &Comm) -> Result<()> {
    world.start_receive_vec::<u8>(1 - world.rank(), 0)?.wait().map(drop)
}

/// Whoever draws the first item is held until the other rank has done all the rest, which no fixed shares would allow.
#[rankwire::test(ranks = 2)]
fn the_pool_gives_work_to_whoever_is_free(world: &Comm) -> Result<(), MapError> {
    let ranks = world.map(0..20, 1, |item| {
        match item {
            0 => world.receive(&mut 0u8, 1 - world.rank(), 0).map(drop)?,
            19 => world.send(&0u8, 1 - world.rank(), 0)?,
            _ => {}
        }
        Ok((item, world.rank()))
    })?;
    assert_eq!(ranks.is_some(), world.rank() == 1);
    if let Some(ranks) = ranks {
        assert_eq!(ranks, Vec::from_iter((0..20).map(|item| (item, ranks[0].1 ^ usize::from(item > 0)))));
    }
    Ok(())
}

#[rankwire::test(ranks = 3)]
fn the_pool_returns_the_first_failure_to_all(world: &Comm) -> Result<(), MapError> {
    let words = ["1", "x", "3", ""].map(String::from);
    let failed = world.map(words, 0, |word| Ok(word.parse::<u8>()?)).unwrap_err();
    assert!(
        matches!(&failed, MapError::Failed { item: 1, message, .. } if message.contains("invalid digit")),
        "{failed}"
    );
    let panicked = world.map(0..50, 0, |item| if item < 7 { Ok(item) } else { panic!("no {item}") }).unwrap_err();
    assert!(matches!(&panicked, MapError::Panicked { item: 7, message, .. } if message == "no 7"), "{panicked}");
    let unsent = world.map([None, Some(Flat::default())], 0, |_| Ok(())).unwrap_err();
    assert!(matches!(unsent, MapError::Failed { item: 1, rank: 0, .. }), "{unsent}");
    assert_eq!(world.map([0u8; 0], 0, Ok)?, (world.rank() == 0).then(Vec::new));
    Ok(())
}
