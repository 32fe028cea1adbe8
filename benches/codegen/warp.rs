// The votes, shuffles, atomics and assembly of the size benchmark. Each block has one row.

use tilefold::arch::{ballot, match_any, shuffle_up, warp_all};
use tilefold::prelude::*;

type Row = PerBlock<1, 256>;

#[kernel(threads = 256)]
pub fn ballot_rank(x: View<u32, Row>, y: ViewMut<u32, Row>) {
    y.set([thread_id()], ballot(x.at([thread_id()]) > 9).rank() as u32);
}

#[kernel(threads = 256)]
pub fn vote_all(x: View<u32, Row>, y: ViewMut<u32, Row>) {
    y.set([thread_id()], warp_all(x.at([thread_id()]) > 9).into());
}

#[kernel(threads = 256, instances(match_u8 = <u8>, match_u32 = <u32>))]
pub fn peers<T: Value>(x: View<T, Row>, y: ViewMut<u32, Row>) {
    y.set([thread_id()], match_any(x.at([thread_id()])).bits());
}

#[kernel(threads = 256)]
pub fn shuffle_up_f32(x: View<f32, Row>, y: ViewMut<f32, Row>) {
    let own = x.at([thread_id()]);
    y.set([thread_id()], own - shuffle_up(own, 1).get_or(own));
}

type Bytes = Reduce2dFactors<S<1, 1>, S<1, 8>, S<1, 32>, S<1, 16>>;

#[kernel(threads = 256)]
pub fn histogram_u8(
    x: View<u8, PerBlock<1, 4096>>,
    y: ViewMut<u32, Row>,
    mut bins: Shared<u32, S<256>>,
) {
    let bytes = x.load::<Bytes>([0, 0]);
    bins.fill(0);
    bytes.sweep(|byte, _| _ = bins.atomic_add(usize::from(byte), 1));
    y.set([thread_id()], bins[thread_id()]);
}

#[kernel(threads = 256)]
pub fn atomic_add_f32(x: View<f32, Row>, y: ViewMut<f32, Fixed<1, 256>>) {
    y.atomic_add_nondeterministic([thread_id()], x.at([thread_id()]));
}

tilefold::assembly! {
    unsafe fn reversed(a: u32) -> u32 as pure {
        nvidia => "brev.b32 {0}, {a};",
        amd => "v_bfrev_b32 {0}, {a}",
        _ => a.reverse_bits(),
    }
}

#[kernel(threads = 256)]
pub fn assembly_u32(x: View<u32, Row>, y: ViewMut<u32, Row>) {
    // SAFETY: it only computes.
    y.set([thread_id()], unsafe { reversed(x.at([thread_id()])) });
}
