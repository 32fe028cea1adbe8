use tilefold::prelude::*;

#[kernel(threads = 32)]
pub fn right(y: ViewMut<u32>) {
    y.set([thread_id()], 1);
}

#[kernel(threads = 32)]
pub fn wrong(y: ViewMut<u32>, mut s: Shared<u32, S<32>>) {
    s[thread_id()] = 1;
    y.set([thread_id()], s[0] + unknown);
}
