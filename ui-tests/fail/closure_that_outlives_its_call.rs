#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    #[kernel(threads = 256)]
    pub fn wrong(y: ViewMut<usize>, mut s: Shared<usize, S<256>>) {
        let t = thread_id();
        s[t] = t;
        let mirrored = core::convert::identity(|| s[255 - t]);
        barrier();
        y.set([t], mirrored());
    }
}

fn main() {}
