//! The shapes, from the list that the GPU kit reads too.

use crate::selection;
use anyhow::{Context, Result, bail};
use std::fmt;
use tilefold::Target;

const SHAPES: &str = include_str!("../kit/shapes.txt");
/// What `*` rows fill.
const MATRIX_BYTES: usize = 1 << 28;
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
}

impl Op {
    pub fn name(self) -> &'static str {
        [
            "sum",
            "argmax",
            "softmax",
            "rms_norm",
            "layer_norm",
            "cumsum",
            "sort",
            "top_k",
            "sample",
            "sample_top_k",
            "sample_top_p",
            "sample_flat_top_p",
        ][self as usize]
    }

    /// Whether it is a step of sampling, with any filters.
    pub fn draws(self) -> bool {
        selection::filters(self).is_some()
    }

    pub fn is_reduction(self) -> bool {
        matches!(self, Op::Sum | Op::ArgMax)
    }

    /// Whether it is a reduction, softmax or a norm. Those have targets that the others do not.
    pub fn is_core(self) -> bool {
        self as u8 <= Op::LayerNorm as u8
    }

    /// How many of a weight and a bias it has.
    pub fn vectors(self) -> usize {
        match self {
            Op::RmsNorm => 1,
            Op::LayerNorm => 2,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    F32,
    Bf16,
}

impl Type {
    pub fn name(self) -> &'static str {
        ["f32", "bf16"][self as usize]
    }

    pub fn bytes(self) -> usize {
        [4, 2][self as usize]
    }
}

/// An operation along the middle axis of a dense tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Case {
    pub target: Target,
    pub op: Op,
    pub element: Type,
    pub shape: [usize; 3],
}

impl Case {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn input_bytes(&self) -> usize {
        self.elements() * self.element.bytes()
    }

    pub fn outputs(&self) -> usize {
        let each = match self.op {
            Op::TopK => selection::k(self),
            op if op.is_reduction() || op.draws() => 1,
            _ => self.shape[1],
        };
        self.elements() / self.shape[1] * each
    }

    /// The input once, and the weight and the bias once for each row, as a profile counts requests.
    pub fn ideal_read(&self) -> usize {
        self.input_bytes() * (1 + self.op.vectors())
    }

    /// Of the first output, which is the one that is checked.
    pub fn output_bytes(&self) -> usize {
        self.outputs()
            * if self.op == Op::ArgMax || self.op.draws() { 8 } else { self.element.bytes() }
    }

    /// A sort and top-k also write indices.
    pub fn ideal_written(&self) -> usize {
        self.output_bytes()
            + if matches!(self.op, Op::Sort | Op::TopK) { 8 * self.outputs() } else { 0 }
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
        write!(f, "{kind}{op} {element} {} {}", shape.join("x"), self.target)
    }
}

fn parse(line: &str) -> Result<Vec<Case>> {
    let mut words = line.split_whitespace();
    let name = words.next().unwrap_or_default();
    let op = match name {
        "sum" | "outer_sum" | "middle_sum" => Op::Sum,
        "argmax" => Op::ArgMax,
        "softmax" => Op::Softmax,
        "rms_norm" => Op::RmsNorm,
        "layer_norm" => Op::LayerNorm,
        "cumsum" => Op::Cumsum,
        "sort" => Op::Sort,
        "top_k" => Op::TopK,
        "sample" => Op::Sample,
        "sample_top_k" => Op::SampleTopK,
        "sample_top_p" => Op::SampleTopP,
        "sample_flat_top_p" => Op::SampleFlatTopP,
        _ => bail!("there is no operation {name:?}"),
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
                cases.extend(TARGETS.map(|target| Case { target, op, element, shape }));
            }
        }
    }
    Ok(cases)
}

pub fn all() -> Result<Vec<Case>> {
    listed(SHAPES.lines())
}

/// The first paragraph of the list.
pub fn most_telling() -> Result<Vec<Case>> {
    listed(SHAPES.lines().take_while(|line| !line.is_empty()))
}

/// The cases of some lines, by target, operation, type and shape.
fn listed(lines: impl Iterator<Item = &'static str>) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        cases.extend(parse(line).with_context(|| format!("in the line {line:?} of shapes.txt"))?);
    }
    cases.sort_by_key(|&Case { target, op, element, shape: [outer, length, inner] }| {
        (target, op as u8, element as u8, inner, length, outer)
    });
    cases.dedup();
    Ok(cases)
}
