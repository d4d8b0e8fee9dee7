//! Contracts a network by a plan.
//!
//! A [`Program`] is a plan compiled for one type of number and one [`Device`]: every tensor's layout, place in memory
//! and kernel is settled there, with no array at hand. An [`Executor`] runs any range of its slices, and [`contract`]
//! and [`contract_on`] run them all.
//!
//! Tensors are rescaled when they would leave the range of their type, so a result may be of any size.
//! [`contract_scaled`] gives it as mantissas and an exponent.

mod arena;
mod axis;
mod buffer;
mod compiler;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod executor;
mod float;
mod inputs;
mod kernel;
mod order;
mod program;
mod reference;
mod rescaler;
mod scalar;
mod scaled;
mod subtree;
mod total;
#[cfg(feature = "cuda")]
mod unscaled;
mod wide;

pub use buffer::Buffer;
#[cfg(feature = "cuda")]
pub use cuda::{Gpu, GpuError};
pub use executor::Executor;
pub use inputs::{expect_finite, input_elements, seeded_inputs, split_inputs};
pub use num_complex::{Complex32, Complex64};
pub use order::order_slices;
pub use program::Program;
pub use reference::Reference;
pub use scalar::Scalar;
pub use scaled::{Scale, Scaled};
pub use subtree::Subtree;
pub use total::{Bins, Block, Total, add_bins};

use crate::network::Network;
use crate::plan::{Count, Plan, PlanError};

/// Where a contraction runs. Its inputs and its result are in the host's memory in any case.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Device {
    /// Rayon's threads.
    #[default]
    Cpu,
    /// An NVIDIA GPU, with the feature `cuda`.
    #[cfg(feature = "cuda")]
    Cuda(Gpu),
}

impl Device {
    /// About how many multiplications of `T` this process does in a second, on a plan with many small legs. It is not
    /// measured, so what is decided by it can be repeated.
    pub fn rate<T: Scalar>(&self) -> f64 {
        let in_f64 = match self {
            Self::Cpu => 3e9 * rayon::current_num_threads() as f64,
            #[cfg(feature = "cuda")]
            Self::Cuda(_) => 1e12,
        };
        // Such plans are bound by moving numbers, not by arithmetic.
        in_f64 * size_of::<f64>() as f64 / size_of::<T>() as f64
    }
}

/// Why a contraction was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExecError {
    /// The plan cannot be run.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// The GPU cannot be used.
    #[cfg(feature = "cuda")]
    #[error(transparent)]
    Gpu(#[from] GpuError),
    /// The tensors could not be addressed, whatever the machine.
    #[error("the plan is too large for memory: its tensors take more than 2^60 bytes")]
    Unaddressable,
    /// The system refused memory.
    #[error("the plan is too large for memory: the system refused {0} bytes")]
    OutOfMemory(u64),
    /// An array does not have the length that the network gives it.
    #[error("{what} has {found} elements, but the network needs {expected}")]
    Length {
        /// Which array.
        what: String,
        /// The length that it must have.
        expected: usize,
        /// The length that it has.
        found: usize,
    },
    /// An input has a NaN or an infinity.
    #[error("element {element} of input {input} is {value}, and inputs must be finite")]
    NotFinite {
        /// Which input, from 0.
        input: usize,
        /// Its first such element, in row-major order.
        element: usize,
        /// That element.
        value: String,
    },
    /// Plain numbers were asked for, and their type cannot hold the result. A [`Scaled`] can.
    #[error("the result reaches 10^{log10:.2}, which {precision} precision cannot hold")]
    OutOfRange {
        /// The decimal logarithm of its largest part.
        log10: f64,
        /// `single` or `double`.
        precision: &'static str,
    },
    /// A mantissa is not finite, as when a device that does not rescale its intermediates has overflowed.
    #[error("an intermediate overflowed and was not rescaled; contract on the CPU, or in double precision")]
    Overflow,
    /// The result may depend on numbers that were too small to keep.
    #[error(
        "underflow may have spoiled the result: one tensor's elements differ by more than their type can span, or a \
         GPU's intermediates became too small; use double precision, the CPU, or a plan that slices the legs along \
         which they differ"
    )]
    Underflow,
    /// A range of slices goes past the last.
    #[error("slices up to {end} were asked for, but there are {slices}")]
    NoSuchSlice {
        /// The end of the range.
        end: u64,
        /// How many slices there are.
        slices: u64,
    },
    /// The [`Reference`] would take too long or too much memory.
    #[error(
        "the network is too large to check: unsliced, it takes {cost} multiplications and a tensor of {largest} \
         elements, and the limits are {} and {}",
        reference::MOST_COST,
        reference::MOST_ELEMENTS
    )]
    TooLargeToCheck {
        /// The multiplications that it would take.
        cost: Count,
        /// The elements of its largest tensor.
        largest: Count,
    },
    /// The [`Reference`] has only zeros to compare.
    #[error("the check proves nothing: every term of the result is 0")]
    NothingToCheck,
    /// A result differs from the [`Reference`] by more than rounding.
    #[error("the check failed: element {element} is {found}, but the reference has {expected}")]
    Mismatch {
        /// The element that differs most, in row-major order.
        element: usize,
        /// Its value in the reference.
        expected: String,
        /// Its value in the result.
        found: String,
    },
}

/// Contracts every slice on Rayon's threads. `inputs` and the result are row-major.
///
/// A result beyond the range of `T` is an error; see [`contract_scaled`].
pub fn contract<T: Scalar>(network: &Network, plan: &Plan, inputs: &[&[T]]) -> Result<Buffer<T>, ExecError> {
    contract_on(&Device::Cpu, network, plan, inputs)
}

/// Contracts every slice on a device. `inputs` and the result are row-major.
///
/// ```
/// # #[cfg(feature = "cuda")] {
/// use tnslice::exec::{Device, Gpu, contract_on};
/// use tnslice::{network::Network, search::greedy};
///
/// let device = Gpu::open(0).map_or(Device::Cpu, Device::Cuda);
/// let network = Network::new([['i'], ['i']], [], [('i', 2)])?;
/// let dot = contract_on(&device, &network, &greedy(&network, 1, 0), &[&[1f32, 2.0], &[3.0, 4.0]])?;
/// assert_eq!(dot[..], [11.0]);
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn contract_on<T: Scalar>(
    device: &Device,
    network: &Network,
    plan: &Plan,
    inputs: &[&[T]],
) -> Result<Buffer<T>, ExecError> {
    contract_scaled(device, network, plan, inputs)?.into_plain()
}

/// Like [`contract_on`], for a result of any size.
///
/// ```
/// use tnslice::exec::{Device, contract_scaled};
/// use tnslice::{network::Network, search::greedy};
///
/// let network = Network::new([['i'], ['i']], [], [('i', 2)])?;
/// let dot = contract_scaled(&Device::Cpu, &network, &greedy(&network, 1, 0), &[&[1e300, 2e300][..]; 2])?;
/// let (mantissa, tens) = dot.decimal(0);
/// assert_eq!(format!("{mantissa:.3}e{tens}"), "5.000e600");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn contract_scaled<T: Scalar>(
    device: &Device,
    network: &Network,
    plan: &Plan,
    inputs: &[&[T]],
) -> Result<Scaled<T>, ExecError> {
    let program = Program::on(device, network, &order_slices(network, plan))?;
    let mut executor = Executor::new(&program, inputs)?;
    executor.run(&mut (0..executor.slices()), None)?;
    Scaled::rounded(executor.into_sum()?)
}

fn expect_length(what: impl FnOnce() -> String, found: usize, expected: usize) -> Result<(), ExecError> {
    if found == expected { Ok(()) } else { Err(ExecError::Length { what: what(), expected, found }) }
}

/// Elements of at most 16 bytes, few enough that a sum of several such counts of bytes fits an `isize`.
fn addressable(elements: Option<u64>) -> Result<usize, ExecError> {
    let elements = elements.and_then(|elements| usize::try_from(elements).ok());
    elements.filter(|&elements| elements <= usize::MAX >> 7).ok_or(ExecError::Unaddressable)
}
