use tilefold::{distribution::Blocked, prelude::*};

type Shape = Blocked<S<1, 8192>, 1024>;
type Problem = ArgProblem<f32, f32, u32, Shape>;

/// The best token and the log-sum-exp, in one pass.
#[derive(Clone, Copy)]
pub struct Greedy;

impl ReduceOp<Indexed<f32>> for Greedy {
    type Acc = (Indexed<f32>, ScaledSum<f32>);
    type Out = Self::Acc;
    const COMMUTATIVE: bool = true;

    fn identity(&self) -> Self::Acc {
        (ArgMax.identity(), LogSumExp.identity())
    }
    fn lift(&self, x: Indexed<f32>) -> Self::Acc {
        (x, LogSumExp.lift(x.value))
    }
    fn combine(&self, a: Self::Acc, b: Self::Acc) -> Self::Acc {
        (ArgMax.combine(a.0, b.0), LogSumExp.combine(a.1, b.1))
    }
    fn finish(&self, both: Self::Acc) -> Self::Out {
        both
    }
}

/// For each row of `logits` over `temperature`, less the tokens whose bit is set in `banned`: the
/// greedy token (`u32::MAX` if none is left), its log-probability, and the cross-entropy of `labels`.
#[kernel(threads = Shape::THREADS)]
pub fn sampling(
    logits: View<f32>,
    banned: View<u32>,
    labels: View<u32, PerBlock<1, 1>>,
    temperature: f32,
    results: ViewMut<(u32, f32, f32), PerBlock<1, 1>>,
    mut scratch: Scratch<Problem, (Indexed<f32>, ScaledSum<f32>)>,
) {
    let (logits, banned) = (logits.contiguous().unwrap(), banned.contiguous().unwrap());
    let (row, heat) = (block_id(), 1.0 / temperature);
    let allowed = |token: usize| banned.at([0, token / 32]) >> (token % 32) & 1 == 0;

    let mut partial = BlockReduce2d::<Problem>::empty(NoInit, Greedy);
    for [_, left] in logits.tile_origins::<Shape>(row) {
        let x = logits.load::<Shape>([row, left]).mask(|_, [_, col]| allowed(left + col));
        let x = (x * heat).indexed(|[_, col]| (left + col) as u32);
        BlockReduce2d::fold(&mut partial, &x, Greedy);
    }
    let (best, total) = partial.finish(Greedy, &mut scratch).value();

    if thread_id() == 0 {
        let label = labels.at([0]) as usize;
        let score = if allowed(label) { logits.at([row, label]) * heat } else { f32::NEG_INFINITY };
        // Added to a large maximum, the logarithm would be lost. So the maximum is subtracted first.
        let loss = |score: f32| (total.max - score) + ln(total.sum);
        results.set([0], (best.index, -loss(best.value), loss(score)));
    }
}
