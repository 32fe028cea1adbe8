//! Sorting, selection and compaction of tiles, against the standard library's stable sort.

use crate::scans::lines;
use crate::support::*;
use rand::{Rng, seq::IndexedRandom};
use std::cmp::Ordering;
use tilefold::distribution::Axis;
use tilefold::prelude::*;
use tilefold::runtime::Instance;

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100), listings)]
pub mod gpu {
    use tilefold::distribution::{Axis, Encoding, Factor::*};
    use tilefold::prelude::*;
    use tilefold::sort::{
        Order, SelectScratch, SortScratch, compact, first_k, kth, sort, sort_pairs,
    };

    pub type Wide = Reduce2dFactors<S<1, 1>, S<1, 2>, S<1, 32>, S<1, 2>>;
    pub type Odd = Reduce2dFactors<S<1, 1>, S<2, 1>, S<1, 33>, S<1, 3>>;
    pub type Deep = Reduce2dFactors<S<1, 1>, S<1, 1>, S<1, 5>, S<1, 19>>;
    pub type Many = Reduce2dFactors<S<7, 1>, S<1, 1>, S<1, 4>, S<1, 5>>;
    pub type Long = Reduce2dFactors<S<3, 1>, S<1, 2>, S<1, 35>, S<1, 4>>;
    pub type Tall = Reduce2dFactors<S<2, 1>, S<3, 1>, S<4, 8>, S<1, 1>>;
    tilefold::distribution! {
        pub Copied = Encoding::new(&[1], &[5, 2]).replicas(&[3]).lanes(&[Replica(0), Col(0)]).registers(&[Col(1)]);
    }

    /// Each output counts from one along the line, and is left alone where it is masked.
    #[kernel(threads = D::THREADS, instances(
        <f32, Wide, PerRow>, <u32, Odd, PerRow>, <bf16, Tall, PerColumn>, <i64, Wide, PerRow>, <f64, Copied, PerRow>, <i8, Copied, PerRow>,
        <u32, Deep, PerRow>, <i8, Many, PerRow>, <f32, Long, PerRow>,
    ))]
    #[allow(clippy::too_many_arguments)]
    pub fn sorts<T: Number, D: Distribution, A: Axis>(
        x: View<(T, bool)>,
        descending: bool,
        k: usize,
        sorted: ViewMut<(T, T, u32)>,
        best: ViewMut<u32>,
        last: ViewMut<(T, u32)>,
        mut scratch: SortScratch<D, T, A>,
        mut counts: SelectScratch<D, A>,
    ) {
        let order = if descending { Order::Descending } else { Order::Ascending };
        let x = x.load::<D>([0, 0]).mask(|(_, is_there), _| is_there).map(|(x, _)| x);
        let places = x.map_at(|_, at| at[A::REDUCED] as u32 + 1);
        let (keys, order_of) = sort_pairs(&x, &places, order, &mut scratch);
        let both = sort(&x, order, &mut scratch).zip(&keys, |alone, paired| (alone, paired));
        sorted.store(&both.zip(&order_of, |(alone, paired), place| (alone, paired, place)), [0, 0]);

        let chosen = first_k(&x, k, order, &mut counts).zip(&places, |_, place| place);
        let (chosen, count) = compact(&chosen, &mut scratch);
        best.store(&chosen, [0, 0]);
        last.store(&kth(&x, k, order, &mut counts).zip(&count, |kth, count| (kth, count)), [0]);
    }
}

fn compare<T: Number>(a: T, b: T) -> Ordering {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    a.partial_cmp(&b).unwrap_or(is_nan(a).cmp(&is_nan(b)))
}

fn check<T: Number, D: Distribution, A: Axis>()
where
    gpu::sorts<T, D, A>: Instance,
{
    let (shape, random) = ([D::ROWS, D::COLS], &mut random(D::COLS as u64));
    let (len, all) = (shape[A::REDUCED], lines(shape, A::REDUCED));
    let special =
        [T::LOWEST, T::HIGHEST, T::ZERO, (-0f32).cast(), f32::NAN.cast(), (-f32::NAN).cast()];
    for (descending, k, share) in [
        (false, len / 3, 0.8),
        (true, len / 2, 1.0),
        (true, len, 0.5),
        (false, 0, 0.0),
        (true, 1, 0.9),
    ] {
        let mut element = |_| {
            let x = match random.random_range(0..3) {
                0 => *special.choose(random).unwrap(),
                1 => random.random_range(-3..3).cast(),
                _ => random.random::<i64>().cast(),
            };
            (x, random.random_bool(share))
        };
        let x: Vec<(T, bool)> = (0..D::ROWS * D::COLS).map(&mut element).collect();
        let (sorted, best, last) = same_on_each(|device| {
            let (input, mut sorted) = (device.upload(&x)?, device.zeros(x.len())?);
            let (mut best, mut last) = (device.zeros(x.len())?, device.zeros(all.len())?);
            let (to_sorted, to_best) = (sorted.tensor_mut(&shape)?, best.tensor_mut(&shape)?);
            gpu::sorts::<T, D, A>::launch(
                device,
                1,
                input.tensor(&shape)?,
                descending,
                k,
                to_sorted,
                to_best,
                &mut last,
            )?;
            Ok((sorted.to_vec()?, best.to_vec()?, last.to_vec()?))
        });
        let what = format!("{}, k = {k}", std::any::type_name::<(T, D)>());
        for (places, (kth, count)) in all.iter().zip(last) {
            let present = places.iter().zip(1..).filter(|&(&at, _)| x[at].1);
            let mut expected: Vec<_> =
                present.map(|(&at, place)| (x[at].0, x[at].0, place)).collect();
            expected.sort_by(|a, b| if descending { compare(b.0, a.0) } else { compare(a.0, b.0) });
            match k.checked_sub(1).and_then(|place| expected.get(place)) {
                Some(right) => assert_eq!(
                    (compare(kth, right.0), count as usize),
                    (Ordering::Equal, k),
                    "{what}"
                ),
                None => assert_eq!(count, 0, "there is no such place: {what}"),
            }
            let mut chosen: Vec<u32> = expected.iter().take(k).map(|&(.., place)| place).collect();
            chosen.sort_unstable();
            chosen.resize(len, 0);
            assert_same(&places.iter().map(|&at| best[at]).collect(), &chosen, &what);
            expected.resize(len, (T::ZERO, T::ZERO, 0));
            assert_same(&places.iter().map(|&at| sorted[at]).collect(), &expected, &what);
        }
    }
}

#[test]
fn floats_with_nans_zeros_and_masks() {
    check::<f32, gpu::Wide, PerRow>();
    check::<f32, gpu::Long, PerRow>();
    check::<bf16, gpu::Tall, PerColumn>();
    check::<f64, gpu::Copied, PerRow>();
}

#[test]
fn integers_up_to_the_ends_of_their_range() {
    check::<u32, gpu::Odd, PerRow>();
    check::<i64, gpu::Wide, PerRow>();
    check::<i8, gpu::Copied, PerRow>();
}

#[test]
fn few_threads_with_a_long_row_or_with_many_rows() {
    check::<u32, gpu::Deep, PerRow>();
    check::<i8, gpu::Many, PerRow>();
}
