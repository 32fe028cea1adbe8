#[tilefold::kernels(targets(sm_90))]
mod gpu {
    include!("../included/returned_value.rs");
}

fn main() {}
