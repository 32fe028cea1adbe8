//! Devices and their memory on several threads.

use crate::allocations::rows;
use crate::mock::{self, Drivers};
use crate::{calls, gpu};
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;
use tilefold::tile::Aliased;
use tilefold::{Buffer, Device, Error, Target, Tensor, TensorMut};

const _: () = {
    const fn is_shared<T: Send + Sync>() {}
    is_shared::<(Device, Buffer<f32>, Tensor<f32>, Tensor<f32, Aliased>, TensorMut<f32>, Error)>();
};

#[test]
fn a_module_that_is_loading_holds_up_no_other() {
    /// Passed when the load has begun, and again when it may end.
    static LOAD: Barrier = Barrier::new(2);
    extern "C" fn hold() {
        LOAD.wait();
        LOAD.wait();
    }

    let Some(device) = mock::device() else {
        let drivers = Drivers::build();
        for gpu in ["sm_90", "gfx942"] {
            calls(&drivers, gpu, "threads::a_module_that_is_loading_holds_up_no_other");
        }
        return;
    };
    let device = &device.unwrap();
    let x = &device.zeros::<f32>(1 << 20).unwrap();
    // Both spread one row over many blocks, and so borrow the device's scratch memory.
    let max = || gpu::MAX.all(x).to_buffer().map(drop);
    let softmax = || rows::SOFTMAX.run(x, &mut device.zeros(1 << 20)?);
    max().unwrap();
    eprintln!("driver: from here");
    // SAFETY: this is its type in `mock.c`.
    unsafe {
        mock::function::<extern "C" fn(extern "C" fn())>(device, "mock_hold_next_load")(hold)
    };
    thread::scope(|scope| {
        scope.spawn(|| softmax().unwrap());
        LOAD.wait();
        let (done, outcome) = mpsc::channel();
        scope.spawn(move || done.send(max()));
        let outcome = outcome.recv_timeout(Duration::from_secs(30));
        LOAD.wait();
        outcome.expect("the launch waited for the other module").unwrap();
    });
}

#[test]
fn the_simulator_orders_launches_that_share_memory() -> Result<(), Error> {
    let device = Device::sim(Target::Sm90);
    let mut x = device.zeros::<u32>(1024)?;
    let mut x = TensorMut::from(&mut x);
    let (input, mut output) = x.in_place();
    let mut seen = device.zeros::<u32>(1024)?;
    thread::scope(|scope| {
        let device = &device;
        let writer = scope.spawn(move || {
            (1..=50).try_for_each(|n| shared::fill::launch(device, 32, output.reborrow(), n))
        });
        while !writer.is_finished() {
            shared::copy::launch(device, 32, input.clone(), &mut seen)?;
            let seen = seen.to_vec()?;
            assert!(seen.iter().all(|&value| value == seen[0]), "a launch saw half of another");
        }
        writer.join().unwrap()
    })
}

#[tilefold::kernels(targets(sm_90))]
mod shared {
    use tilefold::prelude::*;
    use tilefold::tile::{Aliased, Strided};

    #[kernel(threads = 32)]
    pub fn fill(y: ViewMut<u32>, value: u32) {
        y.set([block_id() * 32 + thread_id()], value);
    }

    #[kernel(threads = 32)]
    pub fn copy(x: View<u32, Strided, Aliased>, y: ViewMut<u32>) {
        let at = [block_id() * 32 + thread_id()];
        y.set(at, x.at(at));
    }
}
