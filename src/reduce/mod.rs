//! Reductions of tiles, of one value a thread, and of shared memory.
//!
//! A tile is reduced in three stages, as in ck_tile:
//!
//! | stage | combines | gives |
//! |---|---|---|
//! | [`BlockReduce2d`] | each thread's own elements | a [`ThreadPartial`] |
//! | [`BlockReduce2dSync`] | the lanes of each warp | a [`WarpPartial`] |
//! | [`BlockReduce2dCrossWarpSync`] | the warps, through a [`Scratch`] | a [`Tile`](crate::tile::Tile) of results |
//!
//! All three are always needed, and one with nothing to do costs nothing. [`block_reduce`] chains
//! them. Every thread that held part of a row ends up with the same bits for that row's result.
//!
//! On `sm_90` and later, a row can span the blocks of a cluster. [`ClusterReduce2d`] is then a fourth
//! stage, and [`cluster_reduce`] chains all four.

mod all_reduce;
mod block;
mod chain;
mod cluster;
mod exchange;
mod holds;
mod partial;
#[cfg(not(tilefold_device))]
mod picture;
mod plan;
mod policy;
mod problem;
mod scratch;
mod shared;
#[cfg(test)]
mod tests;
mod thread;
mod top_k;
pub(crate) mod uniform;
mod warp;

pub use all_reduce::{AllReduceProblem, all_reduce, all_reduce_from, all_reduce_if};
pub use block::{BlockReduce2dCrossWarpSync, BlockReduce2dLinearCrossWarpSync};
pub use chain::{block_reduce, block_reduce_from, cluster_reduce};
pub use cluster::{ClusterReduce2d, ClusterScratch};
pub use holds::UpTo;
pub use partial::{BlockPartial, Init, NoInit, ThreadPartial, WarpPartial};
#[cfg(not(tilefold_device))]
pub use picture::Picture;
pub use policy::{Auto, CrossWarpPolicy, Linear, Tree, TwoRound};
pub use problem::{ArgProblem, Reduce2dProblem, ReduceProblem, Results};
pub use scratch::Scratch;
pub use shared::SharedReduce;
pub use thread::BlockReduce2d;
pub use top_k::top_k;
pub use warp::BlockReduce2dSync;
