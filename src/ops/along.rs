//! The input of an operation along one axis.

use super::bodies::group::Divisor;
use super::bodies::lines::Lines;
use super::launchers::Compact;
use super::layout::{self, Extent, PerAxis, invalid};
use super::workspace::Needs;
use crate::element::Value;
use crate::{Error, Tensor, TensorMut};

/// A tensor as three axes: those before the chosen one, that, and those after it.
pub(super) struct Along<'a, T> {
    pub x: Tensor<'a, T>,
    pub axis: usize,
    pub lens: [usize; 3],
    /// Unless it has to be copied first.
    strides: Option<[usize; 3]>,
}

/// The lines of one launch, and where they start in the input and in the output.
pub(super) struct Piece<'a, T> {
    pub x: Tensor<'a, T>,
    pub first_output: usize,
    pub lines: Lines,
}

/// The strides of a contiguous tensor.
fn dense([_, len, inner]: [usize; 3]) -> [usize; 3] {
    [len * inner, inner, 1]
}

/// `y` as a vector, if it is contiguous and has that `shape`, or is a vector of as many elements.
pub(super) fn flat_output<'y, U: Value>(
    name: &str,
    y: TensorMut<'y, U>,
    shape: &[usize],
) -> Result<TensorMut<'y, U>, Error> {
    let len: usize = shape.iter().product();
    if y.shape() != shape && y.shape() != [len] {
        return invalid(format!(
            "{name} has the shape {:?}, but this operation gives {shape:?}",
            y.shape()
        ));
    }
    let flat = y.reshape(&[len]).ok().filter(|y| y.span() == len);
    flat.map_or_else(|| invalid(format!("{name} must be contiguous")), Ok)
}

impl<'a, T: Value> Along<'a, T> {
    /// A line may have `1 << most_bits` elements.
    pub fn new(x: &Tensor<'a, T>, axis: isize, most_bits: u32) -> Result<Self, Error> {
        let (shape, axes) = (x.shape(), layout::axes(x));
        let place = if axis < 0 { shape.len().wrapping_add_signed(axis) } else { axis as usize };
        let Some(&len) = shape.get(place) else {
            return invalid(format!("there is no axis {axis} in the shape {shape:?}"));
        };
        layout::check_size(shape)?;
        layout::check_axis(len, most_bits)?;
        let runs = [0..place, place..place + 1, place + 1..shape.len()];
        let lens = if shape.contains(&0) {
            [0, len, 0]
        } else {
            runs.clone().map(|run| shape[run].iter().product())
        };
        let [before, own, after] =
            runs.map(|run| layout::merged(&axes[run]).map(|(_, stride)| stride));
        let strides = before.zip(own).zip(after).map(|((before, own), after)| [before, own, after]);
        Ok(Along { x: x.clone(), axis: place, lens, strides })
    }

    /// The same for a shard of the axis, which has lines even if they are empty.
    pub fn of_shard(x: &Tensor<'a, T>, axis: isize, most_bits: u32) -> Result<Self, Error> {
        let along = Along::new(x, axis, most_bits)?;
        if along.lens[1] > 0 {
            return Ok(along);
        }
        let (before, after) = (&x.shape()[..along.axis], &x.shape()[along.axis + 1..]);
        let lens = [before.iter().product(), 0, after.iter().product()];
        Ok(Along { lens, strides: Some([0; 3]), ..along })
    }

    /// The shape in words, with `_` for the axis.
    pub fn shape_of_any_shard(&self) -> String {
        let name = |(axis, len): (usize, &usize)| {
            if axis == self.axis { "_".into() } else { len.to_string() }
        };
        format!("[{}]", self.x.shape().iter().enumerate().map(name).collect::<Vec<_>>().join(", "))
    }

    /// The same, for kernels that take only contiguous lines.
    pub fn with_contiguous_lines(self) -> Self {
        Along { strides: self.strides.filter(|&[_, own, _]| own == 1), ..self }
    }

    /// The shape of an output whose lines have `kept` elements.
    pub fn output_shape(&self, kept: usize) -> PerAxis<usize> {
        let mut shape = PerAxis::from_iter(self.x.shape().iter().copied());
        shape[self.axis] = kept;
        shape
    }

    /// The outputs of a sort or a top-k as vectors, once they and the workspace are found to fit, and to
    /// lie apart.
    pub fn values_and_indices<'y>(
        &self,
        kept: usize,
        (values, indices): (TensorMut<'y, T>, TensorMut<'y, i64>),
        (needs, workspace): (Needs, Option<&TensorMut<'_, u8>>),
    ) -> Result<(TensorMut<'y, T>, TensorMut<'y, i64>), Error> {
        let shape = self.output_shape(kept);
        let values = flat_output("the tensor of values", values, &shape)?;
        let indices = flat_output("the tensor of indices", indices, &shape)?;
        let all = [
            &Extent::of("the input", &self.x),
            &Extent::of("the values", &values),
            &Extent::of("the indices", &indices),
        ];
        (0..3).try_for_each(|one| all[one].apart_from(all[(one + 1) % 3]))?;
        if let Some(given) = workspace {
            needs.check(given, &all)?;
        }
        Ok((values, indices))
    }

    pub fn lines(&self) -> usize {
        self.lens[0] * self.lens[2]
    }

    pub fn copy_bytes(&self) -> usize {
        let copied = if self.strides.is_none() { self.lines() * self.lens[1] } else { 0 };
        (copied * T::BYTES).next_multiple_of(16)
    }

    /// Calls `launch` for `most` lines at a time. The output is contiguous, with lines of `kept`.
    pub fn for_each_piece(
        &self,
        (compact, copy): (Compact<T>, TensorMut<'_, u8>),
        [most, kept]: [usize; 2],
        mut launch: impl FnMut(Piece<'_, T>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let ([outer, len, inner], mut copy) = (self.lens, copy.reinterpret::<T>());
        let x = if self.strides.is_some() {
            self.x.clone().strided(0, &[self.x.span()], &[1])?
        } else {
            let to = copy.reborrow().split_at(outer * len * inner)?.0;
            layout::compact(compact, self.x.clone(), &layout::axes(&self.x), to)?;
            copy.read_only()
        };
        let strides = [self.strides.unwrap_or(dense(self.lens)), dense([outer, kept, inner])];
        layout::pieces(outer, inner, most).try_for_each(|(down, across)| {
            let [from, to] =
                strides.map(|[before, _, after]| down.start * before + across.start * after);
            let (inner, count) = (Divisor::new(across.len()), (down.len() * across.len()) as u32);
            let lines = Lines { inner, count, len, strides };
            launch(Piece { x: x.clone().split_at(from)?.1, first_output: to, lines })
        })
    }
}
