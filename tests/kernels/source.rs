//! What becomes of a module's included files, and of its code for tests.

use crate::support::*;
use tilefold::{Device, Error, Target};

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100))]
mod included {
    include!("source/included.rs");
}

#[tilefold::kernels(targets(sm_90))]
mod tested {
    use tilefold::prelude::*;

    /// `anyhow` needs `std`, so a build of it for a GPU would fail.
    #[kernel(threads = 32)]
    pub fn probed(y: ViewMut<u32>, mut s: Shared<u32, S<32>>) {
        let t = thread_id();
        s[t] = t as u32;
        #[cfg(test)]
        anyhow::Ok(()).unwrap();
        if t == 0 {
            #[cfg(all(test, not(tilefold_device)))]
            y.set([1], s[31]);
            y.set([0], 7);
        }
    }
}

#[test]
fn included_kernels_run() {
    let results = same_on_each(|device| {
        output(device, 3, |y| {
            included::with_macro::launch(device, 1, &mut *y)?;
            included::mirror::launch(device, 1, y, 1, 2)
        })
    });
    assert_eq!(results, [7, 6, 62]);
}

#[test]
fn a_report_names_the_line_of_an_included_file() {
    let device = Device::sim(Target::Sm90);
    for (of_helper, of_kernel, comment) in [(9, 0, "// in a helper"), (0, 9, "// in a kernel")] {
        let outcome =
            output(&device, 1, |y| included::mirror::launch(&device, 1, y, of_helper, of_kernel));
        let Err(Error::Fault { report, .. }) = outcome else { panic!("{outcome:?} is no fault") };
        let location = report.parties[0].location.unwrap();
        let line = include_str!("source/included.rs").lines().nth(location.line() as usize - 1);
        assert!(location.file().ends_with("included.rs"), "{report}");
        assert!(line.unwrap().ends_with(comment), "{report}");
    }
}

#[test]
fn code_for_tests_leaves_no_trace_in_an_image() -> Outcome {
    let run = |device: &Device| output(device, 2, |y| tested::probed::launch(device, 1, y));
    assert_eq!(run(&Device::sim(Target::Sm90))?, [7, 31]);
    for image in tested::MODULE.images() {
        for device in emulators(&[image.target()]) {
            assert_eq!(run(&device)?, [7, 0]);
            assert_eq!(device.statistics().unwrap().barriers, 0);
        }
    }
    Ok(())
}
