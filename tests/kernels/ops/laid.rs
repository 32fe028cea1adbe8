//! Matrices at awkward addresses, and the shapes that reach each kernel of a row program.

use super::*;
use tilefold::{Buffer, TensorMut};

/// Rows in few lanes, in a warp, in a block and in several, both whole vectors and ragged; and many rows.
const SHAPES: [[usize; 2]; 16] = [
    [3, 1],
    [70, 3],
    [37, 16],
    [5, 33],
    [9, 64],
    [3, 72],
    [5, 257],
    [3, 1024],
    [2, 2056],
    [2, 4096],
    [2, 5001],
    [2, 8200],
    [2, 16_392],
    [1, 40_000],
    [1, 70_001],
    [1100, 8],
];

/// Those, or a few short ones where only the slower simulator can run them.
pub fn shapes() -> impl Iterator<Item = [usize; 2]> {
    let is_quick = |&(at, [_, cols]): &(usize, [usize; 2])| at % 3 == 1 && cols < 10_000;
    SHAPES
        .into_iter()
        .enumerate()
        .filter(move |it| cfg!(feature = "emulator") || is_quick(it))
        .map(|it| it.1)
}

/// Where the matrices of a call lie.
#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Dense,
    /// All start one element late, and have a gap after each row.
    Shifted,
    /// Each starts at another distance from a multiple of 16 bytes.
    Unlike,
}

/// Lays out the matrices of one call.
pub struct Laying<'d> {
    pub device: &'d Device,
    pub shape: [usize; 2],
    layout: Layout,
    count: std::cell::Cell<usize>,
}

pub struct Laid<T: Value>(Buffer<T>, Placed);

impl<'d> Laying<'d> {
    pub fn new(device: &'d Device, shape: [usize; 2], layout: Layout) -> Self {
        Laying { device, shape, layout, count: 0.into() }
    }

    /// The first rows of `values`.
    pub fn matrix<T: Element>(&self, values: &[T]) -> Outcome<Laid<T>> {
        let ([rows, cols], number) = (self.shape, self.count.replace(self.count.get() + 1));
        let (offset, gap) = match self.layout {
            Layout::Dense => (0, 0),
            Layout::Shifted => (1, 3),
            Layout::Unlike => (number, number % 2),
        };
        let placed = Placed { shape: self.shape.into(), strides: vec![cols + gap, 1], offset };
        Ok(Laid(self.device.upload(&placed.memory(&values[..rows * cols]))?, placed))
    }

    pub fn output<T: Element>(&self) -> Outcome<Laid<T>> {
        self.matrix(&vec![77.0.cast(); self.shape.iter().product()])
    }
}

impl<T: Element> Laid<T> {
    pub fn get(&self) -> Tensor<'_, T> {
        self.1.of(&self.0).unwrap()
    }

    pub fn get_mut(&mut self) -> TensorMut<'_, T> {
        let Placed { offset, shape, strides } = &self.1;
        TensorMut::from(&mut self.0).strided(*offset, shape, strides).unwrap()
    }

    /// Its rows. What lies between them must be untouched.
    pub fn rows(&self) -> Outcome<Vec<Vec<f64>>> {
        let (memory, Placed { offset, shape, strides }) = (wide(&self.0.to_vec()?), &self.1);
        assert!(memory[..*offset].iter().all(|&x| x == 99.0));
        let cut = |row: &[f64]| {
            assert!(row[shape[1]..].iter().all(|&x| x == 99.0), "a gap was written");
            row[..shape[1]].to_vec()
        };
        Ok(memory[*offset..].chunks(strides[0]).map(cut).collect())
    }
}

pub fn wide<T: Element>(x: &[T]) -> Vec<f64> {
    x.iter().map(|x| x.cast()).collect()
}

/// Another matrix for each `seed`.
pub fn matrix<T: Element>(seed: u64, [rows, cols]: [usize; 2]) -> Vec<T> {
    floats(seed + 10 * cols as u64, rows * cols).iter().map(|x| x.cast()).collect()
}

/// A call's results: for each row all that it has, one after another; and what it sums over the rows.
pub type Results = (Vec<Vec<f64>>, Vec<f64>);

/// Appends each row of `more` to that of `rows`.
pub fn beside(rows: Vec<Vec<f64>>, more: impl IntoIterator<Item = Vec<f64>>) -> Vec<Vec<f64>> {
    rows.into_iter().zip(more).map(|(row, more)| [row, more].concat()).collect()
}

/// Gives the results of `run` on each device. They are the same in every layout, a row's are the same
/// without the rows after it, and if they are `portable` they are the same on all devices.
pub fn in_every_layout(
    shape: [usize; 2],
    portable: bool,
    run: impl Fn(&Laying) -> Outcome<Results>,
) -> Vec<Results> {
    let test = |device: &Device| {
        let dense = run(&Laying::new(device, shape, Layout::Dense))?;
        for layout in [Layout::Shifted, Layout::Unlike] {
            let other = run(&Laying::new(device, shape, layout))?;
            assert_same(&other, &dense, &format!("{shape:?} {layout:?} on {device}"));
        }
        if shape[0] > 1 {
            let alone = run(&Laying::new(device, [1, shape[1]], Layout::Dense))?;
            assert_same(&alone.0[0], &dense.0[0], &format!("one row of {shape:?} on {device}"));
        }
        Ok(dense)
    };
    let all = if shape[0] * shape[1] < 600 { on_some(test) } else { on_images(test) };
    if portable { vec![same_of(all)] } else { all.into_iter().map(|(_, got)| got).collect() }
}

/// Each is within `relative` of its expected value, plus `floor` times the largest of those.
#[track_caller]
pub fn assert_near(got: &[f64], expected: &[f64], [relative, floor]: [f64; 2]) {
    assert_eq!(got.len(), expected.len());
    let largest = expected.iter().filter(|x| x.is_finite()).fold(0.0, |top, x| x.abs().max(top));
    for (&got, &expected) in got.iter().zip(expected) {
        let size = if expected.is_finite() { expected.abs() } else { 0.0 };
        assert_close(got, expected, relative * size + floor * largest);
    }
}

pub fn log_softmax_of(x: &[f64]) -> Vec<f64> {
    let top = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total = x.iter().map(|x| (x - top).exp()).sum::<f64>().ln();
    x.iter().map(|x| x - top - total).collect()
}

/// The mean and the reciprocal deviation of LayerNorm if it is `centred`, and else of RMSNorm.
pub fn statistics(x: &[f64], centred: bool, epsilon: f64) -> [f64; 2] {
    let centre = if centred { mean(x) } else { 0.0 };
    [centre, (variance(x) + (mean(x) - centre).powi(2) + epsilon).sqrt().recip()]
}
