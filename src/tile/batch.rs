//! Views of three and four dimensions.

use super::{Access, Layout, View};
use crate::arch::{self, mark};
use crate::element::Value;
use crate::meta::{S, unroll};

/// The most axes before a batch's rows and columns.
pub(crate) const MAX_BATCH_AXES: usize = 2;

/// A kernel's view of a tensor of three or four dimensions, as one or two `AXES` of matrices. `V` is a
/// [`View`] or a [`ViewMut`](super::ViewMut), strided or [`Aligned`](super::Aligned).
///
/// Each axis has a stride of its own. A tensor with fewer axes lacks the first ones, which count as 1.
///
/// ```
/// #[tilefold::kernels(targets(sm_90))]
/// mod gpu {
///     use tilefold::{distribution::Blocked, prelude::*, tile::Batch};
///
///     #[kernel(threads = 32)]
///     pub fn double(x: Batch<ViewMut<f32>, 2>) {
///         let [head, sequence, _] = block_index();
///         let x = x.matrix_at([sequence, head]);
///         x.store(&(x.load::<Blocked<S<4, 64>, 32>>([0, 0]) * 2.0), [0, 0]);
///     }
/// }
///
/// # fn main() -> Result<(), tilefold::Error> {
/// let device = tilefold::Device::sim(tilefold::Target::Sm90).strict();
/// let mut x = device.upload(&[1.0; 120])?;
/// gpu::double::launch(&device, [3, 2], x.tensor_mut(&[2, 3, 4, 5])?)?;
/// assert_eq!(x.to_vec()?, [2.0; 120]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy)]
pub struct Batch<V, const AXES: usize = 1> {
    first: V,
    extents: [usize; AXES],
    strides: [usize; AXES],
}

impl<T: Value, L: Layout, A: Access, const AXES: usize> Batch<View<T, L, A>, AXES> {
    /// # Safety
    /// At each place within `extents`, `first` moved by `strides` is a valid view of its type.
    #[inline]
    pub(crate) unsafe fn new(first: View<T, L, A>, [extents, strides]: [[usize; AXES]; 2]) -> Self {
        Batch { first, extents, strides }
    }

    /// The length of each axis before the rows and the columns.
    #[inline]
    pub fn batch_shape(&self) -> [usize; AXES] {
        self.extents
    }

    /// The number of rows of each matrix.
    #[inline]
    pub fn rows(&self) -> usize {
        self.first.rows()
    }

    /// The number of columns of each matrix.
    #[inline]
    pub fn cols(&self) -> usize {
        self.first.cols()
    }

    /// One of the matrices. Outside the batch, a GPU traps and the simulator reports a fault.
    #[inline]
    #[cfg_attr(not(tilefold_device), track_caller)]
    pub fn matrix_at(&self, at: [usize; AXES]) -> View<T, L, A> {
        mark();
        let mut offset = 0usize;
        unroll::<S<AXES>>(|axis| {
            arch::check_index(at[axis], self.extents[axis]);
            offset = offset.wrapping_add(at[axis].wrapping_mul(self.strides[axis]));
        });
        // SAFETY: the place is within the extents.
        unsafe { self.first.moved(offset) }
    }

    /// [`View::allow_unread`] for all of its matrices.
    #[inline]
    pub fn allow_unread(&self) {
        self.first.allow_unread();
    }
}
