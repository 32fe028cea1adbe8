//! Runs tilefold's ready-made operations, and your own kernels, on candle tensors.
//!
//! With the feature `cuda`, they run on candle's own stream and memory, with no copy and no wait.
//! Tensors on the CPU are copied to the simulator, or to [a device of your choice](Bridge::copying_to).
//!
//! ```
//! use candle_core::{Device, Tensor};
//! use tilefold_candle::Bridge;
//!
//! tilefold::operations! {
//!     #[kernels(targets(sm_90))]
//!     mod ops {
//!         pub const ARGMAX: Reduce<f32, ArgMax>;
//!         pub const SOFTMAX: Softmax<f32>;
//!     }
//! }
//!
//! # fn main() -> candle_core::Result<()> {
//! let device = Device::cuda_if_available(0)?;
//! let bridge = Bridge::new(&device)?;
//! let logits = Tensor::new(&[[0f32, f32::NEG_INFINITY], [3.0, 3.0]], &device)?;
//!
//! let shares = bridge.map(&logits, |x, y| ops::SOFTMAX.run(x, y))?;
//! assert_eq!(shares.to_vec2::<f32>()?, [[1.0, 0.0], [0.5, 0.5]]);
//! assert_eq!(bridge.reduce(&ops::ARGMAX, &logits, &[0])?.to_vec1::<i64>()?, [1, 1]);
//! # Ok(())
//! # }
//! ```
//!
//! For any other launch, [`Bridge::input`] lends a candle tensor to tilefold, and [`Bridge::zeros`]
//! makes an [`Output`] that becomes one.

mod bridge;
mod input;
mod output;
mod types;

pub use bridge::Bridge;
pub use input::Input;
pub use output::Output;
pub use types::{Reduced, Scalar};
