//! Softmax and the norms, along the last axis of whole tensors.

use super::kernels::{LayerNormRow, LogSoftmaxRow, RmsNormRow, Row, Shapes, SoftmaxRow};
use super::layout::{self, Compact, Extent, MAX_BLOCKS, invalid};
use crate::distribution::Distribution;
use crate::element::{Element, Float, Value};
use crate::tile::{Access, Aliased};
use crate::{Device, Error, Tensor, TensorMut};
use std::marker::PhantomData;

type Launch<T> = for<'a> fn(
    &Device,
    usize,
    Tensor<'a, T, Aliased>,
    TensorMut<'a, T>,
    Tensor<'a, T>,
    Tensor<'a, T>,
    Row<<T as Float>::Compute>,
) -> Result<(), Error>;

/// [`Softmax`], [`LogSoftmax`], [`RmsNorm`] or [`LayerNorm`] along the last axis, as
/// [`operations!`](crate::operations) declares it.
///
/// Each call is one fused kernel, and allocates nothing. It computes in `f32`, or in `f64` for `f64`.
/// A softmax reads a row of up to 32,768 elements once, and a norm one of up to 16,384; for `f64`,
/// half that. A longer row is read twice.
///
/// The output has the input's shape. Its rows are contiguous, do not overlap, and lie one stride
/// apart. An input whose rows are not contiguous, or not one stride apart, is first copied to the
/// output, which must then be contiguous as a whole.
pub struct Normalize<T: Float, N> {
    kernels: Kernels<T>,
    norm: PhantomData<N>,
}

#[derive(Clone, Copy)]
struct Kernels<T: Float> {
    /// Those that hold a row on chip, by rising length, and last the one that does not.
    launches: &'static [Launch<T>],
    /// The rows and the columns of their tiles.
    tiles: [[usize; 2]; 9],
    compact: Compact<T>,
}

/// `exp(x) / sum(exp(x))`. An element of `-inf` gives 0, and a row of nothing else gives NaN.
pub type Softmax<T> = Normalize<T, SoftmaxRow>;
/// `x - ln(sum(exp(x)))`. An element of `-inf` stays so, and a row of nothing else gives NaN.
pub type LogSoftmax<T> = Normalize<T, LogSoftmaxRow>;
/// `x / sqrt(mean(x²) + epsilon) * weight + bias`.
pub type RmsNorm<T> = Normalize<T, RmsNormRow>;
/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, with the population variance.
pub type LayerNorm<T> = Normalize<T, LayerNormRow>;

/// A norm with its options.
#[must_use]
pub struct NormCall<'a, T: Float> {
    kernels: Kernels<T>,
    affine: [Option<Tensor<'a, T>>; 2],
    epsilon: f64,
}

impl<T: Float, N> Normalize<T, N> {
    #[doc(hidden)]
    pub const fn __new(launches: &'static [Launch<T>], compact: Compact<T>) -> Self
    where
        T: Shapes,
    {
        macro_rules! tiles {
            ($($shape:ident)*) => { [$([T::$shape::ROWS, T::$shape::COLS]),*] };
        }
        let tiles = tiles!(Short Narrow Warp LongWarp Quad Block Long Longer Longest);
        Normalize { kernels: Kernels { launches, tiles, compact }, norm: PhantomData }
    }

    fn call<'a>(&self) -> NormCall<'a, T> {
        NormCall { kernels: self.kernels, affine: [None, None], epsilon: 1e-5 }
    }

    /// Starts it from `x` into `y`. A norm has no weight, no bias and an epsilon of 1e-5.
    pub fn run<'a>(
        &self,
        x: impl Into<Tensor<'a, T>>,
        y: impl Into<TensorMut<'a, T>>,
    ) -> Result<(), Error> {
        self.call().run(x, y)
    }

    /// [`run`](Self::run) with `x` as its own output.
    pub fn in_place<'a>(&self, x: impl Into<TensorMut<'a, T>>) -> Result<(), Error> {
        self.call().in_place(x)
    }
}

macro_rules! with_options {
    ($($norm:ident)*) => {$(
        impl<T: Float> $norm<T> {
            /// The norm with this `epsilon`, to which a weight and a bias can be added.
            pub fn with_epsilon<'a>(&self, epsilon: f64) -> NormCall<'a, T> {
                NormCall { epsilon, ..self.call() }
            }
        }
    )*};
}

with_options!(RmsNorm LayerNorm);

/// The rows, the columns and the row stride of a tensor whose rows are contiguous and evenly spaced.
fn matrix<T: Value, A: Access>(tensor: &Tensor<'_, T, A>) -> Option<([usize; 2], usize)> {
    let axes = layout::axes(tensor);
    let (&(cols, across), leading) = axes.split_last()?;
    let (rows, down) = layout::merged(leading)?;
    (across == 1 || cols <= 1 || rows == 0).then_some(([rows, cols], down))
}

impl<'a, T: Float> NormCall<'a, T> {
    /// Multiplies each row by a vector of its length.
    pub fn weight(mut self, weight: impl Into<Tensor<'a, T>>) -> Self {
        self.affine[0] = Some(weight.into());
        self
    }

    /// Then adds a vector of its length.
    pub fn bias(mut self, bias: impl Into<Tensor<'a, T>>) -> Self {
        self.affine[1] = Some(bias.into());
        self
    }

    /// Starts it from `x` into `y`. They lie apart, or are the very same elements.
    pub fn run<'t>(
        self,
        x: impl Into<Tensor<'t, T>>,
        y: impl Into<TensorMut<'t, T>>,
    ) -> Result<(), Error> {
        let (x, mut y) = (x.into(), y.into());
        if x.shape() != y.shape() {
            return invalid(format!(
                "the input has the shape {:?}, but the output has {:?}",
                x.shape(),
                y.shape()
            ));
        }
        if (x.device(), x.address(), x.strides()) == (y.device(), y.address(), y.strides()) {
            return self.in_place(y);
        }
        Extent::of("the input", &x).apart_from(&Extent::of("the output", &y))?;
        self.check(&y)?;
        if matrix(&x).is_some() {
            return self.launch(x.into(), y);
        }
        let len = y.shape().iter().product();
        let flat = y.reborrow().reshape(&[len]).or_else(|_| {
            invalid("with these strides of the input, the output must be contiguous".into())
        })?;
        layout::compact(self.kernels.compact, x.clone(), &layout::axes(&x), flat)?;
        self.in_place(y)
    }

    /// [`run`](Self::run) with `x` as its own output.
    pub fn in_place<'t>(self, x: impl Into<TensorMut<'t, T>>) -> Result<(), Error> {
        let mut x = x.into();
        self.check(&x)?;
        let (x, y) = x.in_place();
        self.launch(x, y)
    }

    fn check(&self, y: &TensorMut<'_, T>) -> Result<(), Error> {
        if y.shape().is_empty() {
            return invalid("a tensor of no axes has no last axis".into());
        }
        let Some(([_, cols], _)) =
            matrix(y).filter(|&([rows, cols], down)| rows <= 1 || down >= cols)
        else {
            return invalid(format!(
                "the output's rows must be contiguous, one stride apart and not overlap, but it is {y:?}"
            ));
        };
        if self.epsilon.is_nan() || self.epsilon < 0.0 {
            return invalid(format!("epsilon must be zero or more, not {}", self.epsilon));
        }
        for (name, vector) in ["the weight", "the bias"].into_iter().zip(&self.affine) {
            let Some(vector) = vector else { continue };
            if vector.shape() != [cols] || matrix(vector).is_none() {
                return invalid(format!(
                    "{name} must be a contiguous vector of {cols} elements, but it is {vector:?}"
                ));
            }
            Extent::of(name, vector).apart_from(&Extent::of("the output", y))?;
        }
        Ok(())
    }

    fn launch(self, x: Tensor<'_, T, Aliased>, mut y: TensorMut<'_, T>) -> Result<(), Error> {
        let (([rows, cols], from), (_, to)) =
            matrix(&x).zip(matrix(&y)).expect("both were checked");
        let (&streamed, on_chip) =
            self.kernels.launches.split_last().expect("`operations!` lists them");
        let fitting = on_chip.iter().zip(self.kernels.tiles).find(|(_, [_, most])| cols <= *most);
        let (launch, per_block) =
            fitting.map_or((streamed, 1), |(&launch, [rows, _])| (launch, rows));

        let device = y.device();
        let nothing = device.zeros::<T>(0)?;
        let [weight, bias] = self.affine.map(|vector| vector.unwrap_or((&nothing).into()));
        for first in (0..if cols == 0 { 0 } else { rows }).step_by(MAX_BLOCKS) {
            let extents = [(rows - first).min(MAX_BLOCKS), cols];
            let row = Row { cols, len: (cols as u64).cast(), epsilon: self.epsilon.cast() };
            let (x, y) = (
                x.clone().strided(first * from, &extents, &[from, 1])?,
                y.reborrow().strided(first * to, &extents, &[to, 1])?,
            );
            launch(
                device,
                extents[0].div_ceil(per_block),
                x,
                y,
                weight.clone(),
                bias.clone(),
                row,
            )?;
        }
        Ok(())
    }
}
