//! Sampling, against a sort and sums in `f64`.

use super::*;
use tilefold::ops::{Sample, SampleCall};
use tilefold::random::{Philox, uniform_f64};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942, gfx1100), listings)]
    pub mod gpu {
        pub const OF_F32: Sample<f32>;
        pub const OF_BF16: Sample<bf16>;
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Asked {
    pub temperature: f32,
    pub top_k: u32,
    pub top_p: f32,
    pub min_p: f32,
    pub seed: u64,
    pub offset: u64,
}

pub(super) const PLAIN: Asked =
    Asked { temperature: 1.0, top_k: 0, top_p: 1.0, min_p: 0.0, seed: 0, offset: 0 };

#[derive(Clone, Copy, Debug)]
pub(super) struct Given {
    pub token: i64,
    pub log_prob: f32,
    pub raw_log_prob: f32,
    pub cutoff: f32,
}

/// Runs `call` with all its outputs. Without `raw` it leaves that one zero.
pub(super) fn run<T: Float<Compute = f32>>(
    device: &Device,
    call: SampleCall<'_, T>,
    rows: usize,
    raw: bool,
) -> Outcome<Vec<Given>> {
    let (mut log_probs, mut raws, mut cutoffs) =
        (device.zeros(rows)?, device.zeros(rows)?, device.zeros(rows)?);
    let call = call.log_probs(&mut log_probs).cutoffs(&mut cutoffs);
    let tokens = if raw { call.raw_log_probs(&mut raws) } else { call }.to_buffer()?.to_vec()?;
    let (log_probs, raws, cutoffs) = (log_probs.to_vec()?, raws.to_vec()?, cutoffs.to_vec()?);
    let given = |at: usize| Given {
        token: tokens[at],
        log_prob: log_probs[at],
        raw_log_prob: raws[at],
        cutoff: cutoffs[at],
    };
    Ok((0..rows).map(given).collect())
}

/// Every setting is an array.
pub(super) fn with_arrays<T: Float<Compute = f32>>(
    device: &Device,
    (op, logits, placed): (&Sample<T>, &[T], &Placed),
    rows: &[Asked],
    raw: bool,
) -> Outcome<Vec<Given>> {
    macro_rules! arrays {
        ($($name:ident)*) => {$(
            let $name = device.upload(&rows.iter().map(|row| row.$name).collect::<Vec<_>>())?;
        )*};
    }
    arrays!(temperature top_k top_p min_p seed offset);
    let logits = device.upload(&placed.memory(logits))?;
    let call = op.draw(placed.of(&logits)?, &seed).offset(&offset).temperature(&temperature);
    run(device, call.top_k(&top_k).top_p(&top_p).min_p(&min_p), rows.len(), raw)
}

pub(super) fn numbers<'a, T: Float<Compute = f32>>(
    op: &Sample<T>,
    logits: Tensor<'a, T>,
    asked: Asked,
) -> SampleCall<'a, T> {
    let call = op.draw(logits, asked.seed).offset(asked.offset).temperature(asked.temperature);
    call.top_k(asked.top_k).top_p(asked.top_p).min_p(asked.min_p)
}

fn greatest(logits: &[f64]) -> f64 {
    logits.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// The softmax of the logits that reach `cutoff`.
fn probabilities(logits: &[f64], temperature: f32, cutoff: f64) -> Vec<f64> {
    let top = greatest(logits);
    let weight =
        |&x: &f64| if x < cutoff { 0.0 } else { ((x - top) / f64::from(temperature)).exp() };
    let total: f64 = logits.iter().map(weight).sum();
    logits.iter().map(|x| weight(x) / total).collect()
}

/// The least logit that the filters keep, if each probability that they compare with is `slack` greater.
fn least_kept(logits: &[f64], asked: Asked, slack: f64) -> f64 {
    let mut sorted = logits.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    let kth = sorted.get((asked.top_k as usize).wrapping_sub(1)).copied();
    let shares = probabilities(&sorted, asked.temperature, kth.unwrap_or(f64::NEG_INFINITY));
    let (mut before, mut least) = (0.0, sorted[0]);
    for (&logit, &share) in sorted.iter().zip(&shares) {
        let is_in_nucleus = asked.top_p == 1.0 || before < f64::from(asked.top_p) - slack;
        let floor = f64::from(asked.min_p).max(2f64.powi(-33)) * (1.0 + 10.0 * slack);
        if is_in_nucleus && share >= shares[0] * floor {
            least = logit;
        }
        before += share;
    }
    least
}

/// Holds a row's results to the reference, where it has drawn from `stream`.
pub(super) fn check_row<T: Element>(
    logits: &[T],
    (asked, stream): (Asked, u64),
    given: Given,
    raw: bool,
    what: &str,
) {
    let logits: Vec<f64> = logits.iter().map(|x| x.cast()).collect();
    let (token, error) = (given.token as usize, 3e-6 + logits.len() as f64 * 2f64.powi(-32));
    let what = format!("{given:?} for {asked:?} and {what}");
    assert!(token < logits.len(), "{what}");
    let is_near =
        |got: f32, share: f64| (f64::from(got) - share.ln()).abs() <= error - 1e-6 * share.ln();
    let raws = probabilities(&logits, 1.0, f64::NEG_INFINITY);
    assert!(
        !raw || raws[token] < 1e-300 || is_near(given.raw_log_prob, raws[token]),
        "raw, of {what}"
    );
    if asked.temperature == 0.0 {
        let top = greatest(&logits);
        let expected = (logits.iter().position(|&x| x == top), 0.0, top);
        return assert_eq!((Some(token), given.log_prob, given.cutoff.into()), expected, "{what}");
    }
    let count = |cutoff: f64| logits.iter().filter(|&&x| x >= cutoff).count();
    let [fewest, most] = [error, -error].map(|slack| count(least_kept(&logits, asked, slack)));
    let kept = count(given.cutoff.into());
    assert!((fewest..=most).contains(&kept), "it kept {kept}, not {fewest} to {most}: {what}");
    let shares = probabilities(&logits, asked.temperature, given.cutoff.into());
    let [low, high, ..] = Philox::new(asked.seed).stream(stream).words(asked.offset);
    let past = uniform_f64([low, high]) - sum(&shares[..token]);
    assert!(
        shares[token] > 0.0 && (-error..shares[token] + error).contains(&past),
        "the token of {what}"
    );
    assert!(is_near(given.log_prob, shares[token]), "not {}: {what}", shares[token].ln());
}

/// Flat, peaked, full of ties, nearly all masked, with an offset, or with its mass in a few groups.
pub(super) fn logits<T: Element>(len: usize, random: &mut SmallRng) -> Vec<T> {
    let (kind, allowed) = (random.random_range(0..6), random.random_range(0..len));
    let mut logit = |at: usize| {
        let (flat, tail) =
            (random.random_range(-2.0..2.0f32), -random.random_range(1e-9..1f32).ln());
        match kind {
            0 => flat,
            1 => 2.0 * tail,
            2 => flat.round(),
            3 if at != allowed && random.random_ratio(299, 300) => f32::NEG_INFINITY,
            4 => 1.2 * tail - 100.0,
            _ => flat - 2.0 * (at.abs_diff(allowed) as f32).ln_1p(),
        }
    };
    (0..len).map(|at| logit(at).cast()).collect()
}

/// The three lowest bits of `filters` turn on top-k, top-p and min-p. With 8 it is greedy.
pub(super) fn asked(filters: usize, random: &mut SmallRng) -> Asked {
    let mut pick = |bit: usize, off: f32, on: &[f32]| {
        if filters & bit == 0 { off } else { *on.choose(random).unwrap() }
    };
    Asked {
        top_k: pick(1, 0.0, &[1.0, 2.0, 50.0, 50.0, 300.0, 3000.0, 4e9]) as u32,
        top_p: pick(2, 1.0, &[0.0, 0.3, 0.9, 0.95, 0.9999]),
        min_p: pick(4, 0.0, &[1e-20, 0.001, 0.05, 1.0]),
        temperature: if filters == 8 {
            0.0
        } else {
            *[1.0, 1.0, 0.7, 0.01, 3.0].choose(random).unwrap()
        },
        seed: random.random(),
        offset: random.random(),
    }
}

fn check_mixed_batch<T: Float<Compute = f32>>(op: &Sample<T>, len: usize, seed: u64) {
    let random = &mut random(seed);
    let rows: Vec<Asked> = (0..9).map(|filters| asked(filters, random)).collect();
    let x: Vec<T> = rows.iter().flat_map(|_| logits(len, random)).collect();
    let shape = [3, 3, len];
    let placed =
        if seed % 3 == 2 { Placed::scattered(&shape, random) } else { Placed::dense(&shape) };
    let raw = seed.is_multiple_of(2);
    for (device, given) in on_some(|device| with_arrays(device, (op, &x, &placed), &rows, raw)) {
        for ((logits, &asked), given) in x.chunks(len).zip(&rows).zip(given) {
            check_row(logits, (asked, 0), given, raw, &format!("seed {seed} on {device}"));
        }
    }
}

#[test]
fn each_row_has_its_own_filters() {
    for (seed, len) in (0..).zip([1, 7, 100, 1001, 5000, 16_384, 16_401]) {
        check_mixed_batch(&gpu::OF_F32, len, seed);
        check_mixed_batch(&gpu::OF_BF16, len, seed + 100);
    }
}

/// With numbers for settings, the simulator too spreads a row over blocks where none has to wait.
#[test]
fn vocabularies_with_the_same_filters_in_each_row() {
    for (filters, len) in [(0, 530_001), (3, 50_257), (2, 32_000), (4, 32_000), (8, 32_000)] {
        let random = &mut random(filters as u64);
        let (asked, rows) = (asked(filters, random), if len > 100_000 { 1 } else { 2 });
        let x: Vec<f32> = (0..rows).flat_map(|_| logits(len, random)).collect();
        let results = on_some(|device| {
            let x = device.upload(&x)?;
            run(device, numbers(&gpu::OF_F32, x.tensor(&[rows, len])?, asked), rows, false)
        });
        for (device, given) in results {
            for ((logits, given), stream) in x.chunks(len).zip(given).zip(0..) {
                check_row(logits, (asked, stream), given, false, &format!("{len} on {device}"));
            }
        }
    }
}

#[test]
fn a_row_has_the_same_results_in_any_batch_and_at_any_address() {
    let (random, len) = (&mut random(4), 17_001);
    for filters in [0, 2, 7] {
        let (row, asked): (Vec<f32>, _) = (logits(len, random), asked(filters, random));
        on_some(|device| {
            let alone =
                with_arrays(device, (&gpu::OF_F32, &row, &Placed::dense(&[len])), &[asked], true)?;
            for strides in [vec![len, 1], vec![1, 2]] {
                let placed = Placed { shape: vec![2, len], strides, offset: 1 };
                let given = with_arrays(
                    device,
                    (&gpu::OF_F32, &row.repeat(2), &placed),
                    &[asked; 2],
                    true,
                )?;
                assert_same(&given, &alone.repeat(2), &format!("{placed:?} on {device}"));
            }
            Ok(())
        });
    }
}

/// The results for some short rows, on each device.
fn of_rows<const LEN: usize>(rows: &[([f32; LEN], Asked)]) -> Vec<Vec<Given>> {
    let (x, asked): (Vec<[f32; LEN]>, Vec<Asked>) = rows.iter().copied().unzip();
    let placed = Placed::dense(&[rows.len(), LEN]);
    let results = on_some(|device| {
        with_arrays(device, (&gpu::OF_F32, x.as_flattened(), &placed), &asked, true)
    });
    results.into_iter().map(|(_, given)| given).collect()
}

#[test]
fn the_largest_draw_is_no_token_of_probability_zero() {
    // The masses add up to 2^32, so no greater draw would reach a further point.
    let asked = Asked { offset: 1_538_303_059, ..PLAIN };
    assert_eq!(Philox::new(asked.seed).words(asked.offset)[1], u32::MAX);
    let row = [0.0, 0.5, 0.5, 0.0].map(f32::ln);
    for given in of_rows(
        &[asked, Asked { top_k: 3, ..asked }, Asked { top_p: 0.99, ..asked }]
            .map(|asked| (row, asked)),
    ) {
        assert_eq!(given.iter().map(|given| given.token).collect::<Vec<_>>(), [2; 3]);
    }
}

#[test]
fn a_filter_on_the_boundary_keeps_what_reaches_it() {
    let row = [0.5, 0.25, 0.125, 0.125].map(f32::ln);
    let nuclei = [0.6, 0.75, 1e-8, 0.751].map(|top_p| Asked { top_p, ..PLAIN });
    let others = [Asked { min_p: 0.5, ..PLAIN }, Asked { top_k: 3, ..PLAIN }];
    let rows: Vec<_> = nuclei.into_iter().chain(others).map(|asked| (row, asked)).collect();
    for given in of_rows(&rows) {
        let kept = given.iter().map(|given| row.iter().filter(|&&x| x >= given.cutoff).count());
        assert_eq!(kept.collect::<Vec<_>>(), [2, 2, 1, 4, 2, 4]);
    }
}

/// So far from zero, neighbouring logits differ by much more than the filter's lenience.
#[test]
fn min_p_drops_the_nearest_logit_below_its_bound() {
    let bound = -1000.0 + 0.4f64.ln();
    let below = bound as f32;
    assert!(f64::from(below) < bound - 1e-5);
    for given in of_rows(&[([-1000.0, below.next_up(), below], Asked { min_p: 0.4, ..PLAIN })]) {
        assert_eq!(given[0].cutoff, below.next_up());
    }
}

#[test]
fn rows_with_no_distribution_give_no_token() {
    let (inf, fine) = (f32::INFINITY, [0.0, 1.0, 2.0]);
    let mut rows = Vec::new();
    for asked in [PLAIN, Asked { top_k: 2, ..PLAIN }, Asked { temperature: 0.0, ..PLAIN }] {
        rows.extend(
            [[1.0, f32::NAN, inf], [0.0, 1.0, -f32::NAN], [-inf; 3]].map(|row| (row, asked)),
        );
    }
    rows.extend([-1.0, inf, f32::NAN].map(|temperature| (fine, Asked { temperature, ..PLAIN })));
    rows.extend(
        [Asked { top_p: 1.5, ..PLAIN }, Asked { min_p: -0.1, ..PLAIN }].map(|asked| (fine, asked)),
    );
    for Given { token, log_prob, raw_log_prob, cutoff } in of_rows(&rows).concat() {
        assert!(token == -1 && log_prob.is_nan() && raw_log_prob.is_nan() && cutoff.is_nan());
    }
}

#[test]
fn extreme_logits_and_temperatures_are_certain() {
    let at = |temperature: f32| Asked { temperature, ..PLAIN };
    let rows = [
        ([0.0, f32::INFINITY, f32::INFINITY], PLAIN),
        ([f32::MIN, f32::MAX, 0.0], PLAIN),
        ([0.0, 1e-30, 0.0], at(f32::MIN_POSITIVE)),
        ([-1.0, -0.0, 0.0], at(1e-45)),
        ([f32::NEG_INFINITY, f32::MIN, f32::NEG_INFINITY], at(f32::MAX)),
    ];
    for given in of_rows(&rows).concat() {
        assert_eq!((given.token, given.log_prob), (1, 0.0));
    }
}

/// Rows draw from their streams, and steps from their offsets. The limits are exceeded once in 1000 times.
#[test]
fn tokens_follow_the_distribution() -> Outcome {
    // Unoptimised, the simulator takes far longer over a block.
    let emulator = emulators(&[Target::Sm90]).pop();
    let [steps, rows] = [4, if emulator.is_some() { 256 } else { 32 }];
    let device = emulator.unwrap_or(Device::sim(Target::Sm90));
    let row = [1.0, -0.5, f32::NEG_INFINITY, 0.3, 2.0, 0.0, 1.2, -0.2, 0.9];
    let (x, wide) = (device.upload(&row)?, row.map(f64::from));
    let filtered = Asked { temperature: 1.5, top_k: 6, top_p: 0.8, ..PLAIN };
    for (asked, kinds, limit) in [(PLAIN, 8, 24.32), (filtered, 4, 16.27)] {
        let mut counts = [0.0; 9];
        for offset in 0..steps {
            let logits = Tensor::from(&x).strided(0, &[rows, row.len()], &[0, 1])?;
            let tokens =
                numbers(&gpu::OF_F32, logits, Asked { seed: 2024, offset: offset as u64, ..asked });
            tokens
                .to_buffer()?
                .to_vec()?
                .into_iter()
                .for_each(|token| counts[token as usize] += 1.0);
        }
        let shares = probabilities(&wide, asked.temperature, least_kept(&wide, asked, 0.0));
        let expected = shares.iter().map(|share| share * (steps * rows) as f64);
        // A token that is never expected and never seen gives NaN. One that is seen gives infinity.
        let terms = counts.iter().zip(expected).map(|(seen, mean)| (seen - mean).powi(2) / mean);
        let terms: Vec<f64> = terms.filter(|term| !term.is_nan()).collect();
        assert!(terms.len() == kinds && sum(&terms) < limit, "{counts:?} against {shares:?}");
    }
    Ok(())
}

#[test]
fn bad_calls_are_refused() -> Outcome {
    let (device, other) = (Device::sim(Target::Sm90), Device::sim(Target::Sm90));
    let x = device.zeros::<f32>(6)?;
    let call = || gpu::OF_F32.draw(x.tensor(&[2, 3]).unwrap(), 0);
    let refused =
        |call: SampleCall<'_, f32>, words: &str| assert_refused(call.to_buffer().map(drop), words);
    refused(call().temperature(-1.0), "`temperature` must be finite and not negative, not -1");
    refused(call().top_p(1.5), "`top_p` must be from 0 to 1, not 1.5");
    refused(call().min_p(f32::NAN), "`min_p` must be from 0 to 1, not NaN");
    refused(call().top_p(&x), "`top_p` has the shape [6], but the rows of the logits have [2]");
    refused(call().top_p(Tensor::from(&x).strided(0, &[2], &[2])?), "`top_p` must be contiguous");
    refused(call().top_k(&other.zeros::<u32>(2)?), "different `Device`s");
    refused(call().log_probs(&mut device.zeros(3)?), "`log_probs` has the shape [3]");
    refused(gpu::OF_F32.draw(&device.zeros(0)?, 0), "no token to draw");
    let none = Tensor::from(&x).strided(0, &[0, 3], &[3, 1])?;
    assert!(gpu::OF_F32.draw(none, 0).to_buffer()?.to_vec()?.is_empty());
    Ok(())
}
