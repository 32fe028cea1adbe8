pub fn half(x: u32) -> f32 {
    x / 2
}
