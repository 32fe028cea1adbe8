#[tilefold::kernels(targets(sm_90))]
mod gpu {
    include!("../included/unknown_name.rs");
}

fn main() {}
