//! Executes PTX and AMD code objects on the CPU, more strictly than hardware.
//!
//! It takes an [`Image`] from any compiler, a kernel's name, a grid and argument bytes. What a GPU
//! would let pass with a wrong result is a [`Report`] here; [`Fault`] lists the kinds.
//!
//! ```
//! use tilefold_emulator::{Buffer, Image, Launch};
//!
//! let image = Image::from_ptx(
//!     ".version 8.0 .target sm_90 .address_size 64
//!      .entry answer(.param .u64 out) {
//!          .reg .b64 %at;
//!          ld.param.u64 %at, [out];
//!          st.global.u8 [%at], 42;
//!      }",
//! )?;
//! let out = Buffer::zeroed(1)?;
//! let launch = Launch::new([1, 1, 1], [1, 1, 1]).argument(&out.address().to_le_bytes());
//! image.kernel("answer")?.run(&launch.memory(out.region(0..1, true)))?;
//!
//! let mut result = [0];
//! out.read(0, &mut result);
//! assert_eq!(result, [42]);
//! # Ok::<(), tilefold_emulator::Error>(())
//! ```
//!
//! | module | job |
//! |---|---|
//! | `ptx`, `amd` | decode each vendor's instructions into a few kinds of step, by tables |
//! | `machine` | runs those steps, a warp at a time, and the blocks or their clusters on all cores |
//! | `arithmetic` | what both vendors' instructions compute |
//! | `memory` | global, shared and private memory, and the search for races |
//! | `profile` | counts what a launch does, for [`Kernel::profile`] |
//! | `program` | the steps |
#![forbid(unsafe_code)]

mod amd;
mod arithmetic;
mod error;
mod image;
mod launch;
mod machine;
mod memory;
mod profile;
mod program;
mod ptx;

pub use error::{Error, Fault, Party, Report};
pub use image::{Image, Kernel};
pub use launch::{Approximation, Counts, GlobalRaces, Launch, Settings};
pub use memory::{Buffer, Region};
pub use profile::{Accesses, Bound, Executed, Limit, Profile, ProfileOptions};
