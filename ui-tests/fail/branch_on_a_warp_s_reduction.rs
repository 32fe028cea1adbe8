#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    type Warps = AllReduceProblem<u32, S<32, 8>, X>;

    #[kernel(threads = 256)]
    pub fn wrong(y: ViewMut<usize>, mut s: Shared<usize, S<256>>, mut warps: Scratch<Warps>) {
        let t = thread_id();
        if all_reduce(t as u32, Max, &mut warps) > 100 {
            return;
        }
        s[t] = t;
        y.set([t], s[t ^ 32]);
    }
}

fn main() -> Result<(), tilefold::Error> {
    let device = tilefold::Device::sim(tilefold::Target::Sm90);
    gpu::wrong::launch(&device, 1, &mut device.zeros(256)?)
}
