tilefold::assembly! {
    pub unsafe fn reversed(_a: u32) -> u32 {
        nvidia => "brev.b32 {0}, {_a};",
    }
}

fn main() {}
