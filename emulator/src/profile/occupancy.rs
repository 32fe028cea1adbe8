//! How many blocks fit a multiprocessor at once.

use super::resources::Usage;

/// An SM, a CU of CDNA, or a pair of CUs of RDNA. Each has four schedulers.
pub struct Multiprocessor {
    /// For each scheduler: its warps, and its registers for each lane.
    warps: u32,
    registers: u32,
    /// A warp gets registers in multiples of this.
    register_step: u32,
    /// For each scheduler, where they can run out.
    scalar_registers: Option<u32>,
    blocks: u32,
    shared_bytes: u32,
    /// A block gets shared memory in multiples of this, after the system has added its own.
    shared_step: u32,
    shared_reserve: u32,
}

impl Multiprocessor {
    /// From the CUDA Programming Guide's table of compute capabilities, and LLVM's AMDGPU back end.
    pub fn of(target: &str, lanes: u32) -> Option<Multiprocessor> {
        let nvidia = |warps: u32, blocks, kib: u32, is_recent| Multiprocessor {
            warps: warps / 4,
            registers: 512,
            register_step: 8,
            scalar_registers: None,
            blocks,
            shared_bytes: kib << 10,
            shared_step: if is_recent { 128 } else { 256 },
            shared_reserve: if is_recent { 1024 } else { 0 },
        };
        let cdna = |kib: u32, shared_step| Multiprocessor {
            scalar_registers: Some(800),
            shared_step,
            ..nvidia(32, 32, kib, false)
        };
        let rdna = |registers: u32, step: u32| Multiprocessor {
            registers: registers * 32 / lanes,
            register_step: step * 32 / lanes,
            shared_step: 512,
            ..nvidia(64, 32, 128, false)
        };
        Some(match target {
            "gfx90a" | "gfx942" | "gfx9-4-generic" => cdna(64, 512),
            "gfx950" => cdna(160, 1280),
            "gfx1100" | "gfx1101" | "gfx1151" => rdna(1536, 24),
            "gfx1200" | "gfx1201" | "gfx12-generic" => rdna(1536, 24),
            _ if target.starts_with("gfx1") => rdna(1024, 16),
            _ => match capability(target)? {
                70 | 72 => nvidia(64, 32, 96, false),
                75 => nvidia(32, 16, 64, false),
                80 => nvidia(64, 32, 164, true),
                86 => nvidia(48, 16, 100, true),
                87 => nvidia(48, 16, 164, true),
                89 | 120 | 121 => nvidia(48, 24, 100, true),
                90 | 100 | 103 => nvidia(64, 32, 228, true),
                _ => return None,
            },
        })
    }

    /// Without a `usage`, registers are taken not to be what runs out.
    pub fn blocks(&self, warps: u32, shared_bytes: u32, usage: Option<Usage>) -> u32 {
        let by_registers = usage.map_or(self.warps, |usage| {
            let scalar = self.scalar_registers.map(|all| all / usage.scalar_registers.max(1));
            let steps = usage.registers.max(1).div_ceil(self.register_step);
            (self.registers / self.register_step / steps).min(scalar.unwrap_or(u32::MAX))
        });
        let shared = (shared_bytes + self.shared_reserve).next_multiple_of(self.shared_step);
        let by_shared = self.shared_bytes.checked_div(shared).unwrap_or(u32::MAX);
        (4 * self.warps.min(by_registers) / warps).min(by_shared).min(self.blocks)
    }
}

/// The 90 of `sm_90` or `sm_90a`.
pub fn capability(target: &str) -> Option<u32> {
    target.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok()
}
