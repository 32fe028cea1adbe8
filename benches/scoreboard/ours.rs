//! The shipped kernels, called as a user calls them, on a profiled emulator.

use crate::cases::{Case, Op, Type};
use crate::data::Array::{self, *};
use crate::figures::{Figures, main_launch};
use crate::store::Store;
use crate::{data, sass};
use anyhow::{Context, Result};
use std::collections::HashMap;
use tilefold::element::Value;
use tilefold::runtime::{Emulator, Module, Profile};
use tilefold::{Buffer, Device, Tensor, TensorMut};

/// Of an input too large to be run whole, blocks for about this many elements run.
const SAMPLED_ELEMENTS: u64 = 1 << 21;
const FEWEST_SAMPLED_BLOCKS: u64 = 2;
const MOST_SAMPLING_ERROR: f64 = 0.02;

pub struct Run {
    pub figures: Figures,
    pub profiles: Vec<Profile>,
    /// See [`sass::executed`].
    pub sass: Vec<(u64, String)>,
}

/// The operands of one call, as bytes. Each is taken once.
#[cfg_attr(scoreboard_some, allow(dead_code))]
struct Operands<'a> {
    case: &'a Case,
    device: &'a Device,
    inputs: HashMap<Array, Tensor<'a, u8>>,
    outputs: HashMap<Array, TensorMut<'a, u8>>,
}

#[cfg_attr(scoreboard_some, allow(dead_code))]
impl<'a> Operands<'a> {
    fn vector<T: Value>(&self, input: Array) -> Tensor<'a, T> {
        self.inputs[&input].clone().reinterpret()
    }

    fn matrix<T: Value>(&self, input: Array) -> Result<Tensor<'a, T>, tilefold::Error> {
        self.vector(input).reshape(self.case.tensor().0)
    }

    fn output<T: Value>(&mut self, output: Array) -> TensorMut<'a, T> {
        self.outputs.remove(&output).expect("the operation has it").reinterpret()
    }

    fn matrix_mut<T: Value>(&mut self, output: Array) -> Result<TensorMut<'a, T>, tilefold::Error> {
        self.output(output).reshape(self.case.tensor().0)
    }

    fn axis(&self) -> isize {
        self.case.tensor().1
    }
}

/// The call of each kind of operation, on elements of the type `$t`.
macro_rules! call {
    (Reduce $t:ident $op:expr, $with:ident) => {{
        let call = $op.over($with.matrix::<$t>(X)?, &[$with.axis()]);
        let mut workspace = $with.device.zeros::<u8>(call.workspace_bytes()?)?;
        call.workspace(&mut workspace).run($with.output(Y))
    }};
    (Cumulative $t:ident $op:expr, $with:ident) => {
        $op.along($with.matrix::<$t>(X)?, $with.axis()).run($with.output(Y))
    };
    (Sort $t:ident $op:expr, $with:ident) => {
        $op.along($with.matrix::<$t>(X)?, $with.axis()).run($with.output(Y), $with.output(Indices))
    };
    (TopK $t:ident $op:expr, $with:ident) => {{
        let call = $op.along($with.matrix::<$t>(X)?, $with.axis(), crate::selection::k($with.case));
        call.run($with.output(Y), $with.output(Indices))
    }};
    (Sample $t:ident $op:expr, $with:ident) => {{
        let asked = crate::selection::filters($with.case.op).expect("it draws");
        let call = $op.draw($with.matrix::<$t>(X)?, 0).temperature(asked.temperature);
        call.top_k(asked.top_k).top_p(asked.top_p).run($with.output(Y))
    }};
    (RmsNorm $t:ident $op:expr, $with:ident) => {
        call!(Softmax $t $op.with_epsilon(data::EPSILON).weight($with.vector::<$t>(Weight)), $with)
    };
    (LayerNorm $t:ident $op:expr, $with:ident) => {{
        let call = $op.with_epsilon(data::EPSILON).weight($with.vector::<$t>(Weight));
        call!(Softmax $t call.bias($with.vector::<$t>(Bias)), $with)
    }};
    (SoftmaxBackward $t:ident $op:expr, $with:ident) => {
        $op.at($with.matrix::<$t>(X)?).run($with.matrix::<$t>(Dy)?, $with.matrix_mut::<$t>(Y)?)
    };
    (LogSoftmaxBackward $($rest:tt)*) => {
        call!(SoftmaxBackward $($rest)*)
    };
    (RmsNormBackward $t:ident $op:expr, $with:ident) => {
        call!(NormBackward $t $op.at($with.matrix::<$t>(X)?, $with.vector::<f32>(Rstd)), $with)
    };
    (LayerNormBackward $t:ident $op:expr, $with:ident) => {{
        let call = $op.at($with.matrix::<$t>(X)?, $with.vector::<f32>(Mean), $with.vector::<f32>(Rstd));
        call!(NormBackward $t call.bias_gradient($with.output::<$t>(Dbias)), $with)
    }};
    (NormBackward $t:ident $call:expr, $with:ident) => {{
        let call = $call.weight($with.vector::<$t>(Weight)).weight_gradient($with.output::<$t>(Dweight));
        call.run($with.matrix::<$t>(Dy)?, $with.matrix_mut::<$t>(Y)?)
    }};
    (AddRmsNorm $t:ident $op:expr, $with:ident) => {
        call!(AddNorm $t $op.with_epsilon(data::EPSILON), $with)
    };
    (AddLayerNorm $t:ident $op:expr, $with:ident) => {{
        let call = $op.with_epsilon(data::EPSILON).bias($with.vector::<$t>(Bias));
        call!(AddNorm $t call.save_mean($with.output::<f32>(SavedMean)), $with)
    }};
    (AddNorm $t:ident $call:expr, $with:ident) => {{
        let call = $call.weight($with.vector::<$t>(Weight)).save_rstd($with.output::<f32>(SavedRstd));
        let (y, sums) = ($with.matrix_mut::<$t>(Y)?, $with.matrix_mut::<$t>(Sums)?);
        call.run($with.matrix::<$t>(X)?, $with.matrix::<$t>(Residual)?, y, sums)
    }};
    (CrossEntropy $t:ident $op:expr, $with:ident) => {{
        let call = $op.of($with.vector::<i64>(Labels)).losses($with.output::<f32>(Losses));
        let call = call.label_smoothing(crate::training::smoothing($with.case.op));
        call.gradient_scale(crate::training::scale($with.case)).in_place($with.matrix_mut::<$t>(Y)?)
    }};
    (Softmax $t:ident $op:expr, $with:ident) => {
        $op.run($with.matrix::<$t>(X)?, $with.matrix_mut::<$t>(Y)?)
    };
}

type Call = fn(Operands<'_>) -> Result<(), tilefold::Error>;

#[allow(unused_macros)]
macro_rules! declare {
    ($module:ident $mode:ident [$kind:ident<$($argument:ident),*>]) => {
        declare!($module [$mode<$kind<$($argument),*>>]);
    };
    ($module:ident [$($type:tt)*]) => {
        tilefold::operations! {
            #[kernels(targets(sm_90, gfx942))]
            mod $module {
                pub const OPERATION: $($type)*;
            }
        }
    };
}

/// Each operation has a module of its own, so that `scripts/scoreboard` can leave some out. Those that are
/// marked `if false` have no quick case, and are built only when it names them.
macro_rules! built {
    ($($module:ident $name:literal: $op:ident $element:ident, $kind:ident<$t:ident $(, $by:ident)?> $(in $mode:ident)? $(if $named:tt)?;)*) => {
        $(
            #[cfg(any(all(not(scoreboard_some) $(, $named)?), scoreboard_op = $name))]
            declare!($module $($mode)? [$kind<$t $(, $by)?>]);
        )*

        const BUILT: &[((Op, Type, &str), Module, Call)] = &[$(
            #[cfg(any(all(not(scoreboard_some) $(, $named)?), scoreboard_op = $name))]
            ((Op::$op, Type::$element, stringify!($($mode)?)), $module::MODULE, |mut operands| {
                #[allow(unused_imports)]
                use tilefold::element::bf16;
                call!($kind $t $module::OPERATION, operands)
            }),
        )*];
    };
}

built! {
    sum_f32 "sum_f32": Sum F32, Reduce<f32, Sum>;
    sum_bf16 "sum_bf16": Sum Bf16, Reduce<bf16, Sum>;
    argmax_f32 "argmax_f32": ArgMax F32, Reduce<f32, ArgMax>;
    argmax_bf16 "argmax_bf16": ArgMax Bf16, Reduce<bf16, ArgMax>;
    softmax_f32 "softmax_f32": Softmax F32, Softmax<f32>;
    softmax_bf16 "softmax_bf16": Softmax Bf16, Softmax<bf16>;
    rms_norm_f32 "rms_norm_f32": RmsNorm F32, RmsNorm<f32>;
    rms_norm_bf16 "rms_norm_bf16": RmsNorm Bf16, RmsNorm<bf16>;
    layer_norm_f32 "layer_norm_f32": LayerNorm F32, LayerNorm<f32>;
    layer_norm_bf16 "layer_norm_bf16": LayerNorm Bf16, LayerNorm<bf16>;
    cumsum_f32 "cumsum_f32": Cumsum F32, Cumulative<f32, Sum>;
    cumsum_bf16 "cumsum_bf16": Cumsum Bf16, Cumulative<bf16, Sum>;
    sort_f32 "sort_f32": Sort F32, Sort<f32>;
    sort_bf16 "sort_bf16": Sort Bf16, Sort<bf16>;
    top_k_f32 "top_k_f32": TopK F32, TopK<f32> if false;
    top_k_bf16 "top_k_bf16": TopK Bf16, TopK<bf16> if false;
    sample_f32 "sample_f32": Sample F32, Sample<f32> if false;
    sample_bf16 "sample_bf16": Sample Bf16, Sample<bf16> if false;
    softmax_backward_f32 "softmax_backward_f32": SoftmaxBackward F32, SoftmaxBackward<f32> if false;
    softmax_backward_bf16 "softmax_backward_bf16": SoftmaxBackward Bf16, SoftmaxBackward<bf16> if false;
    log_softmax_backward_f32 "log_softmax_backward_f32": LogSoftmaxBackward F32, LogSoftmaxBackward<f32> if false;
    log_softmax_backward_bf16 "log_softmax_backward_bf16": LogSoftmaxBackward Bf16, LogSoftmaxBackward<bf16> if false;
    rms_norm_backward_f32 "rms_norm_backward_f32": RmsNormBackward F32, RmsNormBackward<f32>;
    rms_norm_backward_bf16 "rms_norm_backward_bf16": RmsNormBackward Bf16, RmsNormBackward<bf16>;
    layer_norm_backward_f32 "layer_norm_backward_f32": LayerNormBackward F32, LayerNormBackward<f32> if false;
    layer_norm_backward_bf16 "layer_norm_backward_bf16": LayerNormBackward Bf16, LayerNormBackward<bf16> if false;
    add_rms_norm_f32 "add_rms_norm_f32": AddRmsNorm F32, AddRmsNorm<f32> if false;
    add_rms_norm_bf16 "add_rms_norm_bf16": AddRmsNorm Bf16, AddRmsNorm<bf16> if false;
    add_layer_norm_f32 "add_layer_norm_f32": AddLayerNorm F32, AddLayerNorm<f32> if false;
    add_layer_norm_bf16 "add_layer_norm_bf16": AddLayerNorm Bf16, AddLayerNorm<bf16> if false;
    cross_entropy_f32 "cross_entropy_f32": CrossEntropy F32, CrossEntropy<f32>;
    cross_entropy_bf16 "cross_entropy_bf16": CrossEntropy Bf16, CrossEntropy<bf16>;
    reproducible_sum_f32 "reproducible_sum_f32": Sum F32, Reduce<f32, Sum> in Reproducible;
    reproducible_sum_bf16 "reproducible_sum_bf16": Sum Bf16, Reduce<bf16, Sum> in Reproducible;
    reproducible_softmax_f32 "reproducible_softmax_f32": Softmax F32, Softmax<f32> in Reproducible if false;
    reproducible_softmax_bf16 "reproducible_softmax_bf16": Softmax Bf16, Softmax<bf16> in Reproducible if false;
    reproducible_rms_norm_f32 "reproducible_rms_norm_f32": RmsNorm F32, RmsNorm<f32> in Reproducible if false;
    reproducible_rms_norm_bf16 "reproducible_rms_norm_bf16": RmsNorm Bf16, RmsNorm<bf16> in Reproducible if false;
    reproducible_layer_norm_f32 "reproducible_layer_norm_f32": LayerNorm F32, LayerNorm<f32> in Reproducible if false;
    reproducible_layer_norm_bf16 "reproducible_layer_norm_bf16": LayerNorm Bf16, LayerNorm<bf16> in Reproducible if false;
    reproducible_cross_entropy_f32 "reproducible_cross_entropy_f32": CrossEntropy F32, CrossEntropy<f32> in Reproducible if false;
    reproducible_cross_entropy_bf16 "reproducible_cross_entropy_bf16": CrossEntropy Bf16, CrossEntropy<bf16> in Reproducible if false;
}

/// Words upload faster than bytes.
fn allocate(device: &Device, case: &Case, array: Array) -> Result<Buffer<u32>> {
    let words = array.bytes(case).div_ceil(4);
    let source = if array == Y && case.op.is_cross_entropy() { X } else { array };
    if !source.is_input() || 4 * words > data::MOST_RANDOM_BYTES {
        return Ok(device.zeros(words)?);
    }
    let bytes = data::bytes(case, source, 4 * words);
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    Ok(device.upload(&words)?)
}

type Buffers = HashMap<Array, Buffer<u32>>;

/// One call on a new device, since a sampled launch may leave the old one's scratch buffer unfit for use.
/// Gives its outputs too.
fn profile(emulator: Emulator, case: &Case, call: Call) -> Result<(Vec<Profile>, Buffers)> {
    let device = &Device::from(emulator);
    let [inputs, outputs] = case.op.arrays().map(|arrays| -> Result<Buffers> {
        let is_used = |&&array: &&Array| array != X || !case.op.is_cross_entropy();
        arrays.iter().filter(is_used).map(|&of| Ok((of, allocate(device, case, of)?))).collect()
    });
    let (inputs, mut outputs) = (inputs?, outputs?);
    let mut operands = Operands { case, device, inputs: HashMap::new(), outputs: HashMap::new() };
    for (&array, buffer) in &inputs {
        let bytes = Tensor::from(buffer).reinterpret().strided(0, &[array.bytes(case)], &[1])?;
        operands.inputs.insert(array, bytes);
    }
    for (&array, buffer) in &mut outputs {
        let bytes = TensorMut::from(buffer).reinterpret().strided(0, &[array.bytes(case)], &[1])?;
        operands.outputs.insert(array, bytes);
    }
    call(operands)?;
    Ok((device.take_profiles(), outputs))
}

/// Runs every block, and checks the answer.
fn whole(emulator: Emulator, case: &Case, call: Call) -> Result<Vec<Profile>> {
    let (profiles, outputs) = profile(emulator.profiled(), case, call)?;
    data::check(case, case.op.arrays()[1], |output, first, bytes| {
        let mut words = vec![0; (first % 4 + bytes.len()).div_ceil(4)];
        outputs[&output].read(first / 4, &mut words)?;
        let all = words.iter().flat_map(|word| word.to_le_bytes()).skip(first % 4);
        bytes.iter_mut().zip(all).for_each(|(byte, found)| *byte = found);
        Ok(())
    })?;
    Ok(profiles)
}

/// The smallest sample tells the size of the grid, and so how many blocks make a fair one.
fn sampled(emulator: Emulator, case: &Case, call: Call) -> Result<Vec<Profile>> {
    let of = |blocks| anyhow::Ok(profile(emulator.sampled(blocks), case, call)?.0);
    let first = of(FEWEST_SAMPLED_BLOCKS)?;
    let sample = match SAMPLED_ELEMENTS * first[main_launch(&first)].blocks / case.elements() as u64
    {
        ..=FEWEST_SAMPLED_BLOCKS => first,
        blocks => of(blocks)?,
    };
    if is_fair(case, &sample) {
        return Ok(sample);
    }
    Ok(profile(emulator.profiled(), case, call)?.0)
}

/// Whether a sample, once scaled, covers the tensor once. It does not if it has too many or too few
/// of the blocks at the end of a row, which do less. Its vectors alone may cover it, without the narrower
/// words in which blocks hand on their sums.
fn is_fair(case: &Case, sample: &[Profile]) -> bool {
    let main = &sample[main_launch(sample)].kernel;
    let launches = sample.iter().filter(|launch| launch.kernel == *main);
    let accesses = launches.flat_map(|launch| &launch.accesses);
    let accesses = accesses.filter(|of| of.writes != case.op.is_reduction());
    let matrices = 1 + usize::from(case.op.arrays()[1].contains(&Sums));
    // A second launch reads the sums down the columns that the first has left.
    let has_columns = case.op.arrays()[1].contains(&Dweight);
    let handed_on = sample.last().filter(|_| has_columns).map_or(0, |last| last.bytes_read);
    let covers = |least_width: u64| {
        let counted = accesses.clone().filter(|of| of.bytes >= least_width * of.lanes);
        let moved: u64 = counted.map(|of| of.bytes).sum();
        (moved.saturating_sub(handed_on) as f64 / (matrices * case.input_bytes()) as f64 - 1.0)
            .abs()
            <= MOST_SAMPLING_ERROR
    };
    covers(0) || covers(12)
}

/// The profiles have lines of source only `with_lines`.
pub fn run(case: &Case, store: &Store, with_lines: bool) -> Result<Run> {
    let op = match case.op {
        op if op.draws() => Op::Sample,
        op if op.is_cross_entropy() => Op::CrossEntropy,
        op => op,
    };
    let wanted = (op, case.element, if case.is_reproducible { "Reproducible" } else { "" });
    let built = BUILT.iter().find(|(built, ..)| *built == wanted);
    let &(.., ref module, call) = built.context("this build leaves the operation out")?;
    let image = module.image(case.target).context("this build leaves the target out")?;
    let is_small = case.input_bytes() <= data::MOST_RANDOM_BYTES;
    let emulator = Emulator::new(case.target);
    let emulator = if with_lines { emulator } else { emulator.__without_lines() };
    let profiles = if is_small { whole } else { sampled }(emulator, case, call)?;
    let mut figures = Figures::new("tilefold", "", &profiles);
    let mut sass = Vec::new();
    if case.target.is_nvidia() {
        for profile in &profiles {
            sass.extend(sass::executed(store, image.code(), profile)?);
        }
        figures.sass = sass::total(&sass, &profiles);
    }
    Ok(Run { figures, profiles, sass })
}
