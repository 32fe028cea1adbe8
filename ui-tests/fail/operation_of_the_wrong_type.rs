tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        pub const AND: Reduce<f32, BitAnd>;
        pub const SOFTMAX: Softmax<i32>;
        pub const SORT: Sort<bool>;
        pub const RUNNING: Cumulative<f64, BitOr>;
    }
}

fn main() {}
