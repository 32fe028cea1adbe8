//! Encodings as values: their errors, the ready fragments, and how they print.

use tilefold::distribution::{Encoding, Factor::*, Mfma32x32, Mma16x8};
use tilefold::prelude::*;
use tilefold::reduce::Picture;

fn each_place<D: Distribution>(expected: impl Fn(usize, usize) -> [usize; 2]) {
    assert_eq!(D::ERROR, None);
    for (thread, register) in (0..D::THREADS).flat_map(|thread| {
        (0..D::ROWS * D::COLS / D::THREADS).map(move |register| (thread, register))
    }) {
        assert_eq!(
            D::ENCODING.element(thread, register),
            expected(thread, register),
            "thread {thread}, register {register}"
        );
    }
}

/// By the PTX manual's "Matrix Fragments for mma.m16n8k16 with floating point type".
#[test]
fn the_mma_fragment_is_nvidia_s_at_every_coordinate() {
    each_place::<Mma16x8<3, 5>>(|thread, register| {
        let (group, in_group, i) = ((thread % 32) >> 2, thread % 4, register % 4);
        [
            16 * (thread / 32) + if i < 2 { group } else { group + 8 },
            8 * (register / 4) + in_group * 2 + (i & 1),
        ]
    });
}

/// AMD gives the layout the other way round: element `[i, j]` is in register `4 * (i / 8) + i % 4` of
/// lane `32 * (i / 4 % 2) + j`.
#[test]
fn the_mfma_fragment_is_amd_s_at_every_coordinate() {
    let mut places = std::collections::HashMap::new();
    for (row, col) in (0..64).flat_map(|row| (0..96).map(move |col| (row, col))) {
        let (i, j) = (row % 32, col % 32);
        places.insert(
            (64 * (row / 32) + 32 * (i / 4 % 2) + j, 16 * (col / 32) + 4 * (i / 8) + i % 4),
            [row, col],
        );
    }
    each_place::<Mfma32x32<2, 3>>(|thread, register| places[&(thread, register)]);
}

#[test]
fn a_shape_has_repeat_warp_lane_and_vector_on_each_axis() {
    each_place::<Reduce2dShape<S<2, 3>, S<8, 1536>, S<2, 64>, S<1, 4>>>(|thread, register| {
        let (warp, lane) = (thread / 32, thread % 32);
        [
            4 * (register / 32) + 2 * (warp / 3) + lane / 16,
            192 * (register % 32 / 4) + 64 * (warp % 3) + 4 * (lane % 16) + register % 4,
        ]
    });
    type Results = Reduced<Reduce2dShape<S<2, 3>, S<8, 1536>, S<2, 64>, S<1, 4>>, PerColumn>;
    assert_eq!(
        (Results::ROWS, Results::COLS, Results::THREADS, Results::ENCODING.per_thread()),
        (1, 1536, 192, [1, 32])
    );
}

#[test]
fn a_wrong_encoding_says_what_is_wrong() {
    let plain = Encoding::new(&[2], &[4]);
    for (encoding, words) in [
        (plain.lanes(&[Row(0)]), "no owner"),
        (plain.lanes(&[Row(0), Col(0)]).registers(&[Col(0)]), "two owners"),
        (plain.lanes(&[Row(0), Col(1)]), "does not have"),
        (plain.lanes(&[Row(0)]).lanes(&[Col(0)]), "at most once"),
        (
            plain.replicas(&[2]).lanes(&[Row(0), Col(0)]).registers(&[Replica(0)]),
            "only warps and lanes",
        ),
        (Encoding::new(&[0], &[]).lanes(&[Row(0)]), "zero"),
        (Encoding::new(&[usize::MAX], &[2]).lanes(&[Row(0), Col(0)]), "1024 threads"),
        (Encoding::new(&[257], &[]).registers(&[Row(0)]), "256 elements"),
        (Encoding::new(&[1; 25], &[]), "24 factors"),
    ] {
        assert!(
            encoding.error().is_some_and(|error| error.contains(words)),
            "{:?} lacks {words:?}",
            encoding.error()
        );
        assert!(
            encoding.table().to_string().contains(words)
                && Picture::new(encoding).to_string().contains(words)
        );
    }
}

#[test]
fn a_distribution_prints_and_draws_itself() {
    let encoding = Encoding::new(&[2], &[2, 2])
        .replicas(&[2])
        .warps(&[Replica(0), Row(0)])
        .lanes(&[Col(0)])
        .registers(&[Col(1)]);
    let table = "2 x 4 on 4 warps (w) of 2 lanes (l) with 2 registers (r); the first of 2 copies\n
| w.l:r |     0 |     1 |     2 |     3 |
| ----- | ----- | ----- | ----- | ----- |
|     0 | 0.0:0 | 0.0:1 | 0.1:0 | 0.1:1 |
|     1 | 1.0:0 | 1.0:1 | 1.1:0 | 1.1:1 |\n";
    assert_eq!(encoding.table().to_string(), table);

    let svg = Picture::new(encoding).title("</text><script>&\0").to_string();
    assert!(
        svg.contains("&lt;/text&gt;&lt;script&gt;&amp; <") && svg.matches(">w1 l1<").count() == 2
    );

    type Shape = Reduce2dShape<S<1, 4>, S<1, 128>, S<1, 32>, S<1, 1>>;
    for (target, shuffles) in [(Target::Sm90, 5), (Target::Gfx942, 6)] {
        let svg = Picture::new(Shape::ENCODING).reduced(1, target).to_string();
        assert_eq!(
            [svg.matches("stage 2").count(), svg.matches("stage 3").count()],
            [shuffles, 7 - shuffles]
        );
    }
}
