//! Plans and contracts tensor networks by slicing, with no need of MPI.
//!
//! A [`network`] says which tensors share which legs. A [`plan`] is an order of pairwise contractions, with some legs
//! *sliced*: fixed to each of their values in turn, which cuts the work into independent pieces that fit in memory.
//! [`search`] finds plans, and [`exec`] runs them: on the CPU, or with the feature `cuda` on a GPU. With the feature
//! `mpi`, the program `tnmpi` spreads both over ranks. A quantum [`circuit`] can be turned into a network.
//!
//! The invariant: every plan for a network gives the same result, up to rounding, however its slices are shared out.
//!
//! ```
//! use tnslice::search::{Limits, greedy, slice};
//! use tnslice::{exec, network::Network};
//!
//! // The trace of a product of three matrices, with no intermediate of more than 2 elements.
//! let network = Network::new([['i', 'j'], ['j', 'k'], ['k', 'i']], [], [('i', 2), ('j', 2), ('k', 2)])?;
//! let plan = slice(&network, &greedy(&network, 8, 1), Limits::new(Some(2), 0))?;
//! let matrix = [1.0, 2.0, 3.0, 4.0];
//! assert_eq!(exec::contract(&network, &plan, &[&matrix[..]; 3])?[..], [155.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod circuit;
pub mod exec;
pub mod network;
pub mod plan;
pub mod search;
