use tilefold::{distribution::Blocked, prelude::*};

pub type Row4096 = Blocked<S<1, 4096>, 256, 16>;
pub type Row7168 = Blocked<S<1, 7168>, 448, 16>;

/// Adds `x` to `residual` in place, applies RMSNorm with `weight`, and quantises each row by its own
/// scale: `quantized * scale` is then the normalised row. One block takes one row of `COLS`.
///
/// A thread holds 16 neighbours, so that its quantised bytes are one 16-byte store.
#[kernel(threads = D::THREADS, instances(
    int8_4096 = <i8, Row4096, 4096>, fp8_4096 = <f8e4m3, Row4096, 4096>,
    int8_7168 = <i8, Row7168, 7168>, fp8_7168 = <f8e4m3, Row7168, 7168>,
))]
pub fn add_rmsnorm_quant<Q: Quantized, D: Distribution, const COLS: usize>(
    x: View<bf16, PerBlock<1, COLS>>,
    residual: ViewMut<bf16, PerBlock<1, COLS>>,
    weight: View<bf16, Fixed<1, COLS>>,
    epsilon: f32,
    quantized: ViewMut<Q, PerBlock<1, COLS>>,
    scale: ViewMut<f32, PerBlock<1, 1>>,
    mut scratch: Scratch<Reduce2dProblem<f32, f32, D>>,
) {
    let sum = x.load::<D>([0, 0]).cast::<f32>() + residual.load::<D>([0, 0]).cast::<f32>();
    let (sum, weight) = (sum.cast::<bf16>(), weight.load::<D>([0]));
    residual.store(&sum, [0, 0]);

    let mean = block_reduce(&sum.cast(), SumSquares, &mut scratch) / COLS as f32;
    let y = sum.cast::<f32>() * (1.0 / (mean + epsilon).map(sqrt)) * weight.cast::<f32>();

    // A row of zeros still gets a scale that can be divided by.
    let peak = block_reduce(&y, AbsMax, &mut scratch);
    let step = peak.map(|peak| (peak / Q::LIMIT).greater(f32::MIN_POSITIVE));
    scale.store(&step, [0]);
    quantized.store(&(y * (1.0 / step)).quantize(), [0, 0]);
}
