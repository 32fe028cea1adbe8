//! Applies one operation to a matrix on the simulator, for `check.py`.
//!
//! Its arguments are the operation, the type, the columns and the axis. The elements come on standard
//! input and the results go to standard output, both as little-endian `f64`.

use anyhow::{Result, bail};
use clap::Parser;
use std::io::{Read, Write};
use tilefold::ops::{Cumulative, Normalize, Reduce, Reduction};
use tilefold::prelude::*;
use tilefold::{Device, Tensor};

tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        pub const SUM_F32: Reduce<f32, Sum>;
        pub const MEAN_F32: Reduce<f32, Mean>;
        pub const PRODUCT_F32: Reduce<f32, Product>;
        pub const ABS_SUM_F32: Reduce<f32, AbsSum>;
        pub const SUM_SQUARES_F32: Reduce<f32, SumSquares>;
        pub const VARIANCE_F32: Reduce<f32, Variance>;
        pub const WELFORD_F32: Reduce<f32, Welford>;
        pub const LOG_SUM_EXP_F32: Reduce<f32, LogSumExp>;
        pub const SOFTMAX_F32: Softmax<f32>;
        pub const LOG_SOFTMAX_F32: LogSoftmax<f32>;
        pub const RMS_NORM_F32: RmsNorm<f32>;
        pub const LAYER_NORM_F32: LayerNorm<f32>;
        pub const CUMSUM_F32: Cumulative<f32, Sum>;
        pub const CUMPROD_F32: Cumulative<f32, Product>;
        pub const CUMMIN_F32: Cumulative<f32, Min>;
        pub const LOG_CUMSUM_EXP_F32: Cumulative<f32, LogSumExp>;
        pub const SUM_F16: Reduce<f16, Sum>;
        pub const SOFTMAX_F16: Softmax<f16>;
        pub const VARIANCE_BF16: Reduce<bf16, Variance>;
        pub const RMS_NORM_BF16: RmsNorm<bf16>;
        pub const VARIANCE_F64: Reduce<f64, Variance>;
        pub const LAYER_NORM_F64: LayerNorm<f64>;
    }
}

#[tilefold::kernels(targets(sm_90))]
mod sampler {
    include!("../../examples/sampling/kernel.rs");
}

#[derive(Parser)]
struct Arguments {
    operation: String,
    element: String,
    cols: usize,
    axis: isize,
}

struct Matrix {
    device: Device,
    values: Vec<f64>,
    shape: [usize; 2],
    axis: isize,
}

impl Matrix {
    fn with<T: Element, U>(&self, work: impl FnOnce(Tensor<'_, T>) -> Result<U>) -> Result<U> {
        let values: Vec<T> = self.values.iter().map(|value| value.cast()).collect();
        work(self.device.upload(&values)?.tensor(&self.shape)?)
    }

    fn reduced<T: Element, R: Reduction<T>>(&self, op: &Reduce<T, R>) -> Result<Vec<R::Out>> {
        self.with(|x| Ok(op.over(x, &[self.axis]).to_buffer()?.to_vec()?))
    }

    fn normalized<T: Float, N>(&self, op: &Normalize<T, N>) -> Result<Vec<T>> {
        let mut y = self.device.zeros(self.values.len())?;
        self.with(|x| Ok(op.run(x, y.tensor_mut(&self.shape)?)?))?;
        Ok(y.to_vec()?)
    }

    fn running<R: Reduction<f32, Out = f32>>(&self, op: &Cumulative<f32, R>) -> Result<Vec<f32>> {
        self.with(|x| Ok(op.along(x, self.axis).to_buffer()?.to_vec()?))
    }

    /// Of each row's last element, at a temperature of one.
    fn cross_entropy(&self) -> Result<Vec<f32>> {
        let (device, [rows, cols]) = (&self.device, self.shape);
        let banned = device.zeros::<u32>(cols.div_ceil(32))?;
        let (labels, mut y) = (device.upload(&vec![cols as u32 - 1; rows])?, device.zeros(rows)?);
        self.with(|x| {
            Ok(sampler::sampling::launch(device, rows, x, &banned, &labels, 1.0, &mut y)?)
        })?;
        Ok(y.to_vec()?.into_iter().map(|(_, _, entropy)| entropy).collect())
    }
}

fn widened<T: Element>(values: Vec<T>) -> Vec<f64> {
    values.into_iter().map(Element::cast).collect()
}

fn main() -> Result<()> {
    let Arguments { operation, element, cols, axis } = Arguments::parse();
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    let values: Vec<f64> = bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
    let (device, shape) = (Device::sim(Target::Sm90).strict(), [values.len() / cols, cols]);
    let x = Matrix { device, values, shape, axis };
    let results = match (&operation[..], &element[..]) {
        ("sum", "f32") => widened(x.reduced(&ops::SUM_F32)?),
        ("mean", "f32") => widened(x.reduced(&ops::MEAN_F32)?),
        ("product", "f32") => widened(x.reduced(&ops::PRODUCT_F32)?),
        ("abs_sum", "f32") => widened(x.reduced(&ops::ABS_SUM_F32)?),
        ("sum_squares", "f32") => widened(x.reduced(&ops::SUM_SQUARES_F32)?),
        ("variance", "f32") => widened(x.reduced(&ops::VARIANCE_F32)?),
        ("welford_mean", "f32") => {
            x.reduced(&ops::WELFORD_F32)?.iter().map(|both| both.mean.into()).collect()
        }
        ("log_sum_exp", "f32") => widened(x.reduced(&ops::LOG_SUM_EXP_F32)?),
        ("softmax", "f32") => widened(x.normalized(&ops::SOFTMAX_F32)?),
        ("log_softmax", "f32") => widened(x.normalized(&ops::LOG_SOFTMAX_F32)?),
        ("rms_norm", "f32") => widened(x.normalized(&ops::RMS_NORM_F32)?),
        ("layer_norm", "f32") => widened(x.normalized(&ops::LAYER_NORM_F32)?),
        ("cross_entropy", "f32") => widened(x.cross_entropy()?),
        ("cumsum", "f32") => widened(x.running(&ops::CUMSUM_F32)?),
        ("cumprod", "f32") => widened(x.running(&ops::CUMPROD_F32)?),
        ("cummin", "f32") => widened(x.running(&ops::CUMMIN_F32)?),
        ("log_cumsum_exp", "f32") => widened(x.running(&ops::LOG_CUMSUM_EXP_F32)?),
        ("sum", "f16") => widened(x.reduced(&ops::SUM_F16)?),
        ("softmax", "f16") => widened(x.normalized(&ops::SOFTMAX_F16)?),
        ("variance", "bf16") => widened(x.reduced(&ops::VARIANCE_BF16)?),
        ("rms_norm", "bf16") => widened(x.normalized(&ops::RMS_NORM_BF16)?),
        ("variance", "f64") => x.reduced(&ops::VARIANCE_F64)?,
        ("layer_norm", "f64") => x.normalized(&ops::LAYER_NORM_F64)?,
        _ => bail!("{operation} of {element} is not built in"),
    };
    let bytes: Vec<u8> = results.into_iter().flat_map(f64::to_le_bytes).collect();
    Ok(std::io::stdout().write_all(&bytes)?)
}
