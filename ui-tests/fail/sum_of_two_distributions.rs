#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use tilefold::{distribution::Blocked, prelude::*};

    type Shape = Blocked<S<1, 256>, 64>;

    #[kernel(threads = 64)]
    pub fn wrong(y: ViewMut<f32>) {
        y.store(&(y.load::<Shape>([0]) + y.load::<Blocked<S<1, 64>, 64>>([0])), [0]);
    }
}

fn main() {}
