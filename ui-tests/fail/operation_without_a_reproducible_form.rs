tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        pub const TOTALS: Reproducible<Cumulative<f32, Sum>>;
    }
}

fn main() {}
