#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    #[kernel(threads = 256)]
    pub fn wrong(mut s: Shared<f32, S<1>>) {
        s.atomic_add(0, 1.0);
    }
}

fn main() {}
