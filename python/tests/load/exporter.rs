//! Exports a module with every kind of parameter, for the tests of `tilefold.load`.

#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::reduce::{ClusterScratch, cluster_reduce};
    use tilefold::tile::{Aliased, Batch, Strided};
    use tilefold::{distribution::Blocked, prelude::*};

    type Row = Blocked<S<1, 64>, 32, 2>;
    type Problem = Reduce2dProblem<f32, f32, Row>;
    type Gain = f32;

    tilefold::value! {
        pub struct Mixed { pub flag: bool, pub wide: f64, pub steps: [i8; 2], pub best: Indexed<f16> }
    }

    tilefold::value! {
        pub struct Quantised as repr(C) { pub d: f16, pub qs: [i8; 4] }
    }

    #[kernel(threads = Row::THREADS)]
    pub fn row_max(x: View<f32>, y: ViewMut<f32>, mut scratch: Scratch<Problem>) {
        let max = x.reduce_rows(block_id(), Max, &mut scratch);
        y.store(&max, [block_id()]);
    }

    /// An element for each block.
    #[kernel(threads = 1)]
    pub fn copy(x: Batch<View<i32>, 2>, y: Batch<ViewMut<i32>, 2>) {
        let ([element, inner, outer], cols) = (block_index(), x.cols());
        let at = [element / cols, element % cols];
        y.matrix_at([outer, inner]).set(at, x.matrix_at([outer, inner]).at(at));
    }

    #[kernel(threads = 1, instances(
        put_bool = <bool>, put_i8 = <i8>, put_i16 = <i16>, put_i32 = <i32>, put_i64 = <i64>,
        put_u8 = <u8>, put_u16 = <u16>, put_u32 = <u32>, put_u64 = <u64>, put_usize = <usize>,
        put_f8e4m3 = <f8e4m3>, put_f16 = <f16>, put_bf16 = <bf16>, put_f32 = <f32>, put_f64 = <f64>,
    ))]
    pub fn put<T: Value>(value: T, y: ViewMut<T>) {
        y.set([0], value);
    }

    #[kernel(threads = 1)]
    pub fn plain(small: i8, pair: (f32, u16), steps: [i16; 3], y: ViewMut<(f64, f64)>) {
        y.set([0], (small as f64, pair.0 as f64));
        y.set([1], (pair.1 as f64, (steps[0] + 10 * steps[1] + 100 * steps[2]) as f64));
    }

    #[kernel(threads = 1)]
    pub fn records(mixed: Mixed, block: Quantised, y: ViewMut<[f64; 6]>, out: ViewMut<Quantised>) {
        let Mixed { flag, wide, steps: [low, high], best } = mixed;
        y.set(
            [0],
            [flag.cast(), wide, low.cast(), high.cast(), best.value.cast(), best.index.cast()],
        );
        out.set([1], block);
    }

    #[kernel(threads = 4)]
    pub fn layouts(
        aligned: View<f32, Aligned>,
        fixed: View<f32, Fixed<1, 4>>,
        y: ViewMut<f32, PerBlock<1, 4>>,
    ) {
        let t = thread_id();
        y.set([t], aligned.at([block_id(), t]) + fixed.at([t]));
    }

    #[kernel(threads = 4)]
    pub fn optional(
        bias: Option<View<f32>>,
        terms: Option<Batch<View<f32>>>,
        y: Option<ViewMut<f32>>,
    ) {
        let t = thread_id();
        let sum = bias.map_or(0.5, |bias| bias.at([t]))
            + terms.map_or(0.25, |terms| terms.matrix_at([1]).at([1, t]));
        if let Some(y) = y {
            y.set([t], sum);
        }
    }

    #[kernel(threads = 4)]
    pub fn scale(x: View<Gain, Strided, Aliased>, y: ViewMut<f32>, gain: Gain) {
        y.set([thread_id()], gain * x.at([thread_id()]));
    }

    #[kernel(threads = 4)]
    pub fn reverse(
        x: View<u32>,
        y: ViewMut<u32>,
        mut bytes: SharedSlice<u8>,
        mut fixed: Shared<u32, S<4>>,
        mut words: SharedSlice<u32>,
    ) {
        let (t, last) = (thread_id(), words.len() - 1);
        bytes[t] = bytes.len() as u8;
        fixed[t] = 1000;
        words[last - t] = x.at([t]);
        y.set([t], words[last - 3 + t] + fixed[3 - t] + 100 * bytes[3 - t] as u32);
    }

    #[kernel(threads = Row::THREADS, cluster = 2)]
    pub fn cluster_sum(
        x: View<f32>,
        y: ViewMut<f32>,
        mut warps: Scratch<Problem>,
        mut blocks: ClusterScratch<Problem, 2>,
    ) {
        let part = x.load::<Row>([block_id() / 2, block_id() % 2 * 64]);
        let sum = cluster_reduce(&part, Sum, &mut warps, &mut blocks).value();
        if thread_id() == 0 {
            y.set([block_id()], sum);
        }
    }

    /// None of these names is free in Python.
    #[kernel(threads = 1)]
    pub fn names(stream: u32, lambda: u32, grid: u32, r#in: ViewMut<u32>) {
        r#in.set([0], 100 * stream + 10 * lambda + grid);
    }

    /// Blocks race.
    #[kernel(threads = 1)]
    pub fn count(y: ViewMut<u32>) {
        y.set([0], y.at([0]) + 1);
    }
}

fn main() -> Result<(), tilefold::Error> {
    gpu::MODULE.export(std::env::args_os().nth(1).expect("the directory to export to"))
}
