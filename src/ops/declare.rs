//! The macro that instantiates ready-made kernels in the user's crate.

/// Declares a module of ready-made operations. Only what it names is compiled.
///
/// Each operation is a `const` without a value, of one of the types [`Reduce<T, R>`](crate::ops::Reduce),
/// [`Softmax<T>`](crate::ops::Softmax), [`LogSoftmax<T>`](crate::ops::LogSoftmax),
/// [`RmsNorm<T>`](crate::ops::RmsNorm), [`LayerNorm<T>`](crate::ops::LayerNorm),
/// [`Cumulative<T, R>`](crate::ops::Cumulative), [`Sort<T>`](crate::ops::Sort),
/// [`TopK<T>`](crate::ops::TopK) and [`Sample<T>`](crate::ops::Sample); for training
/// [`SoftmaxBackward<T>`](crate::ops::SoftmaxBackward), [`LogSoftmaxBackward<T>`](crate::ops::LogSoftmaxBackward),
/// [`RmsNormBackward<T>`](crate::ops::RmsNormBackward), [`LayerNormBackward<T>`](crate::ops::LayerNormBackward),
/// [`AddRmsNorm<T>`](crate::ops::AddRmsNorm), [`AddLayerNorm<T>`](crate::ops::AddLayerNorm) and
/// [`CrossEntropy<T>`](crate::ops::CrossEntropy); or [`Reproducible`](crate::ops::Reproducible) of one. The module is an
/// ordinary [`kernels`](crate::kernels) module with the prelude imported, so it may hold other items
/// too, such as an operator of your own. `#[kernels(..)]` is optional and takes the same options.
///
/// ```
/// tilefold::operations! {
///     #[kernels(targets(sm_90))]
///     pub mod ops {
///         /// The range of each row.
///         pub const RANGE: Reduce<f16, In<f32, (Min, Max)>>;
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// # use tilefold::prelude::*;
/// let device = tilefold::Device::sim(Target::Sm90);
/// let x = device.upload(&[f16::ONE, f16::ZERO, f16::MAX])?;
/// assert_eq!(ops::RANGE.all(&x).to_buffer()?.to_vec()?, [(0.0, 65504.0)]);
/// # Ok(())
/// # }
/// ```
///
/// A module holds at most 60 items, by rustc's default limit on macro recursion. An operation for
/// training, or a reproducible one, counts as two.
#[macro_export]
macro_rules! operations {
    ($(#[doc = $doc:literal])* $(#[kernels($($option:tt)*)])? $vis:vis mod $name:ident { $($items:tt)* }) => {
        $crate::__operations! { [$(#[doc = $doc])* #[$crate::kernels($($($option)*)?)] $vis mod $name] [] $($items)* }
    };
}

/// Turns the items of `operations!`, one at a time, into kernels and their tables.
#[doc(hidden)]
#[macro_export]
macro_rules! __operations {
    ([$($head:tt)*] [$($done:tt)*]) => {
        $crate::__private::paste! {
            $($head)* {
                #[allow(unused_imports)]
                use $crate::{__private::ops as __k, ops::{In, Mean, Variance}, prelude::*};
                $($done)*
            }
        }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reduce<$t:ty, $r:ty>; $($rest:tt)*) => {
        $crate::__operations! { @reduce $head $done [$($doc)*] $vis, $name $t, __k::Checked<{ __k::is_reduction::<$t, $r>() }, $r>, [
            tiny: RowPlan = short[__k::Few<$t>, false]();
            short: RowPlan = short[__k::Many, false]();
            short_ragged: RowPlan = short[__k::Many, true]();
            long: RowPlan = long[false](exchange);
            spread: RowPlan = spread[](exchange);
            long_ragged: RowPlan = long[true](exchange);
            strided: RowPlan = strided[](exchange);
            short_columns: ColumnPlan = short_columns[]();
            narrow_columns: ColumnPlan = narrow_columns[]();
            long_columns: ColumnPlan = columns[true]();
            any_columns: ColumnPlan = columns[false]();
        ] $($rest)* }
    };

    // An ordinary constant must not reach the next rule, which would insist that its argument is a type.
    ($head:tt [$($done:tt)*] $(#[doc = $doc:literal])* $vis:vis const $name:ident: $t:ty = $value:expr; $($rest:tt)*) => {
        $crate::__operations! { $head [$($done)* $(#[doc = $doc])* $vis const $name: $t = $value;] $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Cumulative<$t:ty, $r:ty>; $($rest:tt)*) => {
        $crate::__operations_along! { @cumulative $head $done [$($doc)*] $vis, $name $t, __k::Checked<{ __k::is_reduction::<$t, $r>() }, $r>, [
            whole: THREADS = whole_lines();
            short: SCAN_THREADS = short_lines(staging totals);
            long: SCAN_THREADS = long_lines(staging totals);
        ] $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Sort<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_along! { @sort $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_number::<$t>() }, $t>, [
            short = sort_short_lines;
            long = sort_stretch;
            merge = merge_stretches;
        ] $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: TopK<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_select! { @top_k $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_number::<$t>() }, $t>, [] [
            short: THREADS = short_top_k();
            long: SELECT_THREADS = top_k(memory);
        ] $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<TopK<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_select! { @top_k $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_number::<$t>() }, $t>, [merge] [
            short: THREADS = short_top_k();
            long: SELECT_THREADS = top_k(memory);
        ] $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Sample<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_select! { @drawing $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_logit::<$t>() }, $t>, FastExponential [] [
            logits: View<__k::Checked<{ __k::is_logit::<$t>() }, $t>>,
            temperatures: View<f32>, top_ks: View<u32>, top_ps: View<f32>, min_ps: View<f32>,
            seeds: View<u64>, offsets: View<u64>, tokens: ViewMut<i64>, log_probs: ViewMut<f32>,
            raw_log_probs: ViewMut<f32>, cutoffs: ViewMut<f32>,
        ] $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<Sample<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_select! { @draw $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_logit::<$t>() }, $t>, ReproducibleExponential [shard] [
            logits: View<__k::Checked<{ __k::is_logit::<$t>() }, $t>>,
            temperatures: View<f32>, top_ks: View<u32>, top_ps: View<f32>, min_ps: View<f32>,
            seeds: View<u64>, offsets: View<u64>, tokens: ViewMut<i64>, log_probs: ViewMut<f32>,
            raw_log_probs: ViewMut<f32>, cutoffs: ViewMut<f32>,
        ] $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: SoftmaxBackward<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_programs! { @rows $head $done [$($doc)*] $vis, $name SoftmaxBackward __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::SoftmaxBackwardProgram<false, false>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: LogSoftmaxBackward<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_programs! { @rows $head $done [$($doc)*] $vis, $name LogSoftmaxBackward __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::SoftmaxBackwardProgram<true, false>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: RmsNormBackward<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_programs! { @norm_backward $head $done [$($doc)*] $vis, $name RmsNormBackward __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::NormBackwardProgram<false>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: AddRmsNorm<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_programs! { @rows $head $done [$($doc)*] $vis, $name AddRmsNorm __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::AddNormProgram<false>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: LayerNormBackward<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_programs! { @norm_backward $head $done [$($doc)*] $vis, $name LayerNormBackward __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::NormBackwardProgram<true>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: AddLayerNorm<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_programs! { @rows $head $done [$($doc)*] $vis, $name AddLayerNorm __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::AddNormProgram<true>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: CrossEntropy<$t:ty>; $($rest:tt)*) => {
        $crate::__operations_programs! { @cross_entropy $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_float::<$t>() }, $t>, false, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<Softmax<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @norm $head $done [$($doc)*] $vis, $name Softmax __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::SoftmaxProgram<false>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<SoftmaxBackward<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @rows $head $done [$($doc)*] $vis, $name SoftmaxBackward __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::SoftmaxBackwardProgram<false, true>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<LogSoftmax<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @norm $head $done [$($doc)*] $vis, $name LogSoftmax __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::SoftmaxProgram<true>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<LogSoftmaxBackward<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @rows $head $done [$($doc)*] $vis, $name LogSoftmaxBackward __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::SoftmaxBackwardProgram<true, true>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<RmsNorm<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @norm $head $done [$($doc)*] $vis, $name RmsNorm __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::NormProgram<false>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<LayerNorm<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @norm $head $done [$($doc)*] $vis, $name LayerNorm __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::programs::NormProgram<true>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<CrossEntropy<$t:ty>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @cross_entropy $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_float::<$t>() }, $t>, true, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<Reduce<$t:ty, Variance>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @reduce_twice $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::Checked<{ __k::programs::is_reducing::<$t, Variance>() }, Variance>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<Reduce<$t:ty, LogSumExp>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @reduce_twice $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::Checked<{ __k::programs::is_reducing::<$t, LogSumExp>() }, LogSumExp>, $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<Reduce<$t:ty, $r:ty>>; $($rest:tt)*) => {
        $crate::__operations_programs! { @reduce [] $head $done [$($doc)*] $vis, $name __k::Checked<{ __k::is_float::<$t>() }, $t>, __k::Checked<{ __k::programs::is_reducing::<$t, $r>() }, $r>, $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reproducible<$other:ty>; $($rest:tt)*) => {
        ::core::compile_error!(concat!(
            "`", stringify!($other), "` has no reproducible form; `tilefold::ops::Reproducible` lists the operations that do"
        ));
        $crate::__operations! { $head $done $($rest)* }
    };

    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: $norm:ident<$t:ty>; $($rest:tt)*) => {
        $crate::__operations! { @norm $head $done [$($doc)*] $vis, $name $norm __k::Checked<{ __k::is_float::<$t>() }, $t>, [
            tiny: THREADS = short_norm[{ __k::FEW }]();
            short: THREADS = short_norm[{ __k::MANY }]();
            long: THREADS = on_chip[false](meeting: Meeting);
            medium: MEDIUM_THREADS = on_chip[false](meeting: Meeting);
            wide: WIDE_THREADS = on_chip[false](meeting: Meeting);
            ragged: THREADS = on_chip[true](meeting: Meeting);
            streamed: WIDE_THREADS = streamed[](meeting: Meeting, rounds: Rounds);
        ] $($rest)* }
    };

    (@reduce $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $t:ty, $r:ty,
        [$($kernel:ident: $plan:ident = $body:ident[$($option:tt)*]($($shared:ident)?);)*] $($rest:tt)*
    ) => {
        $crate::__operations! { $head [$($done)*
            $(
                #[kernel(threads = __k::THREADS)]
                unsafe fn [<$name:lower _ $kernel>](
                    x: View<$t>,
                    y: ViewMut<<$r as $crate::ops::Reduction<$t>>::Out>,
                    counters: ViewMut<u64>,
                    partials: ViewMut<__k::Acc<$t, $r>>,
                    plan: __k::$plan,
                    finish: __k::Finish<__k::Acc<$t, $r>>,
                    $($shared: Shared<__k::Acc<$t, $r>, __k::Exchange>,)?
                ) {
                    let buffers = __k::Buffers { x, y, counters, partials };
                    // SAFETY: the launcher's promise.
                    unsafe { __k::$body::<$t, $r, $($option)*>(buffers, plan, finish, $(&$shared)?) }
                }
            )*

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::Reduce<$t, $r> = $crate::ops::Reduce::__new(__k::ReduceKernels {
                    // SAFETY: each field is an `unsafe fn` with the kernel's own conditions.
                    $($kernel: |a, b, c, d, e, f, g, h| unsafe { [<$name:lower _ $kernel>]::launch(a, b, c, d, e, f, g, h) },)*
                    compact: |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                });
            }
        ] $($rest)* }
    };

    (@norm $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $norm:ident $t:ty,
        [$($kernel:ident: $threads:ident = $body:ident[$($option:tt)?]($($shared:ident: $shape:ident),*);)*] $($rest:tt)*
    ) => {
        $crate::__operations! { $head [$($done)*
            $(
                #[kernel(threads = __k::$threads)]
                #[allow(clippy::too_many_arguments)]
                unsafe fn [<$name:lower _ $kernel>](
                    x: __k::Input<$t>,
                    y: ViewMut<$t>,
                    weight: View<$t>,
                    bias: View<$t>,
                    mean: ViewMut<<$t as Float>::Compute>,
                    rstd: ViewMut<<$t as Float>::Compute>,
                    boxes: ViewMut<u64>,
                    plan: __k::NormPlan<<$t as Float>::Compute>,
                    $($shared: Shared<__k::Summary<$t, __k::[<$norm Row>]>, __k::$shape>,)*
                ) {
                    let operands = __k::Operands::new(x, y, [weight, bias], [mean, rstd], boxes);
                    // SAFETY: the launcher's promise.
                    unsafe { __k::$body::<$t, __k::[<$norm Row>], $($option)?>(operands, plan, $(&$shared),*) }
                }
            )*

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::$norm<$t> = $crate::ops::Normalize::__new(__k::NormKernels {
                    // SAFETY: each field is an `unsafe fn` with the kernel's own conditions.
                    $($kernel: |a, b, c, d, e, f, g, h, i, j| unsafe { [<$name:lower _ $kernel>]::launch(a, b, c, d, e, f, g, h, i, j) },)*
                    compact: |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                    box_len: __k::box_len::<__k::Summary<$t, __k::[<$norm Row>]>>(),
                    is_affine: <__k::[<$norm Row>] as __k::Norm<<$t as Float>::Compute>>::AFFINE,
                });
            }
        ] $($rest)* }
    };

    ($head:tt [$($done:tt)*] $item:item $($rest:tt)*) => {
        $crate::__operations! { $head [$($done)* $item] $($rest)* }
    };
}

/// Keeps its items out of the device build.
#[cfg(not(tilefold_device))]
#[doc(hidden)]
#[macro_export]
macro_rules! __on_host {
    ($($item:tt)*) => { $($item)* };
}

#[cfg(tilefold_device)]
#[doc(hidden)]
#[macro_export]
macro_rules! __on_host {
    ($($item:tt)*) => {};
}
