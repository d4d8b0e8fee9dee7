//! Collectives with random data, and their results worked out serially.

use fastrand::Rng;
use rankwire_datatype::{Datatype, Kernel, Operation, Primitive};
use rankwire_engine::{Blocks, Collective, CommId, Operands, Reduction, Result, Root};

use crate::cluster::Engine;
use crate::{buffer, source};

/// Composes affine maps, which is associative but not commutative.
fn compose(first: u64, second: u64) -> u64 {
    let (scale, shift) = ((second >> 32) as u32, second as u32);
    u64::from(((first >> 32) as u32).wrapping_mul(scale)) << 32
        | u64::from((first as u32).wrapping_mul(scale).wrapping_add(shift))
}

/// One collective with every rank's data.
pub struct Call {
    inputs: Vec<Vec<u64>>,
    pub outputs: Vec<Vec<u64>>,
    pub expected: Vec<Vec<u64>>,
    pub shape: Collective,
    reduction: Reduction,
}

impl Call {
    pub fn operands(&mut self, rank: usize) -> Operands {
        let (send, receive) =
            (Blocks::One(buffer(&mut self.inputs[rank])), Blocks::One(buffer(&mut self.outputs[rank])));
        Operands { send, receive, reduction: Some(self.reduction.clone()) }
    }

    /// Makes the blocking call. If it succeeds, the result must be right the moment it returns.
    pub fn check(&self, engine: &mut Engine, comm: CommId) -> Result<()> {
        let rank = engine.rank(comm)?.0 as usize;
        let mut output = self.outputs[rank].clone();
        let (send, receive) = (Blocks::One(source(&self.inputs[rank])), Blocks::One(buffer(&mut output)));
        engine.collective(comm, &self.shape, Operands { send, receive, reduction: Some(self.reduction.clone()) })?;
        assert!(output == self.expected[rank], "{:?} has a wrong result", self.shape);
        Ok(())
    }
}

pub const KINDS: u8 = 10;

pub fn random_call(size: usize, rng: &mut Rng) -> Call {
    let (kind, count) = (rng.u8(..KINDS), [0, 1, 5, 40, 2500][rng.usize(..5)]);
    call(size, kind, if kind >= 5 { count.min(40) } else { count }, rng)
}

pub fn call(size: usize, kind: u8, count: usize, rng: &mut Rng) -> Call {
    let (root, commutative) = (rng.usize(..size), rng.bool());
    let (element, in_place, at) = (8, false, Root::Rank(root as u32));
    let inputs: Vec<Vec<u64>> =
        (0..size).map(|_| (0..count * if kind >= 7 { size } else { 1 }).map(|_| rng.u64(..)).collect()).collect();
    let combine = if commutative { u64::wrapping_add } else { compose };
    let fold = |ranks: usize| {
        (0..count).map(|i| inputs[..ranks].iter().map(|input| input[i]).reduce(combine).unwrap()).collect()
    };
    let each = |result: &dyn Fn(usize) -> Vec<u64>| (0..size).map(result).collect::<Vec<_>>();
    let bytes = 8 * count;
    let (shape, expected) = match kind {
        0 => (Collective::Barrier, each(&|_| Vec::new())),
        1 => (Collective::Broadcast { bytes, root: at }, each(&|_| inputs[root].clone())),
        2 => (Collective::Allreduce { bytes, element, commutative, in_place }, vec![fold(size); size]),
        3 => (
            Collective::Reduce { bytes, element, commutative, in_place, root: at },
            each(&|rank| if rank == root { fold(size) } else { Vec::new() }),
        ),
        4 => (Collective::Scan { bytes, element, in_place }, each(&|rank| fold(rank + 1))),
        5 => (Collective::Allgather { send: bytes, receive: bytes, in_place }, each(&|_| inputs.concat())),
        6 => (
            Collective::Gather { bytes, in_place, root: at },
            each(&|rank| if rank == root { inputs.concat() } else { Vec::new() }),
        ),
        7 => (
            Collective::Scatter { bytes, in_place, root: at },
            each(&|rank| inputs[root][rank * count..][..count].into()),
        ),
        8 => (
            Collective::ReduceScatterBlock { bytes, element, commutative, in_place },
            each(&|rank| {
                (rank * count..)
                    .take(count)
                    .map(|i| inputs.iter().map(|input| input[i]).reduce(combine).unwrap())
                    .collect()
            }),
        ),
        _ => (
            Collective::Alltoall { send: bytes, receive: bytes, in_place },
            each(&|rank| inputs.iter().flat_map(|input| &input[rank * count..][..count]).copied().collect()),
        ),
    };
    let outputs =
        each(&|rank| if kind == 1 && rank == root { inputs[root].clone() } else { vec![0; expected[rank].len()] });
    let reduction = match commutative {
        true => Reduction::predefined(Kernel::new(Operation::Sum, Primitive::UInt64).unwrap()),
        false => Reduction::user(Datatype::primitive(Primitive::UInt64), |input, inout, count| {
            let (input, inout) = (input.cast::<u64>(), inout.cast::<u64>());
            (0..count).for_each(|i| unsafe { *inout.add(i) = compose(*input.add(i), *inout.add(i)) });
        }),
    };
    Call { inputs, outputs, expected, shape, reduction }
}

pub fn barrier(engine: &mut Engine, comm: CommId) -> Result<()> {
    engine.collective(comm, &Collective::Barrier, Operands::default())
}

/// Doubles of many magnitudes, as bits, whose sum depends on the order in which they are added.
pub fn random_doubles(count: usize, rng: &mut Rng) -> Vec<u64> {
    (0..count).map(|_| ((rng.f64() - 0.5) * f64::from(1 << rng.u8(..8))).to_bits()).collect()
}

pub fn sum_in_rank_order(inputs: &[Vec<u64>]) -> Vec<u64> {
    let sum = |at: usize| inputs.iter().map(|input| f64::from_bits(input[at])).sum::<f64>().to_bits();
    (0..inputs[0].len()).map(sum).collect()
}

/// With no `input` it is in place.
pub fn allreduce(kernel: Kernel, input: Option<&[u64]>, output: &mut [u64]) -> (Collective, Operands) {
    let (bytes, element, in_place) = (size_of_val(output), kernel.element_size(), input.is_none());
    let (send, receive) = (Blocks::One(input.map(source).unwrap_or_default()), Blocks::One(buffer(output)));
    let operands = Operands { send, receive, reduction: Some(Reduction::predefined(kernel)) };
    (Collective::Allreduce { bytes, element, commutative: true, in_place }, operands)
}
