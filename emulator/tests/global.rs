//! Races in global memory, and what orders accesses in each vendor's memory model.

mod support;

use support::*;
use tilefold_emulator::{Error, Fault, GlobalRaces, Image, Settings};

fn strictly(image: &Image, blocks: u32, threads: u32) -> Result<Vec<u32>, Error> {
    let mut settings = Settings::default();
    settings.global_races = GlobalRaces::Fail;
    run_with(image, blocks, threads, settings)
}

/// Thread 0 of block 0 writes word 1 and then sets word 0. The `reader` waits for that, and reads word 1.
fn message(reader: &str, send: &str, load: &str, after: &str) -> Image {
    ptx(&format!(
        "mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 64, %t; setp.eq.u32 %p0, %r0, {reader};
         setp.eq.u32 %p1, %r0, 0; @%p1 bra SEND; @!%p0 ret;
         WAIT: {load}.global.u32 %r1, [%base]; setp.eq.u32 %p2, %r1, 0; @%p2 bra WAIT;
         {after} ld.global.u32 %r2, [%base+4]; st.global.u32 [%base+8], %r2; ret;
         SEND: st.global.u32 [%base+4], 77; {send} [%base], 1;"
    ))
}

#[test]
fn ptx_orders_by_a_release_and_an_acquire_whose_scopes_hold_both_threads() {
    let (near, far, never) = ([true, false], [true, true], [false, false]);
    for (send, load, after, orders) in [
        ("st.release.gpu.global.u32", "ld.acquire.gpu", "", far),
        ("red.release.sys.global.add.u32", "ld.relaxed.gpu", "fence.acquire.gpu;", far),
        ("fence.acq_rel.gpu; st.relaxed.gpu.global.u32", "ld.acquire.sys", "", far),
        ("membar.gl; st.volatile.global.u32", "ld.volatile", "membar.gl;", far),
        ("st.release.cta.global.u32", "ld.acquire.gpu", "", near),
        ("st.release.gpu.global.u32", "ld.acquire.cta", "", near),
        ("membar.cta; st.volatile.global.u32", "ld.volatile", "fence.sc.gpu;", near),
        ("fence.sc.gpu; st.volatile.global.u32", "ld.volatile", "membar.cta;", near),
        ("st.relaxed.gpu.global.u32", "ld.acquire.gpu", "", never),
        ("st.release.gpu.global.u32", "ld.relaxed.gpu", "", never),
        ("fence.acquire.gpu; st.relaxed.gpu.global.u32", "ld.acquire.gpu", "", never),
        ("st.release.gpu.global.u32", "ld.relaxed.gpu", "fence.release.gpu;", never),
    ] {
        for (reader, is_ordered) in ["32", "96"].into_iter().zip(orders) {
            let outcome = strictly(&message(reader, send, load, after), 2, 64);
            if is_ordered {
                assert_eq!(outcome.unwrap_or_else(|error| panic!("{send} {load}: {error}"))[2], 77);
            } else {
                assert_fault(outcome, Fault::GlobalRace, &[(32, "ld.global"), (0, "st.global")]);
            }
        }
    }
}

#[test]
fn only_a_barrier_orders_a_warps_lanes_in_ptx() {
    let swap = |between: &str| {
        ptx(&format!(
            "st.global.u32 [%own], 1; {between} xor.b64 %d0, %own, 4; ld.global.u32 %r0, [%d0];"
        ))
    };
    strictly(&swap("bar.warp.sync -1;"), 1, 32).unwrap();
    strictly(&swap("bar.sync 0;"), 1, 32).unwrap();
    for between in ["", "shfl.sync.bfly.b32 %r1, %t, 1, 31, -1;", "fence.sc.gpu;"] {
        assert_fault(strictly(&swap(between), 1, 32), Fault::GlobalRace, &[(0, "ld."), (1, "st.")]);
    }
}

#[test]
fn a_waves_instructions_are_in_order_but_not_its_lanes_nor_two_waves() {
    let swap = |mask: u32| {
        let text = format!(
            "global_store_dword $2, $1, $0; v_xor_b32 v10, {mask}, $2; global_load_dword v11, v10, $0; s_waitcnt vmcnt(0)"
        );
        amd("gfx942", &text)
    };
    strictly(&swap(4), 1, 128).unwrap();
    assert_fault(strictly(&swap(256), 1, 128), Fault::GlobalRace, &[(64, "store"), (0, "load")]);
    let pairs = amd("gfx942", "v_and_b32 v10, 0xf8, $2; global_store_dword v10, $1, $0");
    assert_fault(strictly(&pairs, 1, 64), Fault::GlobalRace, &[(1, "store"), (0, "store")]);
}

#[test]
fn where_stores_may_be_atomic_they_race_only_if_no_atomic_touches_their_word() {
    let store = "global_store_b32 $2, $1, $0";
    assert_fault(strictly(&amd("gfx1100", store), 2, 1), Fault::GlobalRace, &[(0, "store"); 2]);
    let polled = format!("global_load_b32 v10, $2, $0 glc; s_waitcnt vmcnt(0); {store}");
    strictly(&amd("gfx1100", &polled), 2, 1).unwrap();
}

#[test]
fn by_default_a_race_does_not_fail_the_launch() {
    let image = ptx("st.global.u32 [%base], 5;");
    assert_eq!(run(&image, 2).unwrap()[0], 5);
    assert_fault(strictly(&image, 1, 2), Fault::GlobalRace, &[(1, "st."), (0, "st.")]);
}
