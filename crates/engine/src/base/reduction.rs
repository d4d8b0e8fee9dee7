//! Applies a reduction's operation, predefined or the user's, to buffers of any layout.

use std::sync::Arc;

use rankwire_datatype::{self as datatype, Datatype, Kernel};

use super::owned::{ALIGNMENT, Owned};
use super::{Buffer, Collective, Result, device, refuse};

/// Computes `inout[i] = input[i] op inout[i]` for a number of elements.
type Function = dyn Fn(*const u8, *mut u8, usize) + Send + Sync;

/// An operation on elements of one type.
#[derive(Clone)]
pub struct Reduction(Operation);

#[derive(Clone)]
enum Operation {
    Predefined(Kernel),
    /// With the address of the function that does the work, or 0.
    User(Arc<(Datatype, Box<Function>)>, usize),
}

impl Reduction {
    /// A predefined operation.
    #[inline]
    pub fn predefined(kernel: Kernel) -> Self {
        Self(Operation::Predefined(kernel))
    }

    /// The user's operation. `function(input, inout, count)` gets two arrays of `datatype`, aligned at least as
    /// the user's own were, and stores `input[i] op inout[i]` in the second. It may call the engine.
    pub fn user(datatype: Datatype, function: impl Fn(*const u8, *mut u8, usize) + Send + Sync + 'static) -> Self {
        Self(Operation::User(Arc::new((datatype, Box::new(function))), 0))
    }

    /// Says that a user's operation calls the function at `address`, whose name `--check` compares between ranks.
    #[must_use]
    pub fn calling(mut self, address: usize) -> Self {
        if let Operation::User(_, known) = &mut self.0 {
            *known = address;
        }
        self
    }

    pub(crate) fn name(&self) -> &'static str {
        use datatype::Operation::*;
        let Operation::Predefined(kernel) = self.0 else { return "an operation of the program's" };
        match kernel.operation() {
            Sum => "MPI_SUM",
            Product => "MPI_PROD",
            Min => "MPI_MIN",
            Max => "MPI_MAX",
            BitAnd => "MPI_BAND",
            BitOr => "MPI_BOR",
            BitXor => "MPI_BXOR",
            LogicalAnd => "MPI_LAND",
            LogicalOr => "MPI_LOR",
            LogicalXor => "MPI_LXOR",
            MinLoc => "MPI_MINLOC",
            MaxLoc => "MPI_MAXLOC",
            Replace => "MPI_REPLACE",
            NoOp => "MPI_NO_OP",
        }
    }

    /// All that the ranks of a collective must agree on about their operation, in words.
    pub(crate) fn identity(&self, shape: &Collective) -> String {
        use Collective::{Allreduce, Reduce, ReduceScatter, ReduceScatterBlock};
        let mut words = self.name().to_owned();
        if let Operation::User(_, address @ 1..) = self.0 {
            words.extend(rankwire_diagnose::function_at(address).map(|function| format!(", {function}")));
        }
        if let Reduce { commutative: false, .. }
        | Allreduce { commutative: false, .. }
        | ReduceScatter { commutative: false, .. }
        | ReduceScatterBlock { commutative: false, .. } = shape
        {
            words += ", not commutative";
        }
        words
    }

    /// The packed size of what the operation takes as one element.
    #[inline]
    pub fn element_size(&self) -> usize {
        match &self.0 {
            Operation::Predefined(kernel) => kernel.element_size(),
            Operation::User(user, _) => user.0.size(),
        }
    }

    #[inline]
    pub(crate) fn kernel(&self) -> Option<Kernel> {
        if let Operation::Predefined(kernel) = self.0 { Some(kernel) } else { None }
    }

    /// Stores `left op right` in `into`, which is one of them or shares no byte with either. All have one length.
    pub fn apply(&self, left: &Buffer, right: &Buffer, into: &Buffer) -> Result<()> {
        let length = into.len();
        assert!(left.len() == length && right.len() == length, "the operands of a reduction differ in length");
        match (&self.0, left.start(), right.start(), into.start()) {
            _ if length == 0 => {}
            // SAFETY: the three buffers have this length, and overlap only as the kernel allows.
            (Operation::Predefined(kernel), Some(left), Some(right), Some(out)) => unsafe {
                kernel.apply(left, right, out, length)
            },
            (Operation::Predefined(kernel), ..) if device::reduce(*kernel, left, right, into) => {}
            (Operation::Predefined(..), ..) => {
                let (left, right) = (Owned::copy_of(left)?, Owned::copy_of(right)?);
                self.apply(&left.buffer(), &right.buffer(), &right.buffer())?;
                into.copy_from(&right.buffer());
            }
            (Operation::User(user, _), ..) => apply_user(&user.0, &user.1, left, right, into)?,
        }
        Ok(())
    }
}

fn apply_user(datatype: &Datatype, function: &Function, left: &Buffer, right: &Buffer, into: &Buffer) -> Result<()> {
    let count = into.len() / datatype.size();
    let alignment = (1 << datatype.size().trailing_zeros()).min(ALIGNMENT);
    let as_array = |buffer: &Buffer| {
        // The function may assign whole elements, so even a single one must have no padding.
        let base = buffer.start()?.wrapping_offset(datatype.contiguous_start(count.max(2))?.wrapping_neg());
        base.addr().is_multiple_of(alignment).then_some(base)
    };
    if let (Some(input), Some(inout)) = (as_array(left), as_array(into))
        && input != inout
    {
        if right.start() != into.start() {
            into.copy_from(right);
        }
        function(input, inout, count);
        return Ok(());
    }
    let (input, inout) = (HostArray::of(left, datatype, count)?, HostArray::of(right, datatype, count)?);
    function(input.base, inout.base, count);
    into.copy_from(&inout.elements);
    Ok(())
}

/// A copy of some elements in the host's memory, laid out as their datatype says.
pub struct HostArray {
    /// The address that the datatype's displacements count from.
    pub base: *mut u8,
    /// The same bytes, for as long as the array lives.
    pub elements: Buffer,
    _memory: Owned,
}

impl HostArray {
    /// A copy of `original`, which has `count` elements of `datatype`, and at least one.
    pub fn of(original: &Buffer, datatype: &Datatype, count: usize) -> Result<Self> {
        // The function may assign whole elements, padding included, so the nominal bounds count too.
        let (lower, true_lower) = (datatype.lower_bound() as i128, datatype.true_lower_bound() as i128);
        let ends = [lower, lower + datatype.extent() as i128, true_lower, true_lower + datatype.true_extent() as i128];
        let last = (count as i128 - 1) * datatype.extent() as i128;
        let low = ends.iter().fold(lower, |low, &end| low.min(end)) + last.min(0);
        let high = ends.iter().fold(lower, |high, &end| high.max(end)) + last.max(0);
        let low = low - low.rem_euclid(ALIGNMENT as i128);
        let Ok(span) = usize::try_from(high - low) else {
            refuse!(NoMem, "{count} elements of the datatype span more than the address space");
        };
        let memory = Owned::new(span)?;
        let base = memory.start().wrapping_sub(low as usize);
        // SAFETY: the memory covers every element's bounds, and lives as long as the buffer.
        let elements = unsafe { Buffer::typed(base, count, datatype) };
        elements.copy_from(original);
        Ok(Self { base, elements, _memory: memory })
    }
}

/// One call of [`Reduction::apply`], to be made later.
pub(crate) struct DeferredReduction {
    pub reduction: Reduction,
    pub left: Buffer,
    pub right: Buffer,
    pub into: Buffer,
    /// Holds a message that is one of the operands.
    pub _incoming: Owned,
}

impl DeferredReduction {
    pub fn run(&self) -> Result<()> {
        self.reduction.apply(&self.left, &self.right, &self.into)
    }
}
