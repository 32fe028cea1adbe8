tilefold::assembly! {
    pub unsafe fn widened(a: bool) -> u32 {
        nvidia => "selp.u32 {0}, 1, 0, {a};",
        _ => a.into(),
    }
}

fn main() {}
