//! Reproducible sampling: its golden bits, and the same from any cut of the vocabulary.

use super::ranks::*;
use super::sample::{Asked, Given, PLAIN, asked, check_row, logits, numbers, with_arrays};
use super::*;
use std::ops::Range;
use tilefold::ops::{Ranks, Sample, SampleCall};
use tilefold::{Buffer, Error};

tilefold::operations! {
    #[kernels(targets(sm_90, gfx942), listings)]
    pub mod gpu {
        pub const OF_F32: Reproducible<Sample<f32>>;
        pub const OF_BF16: Reproducible<Sample<bf16>>;
    }
}

/// Logits from -8 to 8 that follow from no library's generator.
fn fixed_logits<T: Element>(len: u32) -> Vec<T> {
    let logit = |at: u32| (at.wrapping_mul(2_654_435_761) >> 8) as f32 / 1_048_576.0 - 8.0;
    (0..len).map(|at| logit(at).cast()).collect()
}

/// The token, and the bits of the three reports.
fn bits(given: &Given) -> (i64, [u32; 3]) {
    (given.token, [given.log_prob, given.raw_log_prob, given.cutoff].map(f32::to_bits))
}

fn check_golden<T: Float<Compute = f32>>(op: &Sample<T>, golden: [(i64, [u32; 3]); 6]) {
    let rows = [
        PLAIN,
        Asked { temperature: 0.7, top_k: 50, seed: 1, ..PLAIN },
        Asked { temperature: 1.3, top_p: 0.9, offset: 2, ..PLAIN },
        Asked { temperature: 3.0, min_p: 0.05, seed: 3, ..PLAIN },
        Asked { temperature: 2.0, top_k: 700, top_p: 0.95, min_p: 0.001, seed: 4, offset: 5 },
        Asked { temperature: 0.0, ..PLAIN },
    ];
    let (x, placed) = (fixed_logits::<T>(6 * 1501), Placed::dense(&[6, 1501]));
    for (device, given) in on_some(|device| with_arrays(device, (op, &x, &placed), &rows, true)) {
        assert_eq!(given.iter().map(bits).collect::<Vec<_>>(), golden, "on {device}");
        for ((logits, asked), given) in x.chunks(1501).zip(rows).zip(given) {
            check_row(logits, (asked, 0), given, true, "the golden logits");
        }
    }
}

/// These are a promise between releases. A change that alters them is wrong.
#[test]
fn the_golden_bits_hold() {
    check_golden(
        &gpu::OF_F32,
        [
            (1325, [3234263465, 3234263465, 3245218085]),
            (1337, [3229633472, 3231409750, 1089421772]),
            (480, [3231216564, 3230927908, 1084238156]),
            (173, [3233764276, 3233205906, 3212717773]),
            (714, [3232842359, 3232343408, 1076929200]),
            (247, [0, 3230769926, 1090501102]),
        ],
    );
    check_golden(
        &gpu::OF_BF16,
        [
            (1325, [3234279923, 3234279923, 3245146112]),
            (1337, [3229687836, 3231409687, 1089404928]),
            (480, [3231225635, 3230934820, 1084227584]),
            (173, [3233754865, 3233179038, 3212574720]),
            (714, [3232828736, 3232315937, 1076953088]),
            (247, [0, 3230753068, 1090519040]),
        ],
    );
}

/// Runs `call` with all its outputs. Without `raw` it leaves that one zero.
fn run_sharded<T: Float<Compute = f32>>(
    (ranks, device): (&mut Thread, &Device),
    call: SampleCall<'_, T>,
    rows: usize,
    raw: bool,
) -> Outcome<Vec<(i64, [u32; 3])>> {
    let (mut log_probs, mut raws, mut cutoffs) =
        (device.uninit(rows)?, device.zeros(rows)?, device.uninit(rows)?);
    let (call, mut tokens) =
        (call.log_probs(&mut log_probs).cutoffs(&mut cutoffs), device.uninit(rows)?);
    if raw { call.raw_log_probs(&mut raws) } else { call }.run_sharded(ranks, &mut tokens)?;
    let (tokens, reports) =
        (tokens.to_vec()?, [log_probs.to_vec()?, raws.to_vec()?, cutoffs.to_vec()?]);
    Ok((0..rows).map(|row| (tokens[row], reports.each_ref().map(|it| it[row].to_bits()))).collect())
}

/// Holds each rank's results to those of the whole rows. Every setting is an array.
fn check_cut<T: Float<Compute = f32>>(
    (op, x): (&Sample<T>, &[T]),
    rows: &[Asked],
    shards: &[Range<usize>],
    raw: bool,
) -> Vec<Given> {
    let (count, len) = (rows.len(), x.len() / rows.len());
    let whole =
        with_arrays(&device_of(1), (op, x, &Placed::dense(&[count, len])), rows, raw).unwrap();
    let results = on_ranks(shards.len(), |ranks, device| {
        macro_rules! arrays {
            ($($name:ident)*) => {$(
                let $name = device.upload(&rows.iter().map(|row| row.$name).collect::<Vec<_>>())?;
            )*};
        }
        arrays!(temperature top_k top_p min_p seed offset);
        let shard = &shards[ranks.rank()];
        let shape = if count % 3 == 0 { vec![3, count / 3] } else { vec![count] };
        let shape = [shape, vec![shard.len()]].concat();
        let placed = Placed::scattered(&shape, &mut random(shard.end as u64));
        let logits = device.upload(&placed.memory(&shard_of(x, [len, 1], shard)))?;
        let call = op.draw(placed.of(&logits)?, &seed).offset(&offset).temperature(&temperature);
        run_sharded((ranks, device), call.top_k(&top_k).top_p(&top_p).min_p(&min_p), count, raw)
    });
    // One rank's fault is an error on all, so show each.
    assert!(results.iter().all(Result::is_ok), "{shards:?}: {results:?}");
    for (rank, got) in results.into_iter().enumerate() {
        for ((got, expected), asked) in got.unwrap().into_iter().zip(&whole).zip(rows) {
            assert_eq!(got, bits(expected), "{asked:?} on rank {rank} of {shards:?}");
        }
    }
    whole
}

fn check_random_cut<T: Float<Compute = f32>>(op: &Sample<T>, len: usize, size: usize, seed: u64) {
    let random = &mut random(seed);
    let rows: Vec<Asked> = (0..9).map(|filters| asked(filters, random)).collect();
    let x: Vec<T> = rows.iter().flat_map(|_| logits(len, random)).collect();
    let raw = random.random();
    let whole = check_cut((op, &x), &rows, &cut(len, size, random), raw);
    for ((logits, asked), given) in x.chunks(len).zip(rows).zip(whole) {
        check_row(logits, (asked, 0), given, raw, &format!("seed {seed}"));
    }
}

#[test]
fn any_cut_gives_the_bits_of_the_whole_rows() {
    let rounds = if std::env::var_os("TILEFOLD_THOROUGH").is_some() { 6 } else { 1 };
    for seed in (0..rounds).map(|round| 100 * round) {
        check_random_cut(&gpu::OF_F32, 5000, 3, seed);
        check_random_cut(&gpu::OF_F32, 400, 1, seed + 1);
        check_random_cut(&gpu::OF_BF16, 3500, 2, seed + 2);
        check_random_cut(&gpu::OF_BF16, 7, 4, seed + 3);
    }
}

/// A rank's k greatest logits do not show how many more it has that equal the k-th.
#[test]
fn ties_with_the_cutoff_count_on_every_rank() {
    let row: Vec<f32> =
        (0..1200).map(|at| [0.0, -0.0, -1.0, 0.25][at * at % 997 % 200 / 66]).collect();
    let ks = [2, 40, 256, 257, 258, 1199];
    let with_k =
        |(seed, top_k)| Asked { top_k, top_p: [1.0, 0.5][seed as usize % 2], seed, ..PLAIN };
    let rows: Vec<Asked> = (0..).zip(ks).map(with_k).collect();
    check_cut((&gpu::OF_F32, &row.repeat(6)), &rows, &[0..700, 700..1200], false);
}

#[test]
fn odd_rows_are_as_they_are_unsplit() {
    let (inf, at) = (f32::INFINITY, |temperature: f32| Asked { temperature, ..PLAIN });
    let rows = [
        ([1.0, 0.0, f32::NAN], PLAIN),
        ([-f32::NAN, inf, 1.0], Asked { top_k: 2, ..PLAIN }),
        ([-inf; 3], Asked { top_p: 0.5, ..PLAIN }),
        ([0.0, 1.0, 2.0], at(-1.0)),
        ([0.0, inf, inf], Asked { top_k: 1, ..PLAIN }),
        ([-inf, -inf, f32::MIN], at(f32::MAX)),
        ([f32::MIN, f32::MAX, f32::MAX], Asked { top_k: 2, top_p: 0.0, ..PLAIN }),
        ([-inf, -0.0, -inf], PLAIN),
        ([-0.0, -1.0, 0.0], at(0.0)),
    ];
    let (x, asked): (Vec<[f32; 3]>, Vec<Asked>) = rows.into_iter().unzip();
    let whole = check_cut((&gpu::OF_F32, x.as_flattened()), &asked, &[0..2, 2..3], true);
    assert_eq!(bits(&whole[7]).1[..2], [0, 0], "a certain token has +0 on every device");
}

/// With numbers for settings, each row draws from its own stream, and only the rounds that are needed run.
#[test]
fn filters_that_are_off_take_no_rounds() -> Outcome {
    let (x, shards) = (fixed_logits::<bf16>(2 * 600), [0..0, 0..600]);
    let cases: [(Asked, &[usize]); 6] = [
        (Asked { temperature: 0.0, top_p: 0.5, ..PLAIN }, &[8]),
        (Asked { min_p: 0.01, top_k: 600, ..PLAIN }, &[8, 8, 8]),
        (Asked { top_k: 50, top_p: 0.9, seed: 9, ..PLAIN }, &[216, 8]),
        (Asked { top_p: 0.9, offset: 9, ..PLAIN }, &[8, 2056, 2048, 8]),
        (Asked { top_k: 300, ..PLAIN }, &[8, 1024, 1024, 8, 8]),
        (Asked { top_k: 300, top_p: 0.9, ..PLAIN }, &[8, 1024, 1024, 2056, 2048, 8]),
    ];
    for (asked, bytes) in cases {
        let device = device_of(0);
        let whole = device.upload(&x)?;
        let call = numbers(&gpu::OF_BF16, whole.tensor(&[2, 600])?, asked);
        let whole: Vec<_> = sample::run(&device, call, 2, false)?.iter().map(bits).collect();
        let results = on_ranks(2, |ranks, device| {
            let shard = &shards[ranks.rank()];
            let logits = device.upload(&shard_of(&x, [600, 1], shard))?;
            let call = numbers(&gpu::OF_BF16, logits.tensor(&[2, shard.len()])?, asked);
            let got = run_sharded((ranks, device), call, 2, false)?;
            Outcome::Ok((got, ranks.rounds[1..].iter().map(|bytes| bytes / 2).collect::<Vec<_>>()))
        });
        for result in results {
            assert_eq!(result?, (whole.clone(), bytes.to_vec()), "{asked:?}");
        }
    }
    Ok(())
}

#[test]
fn ranks_that_disagree_all_get_an_error() {
    type Change = for<'a> fn(SampleCall<'a, f32>, &'a [Buffer<f32>; 2]) -> SampleCall<'a, f32>;
    let with = |shape: [usize; 2], change: Change| {
        on_ranks(3, |ranks, device| {
            let (x, mut tokens) = (device.zeros::<f32>(6)?, device.zeros(2)?);
            let arrays = [device.upload(&[0.5, 0.5])?, device.upload(&[0.5, 0.6])?];
            let shape = if ranks.rank() == 1 { shape } else { [2, 3] };
            let call = gpu::OF_F32.draw(x.tensor(&shape)?, 7).top_p(&arrays[0]);
            let call = if ranks.rank() == 1 { change(call, &arrays) } else { call };
            let outcome = call.run_sharded(ranks, &mut tokens);
            assert_eq!((ranks.rounds.len(), tokens.to_vec()?), (1, vec![0; 2]));
            outcome
        })
    };
    assert_all_refused(with([2, 3], |call, _| call.top_k(2)), "top_k 2, ");
    assert_all_refused(with([2, 3], |call, _| call.offset(1)), "the ranks disagree");
    assert_all_refused(with([2, 3], |call, arrays| call.top_p(&arrays[1])), "the ranks disagree");
    assert_all_refused(with([2, 3], |call, _| call.min_p(2.0)), "`min_p` must be from 0 to 1");
    assert_all_refused(with([3, 2], |call, _| call), "the tensor of tokens has the shape [2]");

    let others = |work: fn(&mut Thread, &Device, &mut Buffer<i64>) -> Outcome| {
        on_ranks(2, |ranks, device| {
            let (x, mut token) = (device.zeros::<f32>(0)?, device.zeros(1)?);
            match ranks.rank() {
                0 => gpu::OF_F32.draw(&x, 0).run_sharded(ranks, &mut token),
                _ => work(ranks, device, &mut token),
            }
        })
    };
    assert_all_refused(
        others(|ranks, device, y| gpu::OF_BF16.draw(&device.zeros(4)?, 0).run_sharded(ranks, y)),
        "sample of bf16 [_]",
    );
    assert_all_refused(
        others(|ranks, device, y| gpu::OF_F32.draw(&device.zeros(0)?, 0).run_sharded(ranks, y)),
        "the shards have 0 together",
    );
    assert_all_refused(
        others(|ranks, device, y| {
            sample::gpu::OF_F32.draw(&device.zeros(4)?, 0).run_sharded(ranks, y)
        }),
        "only a reproducible operation",
    );
    assert_all_refused(
        others(|ranks, device, _| {
            Err((ranks as &mut dyn Ranks).refuse(device, Error::Invalid("no logits".into())))
        }),
        "no logits",
    );
}
