//! Every operation, described once for its blocking, nonblocking and persistent forms.
//!
//! Each function takes the buffers first, what is sent before what is received. A request gives them back the same
//! way: one buffer as it is, two as a pair. Counts are the buffers' lengths. A buffer that a rank has no use for,
//! such as the one to gather into on any rank but the root, may be empty.
//!
//! ```
//! use rankwire::{op, reduce::Max};
//!
//! rankwire::run(|world| {
//!     let (mine, mut greatest) = ([world.rank(), 7], [0; 2]);
//!     world.run(op::all_reduce(&mine, &mut greatest, Max))?;
//!
//!     let request = world.start(op::all_reduce(mine.to_vec(), vec![0; 2], Max))?;
//!     let ((_, again), _) = request.wait()?;
//!     assert_eq!(again, greatest);
//!     Ok(())
//! });
//! ```

mod movement;
mod point_to_point;
mod reduction;

pub use movement::*;
pub use point_to_point::*;
pub use reduction::*;
