#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    macro_rules! leave_from {
        ($t:expr, $n:expr) => {
            if $t >= $n {
                return;
            }
        };
    }

    #[kernel(threads = 256)]
    pub fn wrong(y: ViewMut<usize>, mut s: Shared<usize, S<256>>) {
        let t = thread_id();
        leave_from!(t, 48);
        s[t] = t;
        y.set([t], s[47 - t]);
    }
}

fn main() {}
