use tilefold::{distribution::Blocked, math::dot4_i8, prelude::*};

/// A warp for each row, and four rows a block. A thread takes four words, which is half a group.
pub type Shape = Blocked<S<4, 128>, 128>;
type Problem = Reduce2dProblem<f32, f32, Blocked<S<4, 32>, 128, 1>>;

/// `y = weights * x`, both in q8_0: each group of 32 signed bytes has an `f16` scale. The bytes and the
/// scales come as two arrays, since ggml's blocks of 34 bytes allow no wide load.
#[kernel(threads = Shape::THREADS)]
pub fn q8_gemv(
    weights: View<u32, Aligned>,
    weight_scales: View<f16>,
    x: View<u32, Aligned>,
    x_scales: View<f16>,
    y: ViewMut<f32>,
    mut scratch: Scratch<Problem>,
) {
    let mut sum = 0.0;
    for [top, left] in weights.tile_origins::<Shape>(block_id() * Shape::ROWS) {
        let x = x.load_padded::<Reduced<Shape, PerColumn>>([0, left], 0).broadcast();
        let pairs = weights.load_padded::<Shape>([top, left], 0).zip(&x, |w, x| (w, x));
        pairs.sweep_packs::<1, 4>(|[words], [row, col]| {
            let dot = words.into_iter().flatten().fold(0, |dot, (w, x)| dot4_i8(w, x, dot));
            let group = (left + col) / 8;
            let scales = [weight_scales.get([top + row, group]), x_scales.get([0, group])];
            let [w, x] = scales.map(|scale| scale.unwrap_or_default().cast::<f32>());
            sum = fma(dot as f32, w * x, sum);
        });
    }
    y.store(&block_reduce(&Tile::splat(sum), Sum, &mut scratch), [block_id() * Shape::ROWS]);
}
