//! `MPI_Type_get_envelope` and `MPI_Type_get_contents`: a constructor's arguments, sorted by their C types.

use super::constructors::{DISTRIBUTIONS, ORDERS};
use super::registry::{Origin, lookup, register};
use crate::abi::*;
use crate::failure::{Result, fail};
use rankwire_datatype::{Contents, Datatype};

#[derive(Default)]
struct Arguments {
    combiner: c_int,
    /// Whether the constructor was a `_c` form, whose counts and addresses are all large counts.
    is_large: bool,
    integers: Vec<c_int>,
    addresses: Vec<i64>,
    large_counts: Vec<i64>,
    datatypes: Vec<(Datatype, Origin)>,
}

impl Arguments {
    fn of(handle: DatatypeHandle) -> Result<Self> {
        let (datatype, origin) = lookup(handle)?;
        let mut arguments = Self::default();
        arguments.combiner = match origin {
            Origin::Named(_) => COMBINER_NAMED,
            Origin::Fortran { combiner, precision, range, .. } => {
                arguments.integers.extend(precision.into_iter().chain([range]));
                combiner
            }
            Origin::Constructed { form, elements } => {
                arguments.is_large = form == Form::Large;
                arguments.datatypes =
                    datatype.contents().elements().iter().cloned().zip(elements.iter().cloned()).collect();
                arguments.add(datatype.contents())
            }
        };
        Ok(arguments)
    }

    /// As [`Self::of`], for the forms that have no place for large counts.
    fn of_small(handle: DatatypeHandle) -> Result<Self> {
        let arguments = Self::of(handle)?;
        if arguments.is_large {
            fail!(ERR_TYPE, "the datatype was made by a large-count constructor: call this function's _c form");
        }
        Ok(arguments)
    }

    /// Adds values that are `int` in both forms.
    fn integers<T: Copy + TryInto<i64>>(&mut self, values: &[T]) -> &mut Self {
        self.integers.extend(values.iter().map(|&value| c_int::or_undefined(value)));
        self
    }

    fn counts<T: Copy + TryInto<i64>>(&mut self, values: &[T]) -> &mut Self {
        if !self.is_large {
            return self.integers(values);
        }
        self.large_counts.extend(values.iter().map(|&value| i64::or_undefined(value)));
        self
    }

    fn addresses(&mut self, values: &[isize]) -> &mut Self {
        let list = if self.is_large { &mut self.large_counts } else { &mut self.addresses };
        list.extend(values.iter().map(|&value| value as i64));
        self
    }

    /// Adds a constructor's arguments in the standard's order, and returns its combiner.
    fn add(&mut self, contents: &Contents) -> c_int {
        let (combiner, _) = match contents {
            Contents::Primitive(_) | Contents::Marker(_) => (COMBINER_NAMED, self),
            Contents::Dup { .. } => (COMBINER_DUP, self),
            Contents::Contiguous { count, .. } => (COMBINER_CONTIGUOUS, self.counts(&[*count])),
            Contents::Vector { count, block_length, stride, .. } => {
                (COMBINER_VECTOR, self.counts(&[*count, *block_length]).counts(&[*stride]))
            }
            Contents::Hvector { count, block_length, stride, .. } => {
                (COMBINER_HVECTOR, self.counts(&[*count, *block_length]).addresses(&[*stride]))
            }
            Contents::Indexed { block_lengths, displacements, .. } => {
                (COMBINER_INDEXED, self.counts(&[block_lengths.len()]).counts(block_lengths).counts(displacements))
            }
            Contents::Hindexed { block_lengths, displacements, .. } => {
                (COMBINER_HINDEXED, self.counts(&[block_lengths.len()]).counts(block_lengths).addresses(displacements))
            }
            Contents::IndexedBlock { block_length, displacements, .. } => {
                (COMBINER_INDEXED_BLOCK, self.counts(&[displacements.len(), *block_length]).counts(displacements))
            }
            Contents::HindexedBlock { block_length, displacements, .. } => {
                (COMBINER_HINDEXED_BLOCK, self.counts(&[displacements.len(), *block_length]).addresses(displacements))
            }
            Contents::Structure { block_lengths, displacements, .. } => {
                (COMBINER_STRUCT, self.counts(&[block_lengths.len()]).counts(block_lengths).addresses(displacements))
            }
            Contents::Subarray { sizes, subsizes, starts, order, .. } => {
                self.integers(&[sizes.len()]).counts(sizes).counts(subsizes).counts(starts);
                (COMBINER_SUBARRAY, self.constants(&ORDERS, &[*order]))
            }
            Contents::Darray { processes, rank, sizes, distributions, block_lengths, grid, order, .. } => {
                let blocks = block_lengths.iter().map(|block| match *block {
                    None => DISTRIBUTE_DFLT_DARG,
                    Some(19) => extensions::BLOCK_SIZE_19,
                    Some(length) => c_int::or_undefined(length),
                });
                self.integers(&[*processes, *rank, sizes.len()]).counts(sizes).constants(&DISTRIBUTIONS, distributions);
                (
                    COMBINER_DARRAY,
                    self.integers(&blocks.collect::<Vec<_>>()).integers(grid).constants(&ORDERS, &[*order]),
                )
            }
            Contents::Resized { lower_bound, extent, .. } => {
                (COMBINER_RESIZED, self.addresses(&[*lower_bound, *extent]))
            }
        };
        combiner
    }

    fn constants<T: PartialEq>(&mut self, choices: &[(c_int, T)], values: &[T]) -> &mut Self {
        let constant = |value| choices.iter().find(|(_, choice)| choice == value).map(|(constant, _)| *constant);
        self.integers.extend(values.iter().filter_map(constant));
        self
    }

    fn write_envelope<C: Width>(&self, numbers: [&Cell<C>; 4], combiner: &Cell<c_int>) {
        for (number, length) in numbers.into_iter().zip(self.lengths()) {
            number.set(C::or_undefined(length));
        }
        combiner.set(self.combiner);
    }

    fn lengths(&self) -> [usize; 4] {
        [self.integers.len(), self.addresses.len(), self.large_counts.len(), self.datatypes.len()]
    }

    fn write_contents(
        self,
        integers: &[Cell<c_int>],
        addresses: &[Cell<i64>],
        large_counts: &[Cell<i64>],
        datatypes: &[Cell<DatatypeHandle>],
    ) -> Result {
        if self.combiner == COMBINER_NAMED {
            fail!(ERR_TYPE, "a named datatype has no contents");
        }
        let room = [integers.len(), addresses.len(), large_counts.len(), datatypes.len()];
        let names = ["integers", "addresses", "large_counts", "datatypes"];
        for ((room, needed), name) in room.into_iter().zip(self.lengths()).zip(names) {
            if room < needed {
                fail!(ERR_ARG, "max_{name} is {room}, but the datatype has {needed}");
            }
        }
        fill(integers, self.integers);
        fill(addresses, self.addresses);
        fill(large_counts, self.large_counts);
        for (place, (datatype, origin)) in datatypes.iter().zip(self.datatypes) {
            place.set(match origin {
                Origin::Named(handle) | Origin::Fortran { handle, .. } => handle,
                Origin::Constructed { .. } => register(datatype, origin, true),
            });
        }
        Ok(())
    }
}

fn fill<T>(places: &[Cell<T>], values: Vec<T>) {
    places.iter().zip(values).for_each(|(place, value)| place.set(value));
}

pub(crate) fn type_get_envelope(
    handle: DatatypeHandle,
    integers: &Cell<c_int>,
    addresses: &Cell<c_int>,
    datatypes: &Cell<c_int>,
    combiner: &Cell<c_int>,
) -> Result {
    Arguments::of_small(handle)?.write_envelope([integers, addresses, &Cell::new(0), datatypes], combiner);
    Ok(())
}

pub(crate) fn type_get_envelope_c(
    handle: DatatypeHandle,
    integers: &Cell<i64>,
    addresses: &Cell<i64>,
    large_counts: &Cell<i64>,
    datatypes: &Cell<i64>,
    combiner: &Cell<c_int>,
) -> Result {
    Arguments::of(handle)?.write_envelope([integers, addresses, large_counts, datatypes], combiner);
    Ok(())
}

pub(crate) fn type_get_contents(
    handle: DatatypeHandle,
    integers: &[Cell<c_int>],
    addresses: &[Cell<i64>],
    datatypes: &[Cell<DatatypeHandle>],
) -> Result {
    Arguments::of_small(handle)?.write_contents(integers, addresses, &[], datatypes)
}

pub(crate) fn type_get_contents_c(
    handle: DatatypeHandle,
    integers: &[Cell<c_int>],
    addresses: &[Cell<i64>],
    large_counts: &[Cell<i64>],
    datatypes: &[Cell<DatatypeHandle>],
) -> Result {
    Arguments::of(handle)?.write_contents(integers, addresses, large_counts, datatypes)
}
