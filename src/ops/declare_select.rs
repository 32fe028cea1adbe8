//! The kernels that `operations!` declares for top-k and sampling.

/// `TopK<T>` and `Sample<T>`, after which it hands the other items back.
#[doc(hidden)]
#[macro_export]
macro_rules! __operations_select {
    (@top_k $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $t:ty,
        [$($kernel:ident: $threads:ident = $body:ident($($memory:ident)?);)*] $($rest:tt)*
    ) => {
        $crate::__operations! { $head [$($done)*
            $(
                #[kernel(threads = __k::select::$threads)]
                unsafe fn [<$name:lower _ $kernel>](
                    x: View<$t>,
                    values: ViewMut<$t>,
                    indices: ViewMut<i64>,
                    meetings: ViewMut<u64>,
                    leaders: ViewMut<u32>,
                    plan: __k::select::TopKPlan,
                    $($memory: Shared<u32, __k::select::TopKMemory<$t>>,)?
                ) {
                    let workspace = __k::select::Teamwork { meetings, leaders };
                    let views = __k::select::Ranked { x, values, indices, workspace };
                    // SAFETY: the launcher's promise.
                    unsafe { __k::select::$body(views, plan, $(&$memory)?) }
                }
            )*

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::TopK<$t> = $crate::ops::TopK::__new(__k::TopKKernels {
                    // SAFETY: each field is an `unsafe fn` with the kernel's own conditions.
                    $($kernel: |a, b, c, d, e, f, g, h| unsafe { [<$name:lower _ $kernel>]::launch(a, b, c, d, e, f, g, h) },)*
                    compact: |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                });
            }
        ] $($rest)* }
    };

    (@draw $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $t:ty, $exponential:ident
        [$($view:ident: $kind:ident<$element:ty>,)*] $($rest:tt)*
    ) => {
        $crate::__operations! { $head [$($done)*
            #[kernel(threads = __k::select::SELECT_THREADS)]
            #[allow(clippy::too_many_arguments)]
            unsafe fn [<$name:lower _draw>](
                $($view: $kind<$element>,)*
                meetings: ViewMut<u64>,
                leaders: ViewMut<u32>,
                plan: __k::select::SamplePlan,
                memory: Shared<u32, __k::select::SampleMemory>,
            ) {
                let views = __k::select::Drawing { $($view,)* workspace: __k::select::Teamwork { meetings, leaders } };
                // SAFETY: the launcher's promise.
                unsafe { __k::select::sample::<$t, __k::select::$exponential>(views, plan, &memory) }
            }

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::Sample<$t> = $crate::ops::Sample::__new(__k::SampleKernels {
                    // SAFETY: the field is an `unsafe fn` with the kernel's own conditions.
                    sample: |device, blocks, tensors, plan| unsafe {
                        [<$name:lower _draw>]::launch(device, blocks, $(tensors.$view,)* tensors.meetings, tensors.leaders, plan)
                    },
                    compact: |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                });
            }
        ] $($rest)* }
    };
}
