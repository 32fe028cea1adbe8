//! The kernels that `operations!` declares for the operations along one axis.

/// `Cumulative<T, R>` and `Sort<T>`, after which it hands the other items back.
#[doc(hidden)]
#[macro_export]
macro_rules! __operations_along {
    (@cumulative $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $t:ty, $r:ty,
        [$($kernel:ident: $threads:ident = $body:ident($($staging:ident $totals:ident)?);)*] $($rest:tt)*
    ) => {
        $crate::__operations! { $head [$($done)*
            $(
                #[kernel(threads = __k::$threads)]
                unsafe fn [<$name:lower _ $kernel>](
                    x: View<$t>,
                    y: ViewMut<__k::Out<$t, $r>>,
                    boxes: ViewMut<u64>,
                    plan: __k::ScanPlan,
                    $(
                        $staging: Shared<u32, __k::Staging<$t, __k::Out<$t, $r>>>,
                        $totals: Shared<__k::Acc<$t, $r>, __k::Totals>,
                    )?
                ) {
                    // SAFETY: the launcher's promise.
                    unsafe { __k::$body::<$t, $r>(__k::Running { x, y, boxes }, plan, $(&$staging, &$totals)?) }
                }
            )*

            #[kernel(threads = __k::SCAN_THREADS)]
            fn [<$name:lower _clear>](boxes: ViewMut<u64>) {
                __k::clear_boxes(boxes);
            }

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::Cumulative<$t, $r> = $crate::ops::Cumulative::__new(__k::CumulativeKernels {
                    // SAFETY: each field is an `unsafe fn` with the kernel's own conditions.
                    $($kernel: |a, b, c, d, e, f| unsafe { [<$name:lower _ $kernel>]::launch(a, b, c, d, e, f) },)*
                    clear: |a, b, c| [<$name:lower _clear>]::launch(a, b, c),
                    compact: |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                });
            }
        ] $($rest)* }
    };

    (@sort $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $t:ty,
        [$($kernel:ident = $body:ident;)*] $($rest:tt)*
    ) => {
        $crate::__operations! { $head [$($done)*
            $(
                #[kernel(threads = __k::SORT_THREADS)]
                unsafe fn [<$name:lower _ $kernel>](
                    x: View<$t>,
                    from: View<u8>,
                    to: ViewMut<u8>,
                    values: ViewMut<$t>,
                    indices: ViewMut<i64>,
                    plan: __k::SortPlan,
                    shared: Shared<u32, __k::Entries<$t>>,
                ) {
                    // SAFETY: the launcher's promise.
                    unsafe { __k::$body(__k::Sorted { x, from, to, values, indices }, plan, &shared) }
                }
            )*

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::Sort<$t> = $crate::ops::Sort::__new(__k::SortKernels {
                    // SAFETY: each field is an `unsafe fn` with the kernel's own conditions.
                    $($kernel: |a, b, c, d, e, f, g, h| unsafe { [<$name:lower _ $kernel>]::launch(a, b, c, d, e, f, g, h) },)*
                    compact: |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                });
            }
        ] $($rest)* }
    };
}
