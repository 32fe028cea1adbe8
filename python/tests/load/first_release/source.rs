//! The program that wrote this directory, built with the first release, 64c9c3c. Never export it again:
//! the files stand for those that users already have.

#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    type Row = Reduce2dShape<S<1, 2>, S<1, 128>, S<1, 64>, S<1, 2>>;
    type Problem = Reduce2dProblem<f16, f32, Row>;

    #[kernel(threads = Row::THREADS)]
    pub fn row_max(x: View<f16>, y: ViewMut<f32>, mut scratch: Scratch<Problem>) {
        let row = x.load::<Row>([block_id(), 0]);
        y.store(&block_reduce(&row, Max, &mut scratch), [block_id()]);
    }

    #[kernel(threads = 4)]
    pub fn reverse(
        x: View<f32, Aligned>,
        bias: View<f32, Fixed<1, 4>>,
        y: ViewMut<f32, PerBlock<1, 4>>,
        gain: f64,
        pair: (i8, u16),
        mut slice: SharedSlice<f32>,
    ) {
        let (t, last) = (thread_id(), slice.len() - 1);
        slice[last - t] = gain as f32 * x.at([block_id(), t]);
        y.set([t], slice[last - 3 + t] + bias.at([t]) + pair.0 as f32 * pair.1 as f32);
    }
}

fn main() -> Result<(), tilefold::Error> {
    gpu::MODULE.export(std::env::args_os().nth(1).expect("the directory to export to"))
}
