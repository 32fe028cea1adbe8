use tilefold::math::{log1p, sigmoid};
use tilefold::scan::{Scan, ScanScratch};
use tilefold::{distribution::Blocked, prelude::*};

pub const STATES: usize = 16;

/// A row for each state, and a column for each step in time.
type Shape = Blocked<S<STATES, 64>, 128>;
type Steps = Reduced<Shape, PerColumn>;

/// Mamba's selective scan of one sequence, with one block for each channel. With `dt = softplus(delta)`,
/// each step is `h = exp(dt * a) * h + dt * b * u`, and gives `(c · h + d * u) * silu(z)`.
#[kernel(threads = Shape::THREADS)]
#[expect(clippy::too_many_arguments, reason = "the recurrence has seven inputs")]
pub fn selective_scan(
    u: View<f32, Aligned>,
    delta: View<f32, Aligned>,
    z: View<f32, Aligned>,
    a: View<f32, PerBlock<1, STATES>>,
    b: View<f32, Aligned>,
    c: View<f32, Aligned>,
    d: View<f32, PerBlock<1, 1>>,
    y: ViewMut<f32, Aligned>,
    mut over_time: ScanScratch<Shape, (f32, f32)>,
    mut over_states: Scratch<Reduce2dProblem<f32, f32, Shape, PerColumn>>,
) {
    // A step is a factor and an addend, and two in a row make another.
    let steps = Scan::ordered((1.0, 0.0), |(a, b): (f32, f32), (c, d)| (a * c, fma(b, c, d)));
    let (a, mut carry) = (a.load::<Reduced<Shape>>([0]), Tile::splat((1.0, 0.0)));
    for at @ [_, time] in u.tile_origins::<Shape>(block_id()) {
        let [u, delta, z] = [u, delta, z].map(|view| view.load_padded::<Steps>(at, 0.0));
        let [b, c] = [b, c].map(|view| view.load_padded::<Shape>([0, time], 0.0));
        let dt = delta.map(|x| x.max(0.0) + log1p(exp(-x.abs())));
        let each = (&dt * &a).map(exp).zip(&(dt * &u * b), |decay, input| (decay, input));
        let h = steps.run_from(&each, &mut carry, &mut over_time).map(|(_, h)| h);
        let output = block_reduce(&(c * h), Sum, &mut over_states) + u * d.at([0]);
        y.store(&(output * z.map(sigmoid) * z), at);
    }
}
