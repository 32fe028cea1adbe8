tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        pub const AND: Reduce<f32, BitAnd>;
    }
}

fn main() {}
