//! The demo's operations, and the choice among them.
//!
//! All fourteen operations for all six types are hundreds of kernels. `scripts/demo` builds only the one that
//! it is asked for, by the configurations `demo_op` and `demo_bf16`; any other build has the sum.

use crate::npy::{self, Array, Input, Saved};
use crate::{Op, Options, output, progress};
use anyhow::{Context, Result, bail, ensure};
use tilefold::Device;
use tilefold::element::{self, Element};

/// Every element type by its bare name.
#[allow(unused_imports, reason = "a build uses some of them")]
mod types {
    pub use super::element::{bf16, f16};
    pub use std::primitive::{f32, f64, i32, i64};
}

/// The type of the demo's own data.
pub type Own = cfg_select! { demo_bf16 => element::bf16, _ => f32 };

/// Gives [`Apply`] to each type, with one module of kernels for all of them.
macro_rules! built {
    ($op:ident by $run:ident: $($name:ident $type:ident $operation:ident<$($extra:ty)?> -> $out:ident;)*) => {
        const BUILT: Op = Op::$op;

        tilefold::operations! {
            #[kernels(listings)]
            mod gpu {
                $(pub const $name: $operation<$type $(, $extra)?>;)*
            }
        }

        $(impl Apply for types::$type {
            type Out = types::$out;

            fn apply(x: &Array<Self>, options: &Options) -> Result<Array<Self::Out>> {
                $run!(gpu::$name, x, options)
            }
        })*

        pub fn on_file(options: &Options, device: &Device, input: Input) -> Result<()> {
            match if options.round_to.is_some() { "bf16" } else { &input.element } {
                $(stringify!($type) => on_array::<types::$type>(options, device, input),)*
                other => bail!("--op {BUILT} is for floats, and this array holds {other}"),
            }
        }
    };
}

#[allow(unused_macros, reason = "a build uses one of these")]
macro_rules! reduce {
    ($operation:path, $x:ident, $options:ident $(, $init:expr)?) => {{
        let call = $operation.over($x.tensor()?, &$options.axes(&$x.shape)?);
        $(let call = match &$options.init {
            Some(text) => call.init($init(text)?),
            None => call,
        };)?
        Ok(Array { shape: call.output_shape()?, buffer: call.to_buffer()?, fortran_order: false })
    }};
}

#[allow(unused_macros, reason = "a build uses one of these")]
macro_rules! reduce_from_init {
    ($operation:path, $x:ident, $options:ident) => {
        reduce!($operation, $x, $options, |text: &str| {
            text.parse()
                .ok()
                .with_context(|| format!("--init {text} is not a value of this reduction's type"))
        })
    };
}

#[allow(unused_macros, reason = "a build uses one of these")]
macro_rules! normalize {
    ($operation:path, $x:ident, $options:ident) => {{
        ensure!(
            $options.axes(&$x.shape)? == [$x.shape.len() as isize - 1],
            "--op {BUILT} works along the last axis only"
        );
        let mut buffer = $x.tensor()?.device().zeros($x.buffer.len())?;
        $operation.run($x.tensor()?, buffer.tensor_mut(&$x.shape)?)?;
        Ok(Array { buffer, shape: $x.shape.clone(), fortran_order: false })
    }};
}

#[allow(unused_macros, reason = "a build uses one of these")]
macro_rules! scan {
    ($operation:path, $x:ident, $options:ident) => {{
        let buffer = $operation.along($x.tensor()?, $options.one_axis(&$x.shape)?).to_buffer()?;
        Ok(Array { buffer, shape: $x.shape.clone(), fortran_order: false })
    }};
}

/// Gives the sorted values, or their indices.
#[allow(unused_macros, reason = "a build uses one of these")]
macro_rules! sort {
    ($operation:path, $x:ident, $options:ident) => {{
        let both = $operation.along($x.tensor()?, $options.one_axis(&$x.shape)?).to_buffers()?;
        let buffer = cfg_select! { demo_op = "sort" => both.0, _ => both.1 };
        Ok(Array { buffer, shape: $x.shape.clone(), fortran_order: false })
    }};
}

/// With `--as bf16`, the first list of types, and else the second.
macro_rules! either {
    ($op:ident by $run:ident: [$($rounded:tt)*] $($as_stored:tt)*) => {
        #[cfg(demo_bf16)]
        built! { $op by $run: $($rounded)* }
        #[cfg(not(demo_bf16))]
        built! { $op by $run: $($as_stored)* }
    };
}

/// An operation on every type, with the types of its results.
#[allow(unused_macros, reason = "a build uses one of these")]
macro_rules! of_all {
    ($op:ident by $run:ident: $operation:ident<$($extra:ty)?> -> $brain:ident, $half:ident, $single:ident, $double:ident, $int:ident) => {
        either! { $op by $run: [BF16 bf16 $operation<$($extra)?> -> $brain;]
            F16 f16 $operation<$($extra)?> -> $half; F32 f32 $operation<$($extra)?> -> $single; F64 f64 $operation<$($extra)?> -> $double;
            I32 i32 $operation<$($extra)?> -> $int; I64 i64 $operation<$($extra)?> -> i64;
        }
    };
}

#[allow(unused_macros, reason = "a build uses one of these")]
macro_rules! of_floats {
    ($op:ident by $run:ident: $operation:ident<$($extra:ty)?>) => {
        either! { $op by $run: [BF16 bf16 $operation<$($extra)?> -> bf16;]
            F16 f16 $operation<$($extra)?> -> f16; F32 f32 $operation<$($extra)?> -> f32; F64 f64 $operation<$($extra)?> -> f64;
        }
    };
}

cfg_select! {
    demo_op = "max" => { of_all!(Max by reduce_from_init: Reduce<Max> -> bf16, f16, f32, f64, i32); }
    demo_op = "min" => { of_all!(Min by reduce_from_init: Reduce<Min> -> bf16, f16, f32, f64, i32); }
    demo_op = "argmax" => { of_all!(Argmax by reduce: Reduce<ArgMax> -> i64, i64, i64, i64, i64); }
    demo_op = "argmin" => { of_all!(Argmin by reduce: Reduce<ArgMin> -> i64, i64, i64, i64, i64); }
    demo_op = "cumsum" => { of_all!(Cumsum by scan: Cumulative<Sum> -> bf16, f16, f32, f64, i64); }
    demo_op = "cummax" => { of_all!(Cummax by scan: Cumulative<Max> -> bf16, f16, f32, f64, i32); }
    demo_op = "sort" => { of_all!(Sort by sort: Sort<> -> bf16, f16, f32, f64, i32); }
    demo_op = "argsort" => { of_all!(Argsort by sort: Sort<> -> i64, i64, i64, i64, i64); }
    demo_op = "mean" => { of_floats!(Mean by reduce: Reduce<Mean>); }
    demo_op = "var" => { of_floats!(Var by reduce: Reduce<Variance>); }
    demo_op = "softmax" => { of_floats!(Softmax by normalize: Softmax<>); }
    demo_op = "rmsnorm" => { of_floats!(Rmsnorm by normalize: RmsNorm<>); }
    demo_op = "layernorm" => { of_floats!(Layernorm by normalize: LayerNorm<>); }
    _ => { of_all!(Sum by reduce_from_init: Reduce<Sum> -> bf16, f16, f32, f64, i64); }
}

/// The built operation on arrays of this type.
pub trait Apply: Element {
    type Out: Saved;

    fn apply(x: &Array<Self>, options: &Options) -> Result<Array<Self::Out>>;
}

/// Refuses what this build lacks.
pub fn check_built(options: &Options) -> Result<()> {
    ensure!(
        options.op == BUILT && options.round_to.is_some() == cfg!(demo_bf16),
        "this build has only --op {BUILT}, {} --as bf16; `scripts/demo` builds what you ask it for",
        if cfg!(demo_bf16) { "with" } else { "without" }
    );
    Ok(())
}

/// Runs the operation, and says where.
pub fn compute<T: Apply>(
    options: &Options,
    device: &Device,
    x: &Array<T>,
) -> Result<Array<T::Out>> {
    ensure!(
        options.init.is_none() || [Op::Sum, Op::Max, Op::Min].contains(&BUILT),
        "--init is for sum, max and min"
    );
    let (started, read) =
        (std::time::Instant::now(), || device.statistics().map_or(0, |done| done.bytes_read));
    let y = progress::watch("computing", (x.buffer.len() * T::BYTES) as u64, read, || {
        T::apply(x, options)
    })?;
    device.synchronize()?;

    let (element, seconds) = (
        std::any::type_name::<T>().rsplit(':').next().unwrap_or_default(),
        started.elapsed().as_secs_f64(),
    );
    let place = match device.to_string().split(':').next() {
        Some("sim") => "the simulator",
        Some("emu") => "the emulator",
        _ => "the GPU",
    };
    println!("{BUILT} of {element} {:?} over axis {} -> {:?}", x.shape, options.axis, y.shape);
    println!(
        "ran on {place} {device} in {seconds:.3} s ({:.1} million elements a second)",
        x.buffer.len() as f64 / seconds / 1e6
    );
    let mut head = vec![T::Out::default(); y.buffer.len().min(8)];
    y.buffer.read(0, &mut head)?;
    println!("result: {head:?}{}", if y.buffer.len() > head.len() { " ..." } else { "" });
    Ok(y)
}

/// Writes what the options ask for.
pub fn deliver<T: Saved>(options: &Options, y: &Array<T>) -> Result<()> {
    if let Some(directory) = &options.emit {
        gpu::MODULE
            .export(directory)
            .with_context(|| format!("cannot emit to {}", directory.display()))?;
        println!("wrote {} images to {}", gpu::MODULE.images().len(), directory.display());
    }
    if let Some(path) = &options.output {
        output::write(path, |file| npy::save(file, y))
            .with_context(|| format!("cannot write {}", path.display()))?;
        println!("wrote {}", path.display());
    }
    Ok(())
}

fn on_array<T: Apply>(options: &Options, device: &Device, input: Input) -> Result<()> {
    let y = compute(options, device, &input.load::<T>(device)?)?;
    deliver(options, &y)
}
