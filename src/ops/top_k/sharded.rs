//! Top-k along an axis that is cut among ranks. Each takes its own, and all merge those.

use super::TopKCall;
use crate::element::{Number, Value};
use crate::ops::along::Along;
use crate::ops::bodies::THREADS;
use crate::ops::bodies::select::MergePlan;
use crate::ops::layout::{MAX_THREADS, check_axis, invalid};
use crate::ops::ranks::{self, Offer, Ranks, element_name};
use crate::ops::teams::LEN_BITS;
use crate::{Error, Tensor, TensorMut};

impl<T: Number> TopKCall<'_, T> {
    /// [`run`](Self::run), where the axis is this rank's shard. Every rank gets the values and the indices
    /// of the whole axis, so the outputs have `k` along it, however short the shard is.
    ///
    /// It takes `Reproducible<TopK<T>>`, which has one more kernel than `TopK<T>`, and the same bits.
    pub fn run_sharded<'y>(
        self,
        ranks: &mut dyn Ranks,
        values: impl Into<TensorMut<'y, T>>,
        indices: impl Into<TensorMut<'y, i64>>,
    ) -> Result<(), Error> {
        let (device, k, largest) = (self.x.device(), self.k, self.largest);
        let prepare = |outputs| {
            let Some(merge) = self.kernels.merge else {
                return Err(ranks::not_reproducible());
            };
            let along = Along::of_shard(&self.x, self.axis, LEN_BITS)?;
            let workspace = (self.plan_for(&along)?.1, self.workspace.as_ref());
            Ok((merge, along.values_and_indices(k, outputs, workspace)?, along))
        };
        let prepared = prepare((values.into(), indices.into()));
        let ((merge, (values, indices), along), cut) =
            ranks::agree_on(ranks, device, prepared, |(_, _, along)| {
                let (kind, shape) =
                    (if largest { "largest" } else { "smallest" }, along.shape_of_any_shard());
                let terms = format!("top-k of {} {shape}, the {k} {kind}", element_name::<T>());
                Offer { terms, len: along.lens[1] }
            })?;
        let whole = cut.whole();
        if k > whole {
            return invalid(format!("there are no top {k} on an axis of {whole} elements"));
        }
        check_axis(whole, LEN_BITS)?;
        if values.span() == 0 {
            return Ok(());
        }

        // A partial has the indices of a rank's own top-k, and then its values.
        let kept = |rank: usize| cut.lens[rank].min(k);
        let (size, lines) = (cut.lens.len(), along.lines());
        let most = (0..size).map(kept).max().unwrap_or(0);
        let (room, own) = (lines * most, lines * kept(cut.rank));
        let bytes = (room * (i64::BYTES + T::BYTES)).next_multiple_of(i64::BYTES);
        let mut partial = device.zeros::<u8>(bytes)?;
        let (own_indices, own_values) =
            TensorMut::from(&mut partial).split_at(room * i64::BYTES)?;
        TopKCall { k: kept(cut.rank), ..self }.run(
            own_values.reinterpret().split_at(own)?.0,
            own_indices.reinterpret().split_at(own)?.0,
        )?;
        let gathered = cut.gather(ranks, device, &partial)?;

        let positions = Tensor::from(&gathered).reinterpret::<i64>();
        let positions = positions.strided(0, &[size, room], &[bytes / i64::BYTES, 1])?;
        let (candidates, first) = (Tensor::from(&gathered).reinterpret::<T>(), room * i64::BYTES);
        let candidates =
            candidates.strided(first / T::BYTES, &[size, room], &[bytes / T::BYTES, 1])?;
        let shards = (0..size).map(|rank| (cut.start_of(rank) as u32, kept(rank) as u32));
        let shards = device.upload(&shards.collect::<Vec<_>>())?;
        let plan = MergePlan { lines, inner: along.lens[2], most, k, largest };
        let blocks = (room * size).min(MAX_THREADS).div_ceil(THREADS);
        merge(device, blocks, candidates, positions, (&shards).into(), values, indices, plan)
    }
}
