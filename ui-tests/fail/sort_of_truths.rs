tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        pub const SORT: Sort<bool>;
    }
}

fn main() {}
