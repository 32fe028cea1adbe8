//! Inline assembly. The emulator runs the texts, and the simulator the Rust.

use crate::support::*;
use rand::prelude::*;
use tilefold::sim::Fault;
use tilefold::{Device, Target};

#[tilefold::kernels]
mod gpu {
    use tilefold::prelude::*;
    use tilefold::tile::{GlobalAddress, SharedAddress};

    tilefold::assembly! {
        /// Unlike a real function, it says which arm ran.
        unsafe fn arm() -> u32 as pure {
            sm_80 | sm_100 => "mov.u32 {0}, 1;",
            nvidia => concat!("mov.u32 {0}, ", 2, ";"),
            gfx950 => "v_mov_b32 {0}, 3",
            cdna => "v_mov_b32 {0}, 4",
            gfx1100 => "v_mov_b32 {0}, 5",
            _ => 0,
        }

        /// It writes its first result before it has read its parameters for the second.
        unsafe fn sum_and_least(a: u32, b: u32) -> (u32, u32) as pure {
            nvidia => "{{ .reg .pred $less; add.u32 {0}, {a}, {b}; setp.lt.u32 $less, {a}, {b};
                mov.u32 {1}, {b}; @$less mov.u32 {1}, {a}; }} // \"quoted\"",
            cdna => "v_add_co_u32 {0}, vcc, {a}, {b}\n v_min_u32 {1}, {a}, {b}",
            rdna => "v_add_co_u32 {0}, vcc_lo, {a}, {b}\n v_min_u32 {1}, {a}, {b}",
            _ => (a.wrapping_add(b), a.min(b)),
        }

        unsafe fn widths(short: u16, wide: f64, x: f32) -> (u16, f64, f32) as pure {
            nvidia => "not.b16 {0}, {short}; add.f64 {1}, {wide}, {wide}; mul.f32 {2}, {x}, {x};",
            amd => "v_not_b32 {0}, {short}\n v_add_f64 {1}, {wide}, {wide}\n v_mul_f32 {2}, {x}, {x}",
            _ => (!short, wide + wide, x * x),
        }

        unsafe fn load_four(from: GlobalAddress<u32>) -> [u32; 4] {
            nvidia => "ld.global.cs.v4.u32 {0}, [{from}];",
            cdna | rdna2 => "global_load_dwordx4 {0}, {from}, off\n s_waitcnt vmcnt(0)",
            rdna4 => "global_load_b128 {0}, {from}, off\n s_wait_loadcnt 0",
            rdna => "global_load_b128 {0}, {from}, off\n s_waitcnt vmcnt(0)",
            // SAFETY: the caller's promise.
            _ => [0, 1, 2, 3].map(|i| unsafe { from.offset(i).read() }),
        }

        unsafe fn store_two(into: SharedAddress<u32>, pair: [u32; 2]) {
            nvidia => "st.shared.v2.u32 [{into}], {pair};",
            cdna | rdna2 => "ds_write_b64 {into}, {pair}\n s_waitcnt lgkmcnt(0)",
            rdna4 => "ds_store_b64 {into}, {pair}\n s_wait_dscnt 0",
            rdna => "ds_store_b64 {into}, {pair}\n s_waitcnt lgkmcnt(0)",
            // SAFETY: the caller's promise.
            _ => (0..2).for_each(|i| unsafe { into.offset(i).write(pair[i]) }),
        }
    }

    #[kernel(threads = 1)]
    pub fn which(y: ViewMut<u32>) {
        // SAFETY: it only computes.
        y.set([0], unsafe { arm() });
    }

    #[kernel(threads = 45)]
    pub fn compute(x: View<[u32; 2]>, y: ViewMut<(u32, u32, (u16, f64, f32))>) {
        let [a, b] = x.at([thread_id()]);
        // SAFETY: they only compute.
        let ((sum, least), rest) =
            unsafe { (sum_and_least(a, b), widths(a as u16, a.into(), b as f32)) };
        y.set([thread_id()], (sum, least, rest));
    }

    /// Thread `t` reads four words, and hands two sums of them to thread `44 - t`.
    #[kernel(threads = 45)]
    pub fn exchange(
        x: View<u32, Aligned>,
        y: ViewMut<u32>,
        _first: Shared<u8, S<3>>,
        s: Shared<u32, S<45, 2>>,
    ) {
        let t = thread_id();
        // SAFETY: both are aligned and inside, and the barrier follows.
        unsafe {
            let [a, b, c, d] = load_four(x.global_address([4 * t]));
            store_two(s.address_unsynced([t, 0]), [a + 2 * b, c + 3 * d]);
        }
        barrier();
        y.set([t], s[[44 - t, 0]] + 1000 * s[[44 - t, 1]]);
    }
}

#[test]
fn a_target_takes_its_first_arm_and_the_simulator_the_rust() {
    for (device, got) in on_each(|device| output(device, 1, |y| gpu::which::launch(device, 1, y))) {
        let name = device.to_string();
        let expected = match name.strip_prefix("emu:") {
            // It runs an older or a generic target's image.
            Some(own) if Target::from_name(own).and_then(|it| gpu::MODULE.image(it)).is_none() => {
                continue;
            }
            Some("sm_80" | "sm_100") => 1,
            Some("sm_75" | "sm_86" | "sm_89" | "sm_90" | "sm_120") => 2,
            Some("gfx950") => 3,
            Some("gfx90a" | "gfx942") => 4,
            Some("gfx1100") => 5,
            None if device.statistics().is_none() => continue,
            _ => 0,
        };
        assert_eq!(got, [expected], "on {device}");
    }
}

#[test]
fn operands_of_each_width_reach_their_registers() {
    let mut random = random(1);
    let x: Vec<[u32; 2]> = (0..45).map(|_| random.random()).collect();
    let got = same_on_each(|device| {
        output(device, 45, |y| gpu::compute::launch(device, 1, &device.upload(&x)?, y))
    });
    let expected = x.iter().map(|&[a, b]| {
        (a.wrapping_add(b), a.min(b), (!a as u16, 2.0 * f64::from(a), b as f32 * b as f32))
    });
    assert_eq!(got, expected.collect::<Vec<_>>());
}

fn exchange(device: &Device, len: u32) -> Outcome<Vec<u32>> {
    let x = device.upload(&Vec::from_iter(0..len))?;
    output(device, 45, |y| gpu::exchange::launch(device, 1, &x, y))
}

#[test]
fn addresses_and_arrays_reach_memory() {
    let expected = (0..45).rev().map(|t| 12 * t + 2 + 1000 * (16 * t + 11));
    assert_eq!(same_on_each(|device| exchange(device, 180)), expected.collect::<Vec<_>>());
}

#[test]
fn an_address_outside_its_view_is_a_fault() {
    let error = exchange(&Device::sim(Target::Sm90), 176).unwrap_err();
    assert_eq!(error.report().map(|report| report.fault), Some(Fault::OutOfBounds), "{error}");
}
