//! What differs between the two vendors' builds.

use crate::targets::{Family, Target};

pub const CLUSTER_ATTRIBUTE: &str = "nvvm.cluster_dim";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    pub fn of(target: Target) -> Vendor {
        if target.family == Family::Nvidia { Vendor::Nvidia } else { Vendor::Amd }
    }

    fn pick<T>(self, nvidia: T, amd: T) -> T {
        if self == Vendor::Nvidia { nvidia } else { amd }
    }

    pub fn is_enabled(self) -> bool {
        self.pick(cfg!(feature = "nvptx"), cfg!(feature = "amdgpu"))
    }

    pub fn triple(self) -> &'static str {
        self.pick("nvptx64-nvidia-cuda", "amdgcn-amd-amdhsa")
    }

    pub fn shim(self) -> String {
        format!(
            "{}\n{}\n{}{}",
            include_str!("shim/common.ll"),
            self.pick(include_str!("shim/nvptx.ll"), include_str!("shim/amdgpu.ll")),
            atomics("atomic", self.pick("device", "agent")),
            atomics("shared_atomic", self.pick("block", "workgroup")),
        )
    }

    /// Flags for every crate of a device build, `core` included. The processor is a placeholder:
    /// unoptimised bitcode does not depend on it, and `entry` takes it out again.
    pub fn rustc_flags(self) -> [&'static str; 12] {
        [
            self.pick("-Ctarget-cpu=sm_75", "-Ctarget-cpu=gfx90a"),
            "--cfg=tilefold_device",
            "--cap-lints=warn",
            "-Zunstable-options",
            "-Cpanic=immediate-abort",
            "-Copt-level=3",
            "-Cno-prepopulate-passes",
            // It would turn one barrier between two branches on one condition into two.
            "-Zmir-enable-passes=-JumpThreading",
            "-Zmerge-functions=disabled",
            "-Cdebuginfo=0",
            "-Cdebug-assertions=off",
            "-Coverflow-checks=off",
        ]
    }

    /// The calling convention of a kernel, and its attributes for a block of `threads`.
    ///
    /// AMD's IEEE mode only makes `v_max` and `v_min` turn a signalling NaN into a quiet one instead
    /// of skipping it. With it off they skip every NaN, and need no instruction to quiet their inputs.
    ///
    /// Told the block size, `ptxas` spills to reach the next step of occupancy. So it is told only what
    /// it needs to know: that the last warp is partial, or that there are more than 256 threads, which
    /// cannot have 255 registers each. LLVM always knows, from the range of the thread id.
    pub fn kernel_header(self, threads: &str) -> (&'static str, String) {
        let is_plain =
            threads.parse().is_ok_and(|count: u32| count <= 256 && count.is_multiple_of(32));
        let bound = if is_plain { String::new() } else { format!(r#""nvvm.reqntid"="{threads}""#) };
        self.pick(
            ("ptx_kernel", bound),
            (
                "amdgpu_kernel",
                format!(
                    r#""amdgpu-flat-work-group-size"="{threads},{threads}" "uniform-work-group-size"="true" "amdgpu-ieee"="false" !reqd_work_group_size !{{i32 {threads}, i32 1, i32 1}}"#
                ),
            ),
        )
    }

    /// The attribute of a kernel that runs in clusters of `blocks`. It puts their size into the image,
    /// so that a plain launch forms them. LLVM leaves it out for targets before sm_90.
    pub fn cluster_attribute(self, blocks: &str) -> String {
        self.pick(format!(r#""{CLUSTER_ATTRIBUTE}"="{blocks},1,1" "#), String::new())
    }

    pub fn thread_id_intrinsic(self) -> &'static str {
        self.pick("llvm.nvvm.read.ptx.sreg.tid.x", "llvm.amdgcn.workitem.id.x")
    }

    /// The address space of a thread's stack.
    pub fn private_space(self) -> u32 {
        self.pick(0, 5)
    }
}

/// The functions `tilefold_{name}_32` and `_64`, which are atomic among the threads of LLVM's `scope`.
fn atomics(name: &str, scope: &str) -> String {
    let of_width = |(bits, float): (u32, &str)| {
        include_str!("shim/atomic.ll")
            .replace("$NAME", &format!("{name}_{bits}"))
            .replace("$INTEGER", &format!("i{bits}"))
            .replace("$FLOAT", float)
            .replace("$BYTES", &(bits / 8).to_string())
            .replace("$SCOPE", scope)
    };
    [(32, "float"), (64, "double")].map(of_width).concat()
}
