//! MPI datatypes: type maps and their bounds, signatures, resumable packing, external32 and the predefined reductions.
//!
//! A [`Datatype`] is immutable and is normalised when built, into nested strides and merged runs of bytes. Packing
//! keeps no state: any range of the packed stream can be produced or consumed on its own, in any order.
//!
//! ```
//! use rankwire_datatype::{Datatype, Primitive};
//!
//! let matrix = *b"abcdefghi";
//! let column = Datatype::vector(3, 1, 3, &Datatype::primitive(Primitive::Char))?;
//! let mut packed = [0; 3];
//! column.pack_slice(&matrix, 1, 0, &mut packed[..2])?;
//! column.pack_slice(&matrix, 1, 2, &mut packed[2..])?;
//! assert_eq!(&packed, b"beh");
//! # Ok::<(), rankwire_datatype::Error>(())
//! ```
#![no_std]

extern crate alloc;

mod array;
mod construct;
mod contents;
mod datatype;
mod error;
mod external32;
mod layout;
mod pack;
mod primitive;
#[cfg(target_arch = "x86_64")]
mod processor;
mod quad;
mod reduce;
mod section;
mod signature;
mod type_map;

pub use contents::{Contents, Distribution, Marker, Order};
pub use datatype::Datatype;
pub use error::Error;
pub use primitive::{Number, Primitive};
pub use reduce::{Kernel, Operation};
pub use section::Section;
pub use signature::Signature;
