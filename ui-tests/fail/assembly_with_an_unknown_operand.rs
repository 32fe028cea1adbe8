tilefold::assembly! {
    pub unsafe fn reversed(a: u32) -> u32 {
        nvidia => "brev.b32 {0}, {b};",
        _ => a.reverse_bits(),
    }
}

fn main() {}
