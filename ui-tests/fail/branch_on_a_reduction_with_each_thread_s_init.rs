#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    type Block = AllReduceProblem<u32, S<256>, X>;

    #[kernel(threads = 256)]
    pub fn wrong(y: ViewMut<usize>, mut s: Shared<usize, S<256>>, mut block: Scratch<Block>) {
        let t = thread_id();
        if all_reduce_from([1], t as u32, Sum, &mut block) > 300 {
            return;
        }
        s[t] = t;
        y.set([t], s[t ^ 32]);
    }
}

fn main() {}
