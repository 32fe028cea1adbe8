//! Operations that go over a row in several *rounds*, each of which needs the one before.
//!
//! A [`Program`] says what to do with one row, in straight-line code. Reproducible softmax is:
//!
//! ```text
//! top   = fold(greatest, x)           round 0
//! total = fold(sum, exp(x - top))     round 1
//! write(exp(x - top) / total)
//! ```
//!
//! A kernel says where the row is, and what a round is:
//!
//! | kernel | the row | a round |
//! |---|---|---|
//! | `held` | stays in the registers of up to 64 blocks, so LLVM keeps each `exp` | ends where they meet |
//! | `strips` | the same, and then the next row; for sums down the columns | the same |
//! | `streamed` | is read again for each round | may end the launch with a *partial*, from which the next launch goes on |
//! | `walked` | has any stride, and one thread | the same |
//!
//! A partial may come from another GPU, which is all that sharding takes.
//!
//! # Order
//!
//! Most [`folds`] depend on no order. The plain float sum of [`Row::dots`] does, and is used only in rows
//! of whole vectors. Its order follows from the row's length: a lane adds its even and its odd elements in
//! two chains, and pairwise trees combine the lanes, the units, and up to 64 stretches of 8 units. A later
//! stretch is added to the one 64 places before it.

mod cross_entropy;
mod folds;
mod held;
mod norms;
mod operands;
mod passes;
mod reductions;
mod share;
mod softmax;
mod streamed;
mod strips;
mod team;
mod walked;

pub use cross_entropy::{CrossEntropyProgram, tally};
pub use held::{ALIGNED, RAGGED, TINY, held};
pub use norms::{AddNormProgram, NormBackwardProgram, NormProgram};
pub use operands::{Operands, ProgramPlan, Settings};
pub use reductions::{Reduced, Reducing, is_reducing};
pub use softmax::{SoftmaxBackwardProgram, SoftmaxProgram};
pub use streamed::streamed;
pub use strips::{StripPlan, add_strips, strips};
pub use team::{BLOCK, Meeting};
pub use walked::walked;

pub(in crate::ops) use {
    passes::{ALONE_FAN, BLOCK_FAN},
    team::MOST_PARTS,
};

use super::pair::Pair;
use crate::element::{Float, Number, Real, Value};
use folds::{Fold, Product};

/// The most rounds of a program.
pub const ROUNDS: usize = 3;

/// What the kernels and the host need to know of a program.
#[derive(Clone, Copy)]
pub struct Form {
    /// For messages, and for ranks to compare.
    pub name: &'static str,
    /// The matrices that it reads, and those that it writes: up to two of each.
    pub inputs: usize,
    pub outputs: usize,
    /// The elements of each input that a lane holds; half as many of `f64`.
    pub each: usize,
    /// Stands in for the elements that a lane does not have.
    pub padding: f32,
    /// Whether it takes a weight, and a bias.
    pub affine: [bool; 2],
    /// How many sums it takes down the columns. Its rounds can then use the weight too.
    pub column_sums: usize,
    /// Whether no fold of it depends on an order, and no function on the vendor.
    pub is_reproducible: bool,
    /// The bytes of each round's partial, which are a multiple of 8.
    pub partials: [usize; ROUNDS],
}

impl Form {
    /// What most programs have.
    const USUAL: Form = Form {
        name: "",
        inputs: 1,
        outputs: 1,
        each: 64,
        padding: 0.0,
        affine: [false; 2],
        column_sums: 0,
        is_reproducible: false,
        partials: [0; ROUNDS],
    };

    /// [`each`](Self::each) for the kernel that reads a row again. Where the order allows, its code is shorter.
    pub const fn each_streamed(&self) -> usize {
        if self.is_reproducible && self.each > 32 { 32 } else { self.each }
    }

    /// The bytes of the largest partial.
    pub const fn most_bytes(&self) -> usize {
        let [a, b, c] = self.partials;
        let most = if a > b { a } else { b };
        if most > c { most } else { c }
    }
}

/// The bytes of a partial that holds an `A`.
const fn partial<A: Value>() -> usize {
    A::BYTES.next_multiple_of(8)
}

/// An operation on each row of matrices of `T`.
pub trait Program<T: Float> {
    const FORM: Form;

    /// What it writes once for a row.
    type Out: Value;

    /// Whether it needs the elements of `row`. Otherwise they are all padding.
    ///
    /// # Safety
    /// The operands have that row.
    #[inline]
    unsafe fn reads(_operands: &Operands<T, Self::Out>, _row: u32) -> bool {
        true
    }

    /// Two numbers of `row`, which are read together with its elements, or ahead of them.
    ///
    /// # Safety
    /// The operands have that row.
    #[inline]
    unsafe fn recalls(_operands: &Operands<T, Self::Out>, _row: u32) -> [T::Compute; 2] {
        [T::Compute::ZERO; 2]
    }

    /// It stops with `None` where a round has ended the launch for this thread.
    ///
    /// # Safety
    /// `row` is of `operands`, which the host has checked for this program.
    unsafe fn run(row: &mut impl Row<T>, operands: &Operands<T, Self::Out>) -> Option<()>;
}

/// Two neighbouring columns of a row.
#[derive(Clone, Copy)]
pub struct At<C> {
    pub inputs: [Pair<C>; 2],
    /// One and -0, if there are none.
    pub weight: Pair<C>,
    pub bias: Pair<C>,
    /// Of the first, in the whole row.
    pub column: i64,
    /// Whether each is an element, and not padding.
    pub present: (bool, bool),
}

impl<C: Real> At<C> {
    /// `values`, with zero for the padding. If they are constant, that costs one select for a whole vector.
    #[inline]
    fn keep(&self, values: Pair<C>) -> Pair<C> {
        let kept = |is_present: bool, value: C| if is_present { value } else { C::ZERO };
        Pair(kept(self.present.0, values.0), kept(self.present.1, values.1))
    }
}

/// A row that can be folded. All its threads call each method together, and all get its result.
pub trait Rounds<T: Float> {
    /// Its number. A thread without a row gets that of another, and neither leads nor writes.
    fn number(&self) -> u32;

    /// Whether this is the one thread that writes what the row has one of.
    fn leads(&self) -> bool;

    /// The round `ROUND`. It also gives the first input's element in the column `picked` of the whole row
    /// to the thread that [`owns`](Row::owns) it; or to all, if it goes on from partials.
    fn fold_and_pick<F: Fold<T::Compute>, const ROUND: usize>(
        &mut self,
        picked: Option<i64>,
        term: impl Fn(At<T::Compute>) -> F::Item,
    ) -> Option<(F::Acc, T::Compute)>;

    #[inline]
    fn fold<F: Fold<T::Compute>, const ROUND: usize>(
        &mut self,
        term: impl Fn(At<T::Compute>) -> F::Item,
    ) -> Option<F::Acc> {
        Some(self.fold_and_pick::<F, ROUND>(None, term)?.0)
    }
}

/// A row that can be written too.
pub trait Row<T: Float>: Rounds<T> {
    /// Whether it [`is_ragged`](Self::is_ragged), if the kernel knows.
    const IS_RAGGED: Option<bool>;

    /// Whether its length is no whole number of vectors. Its address then decides which lane has what.
    fn is_ragged(&self) -> bool;

    /// Whether this thread has a row with an element.
    fn exists(&self) -> bool;

    /// What the program [`recalls`](Program::recalls) of it.
    fn recalled(&self) -> [T::Compute; 2];

    /// Whether this thread writes that column of the whole row.
    fn owns(&self, column: i64) -> bool;

    /// Writes what `outputs` gives to each output.
    fn write(&mut self, outputs: impl Fn(At<T::Compute>) -> [Pair<T::Compute>; 2]);

    /// Adds to the sums down the columns.
    fn add_to_columns(&mut self, terms: impl Fn(At<T::Compute>) -> [Product<T::Compute>; 2]);

    /// A round of one sum of products, or two. It is plain, unless the program is `EXACT` or the row is
    /// ragged: then it is `F`, which depends on no order.
    #[inline]
    fn dots<F: folds::Dots<T::Compute>, const EXACT: bool, const ROUND: usize>(
        &mut self,
        term: impl Fn(At<T::Compute>) -> F::Item,
    ) -> Option<<F::Plain as Fold<T::Compute>>::Acc> {
        if const { !EXACT && !matches!(Self::IS_RAGGED, Some(true)) } && !self.is_ragged() {
            return self.fold::<F::Plain, ROUND>(term).map(F::of_plain);
        }
        if const { EXACT || !matches!(Self::IS_RAGGED, Some(false)) } {
            return self.fold::<F, ROUND>(term).map(F::of_bins);
        }
        None
    }
}
