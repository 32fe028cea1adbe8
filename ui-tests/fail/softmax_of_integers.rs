tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        pub const SOFTMAX: Softmax<i32>;
    }
}

fn main() {}
