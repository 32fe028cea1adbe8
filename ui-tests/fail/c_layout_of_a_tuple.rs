tilefold::value! {
    pub struct Block as repr(C) { pub scale: f32, pub range: (u8, u8) }
}

fn main() {}
