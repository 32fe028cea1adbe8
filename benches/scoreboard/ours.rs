//! The shipped kernels, called as a user calls them, on a profiled emulator.

use crate::cases::{Case, Op, Type};
use crate::figures::{Figures, main_launch};
use crate::store::Store;
use crate::{data, sass};
use anyhow::{Context, Result};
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

/// The operands of one call, as bytes.
struct Operands<'a> {
    case: &'a Case,
    x: Tensor<'a, u8>,
    #[cfg_attr(scoreboard_some, allow(dead_code))]
    affine: [Tensor<'a, u8>; 2],
    y: TensorMut<'a, u8>,
}

/// The call of each kind of operation, on elements of the type `$t`.
macro_rules! call {
    (Reduce $t:ident $op:expr, $with:ident) => {{
        let (shape, axis) = $with.case.tensor();
        let call = $op.over($with.x.clone().reinterpret::<$t>().reshape(shape)?, &[axis]);
        let mut workspace = $with.x.device().zeros::<u8>(call.workspace_bytes()?)?;
        call.workspace(&mut workspace).run($with.y.reinterpret())
    }};
    (Cumulative $t:ident $op:expr, $with:ident) => {{
        let (shape, axis) = $with.case.tensor();
        $op.along($with.x.reinterpret::<$t>().reshape(shape)?, axis).run($with.y.reinterpret())
    }};
    (Sort $t:ident $op:expr, $with:ident) => {{
        let (shape, axis) = $with.case.tensor();
        let mut indices = $with.x.device().uninit($with.case.elements())?;
        let call = $op.along($with.x.reinterpret::<$t>().reshape(shape)?, axis);
        call.run($with.y.reinterpret(), &mut indices)
    }};
    (TopK $t:ident $op:expr, $with:ident) => {{
        let (shape, axis) = $with.case.tensor();
        let mut indices = $with.x.device().uninit($with.case.outputs())?;
        let x = $with.x.reinterpret::<$t>().reshape(shape)?;
        $op.along(x, axis, crate::selection::k($with.case)).run($with.y.reinterpret(), &mut indices)
    }};
    (Sample $t:ident $op:expr, $with:ident) => {{
        let asked = crate::selection::filters($with.case.op).expect("it draws");
        let call = $op.draw($with.x.reinterpret::<$t>().reshape($with.case.tensor().0)?, 0);
        let call = call.temperature(asked.temperature).top_k(asked.top_k).top_p(asked.top_p);
        call.run($with.y.reinterpret())
    }};
    (RmsNorm $t:ident $op:expr, $with:ident) => {{
        let [weight, _] = $with.affine.map(Tensor::reinterpret::<$t>);
        call!(Softmax $t $op.with_epsilon(data::EPSILON).weight(weight), $with)
    }};
    (LayerNorm $t:ident $op:expr, $with:ident) => {{
        let [weight, bias] = $with.affine.map(Tensor::reinterpret::<$t>);
        call!(Softmax $t $op.with_epsilon(data::EPSILON).weight(weight).bias(bias), $with)
    }};
    (Softmax $t:ident $op:expr, $with:ident) => {{
        let (shape, _) = $with.case.tensor();
        let y = $with.y.reinterpret::<$t>().reshape(shape)?;
        $op.run($with.x.reinterpret::<$t>().reshape(shape)?, y)
    }};
}

type Call = fn(Operands<'_>) -> Result<(), tilefold::Error>;

/// Each operation has a module of its own, so that `scripts/scoreboard` can leave some out. Those that are
/// marked `if false` have no quick case, and are built only when it names them.
macro_rules! built {
    ($($module:ident $name:literal: $op:ident $element:ident, $kind:ident<$t:ident $(, $by:ident)?> $(if $named:tt)?;)*) => {
        $(
            #[cfg(any(all(not(scoreboard_some) $(, $named)?), scoreboard_op = $name))]
            tilefold::operations! {
                #[kernels(targets(sm_90, gfx942))]
                mod $module {
                    pub const OPERATION: $kind<$t $(, $by)?>;
                }
            }
        )*

        const BUILT: &[(Op, Type, Module, Call)] = &[$(
            #[cfg(any(all(not(scoreboard_some) $(, $named)?), scoreboard_op = $name))]
            (Op::$op, Type::$element, $module::MODULE, |operands| {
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
}

/// At least `len` bytes of the input `name`. Words upload faster than bytes.
fn input(device: &Device, case: &Case, name: &str, len: usize) -> Result<Buffer<u32>> {
    let (start, words) = (data::start_of(name).expect("an input"), len.div_ceil(4));
    if len > data::MOST_RANDOM_BYTES {
        return Ok(device.zeros(words)?);
    }
    let bytes = data::bytes(case.element, start, 4 * words);
    let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    Ok(device.upload(&words)?)
}

/// One call on a new device, since a sampled launch may leave the old one's scratch buffer unfit for use.
fn profile(emulator: Emulator, case: &Case, call: Call) -> Result<(Vec<Profile>, Buffer<u8>)> {
    let device = Device::from(emulator);
    let vector = |place| {
        if place < case.op.vectors() { case.shape[1] * case.element.bytes() } else { 0 }
    };
    let lengths = [case.input_bytes(), vector(0), vector(1)];
    let make = |(name, len)| input(&device, case, name, len);
    let inputs: Vec<_> = data::INPUTS.into_iter().zip(lengths).map(make).collect::<Result<_>>()?;
    let bytes = |place: usize| {
        Tensor::from(&inputs[place]).reinterpret::<u8>().strided(0, &[lengths[place]], &[1])
    };
    let mut y = device.zeros(case.output_bytes())?;
    call(Operands { case, x: bytes(0)?, affine: [bytes(1)?, bytes(2)?], y: (&mut y).into() })?;
    Ok((device.take_profiles(), y))
}

/// Runs every block, and checks the answer.
fn whole(case: &Case, call: Call) -> Result<Vec<Profile>> {
    let (profiles, y) = profile(Emulator::new(case.target).profiled(), case, call)?;
    data::check(case, |first, bytes| Ok(y.read(first, bytes)?))?;
    Ok(profiles)
}

/// The smallest sample tells the size of the grid, and so how many blocks make a fair one.
fn sampled(case: &Case, call: Call) -> Result<Vec<Profile>> {
    let of =
        |blocks| anyhow::Ok(profile(Emulator::new(case.target).sampled(blocks), case, call)?.0);
    let first = of(FEWEST_SAMPLED_BLOCKS)?;
    let sample = match SAMPLED_ELEMENTS * first[main_launch(&first)].blocks / case.elements() as u64
    {
        ..=FEWEST_SAMPLED_BLOCKS => first,
        blocks => of(blocks)?,
    };
    if is_fair(case, &sample[main_launch(&sample)]) {
        return Ok(sample);
    }
    Ok(profile(Emulator::new(case.target).profiled(), case, call)?.0)
}

/// Whether a sample, once scaled, covers the tensor once. It does not if it has too many or too few
/// of the blocks at the end of a row, which do less.
fn is_fair(case: &Case, main: &Profile) -> bool {
    let moved = if case.op.is_reduction() { main.bytes_read } else { main.bytes_written };
    (moved as f64 / case.input_bytes() as f64 - 1.0).abs() <= MOST_SAMPLING_ERROR
}

pub fn run(case: &Case, store: &Store) -> Result<Run> {
    let wanted = (if case.op.draws() { Op::Sample } else { case.op }, case.element);
    let built = BUILT.iter().find(|&&(op, element, ..)| (op, element) == wanted);
    let &(.., ref module, call) = built.context("this build leaves the operation out")?;
    let image = module.image(case.target).context("this build leaves the target out")?;
    let is_small = case.input_bytes() <= data::MOST_RANDOM_BYTES;
    let profiles = if is_small { whole(case, call) } else { sampled(case, call) }?;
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
