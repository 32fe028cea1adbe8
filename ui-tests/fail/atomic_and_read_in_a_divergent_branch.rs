#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    #[kernel(threads = 256)]
    pub fn wrong(y: ViewMut<u32>, mut s: Shared<u32, S<1>>) {
        let t = thread_id();
        s.fill(0);
        if t < 48 {
            s.atomic_add(0, 1);
            y.set([t], s[0]);
        }
    }
}

fn main() {}
