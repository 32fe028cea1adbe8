//! The ready-made operations, against an `f64` reference.

mod across;
mod along;
mod calls;
mod cross_entropy;
mod every;
mod laid;
mod norms;
mod order;
mod ranks;
mod reductions;
mod reproducible;
pub mod sample;
mod sharded_rows;
mod sharded_sample;
mod sharded_top_k;
pub mod top_k;
mod training;

use crate::support::*;
use rand::prelude::*;
use tilefold::prelude::*;
use tilefold::{Device, Tensor};

tilefold::operations! {
    #[kernels(listings)]
    pub mod everywhere {
        pub const SUM: Reduce<f32, Sum>;
        pub const ARGMAX: Reduce<f16, ArgMax>;
        pub const LAYER_NORM: LayerNorm<bf16>;
    }
}

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942, gfx1100), listings)]
    pub mod more {
        #[derive(Clone, Copy, Default)]
        pub struct Positives;

        impl ReduceOp<i8> for Positives {
            type Acc = u64;
            type Out = u64;
            fn identity(&self) -> u64 { 0 }
            fn lift(&self, x: i8) -> u64 { u64::from(x > 0) }
            fn combine(&self, a: u64, b: u64) -> u64 { a + b }
            fn finish(&self, count: u64) -> u64 { count }
        }

        pub const POSITIVES: Reduce<i8, In<i8, Positives>>;
        pub const MEAN: Reduce<bf16, Mean>;
        pub const VARIANCE: Reduce<f64, Variance>;
        pub const SOFTMAX: Softmax<f32>;
        pub const LOG_SOFTMAX: LogSoftmax<f64>;
        pub const RMS_NORM: RmsNorm<f16>;
    }
}

/// A tensor inside a larger buffer.
#[derive(Clone, Debug)]
struct Placed {
    shape: Vec<usize>,
    strides: Vec<usize>,
    offset: usize,
}

impl Placed {
    fn dense(shape: &[usize]) -> Placed {
        Placed {
            shape: shape.to_vec(),
            strides: (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect(),
            offset: 0,
        }
    }

    /// Axes in any order, with gaps.
    fn scattered(shape: &[usize], random: &mut SmallRng) -> Placed {
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if random.random() {
            order.shuffle(random);
        }
        let (mut strides, mut stride) =
            (vec![0; shape.len()], *[1, 1, 1, 2].choose(random).unwrap());
        for axis in order {
            strides[axis] = stride;
            stride *= shape[axis].max(1) + [0, 0, 1][random.random_range(0..3)];
        }
        Placed { shape: shape.to_vec(), strides, offset: random.random_range(0..3) }
    }

    fn index(&self, mut flat: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for (at, &len) in index.iter_mut().zip(&self.shape).rev() {
            (*at, flat) = (flat % len, flat / len);
        }
        index
    }

    /// The buffer in which the tensor has the row-major `values`.
    fn memory<T: Element>(&self, values: &[T]) -> Vec<T> {
        let place = |flat| {
            self.offset
                + self
                    .index(flat)
                    .iter()
                    .zip(&self.strides)
                    .map(|(at, stride)| at * stride)
                    .sum::<usize>()
        };
        let mut memory =
            vec![
                99.0.cast();
                values.len().checked_sub(1).map_or(self.offset, |last| place(last) + 1)
            ];
        values.iter().enumerate().for_each(|(flat, &value)| memory[place(flat)] = value);
        memory
    }

    fn of<'a, T: Value>(&self, buffer: &'a tilefold::Buffer<T>) -> Outcome<Tensor<'a, T>> {
        Tensor::from(buffer).strided(self.offset, &self.shape, &self.strides)
    }
}

fn values<T: Element>(shape: &[usize]) -> Vec<T> {
    floats(shape.iter().sum::<usize>() as u64, shape.iter().product())
        .iter()
        .map(|x| (4.0 * x).cast())
        .collect()
}

fn sum(x: &[f64]) -> f64 {
    x.iter().sum()
}

fn mean(x: &[f64]) -> f64 {
    sum(x) / x.len() as f64
}

fn variance(x: &[f64]) -> f64 {
    let centre = mean(x);
    mean(&x.iter().map(|x| (x - centre).powi(2)).collect::<Vec<_>>())
}

/// [`same_on_each`], or for an input that the simulator would take long over, [`on_images`].
fn same_for<T: std::fmt::Debug>(elements: usize, test: impl Fn(&Device) -> Outcome<T>) -> T {
    if elements < 20_000 { same_on_each(test) } else { same_of(on_images(test)) }
}

/// [`on_images`], and beside emulators also on one simulator.
fn on_some<T>(test: impl Fn(&Device) -> Outcome<T>) -> Vec<(Device, T)> {
    let (mut results, simulator) = (on_images(&test), Device::sim(Target::Gfx942).strict());
    if cfg!(feature = "emulator") {
        let result = test(&simulator).unwrap_or_else(|error| panic!("on {simulator}: {error}"));
        results.push((simulator, result));
    }
    results
}
