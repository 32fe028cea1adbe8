//! The kernels that the GPU kit measures, behind a C interface. `native.py` is its caller.

use anyhow::{Context, Result, bail, ensure};
use cudarc::driver::CudaContext;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};
use tilefold::ops::{
    AddNormCall, CrossEntropy, Cumulative, LayerNormBackward, NormCall, Reduce, Reduction,
    RmsNormBackward, Sample, Softmax, SoftmaxGradient, Sort, TopK,
};
use tilefold::prelude::*;
use tilefold::runtime::{Emulator, Profile};
use tilefold::tile::Access;
use tilefold::{Device, Tensor};

tilefold::operations! {
    #[kernels(targets(sm_80, sm_90))]
    mod ops {
        pub const SUM_F32: Reduce<f32, Sum>;
        pub const SUM_BF16: Reduce<bf16, Sum>;
        pub const ARGMAX_F32: Reduce<f32, ArgMax>;
        pub const ARGMAX_BF16: Reduce<bf16, ArgMax>;
        pub const SOFTMAX_F32: Softmax<f32>;
        pub const SOFTMAX_BF16: Softmax<bf16>;
        pub const RMS_NORM_F32: RmsNorm<f32>;
        pub const RMS_NORM_BF16: RmsNorm<bf16>;
        pub const LAYER_NORM_F32: LayerNorm<f32>;
        pub const LAYER_NORM_BF16: LayerNorm<bf16>;
        pub const CUMSUM_F32: Cumulative<f32, Sum>;
        pub const CUMSUM_BF16: Cumulative<bf16, Sum>;
        pub const SORT_F32: Sort<f32>;
        pub const SORT_BF16: Sort<bf16>;
        pub const TOP_K_F32: TopK<f32>;
        pub const TOP_K_BF16: TopK<bf16>;
        pub const SAMPLE_F32: Sample<f32>;
        pub const SAMPLE_BF16: Sample<bf16>;
    }
}

tilefold::operations! {
    #[kernels(targets(sm_80, sm_90))]
    mod more {
        pub const SOFTMAX_BACKWARD_F32: SoftmaxBackward<f32>;
        pub const SOFTMAX_BACKWARD_BF16: SoftmaxBackward<bf16>;
        pub const LOG_SOFTMAX_BACKWARD_F32: LogSoftmaxBackward<f32>;
        pub const LOG_SOFTMAX_BACKWARD_BF16: LogSoftmaxBackward<bf16>;
        pub const RMS_NORM_BACKWARD_F32: RmsNormBackward<f32>;
        pub const RMS_NORM_BACKWARD_BF16: RmsNormBackward<bf16>;
        pub const LAYER_NORM_BACKWARD_F32: LayerNormBackward<f32>;
        pub const LAYER_NORM_BACKWARD_BF16: LayerNormBackward<bf16>;
        pub const ADD_RMS_NORM_F32: AddRmsNorm<f32>;
        pub const ADD_RMS_NORM_BF16: AddRmsNorm<bf16>;
        pub const ADD_LAYER_NORM_F32: AddLayerNorm<f32>;
        pub const ADD_LAYER_NORM_BF16: AddLayerNorm<bf16>;
        pub const CROSS_ENTROPY_F32: CrossEntropy<f32>;
        pub const CROSS_ENTROPY_BF16: CrossEntropy<bf16>;
        pub const REPRODUCIBLE_SUM_F32: Reproducible<Reduce<f32, Sum>>;
        pub const REPRODUCIBLE_SUM_BF16: Reproducible<Reduce<bf16, Sum>>;
        pub const REPRODUCIBLE_SOFTMAX_F32: Reproducible<Softmax<f32>>;
        pub const REPRODUCIBLE_SOFTMAX_BF16: Reproducible<Softmax<bf16>>;
        pub const REPRODUCIBLE_RMS_NORM_F32: Reproducible<RmsNorm<f32>>;
        pub const REPRODUCIBLE_RMS_NORM_BF16: Reproducible<RmsNorm<bf16>>;
        pub const REPRODUCIBLE_LAYER_NORM_F32: Reproducible<LayerNorm<f32>>;
        pub const REPRODUCIBLE_LAYER_NORM_BF16: Reproducible<LayerNorm<bf16>>;
        pub const REPRODUCIBLE_CROSS_ENTROPY_F32: Reproducible<CrossEntropy<f32>>;
        pub const REPRODUCIBLE_CROSS_ENTROPY_BF16: Reproducible<CrossEntropy<bf16>>;
    }
}

#[tilefold::kernels(targets(sm_80, sm_90))]
mod quant {
    include!("../../examples/add_rmsnorm_quant/kernel.rs");
}

#[tilefold::kernels(targets(sm_80, sm_90))]
mod sampler {
    include!("../../examples/sampling/kernel.rs");
}

#[tilefold::kernels(targets(sm_80, sm_90))]
mod router {
    include!("../../examples/moe_router/kernel.rs");
}

/// A dense row-major matrix in the caller's memory. A vector is one row, and a third axis is part
/// of a row.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Array {
    address: u64,
    rows: usize,
    row_bytes: usize,
}

/// The arguments of one [`kit_launch`], which alone makes these, and whose caller vouches for them.
struct Call<'a> {
    device: &'a Device,
    arrays: &'a [Array],
    scalar: f32,
}

impl<'a> Call<'a> {
    fn vector<T: Value, A: Access>(&self, place: usize) -> Result<Tensor<'a, T, A>> {
        let Some(&Array { address, rows, row_bytes }) = self.arrays.get(place) else {
            bail!("there is no array {place}");
        };
        ensure!(row_bytes.is_multiple_of(T::BYTES), "array {place} has a row of {row_bytes} bytes");
        // SAFETY: the promise of `kit_launch`'s caller.
        Ok(unsafe { Tensor::from_raw(self.device, address, rows * (row_bytes / T::BYTES)) })
    }

    fn matrix<T: Value, A: Access>(&self, place: usize) -> Result<Tensor<'a, T, A>> {
        let vector = self.vector(place)?;
        let Array { rows, row_bytes, .. } = self.arrays[place];
        Ok(vector.reshape(&[rows, row_bytes / T::BYTES])?)
    }

    fn reduce<T: Element, R: Reduction<T>>(&self, op: &Reduce<T, R>, axis: isize) -> Result<()> {
        let (x, workspace) = (self.matrix::<T, _>(0)?, self.vector::<u8, _>(2)?);
        Ok(op.over(x, &[axis]).workspace(workspace).run(self.vector::<R::Out, _>(1)?)?)
    }

    /// The output is a matrix, whose rows are as long as the input's last axis.
    fn middle_sum<T: Element>(&self, op: &Reduce<T, Sum>) -> Result<()>
    where
        Sum: Reduction<T, Out = T>,
    {
        let (x, y) = (self.matrix::<T, _>(0)?, self.matrix::<T, _>(1)?);
        let (rows, inner) = (y.shape()[0], y.shape()[1]);
        let length = x.shape()[1].checked_div(inner).context("the output has no columns")?;
        let call = op.over(x.reshape(&[rows, length, inner])?, &[1]);
        Ok(call.workspace(self.vector::<u8, _>(2)?).run(y)?)
    }

    fn softmax<T: Float>(&self, op: &Softmax<T>) -> Result<()> {
        let call = op.with_workspace(self.vector::<u8, _>(2)?);
        Ok(call.run(self.matrix::<T, _>(0)?, self.matrix::<T, _>(1)?)?)
    }

    fn cumsum<T: Element>(&self, op: &Cumulative<T, Sum>) -> Result<()>
    where
        Sum: Reduction<T, Out = T>,
    {
        let call = op.along(self.matrix::<T, _>(0)?, 1).workspace(self.vector::<u8, _>(2)?);
        Ok(call.run(self.vector::<T, _>(1)?)?)
    }

    fn sort<T: Number>(&self, op: &Sort<T>) -> Result<()> {
        let call = op.along(self.matrix::<T, _>(0)?, 1).workspace(self.vector::<u8, _>(3)?);
        Ok(call.run(self.vector::<T, _>(1)?, self.vector::<i64, _>(2)?)?)
    }

    /// The values have k columns.
    fn top_k<T: Number>(&self, op: &TopK<T>) -> Result<()> {
        let (x, values) = (self.matrix::<T, _>(0)?, self.matrix::<T, _>(1)?);
        let call = op.along(x, 1, values.shape()[1]).workspace(self.vector::<u8, _>(3)?);
        Ok(call.run(values, self.vector::<i64, _>(2)?)?)
    }

    /// The `name` says which filters are on, as in `selection.py`.
    fn sample<T: Float<Compute = f32>>(&self, op: &Sample<T>, name: &str) -> Result<()> {
        let call = op.draw(self.matrix::<T, _>(0)?, 0).temperature(self.scalar);
        let call = if name.contains("top_k") { call.top_k(64) } else { call };
        let call = if name.contains("top") { call.top_p(0.9) } else { call };
        Ok(call.workspace(self.vector::<u8, _>(2)?).run(self.vector::<i64, _>(1)?)?)
    }

    /// After the input come a weight and, if `has_bias`, a bias.
    fn norm<T: Float>(&self, norm: NormCall<'a, T>, has_bias: bool) -> Result<()> {
        let (norm, y) = (norm.weight(self.vector::<T, _>(1)?), 2 + usize::from(has_bias));
        let norm = if has_bias { norm.bias(self.vector::<T, _>(2)?) } else { norm };
        let norm = norm.workspace(self.vector::<u8, _>(y + 1)?);
        Ok(norm.run(self.matrix::<T, _>(0)?, self.matrix::<T, _>(y)?)?)
    }

    fn softmax_backward<T: Float, N>(&self, op: &SoftmaxGradient<T, N>) -> Result<()> {
        let call = op.at(self.matrix::<T, _>(0)?).workspace(self.vector::<u8, _>(3)?);
        Ok(call.run(self.matrix::<T, _>(1)?, self.matrix::<T, _>(2)?)?)
    }

    /// The arrays are `x`, `dy`, the weight and `rstd`, and then the two gradients.
    fn rms_norm_backward<T: Float<Compute = f32>>(&self, op: &RmsNormBackward<T>) -> Result<()> {
        let call = op.at(self.matrix::<T, _>(0)?, self.vector::<f32, _>(3)?);
        let call = call.weight(self.vector::<T, _>(2)?).weight_gradient(self.vector::<T, _>(5)?);
        let call = call.workspace(self.vector::<u8, _>(6)?);
        Ok(call.run(self.matrix::<T, _>(1)?, self.matrix::<T, _>(4)?)?)
    }

    /// The same with the mean after `rstd`, and three gradients.
    fn layer_norm_backward<T: Float<Compute = f32>>(
        &self,
        op: &LayerNormBackward<T>,
    ) -> Result<()> {
        let call =
            op.at(self.matrix::<T, _>(0)?, self.vector::<f32, _>(4)?, self.vector::<f32, _>(3)?);
        let call = call.weight(self.vector::<T, _>(2)?).weight_gradient(self.vector::<T, _>(6)?);
        let call = call.bias_gradient(self.vector::<T, _>(7)?).workspace(self.vector::<u8, _>(8)?);
        Ok(call.run(self.matrix::<T, _>(1)?, self.matrix::<T, _>(5)?)?)
    }

    /// The arrays are `x`, the residual, the weight and any bias; then the norm, the sum, `rstd` and any mean.
    fn add_norm<T: Float<Compute = f32>>(
        &self,
        call: AddNormCall<'a, T>,
        is_centred: bool,
    ) -> Result<()> {
        let y = 3 + usize::from(is_centred);
        let mut call =
            call.weight(self.vector::<T, _>(2)?).save_rstd(self.vector::<f32, _>(y + 2)?);
        if is_centred {
            call = call.bias(self.vector::<T, _>(3)?).save_mean(self.vector::<f32, _>(y + 3)?);
        }
        let call = call.workspace(self.vector::<u8, _>(self.arrays.len() - 1)?);
        let (x, residual) = (self.matrix::<T, _>(0)?, self.matrix::<T, _>(1)?);
        Ok(call.run(x, residual, self.matrix::<T, _>(y)?, self.matrix::<T, _>(y + 1)?)?)
    }

    /// Each row's loss, and in place the gradient of their mean.
    fn cross_entropy<T: Float<Compute = f32>>(&self, op: &CrossEntropy<T>) -> Result<()> {
        let logits = self.matrix::<T, _>(0)?;
        let call = op.of(self.vector::<i64, _>(1)?).losses(self.vector::<f32, _>(2)?);
        let call =
            call.label_smoothing(self.scalar.into()).gradient_scale(1.0 / logits.shape()[0] as f64);
        Ok(call.workspace(self.vector::<u8, _>(3)?).in_place(logits)?)
    }

    /// Runs an operation for training or in reproducible mode, if `name` is one.
    fn run_more(&self, name: &str) -> Option<Result<()>> {
        let epsilon = self.scalar.into();
        macro_rules! either_type {
            ($($name:ident: |$op:ident| $call:expr,)*) => {
                paste::paste! {
                    match name.replace("smoothed_", "").as_str() {
                        $(
                            concat!(stringify!($name), "_f32") => {
                                let $op = &more::[<$name:upper _F32>];
                                Some($call)
                            }
                            concat!(stringify!($name), "_bf16") => {
                                let $op = &more::[<$name:upper _BF16>];
                                Some($call)
                            }
                        )*
                        _ => None,
                    }
                }
            };
        }
        either_type! {
            softmax_backward: |op| self.softmax_backward(op),
            log_softmax_backward: |op| self.softmax_backward(op),
            rms_norm_backward: |op| self.rms_norm_backward(op),
            layer_norm_backward: |op| self.layer_norm_backward(op),
            add_rms_norm: |op| self.add_norm(op.with_epsilon(epsilon), false),
            add_layer_norm: |op| self.add_norm(op.with_epsilon(epsilon), true),
            cross_entropy: |op| self.cross_entropy(op),
            reproducible_sum: |op| self.reduce(op, 1),
            reproducible_softmax: |op| self.softmax(op),
            reproducible_rms_norm: |op| self.norm(op.with_epsilon(epsilon), false),
            reproducible_layer_norm: |op| self.norm(op.with_epsilon(epsilon), true),
            reproducible_cross_entropy: |op| self.cross_entropy(op),
        }
    }

    fn run(&self, name: &str) -> Result<()> {
        if let Some(outcome) = self.run_more(name) {
            return outcome;
        }
        let (device, scalar, epsilon) = (self.device, self.scalar, self.scalar.into());
        let Some(&Array { rows, row_bytes, .. }) = self.arrays.first() else {
            bail!("there are no arrays");
        };
        macro_rules! input {
            ($type:ty, $shape:ident $place:literal) => {
                self.$shape::<$type, tilefold::tile::ReadOnly>($place)?
            };
        }
        macro_rules! output {
            ($type:ty, $shape:ident $place:literal) => {
                self.$shape::<$type, tilefold::tile::ReadWrite>($place)?
            };
        }
        macro_rules! quantize {
            ($type:ty, $shape:ident, $cols:literal) => {
                quant::add_rmsnorm_quant::<$type, quant::$shape, $cols>::launch(
                    device,
                    rows,
                    input!(bf16, vector 0),
                    output!(bf16, vector 1),
                    input!(bf16, vector 2),
                    scalar,
                    output!($type, vector 3),
                    output!(f32, vector 4),
                )?
            };
        }
        match (name, row_bytes / bf16::BYTES) {
            ("sum_f32", _) => self.reduce(&ops::SUM_F32, 1)?,
            ("sum_bf16", _) => self.reduce(&ops::SUM_BF16, 1)?,
            ("outer_sum_f32", _) => self.reduce(&ops::SUM_F32, 0)?,
            ("outer_sum_bf16", _) => self.reduce(&ops::SUM_BF16, 0)?,
            ("middle_sum_f32", _) => self.middle_sum(&ops::SUM_F32)?,
            ("middle_sum_bf16", _) => self.middle_sum(&ops::SUM_BF16)?,
            ("argmax_f32", _) => self.reduce(&ops::ARGMAX_F32, 1)?,
            ("argmax_bf16", _) => self.reduce(&ops::ARGMAX_BF16, 1)?,
            ("softmax_f32", _) => self.softmax(&ops::SOFTMAX_F32)?,
            ("softmax_bf16", _) => self.softmax(&ops::SOFTMAX_BF16)?,
            ("rms_norm_f32", _) => self.norm(ops::RMS_NORM_F32.with_epsilon(epsilon), false)?,
            ("rms_norm_bf16", _) => self.norm(ops::RMS_NORM_BF16.with_epsilon(epsilon), false)?,
            ("layer_norm_f32", _) => self.norm(ops::LAYER_NORM_F32.with_epsilon(epsilon), true)?,
            ("layer_norm_bf16", _) => {
                self.norm(ops::LAYER_NORM_BF16.with_epsilon(epsilon), true)?
            }
            ("cumsum_f32", _) => self.cumsum(&ops::CUMSUM_F32)?,
            ("cumsum_bf16", _) => self.cumsum(&ops::CUMSUM_BF16)?,
            ("sort_f32", _) => self.sort(&ops::SORT_F32)?,
            ("sort_bf16", _) => self.sort(&ops::SORT_BF16)?,
            ("top_k_f32", _) => self.top_k(&ops::TOP_K_F32)?,
            ("top_k_bf16", _) => self.top_k(&ops::TOP_K_BF16)?,
            _ if name.starts_with("sample_") && name.ends_with("_f32") => {
                self.sample(&ops::SAMPLE_F32, name)?
            }
            _ if name.starts_with("sample_") => self.sample(&ops::SAMPLE_BF16, name)?,
            ("add_rmsnorm_quant_int8_bf16", 4096) => quantize!(i8, Row4096, 4096),
            ("add_rmsnorm_quant_int8_bf16", 7168) => quantize!(i8, Row7168, 7168),
            ("add_rmsnorm_quant_fp8_bf16", 4096) => quantize!(f8e4m3, Row4096, 4096),
            ("add_rmsnorm_quant_fp8_bf16", 7168) => quantize!(f8e4m3, Row7168, 7168),
            ("sampling_f32", _) => sampler::sampling::launch(
                device,
                rows,
                input!(f32, matrix 0),
                input!(u32, vector 1),
                input!(u32, vector 2),
                scalar,
                output!((u32, f32, f32), vector 3),
            )?,
            ("moe_router_f32", _) => router::moe_router::launch(
                device,
                rows.div_ceil(router::Shape::ROWS),
                input!(f32, matrix 0),
                output!(u32, matrix 1),
                output!(f32, matrix 2),
                output!(u32, vector 3),
            )?,
            _ => bail!("there is no kernel {name:?} for rows of {row_bytes} bytes"),
        }
        Ok(())
    }
}

thread_local! {
    static ERROR: RefCell<CString> = RefCell::default();
}

/// Keeps a failure for [`kit_error`].
fn reported<T>(work: impl FnOnce() -> Result<T>) -> Option<T> {
    let keep = |error| ERROR.set(CString::new(format!("{error:#}")).unwrap_or_default());
    work().map_err(keep).ok()
}

/// Why the last call on this thread failed. The text lasts until the next failure.
#[unsafe(no_mangle)]
pub extern "C" fn kit_error() -> *const c_char {
    ERROR.with_borrow(|error| error.as_ptr())
}

/// Opens the first NVIDIA GPU on `stream`, or the simulator of `sm_90` if that is null. The device
/// lasts as long as the process. Gives null on failure.
///
/// # Safety
/// `stream` is null, or a stream of that GPU's primary context which outlives every launch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kit_open(stream: *mut c_void) -> Option<&'static Device> {
    let device = reported(|| {
        if stream.is_null() {
            return Ok(Device::sim(Target::Sm90));
        }
        // SAFETY: the caller's promise.
        let stream = unsafe { CudaContext::new(0)?.wrap_borrowed_stream(stream.cast()) };
        Ok(Device::from_cudarc(stream)?)
    })?;
    Some(Box::leak(Box::new(device)))
}

/// Starts the kernel `name`, and says whether it could. The arrays are its inputs, its outputs and,
/// for a ready-made operation, a workspace. `scalar` is its epsilon, temperature or smoothing. It
/// allocates nothing on the device, so it can be captured in a graph.
///
/// # Safety
/// `name` is a C string, and `arrays` points to `count` arrays. Each of those is memory as
/// [`Tensor::from_raw`] requires it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kit_launch(
    device: &Device,
    name: *const c_char,
    arrays: *const Array,
    count: usize,
    scalar: f32,
) -> bool {
    // SAFETY: the caller's promise.
    let (name, arrays) =
        unsafe { (CStr::from_ptr(name), std::slice::from_raw_parts(arrays, count)) };
    reported(|| Call { device, arrays, scalar }.run(name.to_str()?)).is_some()
}

/// Opens a profiled emulator of `target`, for [`kit_launch_on_copies`]. Gives null on failure.
///
/// # Safety
/// `target` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kit_open_profiler(target: *const c_char) -> Option<&'static Device> {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(target) }.to_string_lossy();
    let known = || Target::KNOWN.iter().find(|target| target.name() == name);
    let target = reported(|| known().with_context(|| format!("there is no target {name:?}")))?;
    Some(Box::leak(Box::new(Emulator::new(*target).profiled().into())))
}

/// [`kit_launch`] for a device with memory of its own, on copies of arrays in the host's. The arrays
/// themselves stay as they are.
///
/// # Safety
/// `name` is a C string, and `arrays` points to `count` arrays, each of which the host can read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kit_launch_on_copies(
    device: &Device,
    name: *const c_char,
    arrays: *const Array,
    count: usize,
    scalar: f32,
) -> bool {
    // SAFETY: the caller's promise.
    let arrays = unsafe { std::slice::from_raw_parts(arrays, count) };
    let upload = |&Array { address, rows, row_bytes }: &Array| {
        // SAFETY: the caller's promise.
        let bytes = unsafe { std::slice::from_raw_parts(address as *const u8, rows * row_bytes) };
        Ok(device.upload(bytes)?)
    };
    let Some(buffers) = reported(|| arrays.iter().map(upload).collect::<Result<Vec<_>>>()) else {
        return false;
    };
    let copy = |(array, buffer)| Array { address: Tensor::<u8>::from(buffer).address(), ..array };
    let copies: Vec<_> = arrays.iter().copied().zip(&buffers).map(copy).collect();
    // SAFETY: nothing else uses the buffers, and they are freed in the order of the device's stream.
    unsafe { kit_launch(device, name, copies.as_ptr(), count, scalar) }
}

/// Writes the profiles of the launches since the last call as JSON, and says whether it could.
///
/// # Safety
/// `path` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kit_save_profiles(device: &Device, path: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    let path = unsafe { CStr::from_ptr(path) };
    reported(|| Ok(Profile::save(&device.take_profiles(), path.to_str()?.as_ref())?)).is_some()
}
