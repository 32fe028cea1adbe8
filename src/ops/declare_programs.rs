//! The kernels that `operations!` declares for the operations that are programs.

/// One such operation, after which it hands the other items back.
#[doc(hidden)]
#[macro_export]
macro_rules! __operations_programs {
    (@rows $head:tt $done:tt $docs:tt $vis:vis, $name:ident $type:ident $t:ty, $program:ty, $($rest:tt)*) => {
        $crate::__operations_programs! { @written $head $done $docs $vis, $name $t, $program, [] []
            [$crate::ops::$type<$t>] [$crate::ops::$type::__new(__KERNELS)] $($rest)* }
    };

    (@norm $head:tt $done:tt $docs:tt $vis:vis, $name:ident $type:ident $t:ty, $program:ty, $($rest:tt)*) => {
        $crate::__operations_programs! { @written $head $done $docs $vis, $name $t, $program, [compact] []
            [$crate::ops::$type<$t>] [$crate::ops::Normalize::__reproducible(__KERNELS)] $($rest)* }
    };

    (@cross_entropy $head:tt $done:tt $docs:tt $vis:vis, $name:ident $t:ty, $exact:literal, $($rest:tt)*) => {
        $crate::__operations_programs! { @written $head $done $docs $vis, $name $t, __k::programs::CrossEntropyProgram<$exact>, [] [
            #[kernel(threads = __k::programs::BLOCK)]
            unsafe fn [<$name:lower _tally>](
                labels: View<i64>,
                losses: View<<$t as Float>::Compute>,
                result: ViewMut<<$t as Float>::Compute>,
                ignored: i64,
                divides: bool,
                meeting: Shared<u64, __k::programs::Meeting>,
            ) {
                // SAFETY: the launcher's promise.
                unsafe { __k::programs::tally((labels, losses, result), (ignored, divides), &meeting) }
            }
        ] [$crate::ops::CrossEntropy<$t>] [$crate::ops::CrossEntropy::__new(
            __KERNELS,
            // SAFETY: it is an `unsafe fn` with the kernel's own conditions.
            |a, b, c, d, e, f| unsafe { [<$name:lower _tally>]::launch(a, 1, b, c, d, e, f) },
        )] $($rest)* }
    };

    (@written $head:tt $done:tt $docs:tt $vis:vis, $name:ident $t:ty, $program:ty, $compact:tt $items:tt $type:tt $value:tt $($rest:tt)*) => {
        $crate::__operations_programs! { @kernels $head $done $docs $vis, $name $t, $program, [
            streamed: [programs::BLOCK] = streamed[$program](meeting);
            tiny: [THREADS] = held[$program, { __k::programs::TINY }, false](meeting);
            narrow: [THREADS] = held[$program, { __k::programs::ALIGNED }, false](meeting);
            wide: [programs::BLOCK] = held[$program, { __k::programs::ALIGNED }, false](meeting);
            ragged: [THREADS] = held[$program, { __k::programs::RAGGED }, true](meeting);
        ] $compact $items $type $value $($rest)* }
    };

    (@norm_backward $head:tt $done:tt $docs:tt $vis:vis, $name:ident $type:ident $t:ty, $program:ty, $($rest:tt)*) => {
        $crate::__operations_programs! { @kernels $head $done $docs $vis, $name $t, $program, [
            streamed: [programs::BLOCK] = streamed[$program](meeting);
            strips: [programs::BLOCK] = strips[$program](meeting);
        ] [] [
            #[kernel(threads = __k::programs::BLOCK)]
            unsafe fn [<$name:lower _add_strips>](
                sums: View<<$t as Float>::Compute>,
                weight: ViewMut<$t>,
                bias: ViewMut<$t>,
                plan: __k::programs::StripPlan,
                places: Shared<<$t as Float>::Compute, S<{ __k::programs::BLOCK }>>,
            ) {
                // SAFETY: the launcher's promise.
                unsafe { __k::programs::add_strips::<$t>(sums, [weight, bias], plan, &places) }
            }
        ] [$crate::ops::$type<$t>] [$crate::ops::NormBackward::__new(
            __KERNELS,
            // SAFETY: it is an `unsafe fn` with the kernel's own conditions.
            |a, b, c, d, e, f| unsafe { [<$name:lower _add_strips>]::launch(a, b, c, d, e, f) },
        )] $($rest)* }
    };

    // A reduction of two rounds holds its rows, so as to read them once.
    (@reduce_twice $head:tt $done:tt $docs:tt $vis:vis, $name:ident $t:ty, $r:ty, $($rest:tt)*) => {
        $crate::__operations_programs! { @reduce [
            narrow: [THREADS] = held[__k::programs::Reduced<$r>, { __k::programs::ALIGNED }, false](meeting);
            wide: [programs::BLOCK] = held[__k::programs::Reduced<$r>, { __k::programs::ALIGNED }, false](meeting);
            ragged: [THREADS] = held[__k::programs::Reduced<$r>, { __k::programs::RAGGED }, true](meeting);
        ] $head $done $docs $vis, $name $t, $r, $($rest)* }
    };

    (@reduce [$($held:tt)*] $head:tt $done:tt $docs:tt $vis:vis, $name:ident $t:ty, $r:ty, $($rest:tt)*) => {
        $crate::__operations_programs! { @kernels $head $done $docs $vis, $name $t, __k::programs::Reduced<$r>, [
            streamed: [programs::BLOCK] = streamed[__k::programs::Reduced<$r>](meeting);
            walked: [THREADS] = walked[$r]();
            $($held)*
        ] [compact] [] [$crate::ops::Reduce<$t, $r>]
            [$crate::ops::Reduce::__reproducible(|call| call.run(&__KERNELS), __KERNELS.form.name, __KERNELS.compact.unwrap())] $($rest)* }
    };

    (@kernels $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $t:ty, $program:ty,
        [$($kernel:ident: [$($threads:tt)*] = $body:ident[$($option:tt)*]($($meeting:ident)?);)*]
        [$($compact:ident)?] [$($item:tt)*] [$($type:tt)*] [$($value:tt)*] $($rest:tt)*
    ) => {
        $crate::__operations! { $head [$($done)*
            $(
                #[kernel(threads = __k::$($threads)*)]
                #[allow(clippy::too_many_arguments)]
                unsafe fn [<$name:lower _ $kernel>](
                    x: __k::Input<$t>,
                    other_x: __k::Input<$t>,
                    y: ViewMut<$t>,
                    other_y: ViewMut<$t>,
                    weight: View<$t>,
                    bias: View<$t>,
                    given: View<<$t as Float>::Compute>,
                    other_given: View<<$t as Float>::Compute>,
                    labels: View<i64>,
                    result: ViewMut<<$program as __k::programs::Program<$t>>::Out>,
                    other_result: ViewMut<<$program as __k::programs::Program<$t>>::Out>,
                    first_round: View<u32>,
                    second_round: View<u32>,
                    third_round: View<u32>,
                    partials: ViewMut<u32>,
                    counters: ViewMut<u64>,
                    scratch: ViewMut<u32>,
                    plan: __k::programs::ProgramPlan<<$t as Float>::Compute>,
                    $($meeting: Shared<u64, __k::programs::Meeting>,)?
                ) {
                    let operands = __k::programs::Operands {
                        inputs: [x, other_x],
                        outputs: [y, other_y],
                        affine: [weight, bias],
                        given: [given, other_given],
                        results: [result, other_result],
                        gathered: [first_round, second_round, third_round],
                        labels, partials, counters, scratch, plan,
                    };
                    // SAFETY: the launcher's promise.
                    unsafe { __k::programs::$body::<$t, $($option)*>(operands, $(&$meeting)?) }
                }
            )*

            $(
                #[kernel(threads = __k::COMPACT_THREADS)]
                fn [<$name:lower _ $compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                    __k::compact(x, y, walk, &mut axes);
                }
            )?

            $($item)*

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $($type)* = {
                    const __KERNELS: __k::ProgramKernels<$t, <$program as __k::programs::Program<$t>>::Out> = __k::ProgramKernels {
                        $($kernel: Some(|device, blocks, tensors, plan| {
                            let __k::ProgramTensors {
                                inputs: [a, b], outputs: [c, d], affine: [e, f], given: [g, h], labels: i, results: [j, k],
                                gathered: [l, m, n], partials: o, counters: p, scratch: q,
                            } = tensors;
                            // SAFETY: each field is an `unsafe fn` with the kernel's own conditions.
                            unsafe { [<$name:lower _ $kernel>]::launch(device, blocks, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, plan) }
                        }),)*
                        $($compact: Some(|a, b, c, d, e| [<$name:lower _ $compact>]::launch(a, b, c, d, e)),)?
                        ..__k::ProgramKernels::none(<$program as __k::programs::Program<$t>>::FORM)
                    };
                    $($value)*
                };
            }
        ] $($rest)* }
    };
}
