//! TileLang's reduce from shared memory to shared memory.

use super::plan::Plan;
use super::problem::on_width;
use super::warp::reduce_in_warp;
use crate::arch::memory::Pointer;
use crate::arch::{self, back_end};
use crate::distribution::{Encoding, Factor};
use crate::element::{Operand, Value};
use crate::meta::{Counted, Extents, product};
use crate::op::ReduceOp;
use crate::tile::Shared;
use crate::tile::hazard::{ANY, NONE};
use core::marker::PhantomData;

/// Reduces `AXIS` of a buffer in shared memory into another buffer, in the type `C`, on a block of
/// `THREADS`. With an [`Indexed`](crate::element::Indexed) `C`, indices count along that axis.
///
/// Each output takes 32 lanes, or for a short axis the next power of two, on every target. So the
/// bits are the same on 32 and on 64 lanes. Every thread of the block calls it, and barriers are
/// placed before and after as for any other access.
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::prelude::*;
///
///     #[kernel(threads = 128)]
///     pub fn middle(y: ViewMut<f32>, mut cube: Shared<f16, S<4, 50, 3>>, mut sums: Shared<f32, S<4, 3>>) {
///         cube.fill(f16::ONE);
///         SharedReduce::<f32, 128, 1>::run(&cube, &mut sums, Sum);
///         for i in block_stride(12) {
///             y.set([i], sums[i]);
///         }
///     }
/// }
/// ```
pub struct SharedReduce<C, const THREADS: usize, const AXIS: usize>(PhantomData<C>);

/// The sizes of a reduction of `AXIS` of `E`.
struct Walk<E, const THREADS: usize, const AXIS: usize>(PhantomData<E>);

impl<E: Extents, const THREADS: usize, const AXIS: usize> Walk<E, THREADS, AXIS> {
    const LEN: usize = {
        assert!(AXIS < E::DIMS.len(), "the shared buffer has no such axis");
        E::DIMS[AXIS]
    };
    const INNER: usize = product(E::DIMS.split_at(AXIS + 1).1);
    const OUTPUTS: usize = product(E::DIMS.split_at(AXIS).0) * Self::INNER;
    const LANES: usize = {
        let most = if THREADS < 32 { 1 << THREADS.ilog2() } else { 32 };
        if Self::LEN < most { Self::LEN.next_power_of_two() } else { most }
    };
    const GROUPS: usize = THREADS / Self::LANES;
    const PLANS: &'static [Plan; 2] = &{
        let groups = Encoding::new(&[Self::GROUPS], &[Self::LANES]);
        let owners = &[Factor::Row(0), Factor::Col(0)];
        let all_busy =
            Self::OUTPUTS.is_multiple_of(Self::GROUPS) && THREADS.is_multiple_of(Self::LANES);
        let results = if all_busy { groups.lanes(owners) } else { groups.warps(owners) }.reduce(1);
        crate::meta::refuse(results.error());
        [Plan::new(&results, 32), Plan::new(&results, 64)]
    };
}

impl<C, const THREADS: usize, const AXIS: usize> SharedReduce<C, THREADS, AXIS> {
    /// Replaces each element of `into` with its result. `into` has the other axes of `from`.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn run<T: Value, O: ReduceOp<C>, E: Extents + 'static, F: Extents + 'static>(
        from: &Shared<T, E>,
        into: &mut Shared<O::Out, F>,
        op: O,
    ) where
        C: Operand<T>,
    {
        // SAFETY: `reduce` passes a pointer into the destination.
        Self::reduce(from, into, op, |output, acc| unsafe { output.write(op.finish(acc)) });
    }

    /// Combines each result into the accumulator that `into` holds for it, and does not finish it.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn accumulate<T: Value, O: ReduceOp<C>, E: Extents + 'static, F: Extents + 'static>(
        from: &Shared<T, E>,
        into: &mut Shared<O::Acc, F>,
        op: O,
    ) where
        C: Operand<T>,
    {
        // SAFETY: as in `run`.
        Self::reduce(from, into, op, |output, acc| unsafe {
            output.write(op.combine(output.read(), acc))
        });
    }

    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    fn reduce<T: Value, U: Value, O: ReduceOp<C>, E: Extents + 'static, F: Extents + 'static>(
        from: &Shared<T, E>,
        into: &mut Shared<U, F>,
        op: O,
        deliver: impl Fn(Pointer<U>, O::Acc),
    ) where
        C: Operand<T>,
    {
        macro_rules! walk {
            ($size:ident) => {
                Walk::<E, THREADS, AXIS>::$size
            };
        }
        const {
            assert!(
                F::COUNT == walk!(OUTPUTS),
                "the destination needs one element for each result"
            );
            assert!(
                walk!(LEN) <= C::MAX_EXTENT,
                "the index type is too small for the reduced axis"
            );
            assert!(
                walk!(LEN) > 0 || O::ALLOWS_EMPTY,
                "this operator has no result for an empty axis"
            );
        };
        arch::mark();
        arch::require_threads(THREADS);
        if from.__hazards().conflict(ANY, NONE) | into.__hazards().conflict(NONE, ANY) {
            arch::synchronize();
        }
        from.__hazards().record(ANY, NONE);
        into.__hazards().record(NONE, ANY);

        let [len, inner, lanes, groups, outputs] =
            [walk!(LEN), walk!(INNER), walk!(LANES), walk!(GROUPS), walk!(OUTPUTS)];
        let thread = back_end::thread_id() as usize;
        let (group, lane) = (thread / lanes, thread % lanes);
        for round in 0..outputs.div_ceil(groups) {
            let output = round * groups + group;
            if group >= groups || (!outputs.is_multiple_of(groups) && output >= outputs) {
                break;
            }
            let first = from.base().add(output / inner * len * inner + output % inner);
            // SAFETY: `output` is below the number of outputs, and each `k` below the axis's length.
            let lift = |k: usize| op.lift(C::at(unsafe { first.add(k * inner).read() }, k));
            let mut acc = if lane < len { lift(lane) } else { op.identity() };
            for step in 1..len.div_ceil(lanes) {
                if step * lanes + lane < len {
                    acc = op.combine(acc, lift(step * lanes + lane));
                }
            }
            let acc = on_width!(reduce_in_warp(walk!(PLANS), acc, op));
            if lane == 0 {
                deliver(into.base().add(output), acc);
            }
        }
    }
}
