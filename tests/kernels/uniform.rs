//! All threads get the same result from a reduction over the block, so barriers may depend on it.

use crate::barriers::{Case, cases, check, x};

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100))]
mod gpu {
    use tilefold::prelude::*;

    type Out = ViewMut<u32, Fixed<1, 256>>;
    type In = View<u32, Fixed<1, 1024>>;
    type Slots = Shared<u32, S<256>>;
    type Block = AllReduceProblem<u32, S<256>, X>;
    type Row = Reduce2dShape<S<1, 8>, S<1, 1024>, S<1, 128>, S<1, 4>>;
    type Rows = Reduce2dProblem<u32, u32, Row>;

    /// Spreads the maximum, 64 places a round, until nothing changes. A warp's own reduction beside that
    /// is not taken to be uniform.
    #[kernel(threads = 256)]
    pub fn until_nothing_changes(
        x: In,
        y: Out,
        mut s: Slots,
        mut block: Scratch<Block>,
        mut warps: Scratch<AllReduceProblem<u32, S<32, 8>, X>>,
    ) {
        let t = thread_id();
        s[t] = all_reduce(x.at([t]), Max, &mut warps);
        loop {
            let (own, other) = (s[t], s[(t + 64) % 256]);
            if all_reduce(u32::from(other > own), Sum, &mut block) == 0 {
                break;
            }
            s[t] = own.max(other);
        }
        y.set([t], s[t]);
    }

    fn is_above<P>(value: u32, limit: u32, scratch: &mut Scratch<P>) -> bool
    where
        P: ReduceProblem<In = u32, Compute = u32, Shape = <Block as ReduceProblem>::Shape>,
    {
        if all_reduce(value, Custom::new(0, |a: u32, b: u32| a.max(b)), scratch) > limit {
            return true;
        }
        false
    }

    #[kernel(threads = 256)]
    pub fn while_a_helper_says_so(x: In, y: Out, mut s: Slots, mut scratch: Scratch<Block>) {
        let t = thread_id();
        let mut own = x.at([t]);
        while is_above(own, 100, &mut scratch) {
            s[t] = own / 2;
            own = s[t ^ 32];
        }
        y.set([t], own);
    }

    #[kernel(threads = 256)]
    pub fn after_the_three_stages(x: In, y: Out, mut s: Slots, mut scratch: Scratch<Rows>) {
        let (t, row) = (thread_id(), x.load::<Row>([0, 0]));
        let mut partial = BlockReduce2d::<Rows>::empty(0, Max);
        BlockReduce2d::fold(&mut partial, &row, Max);
        let partial = BlockReduce2dSync::<Rows>::run(partial, Max);
        let max = BlockReduce2dCrossWarpSync::<Rows>::run(partial, &mut scratch, Max);
        if max.value() == 0 || block_reduce(&row, Min, &mut scratch).value() > 3 {
            return;
        }
        if x.reduce_rows(0, Sum, &mut scratch).value() < 9 {
            return;
        }
        s[t] = max.value() + t as u32;
        y.set([t], s[255 - t]);
    }
}

const CASES: &[Case] = cases! {
    until_nothing_changes: 8, None, |t| x(if t % 64 < 32 { 223 } else { 255 });
    while_a_helper_says_so: 5, None, |t| x(t) / 4;
    after_the_three_stages: 4, None, |t| x(1023) + 255 - t;
};

#[test]
fn each_kernel_is_right_with_the_expected_barriers() {
    check(CASES);
}
