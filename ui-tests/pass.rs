// The right way to write what the failing cases get wrong, at the limits that they pass.

#![forbid(unsafe_code)]

#[tilefold::kernels(targets(sm_90, gfx942))]
mod gpu {
    use tilefold::prelude::*;

    tilefold::value! { pub struct Pair { pub low: u8, pub high: u64 } }

    #[kernel(threads = 1024)]
    pub fn mirror(y: ViewMut<usize>, mut s: Shared<usize, S<48>>) {
        let t = thread_id();
        if t < 48 {
            s[t] = t;
        }
        if t < 48 {
            y.set([t], s[47 - t]);
        }
    }

    #[kernel(threads = 1)]
    pub fn count(y: ViewMut<usize>) {
        static_for::<0, 256, 1>(|i| y.set([i], i));
    }
}

tilefold::operations! {
    #[kernels(targets(sm_90))]
    mod ops {
        type Text<'a> = &'a str;
        pub const NAME: Text<'static> = "sum";
        pub const SUM: Reduce<u8, Sum>;
        pub const MEAN: Reduce<i32, Mean>;
        pub const VARIANCE: Reduce<u8, Variance>;
        pub const FIRST_TRUE: Reduce<bool, ArgMax>;
        pub const LEAST: Reduce<bool, Min>;
    }
}

fn main() -> Result<(), tilefold::Error> {
    let device = tilefold::Device::sim(tilefold::Target::Sm90);
    let (mut mirrored, mut counted) = (device.zeros(48)?, device.zeros(256)?);
    gpu::mirror::launch(&device, 1, &mut mirrored)?;
    gpu::count::launch(&device, 1, &mut counted)?;
    assert_eq!(mirrored.to_vec()?, Vec::from_iter((0..48).rev()));
    assert_eq!(counted.to_vec()?, Vec::from_iter(0..256));
    let sum = ops::SUM.all(&device.upload(&[200, 100])?).to_buffer()?.to_vec()?;
    assert_eq!((ops::NAME, sum), ("sum", vec![300]));

    let mean = ops::MEAN.all(&device.upload(&[i32::MAX, i32::MAX - 1])?).to_buffer()?.to_vec()?;
    let variance = ops::VARIANCE.all(&device.upload(&[200, 101])?).to_buffer()?.to_vec()?;
    assert_eq!((mean, variance), (vec![2147483646.5], vec![2450.25]));
    let flags = device.upload(&Vec::from_iter((0..5000).map(|i| i >= 4321)))?;
    assert_eq!(ops::FIRST_TRUE.all(&flags).to_buffer()?.to_vec()?, [4321]);
    assert_eq!(ops::LEAST.over(flags.tensor(&[10, 500])?, &[1]).to_buffer()?.to_vec()?[8..], [false, true]);
    Ok(())
}
