use tilefold::distribution::{Blocked, Mfma32x32, Mma16x8};
use tilefold::prelude::*;

/// The same 64 x 64 scores on 128 threads: as they are read, and as each vendor's matrix cores hold them.
type Coalesced = Blocked<S<64, 64>, 128>;
type Rows<D> = Reduce2dProblem<f32, f32, D>;
type Staging = Shared<f32, S<64, 68>>;

/// The running maximum and sum of flash attention, for 64 queries a block. Keys after a query, or past
/// the sequence's length, take no part. The grid is blocks of queries by sequences, and `scores` has
/// the rows of one sequence after those of another.
#[kernel(threads = 128)]
pub fn attention_softmax(
    scores: View<f32, Aligned>,
    lengths: View<u32>,
    max_and_sum: ViewMut<(f32, f32)>,
    mut staging: Staging,
    mut mma: Scratch<Rows<Mma16x8<4, 8>>>,
    mut mfma: Scratch<Rows<Mfma32x32<2, 2>>>,
) {
    scores.allow_unread();
    if target().lanes() == 64 {
        online(scores, lengths, max_and_sum, &mut staging, &mut mfma);
    } else {
        online(scores, lengths, max_and_sum, &mut staging, &mut mma);
    }
}

fn online<D: Distribution>(
    scores: View<f32, Aligned>,
    lengths: View<u32>,
    max_and_sum: ViewMut<(f32, f32)>,
    staging: &mut Staging,
    scratch: &mut Scratch<Rows<D>>,
) {
    let [block, sequence, _] = block_index();
    let (query, queries, len) = (64 * block, max_and_sum.cols(), lengths.at([sequence]) as usize);
    let mut max = Results::<Rows<D>, _>::splat(f32::NEG_INFINITY);
    let mut sum = BlockReduce2d::<Rows<D>>::empty(NoInit, Sum);

    for key in (0..len.min(query + 64).div_ceil(64)).map(|tile| 64 * tile) {
        // This stands in for the matrix instructions, which would leave these registers.
        staging.store(&scores.load_padded::<Coalesced>([sequence * queries + query, key], 0.0));
        let registers: [f32; 32] = staging.load::<D>().to_registers(0.0);

        let seen = |row: usize| len.min(query + row + 1).saturating_sub(key).min(64) as u32;
        let masked = |x, [row, col]: [_; 2]| if seen(row) > col as u32 { x } else { f32::LOWEST };
        let x = Tile::<_, D>::from_registers(registers).map_at(masked);
        let new = block_reduce_from(&x, &max, Max, scratch);
        // While a row has seen only `-inf`, there is nothing to subtract.
        let shift = new.map(|max| if max == f32::NEG_INFINITY { 0.0 } else { max });
        sum.rescale(&(max - &shift).map(exp), |sum, factor| sum * factor);
        BlockReduce2d::fold(&mut sum, &(x - shift).map(exp), Sum);
        max = new;
    }

    let results = max.zip(&sum.finish(Sum, scratch), |max, sum| (max, sum));
    let results = results.mask(|_, [row, _]| query + row < queries);
    max_and_sum.scatter(&results, |result, [row, _]| ([sequence, query + row], result));
}
