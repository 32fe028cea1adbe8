//! Which host values may be given for which kernel parameters.

use super::tensor::Elements;
use super::{Buffer, Flipped, Tensor, TensorMut};
use crate::element::{Value, for_each_word};
use crate::tile::{Access, Aliased, Batch, Layout, ReadOnly, ReadWrite, SharedSlice, View};

/// An argument without its type. It is borrowed, so that one of any size needs no allocation.
pub enum Passed<'a> {
    /// A value.
    Words(&'a dyn Words),
    /// The tensor of a view.
    Tensor(Elements<'a>),
    /// No tensor, for an optional view.
    Absent,
    /// The length of a shared slice.
    Length(usize),
}

/// A [`Value`] of any type.
pub trait Words {
    /// Gives `put` each word, in order.
    fn for_each(&self, put: &mut dyn FnMut(u32));
}

impl<T: Value> Words for T {
    fn for_each(&self, put: &mut dyn FnMut(u32)) {
        for_each_word(*self, |_, word| put(word));
    }
}

/// A host value that can be given for a kernel parameter of type `P`.
///
/// | parameter | argument |
/// |---|---|
/// | a number or other [`Value`] | the same |
/// | [`View<T>`](View) | `&Buffer<T>`, or a [`Tensor`] of up to two axes, or a reference to one |
/// | [`ViewMut<T>`](crate::tile::ViewMut) | `&mut Buffer<T>`, or a [`TensorMut`], or `&mut` to one |
/// | [`Batch`] of either | the same, with up to four axes |
/// | `Option` of any of those | the same, or `None`, or an `Option` of a tensor |
/// | [`SharedSlice<T>`](SharedSlice) | its length, as `usize` |
/// | `Shared`, `Scratch` | none |
///
/// A [`Flipped`] tensor can stand for the one that it was made of.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be given for a kernel parameter of type `{P}`",
    note = "a `View<T>` takes `&Buffer<T>` or a `Tensor<T>`; a `ViewMut<T>` takes `&mut Buffer<T>` or a `TensorMut<T>`",
    note = "an `Option` of a view takes the same without `Some`, or `None`, or an `Option` of a tensor"
)]
pub trait Argument<P>: sealed::Pass<P> {}

mod sealed {
    pub trait Pass<P> {
        fn pass(&self) -> super::Passed<'_>;
    }
}

impl<'a> Passed<'a> {
    /// Erases an argument's type.
    pub fn new<P>(argument: &'a impl Argument<P>) -> Self {
        argument.pass()
    }
}

macro_rules! arguments {
    ($([$($generics:tt)*] $argument:ty as $param:ty = |$value:ident| $passed:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Value, $($generics)*> Argument<$param> for $argument {}

        impl<T: Value, $($generics)*> sealed::Pass<$param> for $argument {
            fn pass(&self) -> Passed<'_> {
                let $value = self;
                $passed
            }
        }
    )*};
}

arguments! {
    [] T as T = |value| Passed::Words(value);
    [] usize as SharedSlice<T> = |len| Passed::Length(*len);

    [L: Layout] &Buffer<T> as View<T, L, ReadOnly> = |buffer| Passed::Tensor(buffer.elements());
    [L: Layout] Tensor<'_, T> as View<T, L, ReadOnly> = |tensor| Passed::Tensor(tensor.raw.elements());
    [L: Layout] &Tensor<'_, T> as View<T, L, ReadOnly> = |tensor| Passed::Tensor(tensor.raw.elements());

    [L: Layout] &Buffer<T> as View<T, L, Aliased> = |buffer| Passed::Tensor(buffer.elements());
    [L: Layout] Tensor<'_, T> as View<T, L, Aliased> = |tensor| Passed::Tensor(tensor.raw.elements());
    [L: Layout] Tensor<'_, T, Aliased> as View<T, L, Aliased> = |tensor| Passed::Tensor(tensor.raw.elements());

    [L: Layout] &mut Buffer<T> as View<T, L, ReadWrite> = |buffer| Passed::Tensor(buffer.elements());
    [L: Layout] TensorMut<'_, T> as View<T, L, ReadWrite> = |tensor| Passed::Tensor(tensor.raw.elements());
    [L: Layout] &mut TensorMut<'_, T> as View<T, L, ReadWrite> = |tensor| Passed::Tensor(tensor.raw.elements());
}

arguments! {
    [L: Layout, A: Access] Flipped<'_, T, A> as View<T, L, A> = |tensor| Passed::Tensor(tensor.elements());
    [L: Layout] Flipped<'_, T> as View<T, L, Aliased> = |tensor| Passed::Tensor(tensor.elements());

    [L: Layout, A: Access, const AXES: usize, X: Argument<View<T, L, A>>]
        X as Batch<View<T, L, A>, AXES> = |given| Passed::new::<View<T, L, A>>(given);
    [L: Layout, A: Access, X: Argument<View<T, L, A>>]
        X as Option<View<T, L, A>> = |given| Passed::new::<View<T, L, A>>(given);
    [L: Layout, A: Access, const AXES: usize, X: Argument<View<T, L, A>>]
        X as Option<Batch<View<T, L, A>, AXES>> = |given| Passed::new::<View<T, L, A>>(given);

    // Each takes one type of `Option`, so that a bare `None` needs no annotation.
    [L: Layout, A: Access] Option<Tensor<'_, T, A>> as Option<View<T, L, A>> = |tensor| optional(tensor);
    [L: Layout, A: Access, const AXES: usize]
        Option<Tensor<'_, T, A>> as Option<Batch<View<T, L, A>, AXES>> = |tensor| optional(tensor);
}

fn optional<'a, T, A>(tensor: &'a Option<Tensor<'_, T, A>>) -> Passed<'a> {
    tensor.as_ref().map_or(Passed::Absent, |tensor| Passed::Tensor(tensor.raw.elements()))
}
