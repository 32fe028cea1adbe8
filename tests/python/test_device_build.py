"""A GPU's build of a module has what the host's has: its dependencies, variables and files."""

import json
import re
from pathlib import Path

from crates import FEATURES, Release, cargo, edit, only_error, package, program, project, started

NUMBER = """
pub const fn number(text: &str) -> u32 {
    match u32::from_str_radix(text.trim_ascii(), 10) {
        Ok(number) => number,
        Err(_) => panic!(),
    }
}
"""

SCRIPT = """
fn main() {
    println!("cargo::rerun-if-env-changed=OF_SCRIPT");
    println!("cargo:rerun-if-changed=data");
    let files = std::fs::read_dir("data").unwrap().count();
    println!("cargo::rustc-env=FROM_FILES={}", 600000 + files);
    println!("cargo::rustc-env=FROM_VARIABLE={}", std::env::var("OF_SCRIPT").unwrap());
}
"""

DEPENDENCY = f"""#![no_std]
{NUMBER}
pub const OWN: [u32; 6] = [
    number(env!("RUSTY_DEPENDENCY")),
    number(include_str!("../../of dependency.txt")),
    number(env!("FROM_VARIABLE")),
    number(env!("FROM_FILES")),
    700000 + number(env!("CARGO_PKG_VERSION_MINOR")),
    // The build script of the crate above sets this one for that crate alone.
    if option_env!("OF_APP").is_some() {{ 800001 }} else {{ 800000 }},
];
"""

READER = """
#[tilefold::kernels(targets(sm_90))]
mod gpu {
    use numbers::number;
    use tilefold::prelude::*;

    const OWN: [u32; 6] = [
        number(match option_env!("SCALE") { Some(text) => text, None => "100000" }),
        number(include_str!("of module.txt")),
        number(include_str!(concat!(env!("OUT_DIR"), "/generated.txt"))),
        910000 + number(env!("CARGO_PKG_VERSION_MINOR")),
        number(env!("OF_APP")),
        if cfg!(of_app) { 930001 } else { 930000 },
    ];

    #[kernel(threads = 1)]
    pub fn read(y: ViewMut<u32>) {
        static_for::<0, 6, 1>(|i| {
            y.set([4 * i], OWN[i]);
            y.set([4 * i + 2], numbers::OWN[i]);
        });
    }
}

fn main() -> Result<(), tilefold::Error> {
    let device = tilefold::Device::sim(tilefold::Target::Sm90);
    let mut y = device.zeros::<u32>(24)?;
    gpu::read::launch(&device, 1, &mut y)?;
    println!("{:?}\\n{}", y.to_vec()?, gpu::MODULE.images()[0].listing().unwrap());
    Ok(())
}
"""

APP_SCRIPT = """
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=OF_APP=920000");
    println!("cargo::rustc-check-cfg=cfg(of_app)");
    println!("cargo::rustc-cfg=of_app");
    std::fs::write(std::env::var("OUT_DIR").unwrap() + "/generated.txt", "900000").unwrap();
}
"""


def manifest(release: Release, dependencies: str) -> str:
    own = f'tilefold = {{ version = "0.1", {FEATURES} }}'
    return package("newcomer", f"{own}\n{dependencies}") + release.patches


def test_an_image_follows_every_variable_and_file(release: Release, tmp_path: Path) -> None:
    files = {
        "Cargo.toml": manifest(release, 'numbers = { path = "numbers" }'),
        "build.rs": APP_SCRIPT,
        "src/main.rs": READER,
        "src/of module.txt": "200000",
        "of dependency.txt": "400000",
        "numbers/Cargo.toml": package("numbers").replace("0.1.0", "0.7.0"),
        "numbers/build.rs": SCRIPT,
        "numbers/data/one": "",
        "numbers/src/lib.rs": DEPENDENCY,
    }
    crate = project(tmp_path, files)
    variables = {"RUSTY_DEPENDENCY": "300000", "OF_SCRIPT": "500000"}
    expected = {100000, 200000, 300000, 400000, 500000, 600001, 700007, 800000}
    expected |= {900000, 910001, 920000, 930001}

    def check(*changed: int) -> None:
        expected.symmetric_difference_update(changed)
        printed = cargo(crate, "run", **variables).stdout
        for results in printed.split("\n", 1):
            assert {int(number) for number in re.findall(r"\b\d{6}\b", results)} == expected

    check()
    for name, old in [("SCALE", 100000), ("RUSTY_DEPENDENCY", 300000), ("OF_SCRIPT", 500000)]:
        variables[name] = str(old + 1)
        check(old, old + 1)
    for name, old in [("src/of module.txt", 200000), ("of dependency.txt", 400000)]:
        edit(crate / name, str(old), str(old + 1))
        check(old, old + 1)
    (crate / "numbers/data/two").touch()
    check(600001, 600002)

    assert "Compiling" not in cargo(crate, "build", **variables).stderr
    (crate / "src/main.rs").touch()
    again = cargo(crate, "build", UNREAD="1", **variables)
    assert "tilefold: spent" in again.stderr
    assert not started(again)


LINKED = """
#[tilefold::kernels(targets(sm_90, gfx942), listings)]
mod gpu {
    use tilefold::prelude::*;

    #[kernel(threads = 32)]
    pub fn linked(x: View<f32>, y: ViewMut<f32>) {
        let (t, x) = (thread_id(), x.at([thread_id()]));
        y.set([t], libm::erff(x) + outer::wrap(x) + outer::TABLE[t % 3] as f32);
    }
}

fn main() {
    gpu::MODULE.images().iter().for_each(|image| println!("{}====", image.listing().unwrap()));
}
"""

OUTER = """#![no_std]
pub static TABLE: [u32; 3] = [0x5a5a_5a5a; 3];
#[inline(never)]
pub fn wrap(x: f32) -> f32 { unsafe { marked(inner::turn(x)) } }
tilefold::assembly! {
    unsafe fn marked(x: f32) -> f32 {
        nvidia => "xor.b32 {0}, {x}, 0x1badcafe;",
        amd => "v_xor_b32 {0}, 0x1badcafe, {x}",
        _ => x,
    }
}
"""

INNER = """#![no_std]
#[inline(never)]
pub fn turn(x: f32) -> f32 { x % 1234.5 }
"""


def test_functions_and_statics_of_other_crates_link(release: Release, tmp_path: Path) -> None:
    files = {
        "Cargo.toml": manifest(release, 'libm = "0.2"\nouter = { path = "outer" }'),
        "src/main.rs": LINKED,
        "outer/Cargo.toml": package("outer", 'inner = { path = "../inner" }\ntilefold = "0.1"'),
        "outer/src/lib.rs": OUTER,
        "inner/Cargo.toml": package("inner"),
        "inner/src/lib.rs": INNER,
    }
    ptx, amd, _ = cargo(project(tmp_path, files), "run").stdout.split("====")
    assert not re.search(r"\.extern \.(func|global)|\bcall\b|s_swappc", ptx + amd)
    for listing in [ptx, amd]:
        # The divisor; the bound of one of erff's ranges; and the table, or its value as a float.
        assert "449a5000" in listing.lower()
        assert re.search(r"3f57ffff|3f580000|1062731775|1062731776", listing, re.IGNORECASE)
        assert re.search(r"4eb4b4b5|ZZZZ|90, 90, 90, 90|1515870810", listing, re.IGNORECASE)
        assert "0x1badcafe" in listing
    # The dependency's `%` is the exact one, which rounds where LLVM's truncates.
    assert "cvt.rni.f32.f32" in ptx


SIMULATED = """
const EPS: f32 = 1e-6;
const COMPUTED: f32 = half(3.0);
const fn half(x: f32) -> f32 { x / 2.0 }
struct Pair(f32);

#[tilefold::kernels]
mod gpu {
    use super::*;
    use tilefold::prelude::*;

    struct Dual(f32, u32);
    impl Dual {
        fn tanh(&self) -> f32 { self.0 }
        fn exp(self) -> Dual { self }
        fn log(&mut self, by: u32) -> &u32 { self.1 += by; &self.1 }
    }
    #[repr(packed)]
    struct Packed(u8, f32);
    trait Wave { fn cos(self) -> f32; }
    impl Wave for u32 { fn cos(self) -> f32 { 1.0 } }

    #[kernel(threads = 1)]
    pub fn kernel(y: ViewMut<f32>) {
        let (x, mut dual, packed) = (y.at([0]), Dual(2.0, 0), Packed(1, 0.0));
        dual.log(3);
        let own = dual.tanh() + *dual.exp().log(4) as f32 + 0u32.cos() + packed.0 as f32;
        let exact = x.sqrt() + x.floor() + super::EPS * 0.0 + crate::EPS * EPS * 0.0;
        let mut sum = x.tanh(); // warns
        sum += (x + 1.0).ln(); // warns
        sum += packed.1.sin(); // warns
        sum += [x].iter().map(|x| x.powi(2)).sum::<f32>(); // warns
        sum += f32::sinh(x); // warns
        sum += super::COMPUTED; // warns
        sum += crate::half(x); // warns
        sum += Pair(x).0; // warns
        #[cfg(not(test))]
        let sum = sum + x.tan() + super::half(x);
        y.set([0], own + exact + sum);
    }
}

mod importer {
    use tilefold::prelude::*;

    #[tilefold::kernels]
    mod bare {
        use super::*;

        #[kernel(threads = 1)]
        pub fn kernel(_: ViewMut<f32>) {} // warns
    }
}

fn main() -> Result<(), tilefold::Error> {
    let device = tilefold::Device::sim(tilefold::Target::Sm90);
    let mut y = device.zeros::<f32>(1)?;
    gpu::kernel::launch(&device, 1, &mut y)?;
    println!("{:?}", y.to_vec()?);
    Ok(())
}
"""


def test_the_simulator_warns_of_what_a_gpu_lacks(release: Release, tmp_path: Path) -> None:
    crate = release.crate(tmp_path, SIMULATED, features="features = []")
    *records, printed = cargo(crate, "run", "--message-format=json").stdout.splitlines()
    assert printed == "[12.5]"
    said = [record["message"] for record in map(json.loads, records) if "message" in record]
    assert all("only in the simulator" in message["message"] for message in said), said
    lines = sorted(message["spans"][0]["line_start"] for message in said)
    assert lines == [n for n, line in enumerate(SIMULATED.split("\n"), 1) if "// warns" in line]


def test_constants_come_from_other_files(release: Release, tmp_path: Path) -> None:
    body = "y.set([0], f32::from_bits(crate::config::sizes::BITS + NEAR));"
    files = {
        "Cargo.toml": manifest(release, ""),
        "src/main.rs": "mod config;\nconst NEAR: u32 = 456;" + program(body, "use super::*;"),
        "src/config.rs": "pub mod sizes;",
        "src/config/sizes.rs": "const BASE: u32 = 123;\npub const BITS: u32 = BASE * 1000;",
    }
    crate = project(tmp_path, files)
    assert "123456" in cargo(crate, "run").stdout
    edit(crate / "src/config/sizes.rs", "123", "321")
    assert "321456" in cargo(crate, "run").stdout

    # The macro reads the file of the module's name, where the host takes another.
    (crate / "src/other.rs").write_text("pub const BITS: u32 = 1;")
    edit(crate / "src/config.rs", "pub mod", '#[path = "other.rs"] pub mod')
    message, line = only_error(crate)
    assert "a GPU would get another value for this constant" in message
    assert "sizes::BITS" in line


def test_a_function_outside_the_module(release: Release, tmp_path: Path) -> None:
    main = "fn one() -> f32 { 1.0 }" + program("y.set([0], super::one());")
    message, line = only_error(release.crate(tmp_path, main))
    assert "from outside the module only constants" in message
    assert "super::one()" in line


def test_a_selector_that_the_shim_does_not_know(release: Release, tmp_path: Path) -> None:
    items = 'unsafe extern "C" { safe fn tilefold_redux(lanes: u32, word: u32, op: u32) -> u32; }'
    main = program("y.set([0], tilefold_redux(!0, 1, 99) as f32);", items)
    message, _ = only_error(release.crate(tmp_path, main))
    assert "kernel `kernel` asks the hardware for an unknown operation 99" in message


def test_assembly_that_does_not_assemble(release: Release, tmp_path: Path) -> None:
    items = 'tilefold::assembly! { unsafe fn wrong() -> f32 { amd => "v_none {0}", _ => 0.0 } }'
    main = program("y.set([0], unsafe { wrong() });", items).replace("sm_90", "gfx942")
    message, _ = only_error(release.crate(tmp_path, main))
    assert "does not assemble for gfx942" in message
    assert "v_none" in message
