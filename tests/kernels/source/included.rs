use tilefold::prelude::*;

macro_rules! twice {
    ($x:expr) => {
        2 * $x
    };
}

fn put(y: ViewMut<u32>, at: usize) {
    y.set([at], twice!(3)); // in a helper
}

#[kernel(threads = 32)]
pub fn mirror(y: ViewMut<u32>, of_helper: usize, of_kernel: usize, mut s: Shared<u32, S<32>>) {
    let t = thread_id();
    s[t] = twice!(t as u32);
    let mirrored = s[31 - t];
    if t == 0 {
        put(y, of_helper);
        y.set([of_kernel], mirrored); // in a kernel
    }
}

/// A macro cannot pass this one on.
#[kernel(threads = 1)]
pub fn with_macro(y: ViewMut<u32>) {
    macro_rules! sum {
        ($($x:expr),*) => { 0 $(+ $x)* };
    }
    y.set([0], sum!(3, 4));
}

#[cfg(false)]
#[kernel(threads = 1)]
pub fn absent() {}
