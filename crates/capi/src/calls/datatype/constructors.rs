//! The datatype constructors. The shims have refused negative counts, and made slices as long as `count` says.
#![allow(clippy::too_many_arguments, reason = "the parameters are the standard's")]

use super::registry::{Origin, lookup, register};
use crate::abi::*;
use crate::argument::non_negative;
use crate::failure::{Result, fail};
use rankwire_datatype::{Datatype, Distribution, Error, Order};

type New = Cell<DatatypeHandle>;

pub(super) const ORDERS: [(c_int, Order); 2] = [(ORDER_C, Order::C), (ORDER_FORTRAN, Order::Fortran)];
pub(super) const DISTRIBUTIONS: [(c_int, Distribution); 3] = [
    (DISTRIBUTE_NONE, Distribution::None),
    (DISTRIBUTE_BLOCK, Distribution::Block),
    (DISTRIBUTE_CYCLIC, Distribution::Cyclic),
];

fn derive(
    form: Form,
    old: DatatypeHandle,
    new: &New,
    build: impl FnOnce(&Datatype) -> std::result::Result<Datatype, Error>,
) -> Result {
    let (element, origin) = lookup(old)?;
    new.set(register(build(&element)?, Origin::Constructed { form, elements: [origin].into() }, false));
    Ok(())
}

fn lengths(values: &[impl Width], name: &'static str) -> Result<Vec<usize>> {
    values.iter().map(|&value| non_negative(value, name)).collect()
}

fn offsets(values: &[impl Width]) -> Vec<isize> {
    values.iter().map(|&value| value.into() as isize).collect()
}

fn choose<T: Copy>(choices: &[(c_int, T)], value: c_int, family: &str) -> Result<T> {
    match choices.iter().find(|(constant, _)| *constant == value) {
        Some((_, choice)) => Ok(*choice),
        None => fail!(ERR_ARG, "{value} is none of the {family} constants"),
    }
}

pub(crate) fn type_contiguous(form: Form, count: i64, old: DatatypeHandle, new: &New) -> Result {
    derive(form, old, new, |element| Datatype::contiguous(count as usize, element))
}

pub(crate) fn type_vector(form: Form, count: i64, block: i64, stride: i64, old: DatatypeHandle, new: &New) -> Result {
    derive(form, old, new, |element| Datatype::vector(count as usize, block as usize, stride as isize, element))
}

pub(crate) fn type_create_hvector(
    form: Form,
    count: i64,
    block: i64,
    stride: i64,
    old: DatatypeHandle,
    new: &New,
) -> Result {
    derive(form, old, new, |element| Datatype::hvector(count as usize, block as usize, stride as isize, element))
}

pub(crate) fn type_indexed(
    form: Form,
    blocks: &[impl Width],
    displacements: &[impl Width],
    old: DatatypeHandle,
    new: &New,
) -> Result {
    let blocks = lengths(blocks, "a block length")?;
    derive(form, old, new, |element| Datatype::indexed(&blocks, &offsets(displacements), element))
}

pub(crate) fn type_create_hindexed(
    form: Form,
    blocks: &[impl Width],
    displacements: &[i64],
    old: DatatypeHandle,
    new: &New,
) -> Result {
    let blocks = lengths(blocks, "a block length")?;
    derive(form, old, new, |element| Datatype::hindexed(&blocks, &offsets(displacements), element))
}

pub(crate) fn type_create_indexed_block(
    form: Form,
    block: i64,
    displacements: &[impl Width],
    old: DatatypeHandle,
    new: &New,
) -> Result {
    derive(form, old, new, |element| Datatype::indexed_block(block as usize, &offsets(displacements), element))
}

pub(crate) fn type_create_hindexed_block(
    form: Form,
    block: i64,
    displacements: &[i64],
    old: DatatypeHandle,
    new: &New,
) -> Result {
    derive(form, old, new, |element| Datatype::hindexed_block(block as usize, &offsets(displacements), element))
}

pub(crate) fn type_create_struct(
    form: Form,
    blocks: &[impl Width],
    displacements: &[i64],
    types: &[DatatypeHandle],
    new: &New,
) -> Result {
    let (elements, origins): (Vec<_>, Vec<_>) = types.iter().map(|&handle| lookup(handle)).collect::<Result<_>>()?;
    let datatype = Datatype::structure(&lengths(blocks, "a block length")?, &offsets(displacements), &elements)?;
    new.set(register(datatype, Origin::Constructed { form, elements: origins.into() }, false));
    Ok(())
}

pub(crate) fn type_create_resized(form: Form, old: DatatypeHandle, lower_bound: i64, extent: i64, new: &New) -> Result {
    derive(form, old, new, |element| Datatype::resized(element, lower_bound as isize, extent as isize))
}

pub(crate) fn type_create_subarray<C: Width>(
    form: Form,
    sizes: &[C],
    subsizes: &[C],
    starts: &[C],
    order: c_int,
    old: DatatypeHandle,
    new: &New,
) -> Result {
    let (sizes, subsizes) = (lengths(sizes, "a size")?, lengths(subsizes, "a subsize")?);
    let (starts, order) = (lengths(starts, "a start")?, choose(&ORDERS, order, "MPI_ORDER_")?);
    derive(form, old, new, |element| Datatype::subarray(&sizes, &subsizes, &starts, order, element))
}

pub(crate) fn type_create_darray(
    form: Form,
    processes: c_int,
    rank: c_int,
    sizes: &[impl Width],
    distributions: &[c_int],
    blocks: &[c_int],
    grid: &[c_int],
    order: c_int,
    old: DatatypeHandle,
    new: &New,
) -> Result {
    let (processes, rank) = (non_negative(processes, "size")?, non_negative(rank, "rank")?);
    let (sizes, grid) = (lengths(sizes, "a global size")?, lengths(grid, "a size of the process grid")?);
    let order = choose(&ORDERS, order, "MPI_ORDER_")?;
    let dimension = |(&distribution, &block)| {
        let block = match block {
            DISTRIBUTE_DFLT_DARG => None,
            extensions::BLOCK_SIZE_19 => Some(19),
            _ if distribution == DISTRIBUTE_NONE => usize::try_from(block).ok(),
            _ => Some(non_negative(block, "a distribution argument")?),
        };
        Ok((choose(&DISTRIBUTIONS, distribution, "MPI_DISTRIBUTE_")?, block))
    };
    let (distributions, blocks): (Vec<_>, Vec<_>) =
        distributions.iter().zip(blocks).map(dimension).collect::<Result<_>>()?;
    derive(form, old, new, |element| {
        Datatype::darray(processes, rank, &sizes, &distributions, &blocks, &grid, order, element)
    })
}
