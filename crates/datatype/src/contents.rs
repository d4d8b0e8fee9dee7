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

/// One of MPI-1's types without data, which set a bound of every type that is built from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    /// `MPI_LB`.
    LowerBound,
    /// `MPI_UB`.
    UpperBound,
}

/// The constructor of a datatype and its arguments, which the [`Datatype`] function of the same name explains.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the constructors document their arguments")]
pub enum Contents {
    Primitive(Primitive),
    Marker(Marker),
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

impl Contents {
    /// The datatypes among the arguments.
    pub fn elements(&self) -> &[Datatype] {
        match self {
            Self::Primitive(_) | Self::Marker(_) => &[],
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

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Primitive(primitive) => primitive.name(),
            Self::Marker(Marker::LowerBound) => "MPI_LB",
            Self::Marker(Marker::UpperBound) => "MPI_UB",
            Self::Dup { .. } => "Dup",
            Self::Contiguous { .. } => "Contiguous",
            Self::Vector { .. } => "Vector",
            Self::Hvector { .. } => "Hvector",
            Self::Indexed { .. } => "Indexed",
            Self::Hindexed { .. } => "Hindexed",
            Self::IndexedBlock { .. } => "IndexedBlock",
            Self::HindexedBlock { .. } => "HindexedBlock",
            Self::Structure { .. } => "Structure",
            Self::Subarray { .. } => "Subarray",
            Self::Darray { .. } => "Darray",
            Self::Resized { .. } => "Resized",
        }
    }
}
