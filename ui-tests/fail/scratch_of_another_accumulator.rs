#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use tilefold::prelude::*;

    type Shape = Reduce2dShape<S<1, 8>, S<1, 1024>, S<1, 128>, S<1, 4>>;
    type Problem = Reduce2dProblem<f32, f32, Shape>;

    #[kernel(threads = 256)]
    pub fn wrong(x: View<f32>, y: ViewMut<f32>, mut scratch: Scratch<Problem>) {
        let both = block_reduce(&x.load([0, 0]), Welford, &mut scratch);
        y.store(&both.map(|both| both.variance), [0]);
    }
}

fn main() {}
