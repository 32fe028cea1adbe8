#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use tilefold::prelude::*;
    use tilefold::sort::{SortScratch, compact};

    type Shape = Reduce2dShape<S<1, 1>, S<1, 32>, S<1, 32>, S<1, 1>>;

    #[kernel(threads = 32)]
    pub fn wrong(x: ViewMut<f64>, mut scratch: SortScratch<Shape>) {
        x.store(&compact(&x.load([0, 0]), &mut scratch).0, [0, 0]);
    }
}

fn main() -> Result<(), tilefold::Error> {
    let device = tilefold::Device::sim(tilefold::Target::Sm90);
    gpu::wrong::launch(&device, 1, &mut device.zeros::<f64>(32)?)
}
