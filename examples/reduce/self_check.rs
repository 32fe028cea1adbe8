//! The demo without a file: its own data, and a plain `f64` reference.

use crate::npy::Array;
use crate::{Op, Options, operations};
use anyhow::{Result, ensure};
use rand::prelude::*;
use tilefold::Device;
use tilefold::element::Element;

const SHAPE: [usize; 2] = [512, 4096];

/// What the operation gives for the elements of one result.
fn reference(op: Op, x: &[f64], init: Option<f64>) -> Vec<f64> {
    let (all, len) = (|| x.iter().copied().chain(init), x.len() as f64);
    let (max, min, mean) =
        (all().fold(f64::MIN, f64::max), all().fold(f64::MAX, f64::min), all().sum::<f64>() / len);
    let spread = |around: f64| all().map(|x| (x - around).powi(2)).sum::<f64>() / len;
    let place = |of: f64| all().position(|x| x == of).map_or(f64::NAN, |place| place as f64);
    let scaled = |shift: f64, by: f64| all().map(|x| (x - shift) / by).collect();
    let running = |from: f64, next: fn(f64, f64) -> f64| {
        all().scan(from, move |so_far, x| {
            *so_far = next(*so_far, x);
            Some(*so_far)
        })
    };
    let order = || {
        let mut places: Vec<usize> = (0..x.len()).collect();
        places.sort_by(|&a, &b| x[a].total_cmp(&x[b]));
        places.into_iter()
    };
    match op {
        Op::Cumsum => running(0.0, |sum, x| sum + x).collect(),
        Op::Cummax => running(f64::MIN, f64::max).collect(),
        Op::Sort => order().map(|place| x[place]).collect(),
        Op::Argsort => order().map(|place| place as f64).collect(),
        Op::Sum => vec![all().sum()],
        Op::Max => vec![max],
        Op::Min => vec![min],
        Op::Argmax => vec![place(max)],
        Op::Argmin => vec![place(min)],
        Op::Mean => vec![mean],
        Op::Var => vec![spread(mean)],
        Op::Softmax => {
            let total: f64 = all().map(f64::exp).sum();
            all().map(|x| x.exp() / total).collect()
        }
        Op::Rmsnorm => scaled(0.0, (spread(0.0) + 1e-5).sqrt()),
        Op::Layernorm => scaled(mean, (spread(mean) + 1e-5).sqrt()),
    }
}

pub fn run(options: &Options, device: &Device) -> Result<()> {
    let ([rows, cols], mut random) = (SHAPE, SmallRng::seed_from_u64(0));
    let x: Vec<operations::Own> =
        (0..rows * cols).map(|_| random.random_range(0.0..4.0f32).cast()).collect();
    let y = operations::compute(
        options,
        device,
        &Array { buffer: device.upload(&x)?, shape: SHAPE.to_vec(), fortran_order: false },
    )?;

    let wide = || x.iter().map(|&x| x.cast::<f64>());
    let axes = options.axes(&SHAPE)?;
    let groups: Vec<Vec<f64>> = match axes[..] {
        [0] => (0..cols).map(|col| wide().skip(col).step_by(cols).collect()).collect(),
        [1] => (0..rows).map(|row| wide().skip(row * cols).take(cols).collect()).collect(),
        _ => vec![wide().collect()],
    };
    let init = options.init.as_deref().map(str::parse).transpose()?;
    let results: Vec<_> = groups.iter().map(|group| reference(options.op, group, init)).collect();
    let expected: Vec<f64> = match axes[..] {
        [0] => {
            (0..results[0].len()).flat_map(|row| results.iter().map(move |of| of[row])).collect()
        }
        _ => results.concat(),
    };
    let rounding = if cfg!(demo_bf16) { 4e-3 } else { 1e-5 };
    let (relative, absolute) = match options.op {
        Op::Argmax | Op::Argmin | Op::Cummax | Op::Sort | Op::Argsort => (0.0, 0.0),
        Op::Layernorm => (rounding, 1e-5),
        _ => (rounding, 0.0),
    };
    for (place, (got, expected)) in y.buffer.to_vec()?.into_iter().zip(expected).enumerate() {
        let got: f64 = got.cast();
        ensure!(
            got == expected || (got - expected).abs() <= relative * expected.abs() + absolute,
            "result {place} is {got}, not {expected}"
        );
    }
    println!("checked {} results against an f64 reference: all agree", y.buffer.len());
    operations::deliver(options, &y)
}
