tilefold::assembly! {
    fn reversed(a: u32) -> u32 {
        nvidia => "brev.b32 {0}, {a};",
        _ => a.reverse_bits(),
    }
}

fn main() {}
