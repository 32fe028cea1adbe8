#[kernel(threads = 32)]
pub fn wrong() -> u32 {
    1
}
