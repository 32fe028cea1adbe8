//! Cuts a vocabulary among this machine's NVIDIA GPUs, with NCCL between them, and checks that each gets the
//! bits of one GPU that has it all.
//!
//! `cargo run --features nccl --example nccl`. Without NCCL or a GPU it exits with 77.

use anyhow::{Result, anyhow, ensure};
use cudarc::driver::CudaContext;
use cudarc::nccl::{Comm, Id};
use std::process::ExitCode;
use tilefold::{Device, Tensor};

tilefold::operations! {
    #[kernels(targets(sm_80))]
    mod ops {
        pub const SAMPLE: Reproducible<Sample<f32>>;
        pub const SUM: Reproducible<Reduce<f32, Sum>>;
    }
}

const ROWS: usize = 2;
const VOCABULARY: usize = 5003;

/// The logits, or with another `seed` what a rank adds to the sum across ranks.
fn numbers(seed: usize) -> Vec<f32> {
    let number = |at: usize| ((at + 7 * seed).pow(2) % 100_003) as f32 / 9973.0;
    (0..ROWS * VOCABULARY).map(number).collect()
}

/// The tokens, the sum of each row, and the sum across ranks.
type Results = (Vec<i64>, Vec<f32>, Vec<f32>);

fn unsplit(device: &Device, size: usize) -> Result<Results> {
    let stack = device.upload(&(0..size).flat_map(numbers).collect::<Vec<_>>())?;
    let logits = Tensor::from(&stack).strided(0, &[ROWS, VOCABULARY], &[VOCABULARY, 1])?;
    Ok((
        ops::SAMPLE.draw(logits.clone(), 1234).top_p(0.9).to_buffer()?.to_vec()?,
        ops::SUM.over(logits, &[-1]).to_buffer()?.to_vec()?,
        ops::SUM.over(stack.tensor(&[size, ROWS * VOCABULARY])?, &[0]).to_buffer()?.to_vec()?,
    ))
}

fn sharded(device: &Device, comm: &mut Comm) -> Result<Results> {
    let [start, end] = [0, 1].map(|next| VOCABULARY * (comm.rank() + next) / comm.world_size());
    let (logits, own) = (device.upload(&numbers(0))?, device.upload(&numbers(comm.rank()))?);
    let shard = Tensor::from(&logits).strided(start, &[ROWS, end - start], &[VOCABULARY, 1])?;

    let (mut tokens, mut sums) = (device.zeros(ROWS)?, device.zeros(ROWS)?);
    ops::SAMPLE.draw(shard.clone(), 1234).top_p(0.9).run_sharded(comm, &mut tokens)?;
    ops::SUM.over(shard, &[-1]).run_sharded(comm, &mut sums)?;
    let mut total = device.zeros(own.len())?;
    ops::SUM.run_across(comm, &own, &mut total)?;
    Ok((tokens.to_vec()?, sums.to_vec()?, total.to_vec()?))
}

/// Runs a rank on each of `gpus`, in a thread of its own.
pub fn check(gpus: &[usize]) -> Result<()> {
    let id = Id::new().map_err(|error| anyhow!("NCCL does not start: {:?}", error.0))?;
    let work = |rank: usize| {
        let stream = CudaContext::new(gpus[rank])?.new_stream()?;
        let device = Device::from_cudarc(stream.clone())?;
        let mut comm = Comm::from_rank(stream, rank, gpus.len(), id)
            .map_err(|error| anyhow!("rank {rank} does not connect: {:?}", error.0))?;
        let found = sharded(&device, &mut comm)?;
        ensure!(
            found == unsplit(&device, gpus.len())?,
            "rank {rank} differs from the unsplit call"
        );
        println!("rank {rank} of {} on {device} has the bits of the unsplit calls", gpus.len());
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..gpus.len()).map(|rank| scope.spawn(move || work(rank))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a rank has panicked"))
    })
}

fn main() -> Result<ExitCode> {
    // SAFETY: it loads NVIDIA's library, as the calls would.
    let has_nccl = unsafe { cudarc::nccl::sys::is_culib_present() };
    let absent = if has_nccl {
        "cuda".parse::<Device>().err().map(|why| why.to_string())
    } else {
        Some("there is no libnccl.so".into())
    };
    if let Some(why) = absent {
        println!("{why}");
        return Ok(ExitCode::from(77));
    }
    check(&(0..CudaContext::device_count()? as usize).collect::<Vec<_>>())?;
    Ok(ExitCode::SUCCESS)
}
