//! The kernels that `operations!` declares for top-k and sampling.

/// `TopK<T>` and `Sample<T>`, after which it hands the other items back. The reproducible forms name one
/// more kernel, which is for shards.
#[doc(hidden)]
#[macro_export]
macro_rules! __operations_select {
    (@top_k $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $t:ty, [$($merge:ident)?]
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

            $(
                #[kernel(threads = __k::THREADS)]
                fn [<$name:lower _ $merge>](
                    candidates: View<$t>,
                    positions: View<i64>,
                    shards: View<(u32, u32)>,
                    values: ViewMut<$t>,
                    indices: ViewMut<i64>,
                    plan: __k::select::MergePlan,
                ) {
                    let views = __k::select::Merging { candidates, positions, shards, values, indices };
                    __k::select::merge_top_k(views, plan);
                }
            )?

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::TopK<$t> = $crate::ops::TopK::__new(__k::TopKKernels {
                    // SAFETY: each field is an `unsafe fn` with the kernel's own conditions.
                    $($kernel: |a, b, c, d, e, f, g, h| unsafe { [<$name:lower _ $kernel>]::launch(a, b, c, d, e, f, g, h) },)*
                    merge: $crate::__operations_select!(@optional $(
                        |a, b, c, d, e, f, g, h| [<$name:lower _ $merge>]::launch(a, b, c, d, e, f, g, h)
                    )?),
                    compact: |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                });
            }
        ] $($rest)* }
    };

    // The views go on twice, because a macro cannot use one list inside the repetition of another.
    (@draw $head:tt $done:tt $docs:tt $vis:vis, $name:ident $t:ty, $exponential:ident [$($shard:ident)?] $views:tt $($rest:tt)*) => {
        $crate::__operations_select! { @drawing $head $done $docs $vis, $name $t, $exponential [$($shard $views)?] $views $($rest)* }
    };

    (@drawing $head:tt [$($done:tt)*] [$($doc:literal)*] $vis:vis, $name:ident $t:ty, $exponential:ident
        [$($shard:ident [$($again:ident: $again_kind:ident<$again_element:ty>,)*])?]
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
                let (views, workspace) = (__k::select::Drawing { $($view,)* }, __k::select::Teamwork { meetings, leaders });
                // SAFETY: the launcher's promise.
                unsafe { __k::select::sample::<$t, __k::select::$exponential>(views, workspace, plan, &memory) }
            }

            $(
                #[kernel(threads = __k::select::SELECT_THREADS)]
                #[allow(clippy::too_many_arguments)]
                unsafe fn [<$name:lower _ $shard>](
                    $($again: $again_kind<$again_element>,)*
                    searches: ViewMut<__k::select::sharded::Search>,
                    gathered: View<u32>,
                    partials: ViewMut<u32>,
                    plan: __k::select::sharded::ShardPlan,
                    memory: Shared<u32, __k::select::ShardMemory>,
                ) {
                    let views = __k::select::Drawing { $($again,)* };
                    let exchanging = __k::select::sharded::Exchanging { searches, gathered, partials };
                    // SAFETY: the launcher's promise.
                    unsafe { __k::select::sharded::sample_shard::<$t>(views, exchanging, plan, &memory) }
                }
            )?

            #[kernel(threads = __k::COMPACT_THREADS)]
            fn [<$name:lower _compact>](x: View<$t>, y: ViewMut<$t>, walk: __k::Walk, mut axes: Shared<(usize, usize), S<16>>) {
                __k::compact(x, y, walk, &mut axes);
            }

            $crate::__on_host! {
                $(#[doc = $doc])*
                $vis const $name: $crate::ops::Sample<$t> = $crate::ops::Sample::__new(__k::SampleKernels {
                    // SAFETY: the field is an `unsafe fn` with the kernel's own conditions.
                    sample: |device, blocks, tensors, (meetings, leaders), plan| unsafe {
                        [<$name:lower _draw>]::launch(device, blocks, $(tensors.$view,)* meetings, leaders, plan)
                    },
                    shard: $crate::__operations_select!(@optional $(
                        // SAFETY: the same.
                        |device, blocks, tensors, (searches, gathered, partials), plan| unsafe {
                            [<$name:lower _ $shard>]::launch(device, blocks, $(tensors.$again,)* searches, gathered, partials, plan)
                        }
                    )?),
                    compact: |a, b, c, d, e| [<$name:lower _compact>]::launch(a, b, c, d, e),
                });
            }
        ] $($rest)* }
    };

    (@optional) => { None };
    (@optional $launcher:expr) => { Some($launcher) };
}
