//! Where the drivers are found, and what `auto` makes of those that fail.

use crate::mock::{Drivers, NAMES};
use crate::said;
use std::fs;
use std::path::Path;
use std::process::Command;
use tilefold::Device;

/// In a child, opens `auto` and says what came of it.
fn is_child() -> bool {
    if std::env::var_os("MOCK_GPU").is_none() {
        return false;
    }
    // SAFETY: it is a copy of the mock.
    let load = |file| unsafe { libloading::Library::new(file) }.unwrap();
    let _kept = std::env::var_os("LOAD_FIRST").map(load);
    let outcome = "auto".parse::<Device>().map(|device| device.to_string());
    eprintln!("driver: from here\n{}", outcome.unwrap_or_else(|error| format!("error: {error}")));
    true
}

/// Some cases need a machine whose own drivers cannot be found in place of the mock.
fn has_no_drivers() -> bool {
    let lacks = |opened: Result<Device, tilefold::Error>| {
        opened.is_err_and(|error| error.to_string().contains("is not installed"))
    };
    lacks(Device::cuda(0)) && lacks(Device::hip(0)) && !Path::new("/dev/nvidiactl").exists()
}

#[test]
fn auto_takes_the_simulator_only_where_no_gpu_is() {
    if is_child() {
        return;
    }
    let drivers = Drivers::build();
    let auto = |gpu: &str, start: &str| {
        let test = "opening::auto_takes_the_simulator_only_where_no_gpu_is";
        said(drivers.program(gpu).env("MOCK_START", start), test).trim_end().to_owned()
    };
    assert_eq!(auto("sm_89", "0"), "cuda:0 (Mock, sm_89)");
    assert_eq!(auto("gfx1151", "0"), "hip:0 (Mock, gfx1151)");
    assert_eq!(
        auto("sm_89", "803"),
        "error: cannot open cuda:0: cuInit failed with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)"
    );
    assert_eq!(
        auto("gfx942", "35"),
        "error: cannot open hip:0: hipGetDeviceCount failed with hipErrorInsufficientDriver (35)"
    );
    if !has_no_drivers() {
        return;
    }
    assert_eq!(auto("none", "0"), "sim:sm_90");
    // A toolkit's stub.
    assert_eq!(auto("sm_89", "34"), "sim:sm_90");

    let [cuda, hip] = NAMES.map(|name| drivers.directory().join(name));
    fs::write(&cuda, "damaged").unwrap();
    let refusal = auto("sm_89", "0");
    assert!(
        refusal.starts_with("error: cannot open cuda:0: libcuda.so.1 does not load: "),
        "{refusal}"
    );
    assert_eq!(auto("gfx942", "0"), "hip:0 (Mock, gfx942)", "a GPU that works is taken");

    fs::remove_file(cuda).unwrap();
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "tests/drivers/mock.c", "-o"]).arg(&hip);
    assert!(
        compile
            .arg("-DhipGetDevicePropertiesR0600=hipGetDeviceProperties")
            .status()
            .unwrap()
            .success()
    );
    let refusal = auto("gfx942", "0");
    assert!(refusal.starts_with("error: cannot open hip:0: it needs ROCm 6 or later"), "{refusal}");

    fs::remove_file(hip).unwrap();
    assert_eq!(auto("sm_89", "0"), "sim:sm_90");
}

#[test]
fn hip_is_found_under_each_name_and_in_the_process() {
    if is_child() {
        return;
    }
    let (drivers, root) = (Drivers::build(), tempfile::tempdir().unwrap());
    let (root, library) = (root.path(), drivers.directory().join(NAMES[1]));
    let assert_found = |child: &mut Command| {
        let test = "opening::hip_is_found_under_each_name_and_in_the_process";
        assert_eq!(said(child, test), "hip:0 (Mock, gfx942)\n", "{child:?}");
    };
    let lib = root.join("lib");
    fs::create_dir(&lib).unwrap();
    let mut places = vec![("ROCM_PATH", root), ("HIP_PATH", root)];
    places.extend(has_no_drivers().then_some(("LD_LIBRARY_PATH", &*lib)));
    let without_drivers = || {
        let mut child = drivers.program("gfx942");
        child.env_remove("ROCM_PATH");
        child
    };
    let mut file = lib.join("moved");
    fs::rename(library, &file).unwrap();
    for name in ["libamdhip64.so", "libamdhip64.so.6", "libamdhip64.so.7"] {
        fs::rename(std::mem::replace(&mut file, lib.join(name)), lib.join(name)).unwrap();
        for (variable, place) in &places {
            assert_found(without_drivers().env(variable, place));
        }
    }

    // A wheel's copy, under a name that no search has, wins over the one that is installed.
    let in_wheel = root.join("libamdhip64-0a1b2c3d.so");
    fs::rename(&file, &in_wheel).unwrap();
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "tests/drivers/mock.c", r#"-DMODEL="Other""#, "-o"]);
    assert!(compile.arg(&file).status().unwrap().success());
    assert_found(without_drivers().env("ROCM_PATH", root).env("LOAD_FIRST", in_wheel));
}
