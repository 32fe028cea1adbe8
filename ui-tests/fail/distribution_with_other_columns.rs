#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    type Real = Reduce2dShape<S<1, 1>, S<1, 128>, S<1, 128>, S<1, 4>>;
    struct Narrower;

    impl Distribution for Narrower {
        type Rows = <Real as Distribution>::Rows;
        type Cols = <Real as Distribution>::Cols;
        const ENCODING: tilefold::distribution::Encoding = Real::ENCODING;
        const COLS: usize = 4;
    }

    #[kernel(threads = 32)]
    pub fn wrong(y: ViewMut<f32>) {
        y.store(&y.load::<Narrower>([0, 0]), [1, 0]);
    }
}

fn main() {}
