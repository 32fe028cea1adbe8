//! Applies top-k or sampling to the rows of a matrix on the simulator, for `real_logits.py`.
//!
//! The elements come on standard input, and the outputs go to standard output one after another, all as
//! little-endian `f64`.

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};
use std::io::{Read, Write};
use tilefold::ops::{Sample, TopK};
use tilefold::prelude::*;
use tilefold::sim::Simulator;
use tilefold::{Buffer, Device};

tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        pub const TOP_F32: TopK<f32>;
        pub const TOP_BF16: TopK<bf16>;
        pub const TOP_F16: TopK<f16>;
        pub const SAMPLE_F32: Sample<f32>;
        pub const SAMPLE_BF16: Sample<bf16>;
        pub const SAMPLE_F16: Sample<f16>;
    }
}

#[derive(Parser)]
struct Arguments {
    element: String,
    cols: usize,
    #[command(subcommand)]
    operation: Operation,
}

#[derive(Subcommand)]
enum Operation {
    /// Gives the values and the indices.
    Largest { k: usize },
    /// The same.
    Smallest { k: usize },
    /// Gives the tokens, both log-probabilities and the cutoffs.
    Sample { temperature: f32, top_k: u32, top_p: f32, min_p: f32 },
}

fn widened<T: Element>(buffer: Buffer<T>) -> Result<Vec<f64>> {
    Ok(buffer.to_vec()?.into_iter().map(Element::cast).collect())
}

fn run<T: Float<Compute = f32>>(
    (top, sample): (TopK<T>, Sample<T>),
    arguments: &Arguments,
    values: &[f64],
) -> Result<Vec<Vec<f64>>> {
    let device = Device::from(Simulator::new(Target::Sm90).without_race_checks());
    let x = device.upload(&values.iter().map(|value| value.cast()).collect::<Vec<T>>())?;
    let rows = values.len() / arguments.cols;
    let x = x.tensor(&[rows, arguments.cols])?;
    let (values, indices) = match arguments.operation {
        Operation::Largest { k } => top.along(x, 1, k).to_buffers()?,
        Operation::Smallest { k } => top.along(x, 1, k).smallest().to_buffers()?,
        Operation::Sample { temperature, top_k, top_p, min_p } => {
            let (mut logs, mut raws, mut cutoffs) =
                (device.zeros(rows)?, device.zeros(rows)?, device.zeros(rows)?);
            let call =
                sample.draw(x, 0).temperature(temperature).top_k(top_k).top_p(top_p).min_p(min_p);
            let call = call.log_probs(&mut logs).raw_log_probs(&mut raws).cutoffs(&mut cutoffs);
            let tokens = widened(call.to_buffer()?)?;
            return Ok(vec![tokens, widened(logs)?, widened(raws)?, widened(cutoffs)?]);
        }
    };
    Ok(vec![widened(values)?, widened(indices)?])
}

fn main() -> Result<()> {
    let (arguments, mut bytes) = (Arguments::parse(), Vec::new());
    std::io::stdin().read_to_end(&mut bytes)?;
    let values: Vec<f64> = bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
    let outputs = match &arguments.element[..] {
        "f32" => run((ops::TOP_F32, ops::SAMPLE_F32), &arguments, &values)?,
        "bf16" => run((ops::TOP_BF16, ops::SAMPLE_BF16), &arguments, &values)?,
        "f16" => run((ops::TOP_F16, ops::SAMPLE_F16), &arguments, &values)?,
        other => bail!("{other} is not built in"),
    };
    let bytes: Vec<u8> = outputs.concat().into_iter().flat_map(f64::to_le_bytes).collect();
    Ok(std::io::stdout().write_all(&bytes)?)
}
