//! Plans and launches softmax or a norm.

use super::bodies::group::{Group, THREADS, UNIT};
use super::bodies::held::{FEW, MANY, vectors};
use super::bodies::normalize::{MAX_PARTS, MEDIUM_THREADS, NormPlan, WIDE_THREADS, segment_len};
use super::bodies::norms::Sizes;
use super::bodies::vector::width;
use super::launchers::{NormKernels, Normalizer};
use super::layout;
use super::workspace::{Needs, Parts, empty};
use crate::element::{Element, Float};
use crate::tile::Aliased;
use crate::{Error, Tensor, TensorMut};

/// The most lanes for a row in the kernel that takes [`FEW`] elements a lane.
const TINY_LANES: usize = 4;

/// Below this many wide blocks, long rows go to small ones, to reach more of the GPU.
const ENOUGH_WIDE_BLOCKS: usize = 264;

/// The most blocks in one launch that share rows, which bounds the workspace.
const MOST_SHARING: usize = 1 << 18;

/// The most blocks along y.
const MAX_Y: usize = 65_535;

/// The checked tensors of a call.
pub(super) struct Job<'a, T: Float> {
    pub kernels: NormKernels<T>,
    pub x: Tensor<'a, T, Aliased>,
    pub y: TensorMut<'a, T>,
    pub affine: [Tensor<'a, T>; 2],
    pub saved: [TensorMut<'a, T::Compute>; 2],
    pub shape: [usize; 2],
    /// From row to row, in the input and in the output.
    pub strides: [usize; 2],
    pub epsilon: f64,
}

/// A kernel, and how its blocks cover the rows.
struct Choice<T: Float> {
    kernel: Normalizer<T>,
    threads: usize,
    /// The units of a block that share a row, and the blocks that do.
    units: usize,
    parts: usize,
}

/// The workspace for a shape, whatever its strides and addresses. It serves any smaller shape too.
pub(super) fn needs<T: Float>(kernels: &NormKernels<T>, [rows, cols]: [usize; 2]) -> Needs {
    let (segments, units) = (cols.div_ceil(segment_len::<T>()), THREADS / UNIT as usize);
    let parts = segments.div_ceil(units).min(MAX_PARTS as usize);
    let boxes = if segments > units { rows.saturating_mul(parts).min(MOST_SHARING) } else { 0 };
    Needs { counters: boxes * kernels.box_len, ..Needs::default() }
}

impl<T: Float> Job<'_, T> {
    fn segments(&self) -> usize {
        self.shape[1].div_ceil(segment_len::<T>())
    }

    fn is_tiny(&self) -> bool {
        self.shape[1] <= TINY_LANES * vectors::<T>(FEW) * width::<T>()
    }

    /// The lanes of a segment. They follow from the rows' length alone, and fix their bits.
    fn group(&self) -> Group {
        let whole = self.shape[1].min(segment_len::<T>()).div_ceil(width::<T>());
        let each = vectors::<T>(if self.is_tiny() { FEW } else { MANY });
        Group::for_each_of(whole.div_ceil(each).max(whole.min(2)) as u32)
    }

    fn is_aligned(&self) -> bool {
        let [rows, cols] = self.shape;
        layout::is_aligned(&self.x, cols, [(rows, self.strides[0])])
            && layout::is_aligned(&self.y, cols, [(rows, self.strides[1])])
            && self.affine.iter().all(|vector| layout::is_aligned(vector, cols, []))
    }

    /// The best kernel, on a device that runs `together` wide blocks at once.
    fn choose(&self, together: usize) -> Choice<T> {
        let (kernels, segments, aligned) = (&self.kernels, self.segments(), self.is_aligned());
        let on = |kernel: Normalizer<T>, threads: usize| {
            let units = segments.next_power_of_two().min(threads / UNIT as usize);
            Choice { kernel, threads, units, parts: segments.div_ceil(units) }
        };
        if aligned && segments == 1 {
            let kernel = if self.is_tiny() { kernels.tiny } else { kernels.short };
            return on(kernel, THREADS);
        }
        if aligned && segments.next_power_of_two() == MEDIUM_THREADS / UNIT as usize {
            return on(kernels.medium, MEDIUM_THREADS);
        }
        let small = on(if aligned { kernels.long } else { kernels.ragged }, THREADS);
        let wide = on(kernels.wide, WIDE_THREADS);
        // Blocks that wait take at most a quarter of the GPU, so that other streams cannot starve them.
        let fits = |choice: &Choice<T>| {
            let most = together / if choice.threads == THREADS { 2 } else { 4 };
            choice.parts <= most.clamp(1, MAX_PARTS as usize)
        };
        let fills = wide.parts == 1 || self.shape[0] * wide.parts >= ENOUGH_WIDE_BLOCKS;
        match (fits(&small), aligned && fits(&wide)) {
            (true, wide_fits) if small.parts == 1 || !(wide_fits && fills) => small,
            (_, true) => wide,
            _ => Choice {
                units: WIDE_THREADS / UNIT as usize,
                parts: 1,
                ..on(kernels.streamed, WIDE_THREADS)
            },
        }
    }

    /// Whether a workspace would save reading the rows twice, or fill the GPU better.
    pub fn wants_workspace(&self) -> bool {
        self.choose(self.y.device().resident_blocks()).parts > 1
    }

    pub fn launch(mut self, workspace: Option<Parts<'_>>) -> Result<(), Error> {
        let (device, [rows, cols], [from, to]) = (self.y.device(), self.shape, self.strides);
        let Choice { kernel, threads, units, parts } =
            self.choose(if workspace.is_some() { device.resident_blocks() } else { 1 });
        let mut boxes = workspace.map_or(empty(device), |workspace| workspace.counters);
        let (group, segments) = (self.group(), self.segments());
        let last = cols - (segments - 1) * segment_len::<T>();
        let with_share = |len: usize| ((len as u64).cast(), (1.0 / len as f64).cast());
        let plan = NormPlan {
            levels: group.levels,
            units: units.ilog2(),
            parts: parts as u32,
            segments: segments as u32,
            last: last as u32,
            sizes: Sizes {
                share: with_share(cols).1,
                segments: [segment_len::<T>(), last].map(with_share),
                epsilon: self.epsilon.cast(),
            },
            saves: self.saved.iter().any(|saved| saved.span() > 0).into(),
        };
        let per_block = (threads >> group.levels) / units;
        let most = if parts > 1 {
            (MOST_SHARING / parts).min(MAX_Y)
        } else {
            layout::MAX_THREADS / threads
        };
        for (_, piece) in layout::pieces(1, rows, most) {
            let (extents, blocks) = ([piece.len(), cols], piece.len().div_ceil(per_block));
            let x = self.x.clone().strided(piece.start * from, &extents, &[from, 1])?;
            let y = self.y.reborrow().strided(piece.start * to, &extents, &[to, 1])?;
            let [weight, bias] = self.affine.clone();
            let [mean, rstd] = self.saved.each_mut().map(|saved| {
                let first = piece.start.min(saved.span());
                saved.reborrow().split_at(first).map(|(_, rest)| rest)
            });
            let grid = if parts > 1 { [parts, blocks, 1] } else { [blocks, 1, 1] };
            // SAFETY: the plan and the grid cover these rows, `needs` sized the workspace, and no more
            // blocks share a row than the device runs at once.
            unsafe {
                kernel(device, grid, x, y, weight, bias, mean?, rstd?, boxes.reborrow(), plan)
            }?;
        }
        Ok(())
    }
}
