//! What the device build made of the other tests' kernels.

#[path = "../../benches/codegen/fusing.rs"]
mod fusing;
#[path = "../../benches/codegen/measure.rs"]
mod measure;

use crate::*;
use measure::{Machine, assert_lean, assert_ready_made, llvm_tool, ptx_of, run};
use std::process::Command;
use tilefold::Target;
use tilefold::runtime::Module;

#[tilefold::kernels(listings)]
mod six {
    include!("../../benches/codegen/six.rs");
}

#[tilefold::kernels(listings)]
mod loops {
    include!("../../benches/build/loops.rs");
}

fn assert_all_lean(module: Module) {
    assert_eq!(module.images().iter().map(|image| image.target()).collect::<Vec<_>>(), Target::ALL);
    for image in module.images() {
        let mut names: Vec<_> = module.kernels().iter().map(|kernel| kernel.name()).collect();
        names.sort_unstable();
        assert_eq!(assert_lean(image).into_keys().collect::<Vec<_>>(), names);
    }
}

macro_rules! lean {
    ($($name:ident $module:path;)*) => {$(
        #[test]
        fn $name() {
            assert_all_lean($module);
        }
    )*};
}

lean! {
    all_reduces_assemble_without_local_memory_or_calls all_reduce::gpu::MODULE;
    so_do_placed_barriers barriers::gpu::MODULE;
    so_do_the_awkward_cases cases::gpu::MODULE;
    so_do_all_kinds_of_argument launch::gpu::MODULE;
    so_does_the_math math::gpu::MODULE;
    so_does_an_array_of_256 meta::gpu::MODULE;
    so_do_all_operators_and_elements operators::gpu::MODULE;
    so_does_a_spread_of_shapes shapes::spread::MODULE;
    so_do_shared_reduces shared::gpu::MODULE;
    so_do_tiles tiles::gpu::MODULE;
    so_does_quantising quantize::gpu::MODULE;
}

#[test]
fn the_ways_around_the_traps_cost_nothing() {
    for image in traps::gpu::MODULE.images() {
        let kernels = assert_lean(image);
        for name in ["row_max", "total", "pick"] {
            let [helped, by_hand] =
                [name, &format!("{name}_by_hand")].map(|name| kernels[name].instructions.len());
            assert!(helped <= by_hand, "{name} on {}: {helped} for {by_hand}", image.target());
        }
    }
}

#[test]
fn the_six_kernels_take_the_tuned_path() {
    for image in six::MODULE.images() {
        let target = image.target();
        for (name, machine) in assert_lean(image) {
            let what = format!("{name} on {target}");
            assert_eq!(machine.barriers(), 1, "{what}");
            assert_eq!(
                machine.load_widths(),
                vec![16; if name == "max_f32" { 4 } else { 1 }],
                "{what}"
            );
            if target.is_nvidia() {
                let ptx = ptx_of(image.listing().unwrap(), &name);
                let by_redux =
                    target != Target::Sm75 && (name == "sum_i32" || name == "argmax_f32");
                assert_eq!(
                    (ptx.contains("redux.sync"), ptx.contains("shfl.sync")),
                    (by_redux, !by_redux),
                    "{what}"
                );
                assert!(ptx.contains("ld.global.nc.v"), "{what}");
                assert_eq!(ptx.contains("cvt.f32.f16"), name == "sum_f16", "{what}");
            } else {
                assert!(
                    machine.count(&["_dpp"]) >= 4 && machine.count(&["ds_write", "ds_store"]) == 1,
                    "{what}"
                );
                assert_eq!(
                    machine.count(&["ds_swizzle", "ds_bpermute"]),
                    0,
                    "{what}: LDS traffic inside a wave"
                );
                assert_eq!(machine.count(&["v_permlanex16"]) > 0, target.lanes() == 32, "{what}");
                assert_eq!(
                    machine.count(&["SCOPE_SYS", "SCOPE_DEV", "buffer_inv", "gl1_inv"]),
                    0,
                    "{what}: a wide fence"
                );
            }
        }
    }
}

#[test]
fn a_flat_loop_and_nested_loops_give_the_same_machine_code() {
    for image in loops::MODULE.images() {
        let kernels = assert_lean(image);
        for extents in ["4x4", "8x8", "4x4x4"] {
            let [flat, nested] =
                ["flat", "nested"].map(|kind| &kernels[&format!("{kind}_{extents}")]);
            assert!(flat.store_widths().iter().sum::<usize>() >= 64);
            assert_eq!(flat.instructions, nested.instructions, "{extents} on {}", image.target());
        }
    }
}

#[test]
fn a_large_block_leaves_room_for_its_registers() {
    let ptx = |module: Module| module.image(Target::Sm90).unwrap().listing().unwrap();
    assert!(ptx(operators::gpu::MODULE).contains(".reqntid 1024"));
    assert!(!ptx_of(ptx(ops::more::MODULE), "softmax_wide").contains(".reqntid"));
}

#[test]
fn ready_made_kernels_have_16_byte_loads_and_no_spills() {
    for image in [ops::everywhere::MODULE, ops::more::MODULE].iter().flat_map(Module::images) {
        assert_ready_made(image);
    }
}

#[test]
fn top_k_and_sampling_have_no_spills() {
    for image in [ops::top_k::gpu::MODULE, ops::sample::gpu::MODULE].iter().flat_map(Module::images)
    {
        assert_lean(image);
    }
}

/// For `tests/python/test_races.py`, which has a verifier of PTX give a second opinion.
#[test]
fn modules_are_exported() {
    let directory = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("exports");
    for (name, module) in [
        ("six", six::MODULE),
        ("barriers", barriers::gpu::MODULE),
        ("checker", checker::gpu::MODULE),
    ] {
        module.export(directory.join(name)).unwrap();
        assert!(directory.join(name).join("sm_90.ptx").is_file());
    }
}

#[test]
fn a_product_and_a_sum_are_never_fused() {
    for image in math::gpu::MODULE.images().iter().filter(|image| image.target().is_nvidia()) {
        // ptxas may fuse any that lack a rounding mode.
        assert!(
            !["mul.f32", "add.f32", "sub.f32", "mul.f64", "add.f64"]
                .iter()
                .any(|loose| image.listing().unwrap().contains(loose))
        );
    }
    for image in operators::gpu::MODULE.images() {
        let sum_of_squares = &Machine::of(image)["rows_2"];
        assert_eq!(
            sum_of_squares.count(&["FFMA", "v_fma", "v_mad_f32", "v_mac", "pk_fma", "dual_fma"]),
            0,
            "{}",
            image.target()
        );
    }
}

#[test]
fn ptxas_fuses_nothing_that_the_ptx_keeps_apart() {
    let modules = [lowering::gpu::MODULE, math::gpu::MODULE, quantize::gpu::MODULE, six::MODULE];
    for image in modules.iter().flat_map(Module::images).filter(|image| image.target().is_nvidia())
    {
        let fused = fusing::unasked(image.listing().unwrap(), image.target());
        assert!(fused.is_empty(), "on {}: {fused:#?}", image.target());
    }
}

#[test]
fn the_check_for_fusing_finds_it() {
    for &target in Target::ALL.iter().filter(|target| target.is_nvidia()) {
        let found = |kind: &str, bits: u32| {
            let ptx = format!(
                ".version 8.6\n.target {target}\n.address_size 64\n.entry k(.param .u64 at)\n{{
\t.reg .b64 %at;
\t.reg .b{bits} %x<3>;
\tld.param.u64 %at, [at];
\tld.global.v2.b{bits} {{%x0, %x1}}, [%at];
\tmul{kind} %x2, %x0, %x1;
\tadd{kind} %x2, %x2, %x0;
\tst.global.b{bits} [%at], %x2;
\tret;\n}}\n"
            );
            fusing::unasked(&ptx, target).len()
        };
        let newer = [(Target::Sm90, ".bf16x2", 32), (Target::Sm100, ".f32x2", 64)];
        let newer = newer
            .iter()
            .filter(|(since, ..)| target >= *since)
            .map(|&(_, kind, bits)| (kind, bits));
        // Without a rounding mode, `ptxas` is free to fuse.
        for (kind, bits) in [(".f32", 32), (".f64", 64), (".f16x2", 32)].into_iter().chain(newer) {
            assert_eq!(found(kind, bits), 1, "{kind} on {target}");
        }
        assert_eq!(found(".rn.f16x2", 32), 0, "on {target}");
    }
}

#[test]
fn no_remainder_is_left_to_llvm() {
    for image in lowering::gpu::MODULE.images() {
        let (target, listing) = (image.target(), image.listing().unwrap());
        if target.is_nvidia() {
            // LLVM's own is one division, truncated, with no loop.
            let ptx = ptx_of(listing, "remainders");
            assert!(ptx.contains("cvt.rni.f32.f32") && !ptx.contains("cvt.rzi"), "on {target}");
            assert!(!listing.contains("call"), "on {target}");
        } else {
            assert!(
                !listing.contains("v_frexp_mant_f32") && !listing.contains("s_swappc"),
                "on {target}"
            );
        }
    }
}

#[test]
fn the_operators_of_16_bit_floats_use_the_hardware() {
    for image in lowering::gpu::MODULE.images() {
        let (target, kernels) = (image.target(), Machine::of(image));
        let size = |name: &str| kernels[name].instructions.len();
        let sizes = ["sum_f16", "sum_bf16", "below"].map(size);
        // Most of AMD's targets, and sm_75, round to bf16 with a few integer instructions.
        let most = if target == Target::Sm90 { [58, 100, 70] } else { [110, 190, 80] };
        assert!(sizes.iter().zip(most).all(|(&size, most)| size <= most), "{sizes:?} on {target}");
    }
}

#[test]
fn a_thread_s_array_stays_out_of_lds() {
    for image in lowering::gpu::MODULE.images().iter().filter(|image| !image.target().is_nvidia()) {
        let code = &Machine::of(image)["private_array"];
        assert!(code.local_bytes >= 60 && code.count(&["ds_"]) == 0, "on {}", image.target());
    }
}

#[test]
fn barriers_are_neither_lost_nor_copied() {
    for image in barriers::gpu::MODULE.images() {
        let (target, kernels) = (image.target(), Machine::of(image));
        let cases = barriers::CASES.iter().filter_map(|case| Some((case.name, case.emitted?)));
        for (name, expected) in cases.chain([("guarded", 1)]) {
            let emitted = if target.is_nvidia() {
                ptx_of(image.listing().unwrap(), name).matches("bar.sync").count()
            } else {
                kernels[name].barriers()
            };
            assert_eq!(emitted, expected, "{name} on {target}");
        }
    }
}

/// The drivers copy each argument by the size that the image declares, so this is what ties the
/// launcher's slots to the code.
#[test]
fn each_image_declares_the_manifest_s_arguments_and_block_size() {
    let (module, work) = (launch::gpu::MODULE, tempfile::tempdir().unwrap());
    module.export(work.path()).unwrap();
    let manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(work.path().join("manifest.json")).unwrap()).unwrap();
    assert_eq!(manifest["version"], 1);
    let list = |value: &serde_json::Value| value.as_array().unwrap().clone();

    for (image, listed) in module.images().iter().zip(list(&manifest["images"])) {
        let (target, file) = (image.target(), work.path().join(listed["file"].as_str().unwrap()));
        assert_eq!(std::fs::read(&file).unwrap(), image.code());
        let notes = if target.is_nvidia() {
            String::new()
        } else {
            run(Command::new(llvm_tool("llvm-readobj")).arg("--notes").arg(&file))
        };

        for kernel in list(&manifest["kernels"]) {
            let (name, threads) = (kernel["name"].as_str().unwrap(), &kernel["block"][0]);
            let slots = list(&kernel["arguments"])
                .into_iter()
                .flat_map(|argument| list(&argument["slots"]));
            let slots: Vec<String> =
                slots.map(|slot| slot["type"].as_str().unwrap().to_owned()).collect();
            let declared: Vec<&str> = if target.is_nvidia() {
                let ptx = ptx_of(image.listing().unwrap(), name);
                // ptxas is told of a partial warp, and of more threads than can have every register.
                let needs_bound =
                    threads.as_u64().is_some_and(|count| count > 256 || count % 32 != 0);
                let bound = ptx.split_whitespace().skip_while(|&word| word != ".reqntid").nth(1);
                assert_eq!(bound, needs_bound.then(|| threads.to_string()).as_deref(), "{name}");
                let params = ptx.split(')').next().unwrap().split(".param").skip(1);
                params
                    .map(|param| {
                        if param.contains(".ptr") {
                            "pointer"
                        } else if param.contains("64 ") {
                            "b64"
                        } else {
                            "b32"
                        }
                    })
                    .collect()
            } else {
                let words = notes.split_whitespace().collect::<Vec<_>>().join(" ");
                let entry = words
                    .split(".args:")
                    .find(|entry| entry.contains(&format!(".symbol: {name}.kd")))
                    .unwrap();
                assert!(words.contains(&format!("amdhsa.target: amdgcn-amd-amdhsa--{target}")));
                for field in [
                    format!(".max_flat_workgroup_size: {threads} "),
                    format!(".wavefront_size: {}", target.lanes()),
                    ".private_segment_fixed_size: 0 ".into(),
                ] {
                    assert!(entry.contains(&field), "{name} on {target} lacks {field}");
                }
                let kinds = entry
                    .split(".size: ")
                    .skip(1)
                    .filter(|argument| !argument.contains(".value_kind: hidden"));
                kinds
                    .map(|argument| {
                        if argument.starts_with("8 .value_kind: global_buffer") {
                            "pointer"
                        } else if argument.starts_with('8') {
                            "b64"
                        } else {
                            "b32"
                        }
                    })
                    .collect()
            };
            assert_eq!(declared, slots, "{name} on {target}");
        }
    }
}
