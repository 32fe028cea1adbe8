//! The tensors of a program's call, which it checks one by one.

use super::super::along::flat_output;
use super::super::bodies::programs::Settings;
use super::super::launchers::ProgramKernels;
use super::super::layout::{self, Extent, PerAxis, invalid, matrix};
use super::super::ranks::{self, Cut, Offer, Ranks, element_name};
use super::super::teams::LEN_BITS;
use super::super::workspace::{Needs, empty, nothing};
use crate::element::{Element, Float, Number, Value};
use crate::tile::{Access, Aliased};
use crate::{Device, Error, Tensor, TensorMut};
use arrayvec::ArrayVec;

/// A call has fewer than 2 to this power rows.
pub const ROW_BITS: u32 = 31;

/// A tensor that has been taken.
struct Taken<'a> {
    place: Extent<'a>,
    is_written: bool,
    /// The address and the row stride of a matrix.
    matrix: Option<(u64, usize)>,
}

/// The operands of a call. Those that it has not been given are empty.
pub struct Job<'a, T: Float, Out> {
    pub kernels: &'a ProgramKernels<T, Out>,
    pub device: &'a Device,
    /// The axes but for the one along the rows, and the rows' number and length.
    pub leading: PerAxis<usize>,
    pub shape: [usize; 2],
    pub inputs: [Tensor<'a, T, Aliased>; 2],
    pub outputs: [TensorMut<'a, T>; 2],
    pub affine: [Tensor<'a, T>; 2],
    pub given: [Tensor<'a, T::Compute>; 2],
    pub labels: Tensor<'a, i64>,
    pub results: [TensorMut<'a, Out>; 2],
    pub settings: Settings<T::Compute>,
    /// A round that the program leaves out with these settings.
    pub skipped: Option<usize>,
    /// For rows with a stride: how many lie along the inner axis, and the three strides.
    pub walk: Option<(usize, [usize; 3])>,
    /// What any ranks have agreed on.
    pub(super) cut: Option<Cut>,
    taken: ArrayVec<Taken<'a>, 12>,
}

impl<'a, T: Float, Out: Value> Job<'a, T, Out> {
    /// For rows of `len` along the axes `leading`, with no tensor yet.
    pub fn empty(
        kernels: &'a ProgramKernels<T, Out>,
        device: &'a Device,
        leading: &[usize],
        len: usize,
    ) -> Result<Self, Error> {
        let rows = leading.iter().fold(1, |rows: usize, &len| rows.saturating_mul(len));
        if rows >= 1 << ROW_BITS {
            return invalid(format!(
                "this operation takes fewer than 2^{ROW_BITS} rows, not {leading:?}"
            ));
        }
        layout::check_size(&[rows, len.min(1 << 32)])?;
        let zero = T::Compute::ZERO;
        let settings = Settings {
            count: [0.0; 2],
            share: zero,
            epsilon: zero,
            smoothing: zero,
            scale: zero,
            ignored: 0,
            columns: [0; 2],
        };
        let mut job = Job {
            kernels,
            device,
            leading: leading.iter().copied().collect(),
            shape: [rows, len],
            inputs: [nothing(device).into(), nothing(device).into()],
            outputs: [empty(device), empty(device)],
            affine: [nothing(device), nothing(device)],
            given: [nothing(device), nothing(device)],
            labels: nothing(device),
            results: [empty(device), empty(device)],
            settings,
            skipped: None,
            walk: None,
            cut: None,
            taken: ArrayVec::new(),
        };
        job.place(0, len)?;
        Ok(job)
    }

    /// For the rows of `x`, which is its first input.
    pub fn new(
        kernels: &'a ProgramKernels<T, Out>,
        name: &'static str,
        x: Tensor<'a, T, Aliased>,
    ) -> Result<Self, Error> {
        let Some((&len, leading)) = x.shape().split_last() else {
            return invalid("a tensor of no axes has no last axis".into());
        };
        let mut job = Job::empty(kernels, x.device(), leading, len)?;
        job.input(0, name, x)?;
        Ok(job)
    }

    /// Its rows are the columns from `first` on of rows that have `whole`.
    fn place(&mut self, first: usize, whole: usize) -> Result<(), Error> {
        let bits = if self.kernels.form.outputs > 0 {
            LEN_BITS
        } else {
            crate::reproducible::bins::COUNT_BITS
        };
        layout::check_axis(whole, bits)?;
        let count = [whole as f64, 1.0 / whole as f64];
        self.settings = Settings {
            count,
            share: count[1].cast(),
            columns: [first as i64, whole as i64],
            ..self.settings
        };
        Ok(())
    }

    /// The length of the whole rows.
    pub fn whole_len(&self) -> usize {
        self.settings.columns[1] as usize
    }

    /// Refuses a tensor that is in the way of another. An output may be the very same elements as an input.
    pub fn take<U: Value, A: Access>(
        &mut self,
        name: &'static str,
        tensor: &Tensor<'a, U, A>,
        matrix: Option<(u64, usize)>,
    ) -> Result<(), Error> {
        let new = Taken { place: Extent::of(name, tensor), is_written: A::WRITES, matrix };
        for old in &self.taken {
            let is_in_place =
                matrix.is_some() && old.matrix == matrix && old.is_written != new.is_written;
            if (old.is_written || new.is_written) && !is_in_place {
                old.place.apart_from(&new.place)?;
            } else {
                old.place.beside(&new.place)?;
            }
        }
        if !tensor.address().is_multiple_of(U::BYTES.min(8) as u64) && U::BYTES.is_power_of_two() {
            return invalid(format!("{name} must start on a multiple of {} bytes", U::BYTES));
        }
        self.taken.push(new);
        Ok(())
    }

    fn rows_of<A: Access>(
        &mut self,
        name: &'static str,
        tensor: Tensor<'a, T, A>,
    ) -> Result<Tensor<'a, T, A>, Error> {
        let [rows, len] = self.shape;
        if tensor.shape().split_last() != Some((&len, &self.leading)) {
            let expected: Vec<usize> = self.leading.iter().copied().chain([len]).collect();
            return invalid(format!(
                "{name} has the shape {:?}, but this call needs {expected:?}",
                tensor.shape()
            ));
        }
        let Some((_, down)) =
            matrix(&tensor).filter(|&(_, down)| !A::WRITES || rows <= 1 || down >= len)
        else {
            let apart = if A::WRITES { ", and not overlap" } else { "" };
            return invalid(format!(
                "the rows of {name} must be contiguous and one stride apart{apart}, but it is {tensor:?}"
            ));
        };
        let down = if rows > 1 { down } else { 0 };
        self.take(name, &tensor, Some((tensor.address(), down)))?;
        tensor.strided(0, &self.shape, &[if rows > 1 { down } else { len }, 1])
    }

    pub fn input(
        &mut self,
        which: usize,
        name: &'static str,
        x: Tensor<'a, T, Aliased>,
    ) -> Result<(), Error> {
        self.inputs[which] = self.rows_of(name, x)?;
        Ok(())
    }

    pub fn output(
        &mut self,
        which: usize,
        name: &'static str,
        y: TensorMut<'a, T>,
    ) -> Result<(), Error> {
        self.outputs[which] = self.rows_of(name, y)?;
        Ok(())
    }

    /// Takes a vector with an element for each column.
    pub fn per_column<A: Access>(
        &mut self,
        name: &'static str,
        vector: &Tensor<'a, T, A>,
    ) -> Result<(), Error> {
        layout::check_per_column(name, vector, self.shape[1])?;
        self.take(name, vector, None)
    }

    /// Takes the weight and the bias, and an epsilon.
    pub fn norm(&mut self, affine: [Option<Tensor<'a, T>>; 2], epsilon: f64) -> Result<(), Error> {
        layout::check_epsilon(epsilon)?;
        self.settings.epsilon = epsilon.cast();
        for (which, (name, vector)) in
            ["the weight", "the bias"].into_iter().zip(affine).enumerate()
        {
            let Some(vector) = vector else { continue };
            if !self.kernels.form.affine[which] {
                return invalid(format!(
                    "{name} is not for this operation: {} takes none",
                    self.kernels.form.name
                ));
            }
            self.per_column(name, &vector)?;
            self.affine[which] = vector;
        }
        Ok(())
    }

    /// Takes a tensor with an element for each row, and gives it as a vector.
    pub fn per_row<U: Value>(
        &mut self,
        name: &'static str,
        tensor: Tensor<'a, U>,
    ) -> Result<Tensor<'a, U>, Error> {
        let vector = layout::per_row(name, tensor, "the rows", &self.leading)?;
        self.take(name, &vector, None)?;
        Ok(vector)
    }

    pub fn result(
        &mut self,
        which: usize,
        name: &'static str,
        result: Option<TensorMut<'a, Out>>,
    ) -> Result<(), Error> {
        if let Some(result) = result {
            let result = flat_output(name, result, &self.leading)?;
            self.take(name, &result, None)?;
            self.results[which] = result;
        }
        Ok(())
    }

    /// Refuses a workspace that does not fit `needs`, or is in the way of a tensor.
    pub fn check_workspace(
        &self,
        needs: Needs,
        given: Option<&TensorMut<'_, u8>>,
    ) -> Result<(), Error> {
        let others: ArrayVec<_, 12> = self.taken.iter().map(|taken| &taken.place).collect();
        given.map_or(Ok(()), |given| needs.check(given, &others))
    }

    /// If there are `ranks`, it agrees with them on a job that has been `checked`, and on its `options`.
    pub fn among(
        ranks: Option<&mut (dyn Ranks + '_)>,
        device: &Device,
        checked: Result<Self, Error>,
        options: std::fmt::Arguments<'_>,
    ) -> Result<Self, Error> {
        let Some(ranks) = ranks else { return checked };
        let checked = checked.and_then(|job| {
            if job.kernels.form.is_reproducible { Ok(job) } else { Err(ranks::not_reproducible()) }
        });
        let (mut job, cut) = ranks::agree_on(ranks, device, checked, |job| {
            let ([rows, len], name, shape) = (job.shape, job.kernels.form.name, &job.leading);
            let element = element_name::<T>();
            let terms =
                format!("{name} of {element}{options} on {rows} rows, laid out as {shape:?}");
            Offer { terms, len }
        })?;
        job.place(cut.start_of(cut.rank), cut.whole())?;
        Ok(Job { cut: Some(cut), ..job })
    }
}
