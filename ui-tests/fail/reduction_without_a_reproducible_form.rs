tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        pub const PRODUCT: Reproducible<Reduce<f32, Product>>;
    }
}

fn main() {}
