#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use tilefold::prelude::*;
    use tilefold::scan::Scan;

    type Shape = Reduce2dShape<S<1, 1>, S<1, 32>, S<1, 32>, S<1, 1>>;
    type Problem = Reduce2dProblem<u32, u32, Shape>;

    #[kernel(threads = 32)]
    pub fn wrong(x: View<u32>) {
        let left = Scan::ordered(0, |left: u32, right| if left == 0 { right } else { left });
        BlockReduce2d::<Problem>::run(&x.load([0, 0]), NoInit, left);
    }
}

fn main() {}
