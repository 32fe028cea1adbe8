//! NCCL as the transport, against the emulated driver's mock of it.
#![cfg(all(feature = "emulator", feature = "nccl"))]

#[path = "../../examples/nccl.rs"]
#[allow(dead_code, reason = "its `main` needs a GPU for each rank")]
mod example;

use crate::computing::drivers;
use crate::{calls, mock};
use cudarc::nccl::{Comm, Id};
use tilefold::ops::Ranks;
use tilefold::{Device, Error, Target};

fn on_mock(test: &str, program: impl Fn(&Device)) {
    let Some(device) = mock::device() else {
        return assert!(calls(&drivers(), "sm_90", &format!("nccl::{test}")).ends_with("done\n"));
    };
    eprintln!("driver: from here");
    program(&device.unwrap());
    eprintln!("driver: done");
}

/// Three ranks take the sum across ranks in slices, and so send and receive.
#[test]
fn the_example_gets_the_unsplit_bits() {
    on_mock("the_example_gets_the_unsplit_bits", |_| {
        example::check(&[0]).unwrap();
        example::check(&[0; 3]).unwrap();
    });
}

#[test]
fn a_communicator_checks_its_buffers() {
    on_mock("a_communicator_checks_its_buffers", |device| {
        let other_stream = device.cudarc_stream().unwrap().context().new_stream().unwrap();
        let id = Id::new().unwrap();
        let ranks: &mut dyn Ranks = &mut Comm::from_rank(other_stream.clone(), 0, 1, id).unwrap();
        let (own, mut all) = (device.upload(&[1, 2, 3]).unwrap(), device.zeros(3).unwrap());
        ranks.all_to_all(&own, &mut all).unwrap();
        assert_eq!(all.to_vec().unwrap(), [1, 2, 3]);

        let refusal = |outcome: Result<(), Error>| outcome.unwrap_err().to_string();
        let mut short = device.zeros(2).unwrap();
        assert!(refusal(ranks.all_gather(&own, &mut short)).contains("do not fill 2"));
        assert!(refusal(ranks.all_to_all(&own, &mut short)).contains("no equal part"));
        let mut elsewhere = Device::sim(Target::Sm90).zeros(3).unwrap();
        assert!(
            refusal(ranks.all_gather(&own, &mut elsewhere)).contains("not in the CUDA context")
        );

        // The mock takes a count that differs between ranks for an error.
        let id = Id::new().unwrap();
        let gather = |rank: usize| {
            let ranks: &mut dyn Ranks =
                &mut Comm::from_rank(other_stream.clone(), rank, 2, id).unwrap();
            ranks.all_gather(&device.zeros(1 + rank)?, &mut device.zeros(2 + 2 * rank)?)
        };
        let outcomes = std::thread::scope(|scope| {
            [0, 1].map(|rank| scope.spawn(move || gather(rank))).map(|it| it.join().unwrap())
        });
        for outcome in outcomes {
            assert_eq!(refusal(outcome), "ncclAllGather failed with ncclUnhandledCudaError (1)");
        }
    });
}
