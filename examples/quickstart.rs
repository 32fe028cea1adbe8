//! The maximum of each row of a matrix: one kernel, for every GPU and for the simulator.

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100))]
mod gpu {
    use tilefold::{distribution::Blocked, prelude::*};

    type Shape = Blocked<S<1, 2048>, 256, 8>; // on 256 threads, 8 neighbours each
    type Problem = Reduce2dProblem<f16, f32, Shape>;

    /// One block for each row, which it reads 2048 columns at a time.
    #[kernel(threads = Shape::THREADS)]
    pub fn row_max(x: View<f16>, y: ViewMut<f32>, mut scratch: Scratch<Problem>) {
        let max = x.reduce_rows(block_id(), Max, &mut scratch);
        y.store(&max, [block_id()]);
    }
}

fn main() -> Result<(), tilefold::Error> {
    use tilefold::{Device, Target, element::f16};

    let device = Device::sim(Target::Gfx942).strict(); // or Device::cuda(0)?, or Device::hip(0)?
    let values: Vec<f16> = (0..2000).map(|i| f16::from_f32(i as f32)).collect();
    let (x, mut y) = (device.upload(&values)?, device.zeros::<f32>(2)?);
    gpu::row_max::launch(&device, 2, x.tensor(&[2, 1000])?, &mut y)?;

    assert_eq!(y.to_vec()?, [999.0, 1999.0]);
    println!("row maxima on {device}: {:?}", y.to_vec()?);
    for image in gpu::MODULE.images() {
        println!("{}: {} bytes", image.target(), image.code().len());
    }
    Ok(())
}
