use tilefold::{distribution::Blocked, prelude::*, reduce::UpTo};

pub const EXPERTS: usize = 256;
pub const CHOSEN: usize = 8;

/// A warp for each token, and four tokens a block.
pub type Shape = Blocked<S<4, EXPERTS>, 128>;

/// Sends each token to its eight best experts, the best first and ties to the lowest index. Their
/// weights are the softmax over all experts, renormalised over the eight. An expert at `-inf` is never
/// chosen, and a place that none fills keeps what `experts` and `weights` held.
#[kernel(threads = Shape::THREADS)]
pub fn moe_router(
    logits: View<f32, Aligned>,
    experts: ViewMut<u32, Aligned>,
    weights: ViewMut<f32, Aligned>,
    counts: ViewMut<u32, Fixed<1, EXPERTS>>,
    mut scratch: Scratch<Reduce2dProblem<f32, f32, Shape>, UpTo<Indexed<f32>>>,
) {
    let top = block_id() * Shape::ROWS;
    let x = logits.load::<Shape>([top, 0]).mask(|x, _| x != f32::NEG_INFINITY);
    // Ranking logits, not probabilities, keeps apart experts whose `exp` rounds to one value.
    let ranks = scratch.for_problem::<ArgProblem<f32, f32, u32, Shape>>();
    let best: Tile<[_; CHOSEN], _> = top_k(&x.indexed(|[_, col]| col as u32), ArgMax, ranks);

    // The softmax's own denominator cancels when the eight are renormalised.
    let powers = x.zip(&best.broadcast(), |x, best| (exp(x - best[0].value), best));
    let ranked = powers.map_at(|(power, best), [_, expert]| {
        let mut rank = CHOSEN;
        static_for::<0, CHOSEN, 1>(|k| {
            rank = if best[k].index == expert as u32 { k } else { rank }
        });
        (power, rank)
    });
    let chosen = ranked.mask(|(_, rank), _| rank < CHOSEN);
    let share = 1.0 / block_reduce(&chosen.map(|(power, _)| power), Sum, &mut scratch);
    let chosen = chosen.zip(&share.broadcast(), |(power, rank), share| (power * share, rank));

    experts.scatter(&chosen, |(_, rank), [token, expert]| ([top + token, rank], expert as u32));
    weights.scatter(&chosen, |(weight, rank), [token, _]| ([top + token, rank], weight));
    chosen.sweep(|_, [_, expert]| _ = counts.atomic_add([expert], 1));
}
