//! A wrong kernel gets one short compile error. The cases are in `ui-tests/fail`.
//!
//! rustc reports an unmet bound at each place that needs it. `ui-tests/repeated` has the mistakes
//! for which one message therefore comes several times.
//!
//! The snapshots are those of rustc 1.95. `TRYBUILD=overwrite cargo test --test ui` writes them anew.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each case in `directory`, with its snapshot if it has one yet.
fn cases(directory: &str) -> Vec<(PathBuf, String)> {
    let files = Path::new("ui-tests").join(directory).read_dir().unwrap();
    let files = files.map(|entry| entry.unwrap().path());
    let with_snapshot = |case: PathBuf| {
        let said = fs::read_to_string(case.with_extension("stderr")).unwrap_or_default();
        (case, said)
    };
    let mut cases: Vec<_> =
        files.filter(|path| path.extension() == Some("rs".as_ref())).map(with_snapshot).collect();
    cases.sort();
    cases
}

fn headlines(said: &str) -> Vec<&str> {
    said.lines().filter(|line| line.starts_with("error") || line.starts_with("warning")).collect()
}

fn has_rust_src() -> bool {
    let printed = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    Path::new(str::from_utf8(&printed).unwrap().trim()).join("lib/rustlib/src").exists()
}

/// Writes past the test harness's capture, so that it shows in every run.
fn skip(what: &str, why: &str) {
    io::stderr().write_all(format!("{what} is SKIPPED: {why}\n").as_bytes()).unwrap();
}

#[test]
fn wrong_kernels_do_not_compile() {
    if cfg!(any(feature = "nvptx", feature = "amdgpu")) {
        let why = "each would start a device build; run `cargo test --test ui` without features";
        return skip("every compile-fail case", why);
    }
    let (run, has_rust_src) = (trybuild::TestCases::new(), has_rust_src());
    // With a passing case trybuild builds instead of checking, and so also meets the errors that
    // are raised after monomorphisation.
    run.pass("ui-tests/pass.rs");
    for (case, said) in [cases("fail"), cases("repeated")].concat() {
        if has_rust_src && said.contains("$RUST/") {
            let why = "its error points into `core`, and reads differently with rust-src installed";
            skip(&case.to_string_lossy(), why);
        } else {
            run.compile_fail(case);
        }
    }
}

#[test]
fn each_mistake_gets_one_error_without_typenum() {
    let cases = cases("fail");
    assert!(cases.len() >= 30, "there are only {} cases", cases.len());
    for (case, said) in cases {
        assert_eq!(headlines(&said).len(), 1, "{case:?} gives:\n{said}");
        assert!(!said.contains("UInt<"), "{case:?} gives:\n{said}");
    }
}

#[test]
fn a_repeated_error_says_one_thing_without_typenum() {
    for (case, said) in cases("repeated") {
        let mut messages = headlines(&said);
        assert!(messages.len() > 1, "{case:?} now belongs in `fail`");
        messages.dedup();
        assert_eq!(messages.len(), 1, "{case:?} gives:\n{said}");
        assert!(!said.contains("UInt<"), "{case:?} gives:\n{said}");
    }
}
