// The one list of targets. The library and the macros each include it, with a `targets!` of their own.
//
// A row is the variant, its id, its name, its family and generation, a block's shared memory in KiB,
// and whether a module that names no targets is compiled for it. NVIDIA's generation is the compute
// capability. The id is what an image's code knows its target by: any unused number below 64 will do.
// Rows are in the order of `Target::KNOWN`, and a GPU loads the last image that runs on it.
targets! {
    /// NVIDIA Turing: T4, RTX 20.
    Sm75 = 1, "sm_75", Nvidia 75, 64, true;
    /// NVIDIA Ampere: A100. Its PTX also runs on RTX 30 and 40, which have 99 KB of shared memory.
    Sm80 = 2, "sm_80", Nvidia 80, 163, true;
    /// NVIDIA Ampere: RTX 30, A10, A40.
    Sm86 = 10, "sm_86", Nvidia 86, 99, false;
    /// NVIDIA Ada: RTX 40, L4, L40.
    Sm89 = 11, "sm_89", Nvidia 89, 99, false;
    /// NVIDIA Hopper: H100, H200.
    Sm90 = 3, "sm_90", Nvidia 90, 227, true;
    /// NVIDIA Blackwell: B200. Its PTX also runs on RTX 50, which has 99 KB of shared memory.
    Sm100 = 4, "sm_100", Nvidia 100, 227, true;
    /// NVIDIA Blackwell: RTX 50.
    Sm120 = 12, "sm_120", Nvidia 120, 99, false;
    /// AMD CDNA 2: MI210, MI250.
    Gfx90a = 5, "gfx90a", Cdna 2, 64, true;
    /// AMD CDNA 3: MI300, MI325.
    Gfx942 = 6, "gfx942", Cdna 3, 64, true;
    /// AMD CDNA 4: MI350, MI355.
    Gfx950 = 7, "gfx950", Cdna 4, 160, true;
    /// All of AMD's RDNA 2: gfx1030 to gfx1036. It needs ROCm 7.
    Gfx103Generic = 13, "gfx10-3-generic", Rdna 2, 64, false;
    /// AMD RDNA 2: RX 6800, RX 6900.
    Gfx1030 = 14, "gfx1030", Rdna 2, 64, false;
    /// All of AMD's RDNA 3 and 3.5: gfx1100 to gfx1103, and gfx1150 to gfx1153. It needs ROCm 7.
    Gfx11Generic = 15, "gfx11-generic", Rdna 3, 64, false;
    /// AMD RDNA 3: RX 7900.
    Gfx1100 = 8, "gfx1100", Rdna 3, 64, true;
    /// All of AMD's RDNA 4: gfx1200 and gfx1201. It needs ROCm 7.
    Gfx12Generic = 16, "gfx12-generic", Rdna 4, 64, false;
    /// AMD RDNA 4: RX 9070.
    Gfx1201 = 9, "gfx1201", Rdna 4, 64, true;
}
