use rand::prelude::*;
use std::fmt::Debug;
use std::sync::LazyLock;
use tilefold::element::Value;
use tilefold::{Buffer, Device, Error, Target};

pub type Outcome<T = ()> = Result<T, Error>;

pub static GPU: LazyLock<Option<Device>> = LazyLock::new(|| {
    let device: Device = "auto".parse().unwrap();
    device.statistics().is_none().then_some(device)
});

/// Whether `device` is the emulator of one of the `usual` targets, or of those that `TILEFOLD_TARGETS`
/// gives every module in their place.
fn emulates(device: &Device, usual: &str) -> bool {
    let given = option_env!("TILEFOLD_TARGETS").filter(|list| !list.is_empty());
    let mut targets = given.unwrap_or(usual).split([',', ' ', ';']);
    targets.any(|target| device.to_string() == format!("emu:{target}"))
}

/// Whether every test has to run on `device`.
fn is_required(device: &Device) -> bool {
    emulates(device, "sm_90,gfx942")
}

/// The default targets, and any other that `TILEFOLD_TARGETS` names.
fn built_targets() -> Vec<Target> {
    let given = option_env!("TILEFOLD_TARGETS").unwrap_or_default().split([',', ' ', ';']);
    let is_built =
        |it: &Target| Target::ALL.contains(it) || given.clone().any(|name| name == it.name());
    Target::KNOWN.iter().copied().filter(is_built).collect()
}

/// The emulator of each of `targets`, if this build has it.
pub fn emulators(targets: &[Target]) -> Vec<Device> {
    targets.iter().filter_map(|target| format!("emu:{target}").parse().ok()).collect()
}

/// Runs `test` on every simulated target; on the emulator, for each target that has an image; and on
/// the GPU, if there is one and it has an image.
pub fn on_each<T>(test: impl Fn(&Device) -> Outcome<T>) -> Vec<(Device, T)> {
    // Under a sanitizer only the GPU matters, and one simulated target to compare it with.
    let targets = if std::env::var_os("TILEFOLD_TEST_GPU").is_some() {
        vec![Target::Sm90]
    } else {
        built_targets()
    };
    let simulators = targets.iter().map(|&target| Device::sim(target));
    on(simulators.chain(emulators(&targets)), test)
}

/// [`on_each`] for large inputs: on three emulators and the GPU, or else on one simulator.
pub fn on_images<T>(test: impl Fn(&Device) -> Outcome<T>) -> Vec<(Device, T)> {
    let devices =
        emulators(&built_targets()).into_iter().filter(|it| emulates(it, "sm_90,gfx942,gfx1100"));
    on(devices.chain((!cfg!(feature = "emulator")).then(|| Device::sim(Target::Sm90))), test)
}

fn on<T>(
    devices: impl Iterator<Item = Device>,
    test: impl Fn(&Device) -> Outcome<T>,
) -> Vec<(Device, T)> {
    let run = |device: Device| match test(&device) {
        Ok(result) => Some((device, result)),
        Err(Error::NoImage(why)) if !is_required(&device) => {
            eprintln!("skipped on {device}: {why}");
            None
        }
        Err(error) => panic!("on {device}: {error}"),
    };
    devices.map(Device::strict).chain(GPU.clone()).filter_map(run).collect()
}

/// [`on_each`] for a result that has to have the same bits everywhere. `Debug` prints a float so
/// that it reads back exactly, and all NaNs alike.
pub fn same_on_each<T: Debug>(test: impl Fn(&Device) -> Outcome<T>) -> T {
    same_of(on_each(test))
}

pub fn same_of<T: Debug>(mut results: Vec<(Device, T)>) -> T {
    let (first, expected) = results.swap_remove(0);
    for (device, result) in results {
        assert_same(&result, &expected, &format!("{device} against {first}"));
    }
    expected
}

#[track_caller]
pub fn assert_same<T: Debug + ?Sized>(got: &T, expected: &T, what: &str) {
    let (got, expected) = (format!("{got:?}"), format!("{expected:?}"));
    let at =
        got.bytes().zip(expected.bytes()).take_while(|(a, b)| a == b).count().saturating_sub(40);
    assert!(
        got == expected,
        "{what}: from character {at}, got\n{:.200}\nexpected\n{:.200}",
        &got[at..],
        &expected[at..]
    );
}

/// Gives `launch` a zeroed buffer of `len`, and reads it back.
pub fn output<T: Value>(
    device: &Device,
    len: usize,
    launch: impl FnOnce(&mut Buffer<T>) -> Outcome,
) -> Outcome<Vec<T>> {
    let mut buffer = device.zeros(len)?;
    launch(&mut buffer)?;
    buffer.to_vec()
}

pub fn random(seed: u64) -> SmallRng {
    SmallRng::seed_from_u64(seed)
}

/// Floats of mixed sign and size, whose sum depends on the order.
pub fn floats(seed: u64, len: usize) -> Vec<f32> {
    let mut random = random(seed);
    (0..len)
        .map(|_| random.random_range(-1.0..1.0) * 2f32.powi(random.random_range(-3..4)))
        .collect()
}

#[track_caller]
pub fn assert_close(got: f64, expected: f64, tolerance: f64) {
    let same = got == expected || (got.is_nan() && expected.is_nan());
    assert!(
        same || (got - expected).abs() <= tolerance,
        "got {got}, expected {expected} within {tolerance}"
    );
}

#[track_caller]
pub fn assert_refused<T: Debug>(outcome: Outcome<T>, words: &str) {
    let message = outcome.expect_err(words).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn says_whether_a_gpu_takes_part() {
    use std::io::Write;
    // Past the test harness's capture, so that it shows in every run.
    let line = GPU
        .as_ref()
        .map_or("no GPU: the hardware half of each kernel test is SKIPPED".into(), |gpu| {
            format!("kernel tests also run on {gpu}")
        });
    writeln!(std::io::stderr(), "{line}").unwrap();
    if !cfg!(feature = "emulator") {
        writeln!(std::io::stderr(), "no feature `emulator`: running the images is SKIPPED")
            .unwrap();
    }
    assert!(
        GPU.is_some() || std::env::var_os("TILEFOLD_TEST_GPU").is_none(),
        "TILEFOLD_TEST_GPU is set, but there is no GPU"
    );
}
