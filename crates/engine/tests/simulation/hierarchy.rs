//! Collectives on many ranks, in several levels and with two stages.

use rankwire_datatype::{Kernel, Operation, Primitive};
use rankwire_engine::{Blocks, Collective, CommId, Error, ErrorClass, Operands, Result, Root};

use crate::cluster::{Cluster, Engine, clusters};
use crate::losses::kill_ever_later;
use crate::oracle::{allreduce, random_doubles};
use crate::scheduler::dawdle;
use crate::{WORLD, buffer, source};

/// The blocking, nonblocking and persistent form.
fn run_in_form(
    engine: &mut Engine,
    comm: CommId,
    form: usize,
    (shape, operands): (Collective, Operands),
) -> Result<()> {
    let request = match form {
        0 => return engine.collective(comm, &shape, operands),
        1 => engine.start_collective(comm, &shape, operands)?,
        _ => engine.prepare_collective(comm, &shape, operands).and_then(|it| engine.start(it).map(|()| it))?,
    };
    engine.wait(request)?.into_result().map(drop)
}

#[test]
fn a_sum_has_the_same_bits_in_every_form_with_and_without_slots() {
    let sum = Kernel::new(Operation::Sum, Primitive::Double).unwrap();
    for cluster in clusters().filter(|cluster| cluster.has_shared_memory && cluster.size > 3) {
        let (mut rng, lengths) = (cluster.rng(), if cluster.size == 5 { &[6, 200, 2600][..] } else { &[6] });
        let inputs = |&words| Vec::from_iter((0..cluster.size).map(|_| random_doubles(words, &mut rng)));
        let inputs = Vec::from_iter(lengths.iter().map(inputs));
        let sums = |engine: &mut Engine, me: usize| {
            // Two ranks use up their slots.
            let other = engine.split(WORLD, (me < 2).then_some(0), 0)?;
            other.map_or(Ok(()), |other| (0..64).try_for_each(|_| engine.duplicate(other).map(drop)))?;
            let (mut all, without_slots) = (Vec::new(), engine.duplicate(WORLD)?);
            for (comm, form) in [(WORLD, 0), (WORLD, 1), (WORLD, 2), (without_slots, 0)] {
                let mut outputs = Vec::from_iter(inputs.iter().map(|inputs| inputs[me].clone()));
                dawdle();
                outputs.iter_mut().try_for_each(|it| run_in_form(engine, comm, form, allreduce(sum, None, it)))?;
                all.push(outputs);
            }
            Ok(all)
        };
        let all = [true, false].map(|has_shared_memory| Cluster { has_shared_memory, ..cluster }.run(sums).concat());
        assert!(all.iter().flatten().all(|each| *each == all[0][0]), "{cluster:?}");
    }
}

const MANY: Cluster = Cluster { size: 18, ranks_per_host: 7, has_shared_memory: true, is_crowded: false, seed: 1 };
const ROOT: usize = 9;

fn block(from: usize, to: usize, words: usize) -> Vec<u64> {
    (0..words).map(|word| (from << 32 | to << 16 | word) as u64).collect()
}

/// A gatherv, scatterv or alltoallv, by `kind`. `lengths` gives the words that one rank sends another, and that the
/// other expects. What arrives is checked unless the call fails.
fn uneven(
    engine: &mut Engine,
    me: usize,
    (kind, form, may_be_short): (usize, usize, bool),
    lengths: impl Fn(usize, usize) -> (usize, usize),
) -> Result<()> {
    let ends = |has_one: bool| if !has_one { 0..MANY.size } else { ROOT..ROOT + 1 };
    let (destinations, sources) = (ends(kind == 0), ends(kind == 1));
    let sent = Vec::from_iter(destinations.clone().map(|to| block(me, to, lengths(me, to).0)));
    let mut received = Vec::from_iter(sources.clone().map(|from| vec![0; lengths(from, me).1]));
    let [send, receive] = [&sent, &received].map(|blocks| Vec::from_iter(blocks.iter().map(|block| 8 * block.len())));
    let (in_place, root) = (false, Root::Rank(ROOT as u32));
    let shape = match kind {
        0 => Collective::Gatherv { send: send[0], receive, may_be_short, in_place, root },
        1 => Collective::Scatterv { send, receive: receive[0], may_be_short, in_place, root },
        _ => Collective::Alltoallv { send, receive, in_place },
    };
    let send = Blocks::Many(sent.iter().map(|block| source(block)).collect());
    let receive = Blocks::Many(received.iter_mut().map(|block| buffer(block)).collect());
    run_in_form(engine, WORLD, form, (shape, Operands { send, receive, reduction: None }))?;
    for (from, mut words) in sources.zip(received).filter(|_| destinations.contains(&me)) {
        words.truncate(lengths(from, me).0);
        assert_eq!(words, block(from, me, lengths(from, me).0));
    }
    Ok(())
}

/// Short enough to be padded, or else with some that go directly.
fn words(from: usize, to: usize, has_long: bool) -> usize {
    if has_long && (from + to).is_multiple_of(11) { 600 } else { (from + 2 * to) % 4 }
}

#[test]
fn uneven_blocks_arrive_in_every_form() {
    MANY.run(|engine, me| {
        for (kind, form, has_long) in (0..18).map(|case| (case % 3, case / 3 % 3, case >= 9)) {
            dawdle();
            uneven(engine, me, (kind, form, false), |from, to| (words(from, to, has_long), words(from, to, has_long)))?;
        }
        Ok(())
    });
}

#[test]
fn uneven_blocks_arrive_whether_or_not_they_lie_one_after_another() {
    let words = |rank: usize| rank % 4 * 3;
    MANY.run(|engine, me| {
        for (kind, form, gap) in (0..18).map(|case| (case % 3, case / 3 % 3, (case / 9 + me / 2) % 2)) {
            let of_rank = |rank| [block(rank, 0, words(rank)), vec![7; gap]].concat();
            let (full, mut own) = (Vec::from_iter((0..MANY.size).flat_map(of_rank)), block(me, 0, words(me)));
            let mut all = if kind == 1 { full.clone() } else { vec![7; full.len()] };
            if kind == 1 {
                own.fill(7);
            }
            let (lengths, whole) = (Vec::from_iter((0..MANY.size).map(|rank| 8 * words(rank))), buffer(&mut all));
            let start = |rank: usize| lengths[..rank].iter().sum::<usize>() + 8 * gap * rank;
            let many = Blocks::Many((0..MANY.size).map(|rank| whole.part(start(rank), lengths[rank])).collect());
            let (one, bytes, root) = (Blocks::One(buffer(&mut own)), lengths[me], Root::Rank(ROOT as u32));
            let (in_place, may_be_short) = (false, false);
            let (shape, send, receive) = match kind {
                0 => (Collective::Gatherv { send: bytes, receive: lengths, may_be_short, in_place, root }, one, many),
                1 => (Collective::Scatterv { send: lengths, receive: bytes, may_be_short, in_place, root }, many, one),
                _ => (Collective::Allgatherv { send: bytes, receive: lengths, in_place }, one, many),
            };
            run_in_form(engine, WORLD, form, (shape, Operands { send, receive, reduction: None }))?;
            assert_eq!(own, block(me, 0, words(me)));
            assert!(all == full || (kind == 0 && me != ROOT), "{kind} at {me}");
        }
        Ok(())
    });
}

#[test]
fn a_rank_with_nothing_to_give_leaves_no_long_block_waiting() {
    MANY.run(|engine, me| {
        let error = if me == 7 {
            let root = Root::Rank(ROOT as u32);
            let shape =
                Collective::Gatherv { send: 0, receive: Vec::new(), may_be_short: false, in_place: false, root };
            let request = engine.fail_collective(WORLD, &shape, true, Error::new(ErrorClass::Count, "no data"))?;
            engine.wait(request)?.error
        } else {
            uneven(engine, me, (0, 0, false), |_, _| (600, 600)).err()
        };
        assert!(error.is_some() || (me != 7 && me != ROOT));
        engine.collective(WORLD, &Collective::Barrier, Operands::default())
    });
}

#[test]
fn a_forwarded_block_of_the_wrong_length_fails_its_receiver_alone() {
    use ErrorClass::{Count, Truncate};
    let cases = [((3, 2), Truncate), ((2, 3), Count), ((600, 2), Truncate), ((2, 600), Count), ((0, 1), Count)];
    MANY.run(|engine, me| {
        for (kind, odd) in [(0, (14, ROOT)), (1, (ROOT, 14))] {
            for ((wrong, class), may_be_short) in cases.into_iter().flat_map(|case| [(case, false), (case, true)]) {
                let lengths = |from, to| if (from, to) == odd { wrong } else { (1, 1) };
                let error = uneven(engine, me, (kind, 0, may_be_short), lengths).err().map(|error| error.class());
                assert_eq!(error, (me == odd.1 && !(may_be_short && class == Count)).then_some(class));
            }
        }
        Ok(())
    });
}

#[test]
fn no_rank_hangs_when_one_is_lost_in_either_stage() {
    for (kind, has_long, victim) in [(0, true, 7), (1, true, 14), (2, false, 0), (2, false, 7), (2, true, 14)] {
        let lengths = |from, to| (words(from, to, has_long), words(from, to, has_long));
        let program = |engine: &mut Engine, me, ()| uneven(engine, me, (kind, victim % 2, false), lengths);
        assert!(!kill_ever_later(MANY, victim, |_| Ok(()), program).is_empty());
    }
}
