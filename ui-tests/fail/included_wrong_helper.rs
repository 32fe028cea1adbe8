#[tilefold::kernels(targets(sm_90))]
mod gpu {
    include!("../included/wrong_helper.rs");
}

fn main() {}
