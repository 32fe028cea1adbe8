//! The shapes, from the list that the GPU kit reads too.

use crate::data::Array;
use crate::selection;
use anyhow::{Context, Result, bail};
use std::fmt;
use tilefold::Target;
use tilefold::element::bf16;

const SHAPES: &str = include_str!("../kit/shapes.txt");
/// What `*` rows fill.
const MATRIX_BYTES: usize = 1 << 28;
const REPRODUCIBLE: &str = "reproducible_";
pub const TARGETS: [Target; 2] = [Target::Sm90, Target::Gfx942];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Sum,
    ArgMax,
    Softmax,
    RmsNorm,
    LayerNorm,
    Cumsum,
    Sort,
    TopK,
    Sample,
    SampleTopK,
    SampleTopP,
    SampleFlatTopP,
    SoftmaxBackward,
    LogSoftmaxBackward,
    RmsNormBackward,
    LayerNormBackward,
    AddRmsNorm,
    AddLayerNorm,
    CrossEntropy,
    SmoothedCrossEntropy,
}

/// In the order of the variants.
const NAMES: [(Op, &str); 20] = [
    (Op::Sum, "sum"),
    (Op::ArgMax, "argmax"),
    (Op::Softmax, "softmax"),
    (Op::RmsNorm, "rms_norm"),
    (Op::LayerNorm, "layer_norm"),
    (Op::Cumsum, "cumsum"),
    (Op::Sort, "sort"),
    (Op::TopK, "top_k"),
    (Op::Sample, "sample"),
    (Op::SampleTopK, "sample_top_k"),
    (Op::SampleTopP, "sample_top_p"),
    (Op::SampleFlatTopP, "sample_flat_top_p"),
    (Op::SoftmaxBackward, "softmax_backward"),
    (Op::LogSoftmaxBackward, "log_softmax_backward"),
    (Op::RmsNormBackward, "rms_norm_backward"),
    (Op::LayerNormBackward, "layer_norm_backward"),
    (Op::AddRmsNorm, "add_rms_norm"),
    (Op::AddLayerNorm, "add_layer_norm"),
    (Op::CrossEntropy, "cross_entropy"),
    (Op::SmoothedCrossEntropy, "smoothed_cross_entropy"),
];

/// Cases that have the same targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Core,
    Ordering,
    Training,
    Reproducible,
}

impl Family {
    /// Those with targets for how they use the chip, and for their mean.
    pub const STRICT: [Family; 2] = [Family::Core, Family::Training];

    pub fn name(self) -> &'static str {
        ["reductions, softmax and norms", "scans, sorts and selections", "training", "reproducible"]
            [self as usize]
    }
}

impl Op {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// Whether it is a step of sampling, with any filters.
    pub fn draws(self) -> bool {
        selection::filters(self).is_some()
    }

    pub fn is_reduction(self) -> bool {
        matches!(self, Op::Sum | Op::ArgMax)
    }

    pub fn is_cross_entropy(self) -> bool {
        matches!(self, Op::CrossEntropy | Op::SmoothedCrossEntropy)
    }

    pub fn is_training(self) -> bool {
        self as u8 >= Op::SoftmaxBackward as u8
    }

    fn has_reproducible_form(self) -> bool {
        matches!(self, Op::Sum | Op::Softmax | Op::RmsNorm | Op::LayerNorm)
            || self.is_cross_entropy()
    }

    /// The inputs, and the outputs. A cross-entropy's `Y` takes the place of its `X`.
    pub fn arrays(self) -> [&'static [Array]; 2] {
        use Array::*;
        match self {
            Op::RmsNorm => [&[X, Weight], &[Y]],
            Op::LayerNorm => [&[X, Weight, Bias], &[Y]],
            Op::Sort | Op::TopK => [&[X], &[Y, Indices]],
            Op::SoftmaxBackward | Op::LogSoftmaxBackward => [&[X, Dy], &[Y]],
            Op::RmsNormBackward => [&[X, Dy, Weight, Rstd], &[Y, Dweight]],
            Op::LayerNormBackward => [&[X, Dy, Weight, Rstd, Mean], &[Y, Dweight, Dbias]],
            Op::AddRmsNorm => [&[X, Residual, Weight], &[Y, Sums, SavedRstd]],
            Op::AddLayerNorm => [&[X, Residual, Weight, Bias], &[Y, Sums, SavedRstd, SavedMean]],
            Op::CrossEntropy | Op::SmoothedCrossEntropy => [&[X, Labels], &[Y, Losses]],
            _ => [&[X], &[Y]],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    F32,
    Bf16,
    /// Of labels and indices.
    I64,
}

impl Type {
    pub fn name(self) -> &'static str {
        ["f32", "bf16", "i64"][self as usize]
    }

    pub fn bytes(self) -> usize {
        [4, 2, 8][self as usize]
    }

    pub fn rounded(self, value: f64) -> f64 {
        match self {
            Type::F32 => (value as f32).into(),
            Type::Bf16 => bf16::from_f32(value as f32).to_f64(),
            Type::I64 => value.floor(),
        }
    }

    /// The relative error that a result may have.
    pub fn rounding(self) -> f64 {
        [1e-4, 1.0 / 128.0, 0.0][self as usize]
    }

    pub fn encode(self, value: f64, bytes: &mut Vec<u8>) {
        match self {
            Type::F32 => bytes.extend((value as f32).to_le_bytes()),
            Type::Bf16 => bytes.extend(bf16::from_f32(value as f32).to_le_bytes()),
            Type::I64 => bytes.extend((value as i64).to_le_bytes()),
        }
    }

    pub fn decode(self, bytes: &[u8], place: usize) -> f64 {
        match self {
            Type::F32 => f32::from_le_bytes(bytes.as_chunks().0[place]).into(),
            Type::Bf16 => bf16::from_le_bytes(bytes.as_chunks().0[place]).to_f64(),
            // CUB's pairs have the index where an `i64` has its low half.
            Type::I64 => u32::from_le_bytes(bytes.as_chunks().0[2 * place]).into(),
        }
    }
}

/// An operation along the middle axis of a dense tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    pub target: Target,
    pub op: Op,
    pub element: Type,
    pub shape: [usize; 3],
    pub is_reproducible: bool,
}

impl Case {
    pub fn family(&self) -> Family {
        match self.op {
            _ if self.is_reproducible => Family::Reproducible,
            op if op.is_training() => Family::Training,
            op if op as u8 <= Op::LayerNorm as u8 => Family::Core,
            _ => Family::Ordering,
        }
    }

    /// The same in the default mode.
    pub fn by_default(&self) -> Case {
        Case { is_reproducible: false, ..*self }
    }

    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn input_bytes(&self) -> usize {
        self.elements() * self.element.bytes()
    }

    /// Whether it has `*` rows.
    pub fn fills_matrix(&self) -> bool {
        (MATRIX_BYTES..2 * MATRIX_BYTES).contains(&self.input_bytes())
    }

    pub fn outputs(&self) -> usize {
        let each = match self.op {
            Op::TopK => selection::k(self),
            op if op.is_reduction() || op.draws() => 1,
            _ => self.shape[1],
        };
        self.elements() / self.shape[1] * each
    }

    /// Each input once, but the weight and the bias once for each row, as a profile counts requests.
    pub fn ideal_read(&self) -> usize {
        let requested = |&input: &Array| match input {
            Array::Weight | Array::Bias => self.input_bytes(),
            _ => input.bytes(self),
        };
        self.op.arrays()[0].iter().map(requested).sum()
    }

    pub fn ideal_written(&self) -> usize {
        self.op.arrays()[1].iter().map(|output| output.bytes(self)).sum()
    }

    /// What has to cross the memory's bus: each input and output once.
    pub fn least_moved(&self) -> usize {
        self.op.arrays().concat().iter().map(|array| array.bytes(self)).sum()
    }

    /// Whether every contiguous row starts on a multiple of 16 bytes.
    pub fn is_aligned(&self) -> bool {
        let [outer, length, inner] = self.shape;
        let row = if inner == 1 { length } else { inner };
        (row * self.element.bytes()).is_multiple_of(16) || outer * inner == 1
    }

    /// The shape as a user would give it, and the axis.
    pub fn tensor(&self) -> (&[usize], isize) {
        match self.shape {
            [_, _, 1] => (&self.shape[..2], 1),
            [1, _, _] => (&self.shape[1..], 0),
            _ => (&self.shape, 1),
        }
    }
}

/// The GPU kit's name for the shape, then the target.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, axis) = self.tensor();
        let kind = match (shape.len(), axis) {
            (3, _) => "middle_",
            (_, 0) => "outer_",
            _ => "",
        };
        let shape: Vec<_> = shape.iter().map(usize::to_string).collect();
        let (op, element) = (self.op.name(), self.element.name());
        let mode = if self.is_reproducible { REPRODUCIBLE } else { "" };
        write!(f, "{mode}{kind}{op} {element} {} {}", shape.join("x"), self.target)
    }
}

fn parse(line: &str) -> Result<Vec<Case>> {
    let mut words = line.split_whitespace();
    let word = words.next().unwrap_or_default();
    let (name, is_reproducible) =
        (word.trim_start_matches(REPRODUCIBLE), word.starts_with(REPRODUCIBLE));
    let plain = name.trim_start_matches("outer_").trim_start_matches("middle_");
    let Some(&(op, _)) = NAMES.iter().find(|&&(_, known)| known == plain) else {
        bail!("there is no operation {name:?}");
    };
    let mut axis = || words.next().unwrap_or("1").split(',');
    let (all_rows, all_cols, all_inner) = (axis(), axis(), axis());
    let mut cases = Vec::new();
    for rows in all_rows {
        for (cols, inner) in all_cols.clone().flat_map(|c| all_inner.clone().map(move |i| (c, i))) {
            let (cols, inner): (usize, usize) = (cols.parse()?, inner.parse()?);
            for element in [Type::F32, Type::Bf16] {
                let filling = MATRIX_BYTES.div_ceil(cols * inner * element.bytes());
                let rows = if rows == "*" { filling } else { rows.parse()? };
                let shape = if name == "outer_sum" { [1, rows, cols] } else { [rows, cols, inner] };
                cases.extend(TARGETS.map(|target| Case {
                    target,
                    op,
                    element,
                    shape,
                    is_reproducible,
                }));
            }
        }
    }
    Ok(cases)
}

/// The list, and each of its cases in reproducible mode too, where there is one. The row of 2^30 is left
/// out of that: a sample takes a relay's blocks together, and would take minutes.
pub fn all() -> Result<Vec<Case>> {
    let mut cases = listed(SHAPES.lines())?;
    let has_twin = |case: &&Case| case.op.has_reproducible_form() && case.shape[1] < 1 << 30;
    let twins = cases.iter().filter(has_twin);
    let twins: Vec<_> = twins.map(|&case| Case { is_reproducible: true, ..case }).collect();
    cases.extend(twins);
    Ok(sorted(cases))
}

/// The first paragraph of the list.
pub fn most_telling() -> Result<Vec<Case>> {
    listed(SHAPES.lines().take_while(|line| !line.is_empty()))
}

fn listed(lines: impl Iterator<Item = &'static str>) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        cases.extend(parse(line).with_context(|| format!("in the line {line:?} of shapes.txt"))?);
    }
    Ok(sorted(cases))
}

fn sorted(mut cases: Vec<Case>) -> Vec<Case> {
    cases.sort_by_key(|case| {
        let Case { target, op, element, shape: [outer, length, inner], .. } = *case;
        (target, case.family() as u8, op as u8, element as u8, inner, length, outer)
    });
    cases.dedup();
    cases
}
