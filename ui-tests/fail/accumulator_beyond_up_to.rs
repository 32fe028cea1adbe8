#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use tilefold::{distribution::Blocked, prelude::*};

    type Shape = Blocked<S<1, 256>, 64>;

    #[kernel(threads = 64)]
    pub fn wrong(
        y: ViewMut<f32>,
        mut scratch: Scratch<Reduce2dProblem<f32, f32, Shape>, tilefold::reduce::UpTo<f32>>,
    ) {
        y.store(&block_reduce(&y.load([0]), Welford, &mut scratch).map(|both| both.mean), [0]);
    }
}

fn main() {
    println!("{:?}", gpu::MODULE);
}
