//! The kinds of scan, and their operators.

use super::ScanScratch;
use super::block::Steps;
use crate::arch;
use crate::distribution::{Axis, Distribution, Reduced};
use crate::element::Value;
use crate::op::{Custom, ReduceOp};
use crate::tile::Tile;

/// A scan by the operator `O`: inclusive and from the first element on, unless it is told otherwise.
///
/// It never swaps two operands. So it also takes an operator that does not commute, through
/// [`ordered`](Self::ordered). A `Scan` is no [`ReduceOp`], so that cannot reach a reduction by mistake.
#[derive(Clone, Copy)]
#[must_use]
pub struct Scan<O, const REVERSE: bool = false, const EXCLUSIVE: bool = false>(O);

impl<O> Scan<O> {
    /// With any operator of a reduction. Each result is finished, so `Welford` gives running variances.
    #[inline]
    pub const fn new(op: O) -> Self {
        Scan(op)
    }
}

impl<T: Value, F: Fn(T, T) -> T + Copy> Scan<Custom<T, F>> {
    /// With `combine(earlier, later)`, which is associative and need not commute. In a
    /// [`reverse`](Self::reverse) scan the earlier one is on the right.
    ///
    /// ```
    /// # use tilefold::scan::Scan;
    /// // Each step of `h = a * h + b` is a pair, and two in a row make another.
    /// let recurrence = Scan::ordered((1.0, 0.0), |(a, b): (f32, f32), (c, d)| (a * c, b * c + d));
    /// ```
    #[inline]
    pub const fn ordered(identity: T, combine: F) -> Self {
        Scan(Custom::new(identity, combine))
    }
}

impl<O, const EXCLUSIVE: bool> Scan<O, false, EXCLUSIVE> {
    /// From the last element to the first.
    #[inline]
    pub fn reverse(self) -> Scan<O, true, EXCLUSIVE> {
        Scan(self.0)
    }
}

impl<O, const REVERSE: bool> Scan<O, REVERSE, false> {
    /// Each result leaves its own element out.
    #[inline]
    pub fn exclusive(self) -> Scan<O, REVERSE, true> {
        Scan(self.0)
    }
}

impl<O, const REVERSE: bool, const EXCLUSIVE: bool> Scan<O, REVERSE, EXCLUSIVE> {
    /// Starts afresh at each element that is marked.
    #[inline]
    pub fn segmented(self) -> SegmentedScan<O, REVERSE, EXCLUSIVE> {
        SegmentedScan(self.0)
    }

    /// Scans each row of `x`, or each column if the scratch's type says so.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn run<T: Copy, D: Distribution, A: Axis>(
        self,
        x: &Tile<T, D>,
        scratch: &mut ScanScratch<D, O::Acc, A>,
    ) -> Tile<O::Out, D>
    where
        O: ReduceOp<T>,
    {
        let carry = &mut Tile::splat(self.0.identity());
        self.run_from(x, carry, scratch)
    }

    /// [`run`](Self::run) for one tile of several. `carry` has the accumulator of all that came before
    /// each row, and gets the row added. A masked one counts as the identity.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn run_from<T: Copy, D: Distribution, A: Axis>(
        self,
        x: &Tile<T, D>,
        carry: &mut Tile<O::Acc, Reduced<D, A>>,
        scratch: &mut ScanScratch<D, O::Acc, A>,
    ) -> Tile<O::Out, D>
    where
        O: ReduceOp<T>,
    {
        arch::mark();
        let scanned = Steps::<T, O, D, A, REVERSE>::run::<EXCLUSIVE>(self.0, x, carry, scratch);
        scanned.map(|acc| self.0.finish(acc))
    }
}

/// A [`Scan`] of elements that each come with a flag, which is set on the first of a segment in the
/// scan's direction. Its scratch holds `(accumulator, bool)`.
#[derive(Clone, Copy)]
#[must_use]
pub struct SegmentedScan<O, const REVERSE: bool, const EXCLUSIVE: bool>(O);

impl<O, const REVERSE: bool, const EXCLUSIVE: bool> SegmentedScan<O, REVERSE, EXCLUSIVE> {
    /// As [`Scan::run`].
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn run<T: Copy, D: Distribution, A: Axis>(
        self,
        x: &Tile<(T, bool), D>,
        scratch: &mut ScanScratch<D, (O::Acc, bool), A>,
    ) -> Tile<O::Out, D>
    where
        O: ReduceOp<T>,
    {
        let carry = &mut Tile::splat(self.0.identity());
        self.run_from(x, carry, scratch)
    }

    /// As [`Scan::run_from`]. The carry is that of the segment that is still open.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn run_from<T: Copy, D: Distribution, A: Axis>(
        self,
        x: &Tile<(T, bool), D>,
        carry: &mut Tile<O::Acc, Reduced<D, A>>,
        scratch: &mut ScanScratch<D, (O::Acc, bool), A>,
    ) -> Tile<O::Out, D>
    where
        O: ReduceOp<T>,
    {
        let (op, mut flagged) = (self.0, carry.map(|acc| (acc, false)));
        let scanned = Scan::<_, REVERSE, EXCLUSIVE>(Flagged(op)).run_from(x, &mut flagged, scratch);
        *carry = flagged.map(|(acc, _)| acc);
        scanned.zip(x, |acc, (_, starts)| {
            op.finish(if EXCLUSIVE && starts { op.identity() } else { acc })
        })
    }
}

/// `O` over the elements since the last flag. Its accumulator says whether there was one.
#[derive(Clone, Copy)]
struct Flagged<O>(O);

impl<T, O: ReduceOp<T>> ReduceOp<(T, bool)> for Flagged<O> {
    type Acc = (O::Acc, bool);
    type Out = O::Acc;

    #[inline]
    fn identity(&self) -> Self::Acc {
        (self.0.identity(), false)
    }

    #[inline]
    fn lift(&self, (x, starts): (T, bool)) -> Self::Acc {
        (self.0.lift(x), starts)
    }

    #[inline]
    fn combine(&self, earlier: Self::Acc, later: Self::Acc) -> Self::Acc {
        (if later.1 { later.0 } else { self.0.combine(earlier.0, later.0) }, earlier.1 | later.1)
    }

    #[inline]
    fn finish(&self, (acc, _): Self::Acc) -> O::Acc {
        acc
    }
}
