#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use tilefold::{distribution::Blocked, prelude::*};

    type Shape = Blocked<S<1, 100>, 64>;

    #[kernel(threads = 64)]
    pub fn wrong(y: ViewMut<f32>) {
        y.store(&y.load::<Shape>([0]), [0]);
    }
}

fn main() {}
