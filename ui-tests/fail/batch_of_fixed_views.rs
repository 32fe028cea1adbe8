#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use tilefold::{prelude::*, tile::Batch};

    #[kernel(threads = 32)]
    pub fn wrong(_x: Batch<View<f32, Fixed<4, 4>>>) {}
}

fn main() {}
