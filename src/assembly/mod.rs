//! Functions that are inline assembly on some targets.
//!
//! Rust has no `asm!` for AMD, and only an unstable one for NVIDIA. So on a GPU each text becomes a call of
//! `tilefold_assembly` with a constant that describes it, and the macro's device build turns that into
//! LLVM's own inline assembly.

mod function;
mod operand;
mod targets;

pub use function::{Function, room};
pub use operand::{Operand, Results};
pub use targets::{is_current, targets};

#[cfg(tilefold_device)]
unsafe extern "C" {
    /// Runs what [`Function::describe`] gave, with a pointer to each result and to each parameter.
    #[link_name = "tilefold_assembly"]
    pub fn run(description: *const u8, results: *const *mut u8, params: *const *const u8);
}

/// Declares `unsafe` functions that are PTX or AMD assembly on some targets, and Rust everywhere else.
///
/// ```
/// #[tilefold::kernels(targets(sm_90, gfx942))]
/// mod gpu {
///     use tilefold::prelude::*;
///
///     tilefold::assembly! {
///         /// `c`, and the distance between `a` and `b`.
///         unsafe fn add_distance(a: u32, b: u32, c: u32) -> u32 as pure {
///             nvidia => "sad.u32 {0}, {a}, {b}, {c};",
///             amd => "v_sad_u32 {0}, {a}, {b}, {c}",
///             _ => a.abs_diff(b).wrapping_add(c),
///         }
///     }
///
///     #[kernel(threads = 4)]
///     pub fn distances(y: ViewMut<u32>) {
///         // SAFETY: it only computes.
///         y.set([thread_id()], unsafe { add_distance(thread_id() as u32, 2, 10) });
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Gfx942).strict();
/// let mut y = device.zeros(4)?;
/// gpu::distances::launch(&device, 1, &mut y)?;
/// assert_eq!(y.to_vec()?, [12, 11, 10, 11]);
/// # Ok(())
/// # }
/// ```
///
/// It works in a [`kernels`](crate::kernels) module, and in any `no_std` crate that one uses.
///
/// # Arms
///
/// A target takes the first arm that names it: `nvidia`, `amd`, `cdna`, `rdna`, `rdna2` to `rdna4`, or a
/// name such as `sm_90`, with `|` between several. A generic target goes by its generation. The last arm,
/// `_`, is Rust. The simulator always runs that, and so does a target with no arm.
/// A GPU that runs an older target's PTX runs that target's arm. The emulator runs the assembly,
/// so comparing the two tests one against the other.
///
/// # Operands
///
/// In the text, `{a}` is the parameter `a`, and `{0}` is the result. A tuple of up to four results is `{0}`,
/// `{1}` and so on. `{{` and `}}` are braces. No result shares a register with a parameter.
///
/// | type | in PTX | on AMD |
/// |---|---|---|
/// | `u16`, `i16`, `f16`, `bf16` | a `.b16` register | the low half of a vector register |
/// | `u32`, `i32`, `f32` | a `.b32` register | a vector register |
/// | `u64`, `i64`, `usize`, `f64` | a `.b64` register | a pair of them, as `v[2:3]` |
/// | an array of 2, 3, 4, 8 or 16 `u32`, `i32` or `f32` | a list in braces | a range of them |
/// | [`GlobalAddress`](crate::tile::GlobalAddress), as a parameter | a `.b64` address in `.global` | a pair, for `global_` instructions |
/// | [`SharedAddress`](crate::tile::SharedAddress), as a parameter | a `.b32` address in `.shared` | a register, for `ds_` instructions |
///
/// The compiler takes it that the text may touch memory and involve other lanes, and leaves it where it is.
/// `as pure` promises that the results depend on this thread's parameters alone, so that it may be moved,
/// merged or dropped.
///
/// # Errors
///
/// An unknown target or operand, a result that a text never names, an arm for both vendors and an arm that
/// no target reaches are compile errors, also in a build for the simulator alone. AMD's text is assembled
/// with the image, so a mistake in it fails that build. PTX is first read by the driver or the emulator,
/// and a mistake in it fails the launch.
///
/// # Safety
///
/// Whoever calls the function promises this of each text:
///
/// - It writes every result, and no other register but those that it declares in PTX, and AMD's `vcc` and
///   `scc`. It does not jump out, and leaves `exec` as it was.
/// - On AMD it waits for its own loads, and has the wait states that its instructions need. The compiler
///   sees neither.
/// - Its accesses stay inside their view or buffer, and write no read-only view. In shared memory they are
///   like [`write_unsynced`](crate::tile::Shared::write_unsynced): no barrier is placed for them.
#[macro_export]
macro_rules! assembly {
    ($(
        $(#[$meta:meta])*
        $vis:vis unsafe fn $name:ident($($param:ident: $type:ty),* $(,)?) $(-> $output:ty)? $(as $option:ident)? {
            $($arms:tt)*
        }
    )+) => {$(
        $(#[$meta])*
        #[inline]
        $vis unsafe fn $name($($param: $type),*) $(-> $output)? {
            $crate::__assembly_arms!(($($param: $type),*) ($($output)?) ($($option)?) $($arms)*)
        }
    )+};

    ($($other:tt)*) => {
        ::core::compile_error!(
            "`assembly!` takes `unsafe` functions with no generic parameters, such as `unsafe fn f(a: u32) -> u32 { .. }`"
        );
    };
}

/// The body of a function of `assembly!`.
#[doc(hidden)]
#[macro_export]
macro_rules! __assembly_arms {
    (
        ($($param:ident: $type:ty),*) $output:tt ($($option:ident)?)
        $($($target:ident)|+ => $text:expr,)+ _ => $rust:expr $(,)?
    ) => {{
        {
            const __TILEFOLD_FUNCTION: $crate::__private::assembly::Function = $crate::__private::assembly::Function {
                option: ::core::stringify!($($option)?),
                results: <$output as $crate::__private::assembly::Results>::CLASSES,
                params: &[$((::core::stringify!($param), <$type as $crate::__private::assembly::Operand>::CLASS)),*],
            };
            const _: () = __TILEFOLD_FUNCTION.check(&[$((&[$(::core::stringify!($target)),+], $text)),+]);
            let _params: &[*const u8] = &[$((&raw const $param).cast()),*];
            $($crate::__assembly_arm!(__TILEFOLD_FUNCTION, _params, $output, [$($target)+], $text);)+
        }
        $rust
    }};

    ($params:tt $output:tt $option:tt $($other:tt)*) => {{
        ::core::compile_error!(
            "the body of an `assembly!` function is one or more arms such as `nvidia => \"..\",` and then `_ =>` with the Rust that the simulator runs"
        )
    }};
}

/// Runs one text and returns, if it is for this target.
#[cfg(tilefold_device)]
#[doc(hidden)]
#[macro_export]
macro_rules! __assembly_arm {
    ($function:ident, $params:ident, $output:ty, [$($target:ident)+], $text:expr) => {
        if $crate::__private::assembly::is_current(const {
            $crate::__private::assembly::targets(&[$(::core::stringify!($target)),+])
        }) {
            const __TILEFOLD_TEXT: *const [u8; $crate::__private::assembly::room($text)] = &$function.describe($text);
            let mut results = <$output as $crate::__private::assembly::Results>::ZEROED;
            let places = $crate::__private::assembly::Results::places(&mut results);
            // SAFETY: the pointers are to operands of the classes that the text describes. The caller of
            // the function answers for what it does.
            unsafe {
                $crate::__private::assembly::run(__TILEFOLD_TEXT as *const u8, places.as_ptr(), $params.as_ptr())
            };
            return results;
        }
    };
}

/// The simulator runs no text.
#[cfg(not(tilefold_device))]
#[doc(hidden)]
#[macro_export]
macro_rules! __assembly_arm {
    ($($arm:tt)*) => {};
}
