//! The checks on a kernel that the macro makes at the user's line, under `cargo check`.

use super::{Info, Kind};
use crate::distribution::Distribution;
use crate::meta::{Message, refuse};
use crate::targets::{MAX_CLUSTER, MAX_THREADS, Target};
use crate::tile::hazard::MAX_BUFFERS;
use crate::tile::{Demand, MAX_BATCH_AXES};

/// The most bytes of arguments. CUDA allows 4096, and AMD's hidden arguments take some of the same.
pub(crate) const MAX_ARGUMENT_BYTES: usize = 3072;

/// A kernel's block size and parameters.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// Threads in a block.
    pub threads: usize,
    /// Blocks in a cluster, along x.
    pub cluster: usize,
    /// Its parameters, in order.
    pub params: &'static [Info],
}

#[track_caller]
const fn check_threads(needed: usize, threads: usize) {
    if needed != threads {
        Message::new("this kernel has `threads = ")
            .number(threads)
            .text("`, but it uses a distribution of ")
            .number(needed)
            .text(" threads")
            .panic();
    }
}

/// Checks a distribution that a kernel of `threads` threads names.
#[track_caller]
pub const fn check_distribution<D: Distribution>(threads: usize) {
    refuse(D::ERROR);
    check_threads(D::THREADS, threads);
}

/// Checks a kernel's `cluster = ..`.
#[track_caller]
pub const fn check_cluster(signature: &Signature) {
    assert!(matches!(signature.cluster, 1..=MAX_CLUSTER), "a cluster has 1 to 16 blocks");
}

#[track_caller]
const fn check_blocks(needed: usize, cluster: usize) {
    if needed != cluster {
        Message::new("this kernel has a `ClusterScratch` of ")
            .number(needed)
            .text(" blocks, so it needs `cluster = ")
            .number(needed)
            .text("`")
            .panic();
    }
}

impl Signature {
    /// The shared memory whose size is known before the launch.
    pub const fn shared_bytes(&self) -> usize {
        let (mut total, mut params) = (0usize, self.params);
        while let [(_, _, kind), rest @ ..] = params {
            if let Kind::Shared { bytes, .. } = kind {
                total = total.saturating_add(bytes.saturating_add(15) & !15);
            }
            params = rest;
        }
        total
    }

    /// The size of all slots, each on a multiple of its own.
    pub(crate) const fn argument_bytes(&self) -> usize {
        let (mut total, mut params) = (0usize, self.params);
        while let [(_, _, kind), rest @ ..] = params {
            let mut place = 0;
            while place < kind.slot_count() {
                let bytes = kind.slot(place).1.bytes();
                total = total.next_multiple_of(bytes) + bytes;
                place += 1;
            }
            params = rest;
        }
        total
    }
}

/// Stops the build at the first thing that is wrong for one of `targets`.
#[track_caller]
pub const fn check_signature(signature: &Signature, mut targets: &[Target]) {
    let (mut buffers, mut params) = (0, signature.params);
    while let [(_, _, kind), rest @ ..] = params {
        match *kind {
            Kind::Shared { threads, cluster, error, .. } => {
                refuse(error);
                if let Some(needed) = threads {
                    check_threads(needed, signature.threads);
                }
                if let Some(needed) = cluster {
                    check_blocks(needed, signature.cluster);
                }
                buffers += 1;
            }
            Kind::SharedSlice { .. } => buffers += 1,
            Kind::View { demand, batch_axes: axes @ 1.., .. } => {
                assert!(axes <= MAX_BATCH_AXES, "a `Batch` has one or two axes of matrices");
                assert!(
                    !matches!(demand, Demand::Dense { .. }),
                    "the views of a `Batch` are plain or `Aligned`, not `Fixed` or `PerBlock`"
                );
            }
            Kind::Value { .. } | Kind::View { .. } => {}
        }
        params = rest;
    }
    assert!(
        signature.threads >= 1 && signature.threads <= MAX_THREADS,
        "a block has 1 to 1024 threads"
    );
    assert!(buffers <= MAX_BUFFERS, "a kernel has at most 32 shared buffers and scratches");
    let argument_bytes = signature.argument_bytes();
    assert!(argument_bytes <= MAX_ARGUMENT_BYTES, "a kernel has at most 3072 bytes of arguments");

    while let [target, rest @ ..] = targets {
        if signature.shared_bytes() > target.max_shared_bytes() {
            Message::new("this kernel needs ")
                .number(signature.shared_bytes())
                .text(" bytes of shared memory, and ")
                .text(target.name())
                .text(" has ")
                .number(target.max_shared_bytes())
                .text(": use less, or leave that target out of `targets(..)`")
                .panic();
        }
        targets = rest;
    }
}
