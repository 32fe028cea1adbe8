// Each loop twice: as one `static_ford`, and as nested `static_for`.

use tilefold::prelude::*;

type In = View<u32, Fixed<1, 64>>;
type Out = ViewMut<u32, Fixed<1, 64>>;

fn copy(x: In, y: Out, index: usize, row: usize) {
    y.set([index], x.at([63 - index]) + row as u32);
}

#[kernel(threads = 1)]
pub fn flat_4x4(x: In, y: Out) {
    static_ford(S::<4, 4>, |[a, b]| copy(x, y, 4 * a + b, a));
}

#[kernel(threads = 1)]
pub fn nested_4x4(x: In, y: Out) {
    static_for::<0, 4, 1>(|a| static_for::<0, 4, 1>(|b| copy(x, y, 4 * a + b, a)));
}

#[kernel(threads = 1)]
pub fn flat_8x8(x: In, y: Out) {
    static_ford(S::<8, 8>, |[a, b]| copy(x, y, 8 * a + b, a));
}

#[kernel(threads = 1)]
pub fn nested_8x8(x: In, y: Out) {
    static_for::<0, 8, 1>(|a| static_for::<0, 8, 1>(|b| copy(x, y, 8 * a + b, a)));
}

#[kernel(threads = 1)]
pub fn flat_4x4x4(x: In, y: Out) {
    static_ford(S::<4, 4, 4>, |[a, b, c]| copy(x, y, 16 * a + 4 * b + c, a));
}

#[kernel(threads = 1)]
pub fn nested_4x4x4(x: In, y: Out) {
    static_for::<0, 4, 1>(|a| {
        static_for::<0, 4, 1>(|b| static_for::<0, 4, 1>(|c| copy(x, y, 16 * a + 4 * b + c, a)))
    });
}
