//! The macro that instantiates ready-made kernels in the user's crate.

/// Declares a module of ready-made operations. Only what it names is compiled.
///
/// Each operation is a `const` without a value, of one of the types [`Reduce<T, R>`](crate::ops::Reduce),
/// [`Softmax<T>`](crate::ops::Softmax), [`LogSoftmax<T>`](crate::ops::LogSoftmax),
/// [`RmsNorm<T>`](crate::ops::RmsNorm) and [`LayerNorm<T>`](crate::ops::LayerNorm). The module is an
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
/// A module holds at most 60 items, by rustc's default limit on macro recursion.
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

    ($head:tt [$($done:tt)*] $(#[doc = $doc:literal])* $vis:vis const $name:ident: Reduce<$t:ty, $r:ty>; $($rest:tt)*) => {
        $crate::__operations! { $head [$($done)*
            #[kernel(threads = <D::Of<$t>>::THREADS, instances(
                [<$name:lower _short>] = <__k::Short, PerRow, true>,
                [<$name:lower _short_any>] = <__k::ShortSlice, PerRow, false>,
                [<$name:lower _warp>] = <__k::Warp, PerRow, true>,
                [<$name:lower _warp_any>] = <__k::WarpSlice, PerRow, false>,
                [<$name:lower _block>] = <__k::Block, PerRow, true>,
                [<$name:lower _block_any>] = <__k::BlockSlice, PerRow, false>,
                [<$name:lower _columns>] = <__k::Columns, PerColumn, true>,
                [<$name:lower _columns_any>] = <__k::WarpSlice, PerColumn, false>,
            ))]
            fn [<$name:lower _pass>]<D: __k::Pick, A: $crate::distribution::Axis, const ALIGNED: bool>(
                x: View<$t>,
                y: ViewMut<<$r as $crate::ops::Reduction<$t>>::Out>,
                partials: ViewMut<__k::Acc<$t, $r>>,
                pass: __k::Pass<__k::Acc<$t, $r>>,
                mut scratch: Scratch<__k::PassProblem<$t, $r, D::Of<$t>, A>, __k::Acc<$t, $r>>,
            ) {
                __k::pass::<$t, $r, D::Of<$t>, A, ALIGNED>(x, y, partials, pass, &mut scratch);
            }

            #[kernel(threads = __k::MergeShape::THREADS)]
            fn [<$name:lower _merge>](
                partials: View<__k::Acc<$t, $r>>,
                y: ViewMut<<$r as $crate::ops::Reduction<$t>>::Out>,
                pass: __k::Pass<__k::Acc<$t, $r>>,
                mut scratch: Scratch<__k::MergeProblem<$t, $r>>,
            ) {
                __k::merge::<$t, $r>(partials, y, pass, &mut scratch);
            }

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::Reduce<$t, $r> = $crate::ops::Reduce::__new(
                    $crate::__launchers!([a b c d e f]
                        [<$name:lower _short>] [<$name:lower _short_any>] [<$name:lower _warp>] [<$name:lower _warp_any>]
                        [<$name:lower _block>] [<$name:lower _block_any>] [<$name:lower _columns>] [<$name:lower _columns_any>]),
                    |a, b, c, d, e| [<$name:lower _merge>]::launch(a, b, c, d, e),
                    |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                );
            }
        ] $($rest)* }
    };

    // With a weight and a bias beside it, the longest row would not fit in registers.
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: Softmax<$t:ty>; $($rest:tt)*) => {
        $crate::__operations! { @ $head $done [$($doc)*] $vis, $name Softmax $t, [Longest] $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: LogSoftmax<$t:ty>; $($rest:tt)*) => {
        $crate::__operations! { @ $head $done [$($doc)*] $vis, $name LogSoftmax $t, [Longest] $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: RmsNorm<$t:ty>; $($rest:tt)*) => {
        $crate::__operations! { @ $head $done [$($doc)*] $vis, $name RmsNorm $t, [] $($rest)* }
    };
    ($head:tt $done:tt $(#[doc = $doc:literal])* $vis:vis const $name:ident: LayerNorm<$t:ty>; $($rest:tt)*) => {
        $crate::__operations! { @ $head $done [$($doc)*] $vis, $name LayerNorm $t, [] $($rest)* }
    };

    (@ $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $norm:ident $t:ty, [$($longest:ident)?] $($rest:tt)*) => {
        $crate::__operations! { $head [$($done)*
            #[kernel(threads = <D::Of<$t>>::THREADS, instances(
                [<$name:lower _short>] = <__k::Short>,
                [<$name:lower _narrow>] = <__k::Narrow>,
                [<$name:lower _warp>] = <__k::Warp>,
                [<$name:lower _long_warp>] = <__k::LongWarp>,
                [<$name:lower _quad>] = <__k::Quad>,
                [<$name:lower _block>] = <__k::Block>,
                [<$name:lower _long>] = <__k::Long>,
                [<$name:lower _longer>] = <__k::Longer>,
                $([<$name:lower _ $longest:lower>] = <__k::$longest>,)?
            ))]
            fn [<$name:lower _on_chip>]<D: __k::Pick>(
                x: __k::Input<$t>,
                y: ViewMut<$t>,
                weight: View<$t>,
                bias: View<$t>,
                row: __k::Row<<$t as Float>::Compute>,
                mut scratch: Scratch<__k::RowProblem<$t, D::Of<$t>>>,
            ) {
                __k::on_chip::<$t, __k::[<$norm Row>], D::Of<$t>>(x, y, [weight, bias], row, &mut scratch);
            }

            #[kernel(threads = <$t as __k::Shapes>::Stream::THREADS)]
            fn [<$name:lower _streamed>](
                x: __k::Input<$t>,
                y: ViewMut<$t>,
                weight: View<$t>,
                bias: View<$t>,
                row: __k::Row<<$t as Float>::Compute>,
                mut scratch: Scratch<__k::RowProblem<$t, <$t as __k::Shapes>::Stream>, __k::RowAcc<$t, __k::[<$norm Row>]>>,
            ) {
                __k::streamed::<$t, __k::[<$norm Row>]>(x, y, [weight, bias], row, &mut scratch);
            }

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::$norm<$t> = $crate::ops::Normalize::__new(
                    &$crate::__launchers!([a b c d e f g]
                        [<$name:lower _short>] [<$name:lower _narrow>] [<$name:lower _warp>] [<$name:lower _long_warp>]
                        [<$name:lower _quad>] [<$name:lower _block>] [<$name:lower _long>] [<$name:lower _longer>]
                        $([<$name:lower _ $longest:lower>])? [<$name:lower _streamed>]),
                    |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                );
            }
        ] $($rest)* }
    };

    ($head:tt [$($done:tt)*] $item:item $($rest:tt)*) => {
        $crate::__operations! { $head [$($done)* $item] $($rest)* }
    };
}

/// An array of closures, each of which passes its `arguments` to one kernel's `launch`.
#[doc(hidden)]
#[macro_export]
macro_rules! __launchers {
    (@ [$($argument:ident)*] $kernel:ident) => { |$($argument),*| $kernel::launch($($argument),*) };
    ($arguments:tt $($kernel:ident)*) => { [$($crate::__launchers!(@ $arguments $kernel)),*] };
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
