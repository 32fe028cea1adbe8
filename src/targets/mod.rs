//! The GPU architectures that kernels are compiled for and that the simulator stands in for.

pub(crate) mod instruction;

use core::cmp::Ordering;

#[derive(Clone, Copy)]
enum Family {
    Nvidia,
    Cdna,
    Rdna,
}

macro_rules! targets {
    ($($(#[$doc:meta])* $variant:ident = $id:literal, $name:literal, $family:ident $generation:literal, $shared_kib:literal, $is_default:literal;)*) => {
        /// A GPU architecture. They are ordered as in [`KNOWN`](Target::KNOWN). The numbers of its
        /// variants are not part of the API.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(u32)]
        pub enum Target {
            $($(#[$doc])* $variant = $id,)*
        }

        impl Target {
            /// Every target, NVIDIA's first, each vendor's from old to new.
            pub const KNOWN: &[Target] = &[$(Target::$variant),*];

            /// All that a module is compiled for unless it names its targets, in the same order.
            pub const ALL: &[Target] = &{
                let (mut all, mut len) = ([Target::KNOWN[0]; 0 $(+ $is_default as usize)*], 0);
                $(if $is_default {
                    all[len] = Target::$variant;
                    len += 1;
                })*
                assert!(len == all.len());
                all
            };

            /// The vendor's name for it, such as `sm_90` or `gfx942`.
            pub const fn name(self) -> &'static str {
                match self { $(Target::$variant => $name,)* }
            }

            /// The most shared memory that one block can have, in bytes.
            pub const fn max_shared_bytes(self) -> usize {
                match self { $(Target::$variant => $shared_kib * 1024,)* }
            }

            /// NVIDIA's compute capability, as 90 for 9.0, or the number of a CDNA or an RDNA.
            pub(crate) const fn generation(self) -> u32 {
                match self { $(Target::$variant => $generation,)* }
            }

            #[inline]
            const fn rank(self) -> u32 {
                enum Row { $($variant,)* }
                match self { $(Target::$variant => Row::$variant as u32,)* }
            }
        }

        impl Family {
            /// Its targets from `generation` on, as a bit for each id.
            const fn since(self, generation: u32) -> u64 {
                0 $(| ((self as u8 == Family::$family as u8 && $generation >= generation) as u64) << $id)*
            }
        }
    };
}

include!("table.rs");

/// The most threads in a block, on every target.
pub(crate) const MAX_THREADS: usize = 1024;

/// The most blocks in a cluster, on any GPU.
pub(crate) const MAX_CLUSTER: usize = 16;

impl Target {
    #[inline]
    const fn is_among(self, ids: u64) -> bool {
        ids >> self as u32 & 1 == 1
    }

    /// Whether this is an NVIDIA architecture.
    #[inline]
    pub const fn is_nvidia(self) -> bool {
        self.is_among(const { Family::Nvidia.since(0) })
    }

    /// Lanes in a hardware warp.
    #[inline]
    pub const fn lanes(self) -> usize {
        if self.is_among(const { Family::Cdna.since(0) }) { 64 } else { 32 }
    }

    /// Whether it runs kernels with `cluster = ..`: NVIDIA's do from `sm_90` on.
    #[inline]
    pub const fn has_clusters(self) -> bool {
        self.is_among(const { Family::Nvidia.since(90) })
    }

    /// Whether the driver can compile this target's PTX for a GPU of `capability`, as 90 for 9.0.
    #[cfg(any(feature = "cuda", feature = "emulator"))]
    pub(crate) const fn runs_on_capability(self, capability: u32) -> bool {
        self.is_nvidia() && self.generation() <= capability
    }

    /// Whether ROCm loads this target's code object on a GPU of `architecture`, such as `gfx1151`.
    #[cfg(any(feature = "hip", feature = "emulator"))]
    pub(crate) fn runs_on_architecture(self, architecture: &str) -> bool {
        let number = architecture.strip_prefix("gfx").and_then(|number| number.parse().ok());
        match (self, number) {
            (Target::Gfx103Generic, Some(1030..=1036))
            | (Target::Gfx11Generic, Some(1100..=1103 | 1150..=1153))
            | (Target::Gfx12Generic, Some(1200 | 1201)) => true,
            _ => self.name() == architecture,
        }
    }

    /// The target that the vendor calls `name`.
    pub fn from_name(name: &str) -> Option<Target> {
        Target::KNOWN.iter().copied().find(|target| target.name() == name)
    }
}

impl Ord for Target {
    #[inline]
    fn cmp(&self, other: &Target) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Target {
    #[inline]
    fn partial_cmp(&self, other: &Target) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl core::fmt::Display for Target {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(tilefold_device)]
unsafe extern "C" {
    /// rustc runs once for each vendor, and each target's build then fills this constant in.
    #[link_name = "tilefold_constant_target"]
    pub(crate) safe fn current() -> Target;
}

#[cfg(test)]
#[test]
fn each_target_has_its_family_s_traits() {
    let those = |has: fn(Target) -> bool| {
        let names = Target::KNOWN.iter().filter(|&&target| has(target)).map(|target| target.name());
        names.collect::<Vec<_>>().join(" ")
    };
    assert_eq!(those(Target::is_nvidia), "sm_75 sm_80 sm_86 sm_89 sm_90 sm_100 sm_120");
    assert_eq!(those(Target::has_redux), "sm_80 sm_86 sm_89 sm_90 sm_100 sm_120");
    assert_eq!(those(Target::has_clusters), "sm_90 sm_100 sm_120");
    assert_eq!(those(Target::converts_to_e4m3), "sm_89 sm_90 sm_100 sm_120");
    assert_eq!(those(|target| target.lanes() == 64), "gfx90a gfx942 gfx950");
    assert_eq!(those(Target::has_permlane_swap), "gfx950");
    assert_eq!(
        those(Target::is_rdna),
        "gfx10-3-generic gfx1030 gfx11-generic gfx1100 gfx12-generic gfx1201"
    );
    assert_eq!(
        those(|target| Target::ALL.contains(&target)),
        "sm_75 sm_80 sm_90 sm_100 gfx90a gfx942 gfx950 gfx1100 gfx1201"
    );
    #[cfg(feature = "cuda")]
    assert_eq!(those(|target| target.runs_on_capability(87)), "sm_75 sm_80 sm_86");
    #[cfg(feature = "hip")]
    {
        assert_eq!(those(|target| target.runs_on_architecture("gfx1100")), "gfx11-generic gfx1100");
        assert_eq!(those(|target| target.runs_on_architecture("gfx1153")), "gfx11-generic");
        assert_eq!(those(|target| target.runs_on_architecture("gfx1250")), "");
    }
    assert!(Target::KNOWN.is_sorted_by(|earlier, later| earlier < later));
}
