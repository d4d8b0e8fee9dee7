//! How a datatype was built: what `MPI_Type_get_envelope` and `MPI_Type_get_contents` report.

use alloc::vec::Vec;
use core::slice;

use crate::{Datatype, Primitive};

/// Which dimension of an array varies fastest in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// The last: row-major.
    C,
    /// The first: column-major.
    Fortran,
}

/// How one dimension of a distributed array is dealt to the processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// It is not divided.
    None,
    /// One block each; by default the shortest that covers the dimension.
    Block,
    /// Blocks in turn; by default of one element.
    Cyclic,
}

/// The constructor of a datatype and its arguments, which the [`Datatype`] function of the same name explains.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the constructors document their arguments")]
pub enum Contents {
    Primitive(Primitive),
    Dup {
        element: Datatype,
    },
    Contiguous {
        count: usize,
        element: Datatype,
    },
    Vector {
        count: usize,
        block_length: usize,
        stride: isize,
        element: Datatype,
    },
    Hvector {
        count: usize,
        block_length: usize,
        stride: isize,
        element: Datatype,
    },
    Indexed {
        block_lengths: Vec<usize>,
        displacements: Vec<isize>,
        element: Datatype,
    },
    Hindexed {
        block_lengths: Vec<usize>,
        displacements: Vec<isize>,
        element: Datatype,
    },
    IndexedBlock {
        block_length: usize,
        displacements: Vec<isize>,
        element: Datatype,
    },
    HindexedBlock {
        block_length: usize,
        displacements: Vec<isize>,
        element: Datatype,
    },
    Structure {
        block_lengths: Vec<usize>,
        displacements: Vec<isize>,
        elements: Vec<Datatype>,
    },
    Subarray {
        sizes: Vec<usize>,
        subsizes: Vec<usize>,
        starts: Vec<usize>,
        order: Order,
        element: Datatype,
    },
    Darray {
        processes: usize,
        rank: usize,
        sizes: Vec<usize>,
        distributions: Vec<Distribution>,
        block_lengths: Vec<Option<usize>>,
        grid: Vec<usize>,
        order: Order,
        element: Datatype,
    },
    Resized {
        lower_bound: isize,
        extent: isize,
        element: Datatype,
    },
}

/// A constructor without its arguments: the standard's `MPI_COMBINER_` constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "named as in the standard")]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Structure,
    Subarray,
    Darray,
    Resized,
}

/// A constructor and how many arguments of each C type it takes in its `int` form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// The constructor.
    pub combiner: Combiner,
    /// How many are `int`.
    pub integers: usize,
    /// How many are `MPI_Aint`.
    pub addresses: usize,
    /// How many are datatypes.
    pub datatypes: usize,
}

impl Contents {
    /// The datatypes among the arguments.
    pub fn elements(&self) -> &[Datatype] {
        match self {
            Self::Primitive(_) => &[],
            Self::Structure { elements, .. } => elements,
            Self::Dup { element }
            | Self::Contiguous { element, .. }
            | Self::Vector { element, .. }
            | Self::Hvector { element, .. }
            | Self::Indexed { element, .. }
            | Self::Hindexed { element, .. }
            | Self::IndexedBlock { element, .. }
            | Self::HindexedBlock { element, .. }
            | Self::Subarray { element, .. }
            | Self::Darray { element, .. }
            | Self::Resized { element, .. } => slice::from_ref(element),
        }
    }

    pub(crate) fn envelope(&self) -> Envelope {
        let (combiner, integers, addresses) = match self {
            Self::Primitive(_) => (Combiner::Named, 0, 0),
            Self::Dup { .. } => (Combiner::Dup, 0, 0),
            Self::Contiguous { .. } => (Combiner::Contiguous, 1, 0),
            Self::Vector { .. } => (Combiner::Vector, 3, 0),
            Self::Hvector { .. } => (Combiner::Hvector, 2, 1),
            Self::Indexed { displacements, .. } => (Combiner::Indexed, 1 + 2 * displacements.len(), 0),
            Self::Hindexed { displacements, .. } => (Combiner::Hindexed, 1 + displacements.len(), displacements.len()),
            Self::IndexedBlock { displacements, .. } => (Combiner::IndexedBlock, 2 + displacements.len(), 0),
            Self::HindexedBlock { displacements, .. } => (Combiner::HindexedBlock, 2, displacements.len()),
            Self::Structure { elements, .. } => (Combiner::Structure, 1 + elements.len(), elements.len()),
            Self::Subarray { sizes, .. } => (Combiner::Subarray, 2 + 3 * sizes.len(), 0),
            Self::Darray { sizes, .. } => (Combiner::Darray, 4 + 4 * sizes.len(), 0),
            Self::Resized { .. } => (Combiner::Resized, 0, 2),
        };
        Envelope { combiner, integers, addresses, datatypes: self.elements().len() }
    }
}
