//! A reproducible reduction over any axes.

use super::super::bodies::programs::Form;
use super::super::launchers::ProgramKernels;
use super::super::layout::{self, Axis, PerAxis, invalid};
use super::super::ranks::Ranks;
use super::super::workspace::{Needs, Parts};
use super::job::Job;
use super::launch::Room;
use super::plan;
use crate::element::{Float, Value};
use crate::{Error, Tensor, TensorMut};

/// How a tensor's kept and reduced axes become rows.
enum Route {
    /// They are contiguous, and this far apart.
    Rows(usize),
    /// As [`Job::walk`].
    Walk(usize, [usize; 3]),
    /// Through a copy.
    Copy,
}

/// The call of a reproducible reduction, with valid axes.
pub struct Reducible<'a, 'r, T, Out> {
    pub(in crate::ops) x: Tensor<'a, T>,
    pub(in crate::ops) reduced: PerAxis<bool>,
    /// As a vector. A call without one only asks for the size of its workspace.
    pub(in crate::ops) y: Option<TensorMut<'a, Out>>,
    pub(in crate::ops) workspace: Option<TensorMut<'a, u8>>,
    pub(in crate::ops) ranks: Option<&'r mut dyn Ranks>,
    pub(in crate::ops) allows_empty: bool,
}

fn route(kept: &[Axis], reduced: &[Axis], shape: [usize; 2]) -> Route {
    if shape.contains(&0) {
        return Route::Rows(0);
    }
    let Some((len, along)) = layout::merged(reduced) else { return Route::Copy };
    if let Some((_, down)) = layout::merged(kept).filter(|_| along == 1 && len > 1) {
        return Route::Rows(down);
    }
    let split = |at: usize| layout::merged(&kept[..at]).zip(layout::merged(&kept[at..]));
    match (0..=kept.len()).find_map(split) {
        // Neighbouring threads would read far apart.
        Some(_) if along == 1 && len > 32 => Route::Copy,
        Some(((_, before), (inner, after))) => Route::Walk(inner, [before, along, after]),
        None => Route::Copy,
    }
}

fn needs<T: Float>(form: &Form, route: &Route, shape: [usize; 2]) -> Needs {
    let copied = if matches!(route, Route::Copy) { shape[0] * shape[1] } else { 0 };
    match route {
        Route::Walk(..) => plan::walking_needs(form, shape),
        _ => Needs {
            copy_bytes: (copied * T::BYTES).next_multiple_of(16),
            ..plan::needs::<T>(form, shape)
        },
    }
}

impl<T: Float, Out: Value> Reducible<'_, '_, T, Out> {
    /// Runs it if it has an output, and gives the bytes of its workspace.
    pub fn run(self, kernels: &ProgramKernels<T, Out>) -> Result<usize, Error> {
        let Reducible { x, reduced, y, workspace, mut ranks, allows_empty } = self;
        let (device, axes, has_output) = (x.device(), layout::axes(&x), y.is_some());
        let of_kind = |kind: bool| -> PerAxis<Axis> {
            axes.iter()
                .zip(&reduced)
                .filter(|(_, is)| **is == kind)
                .map(|(axis, _)| *axis)
                .collect()
        };
        let (kept, along) = (of_kind(false), of_kind(true));
        let leading: PerAxis<usize> = kept.iter().map(|&(len, _)| len).collect();
        let places: PerAxis<usize> = (0..axes.len()).filter(|&axis| reduced[axis]).collect();
        let len = along.iter().fold(1, |count: usize, &(len, _)| count.saturating_mul(len));

        let mut planned = (Route::Copy, Needs::default());
        let checked = Job::empty(kernels, device, &leading, len).and_then(|mut job| {
            layout::check_size(x.shape())?;
            let route = route(&kept, &along, job.shape);
            let needs = needs::<T>(&kernels.form, &route, job.shape);
            planned = (route, needs);
            job.take("the input", &x, None)?;
            job.result(0, "the output", y)?;
            job.check_workspace(needs, workspace.as_ref())?;
            Ok(job)
        });
        // Only the outermost reduced axis is cut.
        let others: PerAxis<usize> = along.iter().skip(1).map(|&(len, _)| len).collect();
        let uncut = if others.is_empty() {
            String::new()
        } else {
            format!(" (the uncut ones of {others:?})")
        };
        let options = format_args!(" over the axes {places:?}{uncut}");
        let (job, (route, needs)) =
            (Job::among(ranks.as_deref_mut(), device, checked, options)?, planned);
        if job.whole_len() == 0 && job.shape[0] > 0 && !allows_empty {
            return invalid(format!(
                "the axes {places:?} of {:?} are empty, and this reduction of nothing has no result",
                x.shape()
            ));
        }
        if !has_output || job.shape[0] == 0 {
            return Ok(needs.bytes());
        }

        needs.provide(device, workspace, |Parts { copy, counters, partials }| {
            let (mut copy, mut job): (_, Job<'_, T, Out>) = (copy.reinterpret::<T>(), job);
            let (shape, span) = (job.shape, x.span());
            job.inputs[0] = match route {
                Route::Rows(down) => x.strided(0, &shape, &[down, 1])?,
                Route::Walk(inner, strides) => {
                    job.walk = Some((inner, strides));
                    x.strided(0, &[span], &[1])?
                }
                Route::Copy => {
                    let order: PerAxis<Axis> = kept.iter().chain(&along).copied().collect();
                    let compact = kernels.compact.expect("a reduction has it");
                    layout::compact(
                        compact,
                        x,
                        &order,
                        copy.reborrow().split_at(shape[0] * len)?.0,
                    )?;
                    copy.read_only().strided(0, &shape, &[len, 1])?
                }
            }
            .into();
            job.launch(Some(Room { counters, scratch: partials, may_wait: false }), ranks)
        })?;
        Ok(needs.bytes())
    }
}
