#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    type Shape = Reduce2dShape<S<1, 1>, S<4, 32>, S<1, 32>, S<1, 1>>;

    #[kernel(threads = 32)]
    pub fn wrong(mut s: Shared<f32, S<100>>) {
        s.store(&Tile::<f32, Shape>::splat(1.0));
    }
}

fn main() {
    let device = tilefold::Device::sim(tilefold::Target::Sm90);
    gpu::wrong::launch(&device, 1).unwrap();
}
