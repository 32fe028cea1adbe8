// One block of 256 threads on one row of `f32`. A thread holds 4 neighbours, or 16.

use tilefold::prelude::*;
use tilefold::scan::{Scan, ScanScratch};
use tilefold::sort::{Order, SelectScratch, SortScratch, kth};

pub type Row<const EACH: usize> = Reduce2dFactors<S<1, 1>, S<1, 8>, S<1, 32>, S<1, EACH>>;

#[kernel(threads = 256, instances(cumsum_1024 = <Row<4>, 1024>, cumsum_4096 = <Row<16>, 4096>))]
pub fn cumsum<D: Distribution, const LEN: usize>(
    x: View<f32, Fixed<1, LEN>>,
    y: ViewMut<f32, Fixed<1, LEN>>,
    mut scratch: ScanScratch<D, f32>,
) {
    y.store(&Scan::new(Sum).run(&x.load([0, 0]), &mut scratch), [0, 0]);
}

#[kernel(threads = 256, instances(sort_1024 = <Row<4>, 1024>, sort_4096 = <Row<16>, 4096>))]
pub fn sort<D: Distribution, const LEN: usize>(
    x: View<f32, Fixed<1, LEN>>,
    y: ViewMut<f32, Fixed<1, LEN>>,
    mut scratch: SortScratch<D>,
) {
    y.store(&tilefold::sort::sort(&x.load([0, 0]), Order::Ascending, &mut scratch), [0, 0]);
}

/// The 64th greatest.
#[kernel(threads = 256, instances(kth_1024 = <Row<4>, 1024>, kth_4096 = <Row<16>, 4096>))]
pub fn select<D: Distribution, const LEN: usize>(
    x: View<f32, Fixed<1, LEN>>,
    y: ViewMut<f32, Fixed<1, 1>>,
    mut scratch: SelectScratch<D>,
) {
    y.store(&kth(&x.load([0, 0]), 64, Order::Descending, &mut scratch), [0]);
}
