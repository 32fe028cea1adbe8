//! The fourth stage against references on the host, and what happens where there are no clusters.

use crate::support::*;
use rand::Rng;
use tilefold::runtime::{Instance, Kernel};
use tilefold::sim::{Fault, Report, Simulator};
use tilefold::{Buffer, Device, Error, Target};

const PARTS: usize = 4;

#[tilefold::kernels(targets(sm_80, sm_90, sm_100, gfx942))]
pub mod gpu {
    use tilefold::distribution::Axis;
    use tilefold::prelude::*;
    use tilefold::reduce::{ClusterReduce2d, ClusterScratch, cluster_reduce};

    /// Any other order, or any repeat, gives another result.
    #[derive(Clone, Copy)]
    pub struct Ordered;

    impl ReduceOp<u32> for Ordered {
        type Acc = u32;
        type Out = u32;
        fn identity(&self) -> u32 {
            0
        }
        fn lift(&self, x: u32) -> u32 {
            x
        }
        fn combine(&self, left: u32, right: u32) -> u32 {
            left.wrapping_mul(0x9e37_79b1).rotate_left(5).wrapping_add(right)
        }
        fn finish(&self, acc: u32) -> u32 {
            !acc
        }
    }

    type Groups<const W: usize, const H: usize> = AllReduceProblem<u32, S<W, H>, X>;

    /// Each round depends on the last. From the third on, a half of the scratch is used again.
    #[kernel(threads = W * H, cluster = N, instances(
        <96, 1, 1>, <96, 1, 2>, <64, 2, 16>, <32, 1, 11>, <4, 8, 9>, <3, 5, 7>, <1, 32, 3>,
    ))]
    pub fn ordered<const W: usize, const H: usize, const N: usize>(
        x: View<u32>,
        y: ViewMut<u32>,
        rounds: u32,
        mut warps: Scratch<Groups<W, H>>,
        mut blocks: ClusterScratch<Groups<W, H>, N>,
    ) {
        let at = (block_index()[1] * grid_size()[0] + block_id()) * W * H + thread_id();
        let mut last = 0;
        for round in 0..rounds {
            let own = Tile::splat(x.at([at]) ^ last);
            let partial = BlockReduce2d::<Groups<W, H>>::run(&own, round, Ordered);
            let partial = BlockReduce2dSync::<Groups<W, H>>::run(partial, Ordered);
            let partial =
                BlockReduce2dCrossWarpSync::<Groups<W, H>>::partial(partial, &mut warps, Ordered);
            last = ClusterReduce2d::<Groups<W, H>>::run(partial, &mut blocks, Ordered).value();
        }
        y.set([at], last);
    }

    type Square = Reduce2dShape<S<2, 2>, S<32, 32>, S<8, 16>, S<2, 2>>;
    type Sums<A> = Reduce2dProblem<i32, i32, Square, A>;

    /// Each block has one square, and writes the sums of its cluster's.
    #[kernel(threads = Square::THREADS, cluster = 5, instances(by_row = <PerRow>, by_column = <PerColumn>))]
    pub fn squares<A: Axis>(
        x: View<i32>,
        y: ViewMut<i32>,
        mut warps: Scratch<Sums<A>>,
        mut blocks: ClusterScratch<Sums<A>, 5>,
    ) {
        let sums =
            cluster_reduce(&x.load::<Square>([32 * block_id(), 0]), Sum, &mut warps, &mut blocks);
        // Every thread that holds a sum writes it, which only atomics may.
        sums.sweep(|sum, [row, col]| y.atomic_store([32 * block_id() + row + col], sum));
    }

    type Part = Reduce2dShape<S<1, 2>, S<1, 512>, S<1, 128>, S<1, 4>>;
    type Floats = Reduce2dProblem<f32, f32, Part>;
    type Counts = Reduce2dProblem<u32, u32, Part>;
    type Places = ArgProblem<f32, f32, u32, Part>;

    #[kernel(threads = Part::THREADS, cluster = super::PARTS)]
    pub fn softmax(
        x: View<f32>,
        y: ViewMut<f32>,
        mut warps: Scratch<Floats>,
        mut blocks: ClusterScratch<Floats, 4>,
    ) {
        let at = [block_id() / 4, block_id() % 4 * 512];
        let x = x.load::<Part>(at);
        let max = cluster_reduce(&x, Max, &mut warps, &mut blocks).value();
        let powers = x.map(|x| exp(x - max));
        let sum = cluster_reduce(&powers, Sum, &mut warps, &mut blocks).value();
        y.store(&powers.map(|power| power / sum), at);
    }

    /// An accumulator of two words, and one that `redux.sync` takes.
    #[kernel(threads = Part::THREADS, cluster = 12)]
    pub fn argmax_and_count(
        x: View<f32>,
        y: ViewMut<u32>,
        mut warps: Scratch<Places>,
        mut blocks: ClusterScratch<Places, 12>,
        mut counting_warps: Scratch<Counts>,
        mut counting_blocks: ClusterScratch<Counts, 12>,
    ) {
        let first = block_id() * 512;
        let x = x.load::<Part>([0, first]);
        let indexed = x.indexed(|[_, col]| (first + col) as u32);
        let best = cluster_reduce(&indexed, ArgMax, &mut warps, &mut blocks).value();
        let ties = x.map(|x| u32::from(x == best.value));
        let ties = cluster_reduce(&ties, Sum, &mut counting_warps, &mut counting_blocks).value();
        if thread_id() == 0 {
            y.set([2 * block_id()], best.index);
            y.set([2 * block_id() + 1], ties);
        }
    }

    #[kernel(threads = 32, cluster = 2)]
    pub fn leaves_early(
        y: ViewMut<u32>,
        leaver: usize,
        mut warps: Scratch<Groups<32, 1>>,
        mut blocks: ClusterScratch<Groups<32, 1>, 2>,
    ) {
        if block_id() != leaver {
            let sum = cluster_reduce(&Tile::splat(1), Sum, &mut warps, &mut blocks);
            y.atomic_store([0], sum.value());
        }
    }
}

#[tilefold::kernels(targets(sm_80))]
mod older {
    use tilefold::prelude::*;

    #[kernel(threads = 32, cluster = 2)]
    pub fn pairs(y: ViewMut<u32>) {
        y.set([0], 1);
    }
}

#[tilefold::kernels(targets(sm_90))]
mod namesake {
    use tilefold::prelude::*;

    type ClusterScratch<T> = (T, T);

    #[kernel(threads = 1)]
    pub fn add(y: ViewMut<u32>, pair: self::ClusterScratch<u32>) {
        y.set([0], pair.0 + pair.1);
    }
}

/// Runs `test` wherever `kernel` runs, which includes the simulator and the emulator of sm_90.
fn with_clusters(kernel: &Kernel, test: impl Fn(&Device) -> Outcome) {
    let ran = on_each(|device| kernel.runs_on(device).then(|| test(device)).transpose());
    let ran = ran.iter().filter(|(_, ran)| ran.is_some()).map(|(device, _)| device.to_string());
    let ran: Vec<_> = ran.collect();
    let has_image = cfg!(feature = "emulator") && gpu::MODULE.image(Target::Sm90).is_some();
    assert!(ran.contains(&"sim:sm_90".into()), "{ran:?}");
    assert!(ran.contains(&"emu:sm_90".into()) || !has_image, "{ran:?}");
}

fn mix(left: u32, right: u32) -> u32 {
    left.wrapping_mul(0x9e37_79b1).rotate_left(5).wrapping_add(right)
}

/// Joins neighbours, level by level. One without a neighbour passes through.
fn tree(values: &[u32]) -> u32 {
    let joined = values.chunks(2).map(|pair| pair.iter().copied().reduce(mix).unwrap());
    if let [only] = values { *only } else { tree(&joined.collect::<Vec<_>>()) }
}

type Launcher = fn(&Device, [usize; 2], &Buffer<u32>, &mut Buffer<u32>) -> Outcome;

fn check_order(kernel: &Kernel, width: usize, launch: Launcher) {
    let (threads, blocks, mut random) = (kernel.threads(), kernel.cluster(), random(1));
    let x: Vec<u32> = (0..4 * blocks * threads).map(|_| random.random()).collect();
    let result = |at: usize| {
        let cluster = x.chunks(blocks * threads).nth(at / (blocks * threads)).unwrap();
        let groups =
            cluster.chunks(threads).map(|block| &block[at % threads / width * width..][..width]);
        (0..3).fold(0, |last, round| {
            let of_block =
                |group: &[u32]| tree(&group.iter().map(|x| x ^ last).collect::<Vec<_>>());
            !mix(round, tree(&groups.clone().map(of_block).collect::<Vec<_>>()))
        })
    };
    let firsts = (0..x.len()).step_by(width);
    let expected: Vec<u32> = firsts.flat_map(|at| std::iter::repeat_n(result(at), width)).collect();
    with_clusters(kernel, |device| {
        let given = device.upload(&x)?;
        let got = output(device, x.len(), |y| launch(device, [2 * blocks, 2], &given, y))?;
        assert_same(&got, &expected, &format!("{} on {device}", kernel.name()));
        Ok(())
    });
}

#[test]
fn blocks_combine_in_a_pairwise_tree_and_the_init_counts_once() {
    macro_rules! check {
        ($($w:literal $h:literal $n:literal),*) => {$(
            check_order(gpu::ordered::<$w, $h, $n>::KERNEL, $w, |device, grid, x, y| {
                gpu::ordered::<$w, $h, $n>::launch(device, grid, x, y, 3)
            });
        )*};
    }
    check!(96 1 1, 96 1 2, 64 2 16, 32 1 11, 4 8 9, 3 5 7, 1 32 3);
}

#[test]
fn every_block_gets_all_results_of_a_tile() {
    let mut random = random(2);
    let x: Vec<i32> = (0..10 * 32 * 32).map(|_| random.random_range(-999..999)).collect();
    let sums = |line: usize, along: usize| -> Vec<i32> {
        let of_block = |block: usize, n: usize| {
            (0..32).map(|k| x[1024 * block + n * line + k * along]).sum::<i32>()
        };
        (0..320).map(|at| (0..5).map(|rank| of_block(at / 160 * 5 + rank, at % 32)).sum()).collect()
    };
    with_clusters(gpu::by_row::KERNEL, |device| {
        let x = device.upload(&x)?;
        let x = x.tensor(&[320, 32])?;
        assert_eq!(output(device, 320, |y| gpu::by_row::launch(device, 10, &x, y))?, sums(32, 1));
        assert_eq!(
            output(device, 320, |y| gpu::by_column::launch(device, 10, &x, y))?,
            sums(1, 32)
        );
        Ok(())
    });
}

fn softmax(device: &Device, x: &[f32], cols: usize) -> Outcome<Vec<f32>> {
    let (shape, x) = ([x.len() / cols, cols], device.upload(x)?);
    output(device, x.len(), |y| {
        gpu::softmax::launch(device, PARTS * shape[0], x.tensor(&shape)?, y.tensor_mut(&shape)?)
    })
}

#[test]
fn a_softmax_reads_each_row_once() {
    // In the shorter rows, some blocks have no elements.
    for cols in [1, 513, 516, 2044] {
        let x = floats(3, 3 * cols);
        with_clusters(gpu::softmax::KERNEL, |device| {
            let before = device.statistics();
            for (x, y) in x.chunks(cols).zip(softmax(device, &x, cols)?.chunks(cols)) {
                let sum: f64 = x.iter().map(|&x| f64::from(x).exp()).sum();
                for (&x, &y) in x.iter().zip(y) {
                    let expected = f64::from(x).exp() / sum;
                    assert_close(y.into(), expected, 1e-5 * expected);
                }
            }
            if let Some((before, after)) = before.zip(device.statistics()) {
                // Wide loads of unaligned rows overlap.
                let read = after.bytes_read - before.bytes_read;
                assert!(cols % 4 != 0 || read == 4 * x.len() as u64, "{read} bytes on {device}");
                // One at the start, and for each reduction one of the block and one of the cluster.
                assert_eq!(after.barriers - before.barriers, 12 * 5, "{device}");
            }
            Ok(())
        });
    }
}

#[test]
fn an_argmax_takes_the_first_of_ties_in_different_blocks() {
    let mut x = floats(4, 6001);
    [2600, 2601, 4000, 6000].into_iter().for_each(|at| x[at] = 100.0);
    with_clusters(gpu::argmax_and_count::KERNEL, |device| {
        let x = device.upload(&x)?;
        let got = output(device, 24, |y| gpu::argmax_and_count::launch(device, 12, &x, y))?;
        assert_eq!(got, [2600, 4].repeat(12), "{device}");
        Ok(())
    });
}

#[test]
fn a_launch_that_cannot_form_its_clusters_is_refused() {
    let launch = |device: &Device, blocks: usize| {
        output(device, 1, |y| gpu::leaves_early::launch(device, blocks, y, usize::MAX))
    };
    with_clusters(gpu::leaves_early::KERNEL, |device| {
        assert_refused(
            launch(device, 3),
            "3 blocks along x, which is no multiple of its clusters of 2",
        );
        assert_eq!((launch(device, 0)?, launch(device, 2)?), (vec![0], vec![64]));
        Ok(())
    });
    let without: Vec<_> = Target::ALL.iter().copied().filter(|it| !it.has_clusters()).collect();
    for device in without.iter().map(|&target| Device::sim(target)).chain(emulators(&without)) {
        assert!(!gpu::leaves_early::KERNEL.runs_on(&device));
        assert_refused(launch(&device, 2), &format!("clusters of 2 blocks, and {device} has none"));
    }
    assert!(gpu::ordered::<96, 1, 1>::KERNEL.runs_on(&Device::sim(Target::Gfx942)));

    // The GPU has clusters, and the image that it would load does not.
    for device in
        emulators(&[Target::Sm90]).iter().filter(|_| older::MODULE.image(Target::Sm90).is_none())
    {
        assert_refused(output(device, 1, |y| older::pairs::launch(device, 2, y)), "name sm_90 in");
    }
}

fn report<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Report {
    outcome.unwrap_err().report().expect("a fault").clone()
}

#[test]
fn a_write_to_a_block_that_has_left_is_reported() {
    with_clusters(gpu::leaves_early::KERNEL, |device| {
        // On a GPU it would end the context.
        for leaver in [2, 3].into_iter().filter(|_| device.statistics().is_some()) {
            let found =
                report(output(device, 1, |y| gpu::leaves_early::launch(device, 4, y, leaver)));
            assert_eq!(
                (found.fault, found.block),
                (Fault::AbsentBlock, [leaver ^ 1, 0, 0]),
                "{found}"
            );
            assert_eq!(found.parties[0].thread, leaver % 2, "{found}");
            assert!(
                found.to_string().contains(&format!("block {} of its cluster", leaver % 2)),
                "{found}"
            );
        }
        Ok(())
    });
}

#[test]
fn each_barrier_of_a_cluster_is_needed() {
    let without = |barrier| {
        let device = Device::from(Simulator::new(Target::Sm90).skip_barrier(barrier));
        report(softmax(&device, &floats(5, 2048), 2048))
    };
    let start = without(0);
    assert!(
        start.fault == Fault::AbsentBlock && start.to_string().contains("not have started"),
        "{start}"
    );
    for race in [without(2), without(4)] {
        assert_eq!(race.fault, Fault::Race, "{race}");
        assert!(
            race.parties.iter().all(|party| party.location.unwrap().file() == file!()),
            "{race}"
        );
    }
}

#[cfg(feature = "emulator")]
#[test]
fn a_sampled_profile_has_whole_clusters_and_their_lines() -> Outcome {
    let device = Device::from(tilefold::runtime::Emulator::new(Target::Sm90).sampled(5));
    let x = device.zeros::<u32>(100 * 96)?;
    output(&device, x.len(), |y| gpu::ordered::<96, 1, 2>::launch(&device, 100, &x, y, 1))?;
    let profile = &device.take_profiles()[0];
    assert_eq!([profile.blocks, profile.blocks_run, profile.sectors_read], [100, 6, 100 * 12]);
    // One line loads and one stores, in four clusters of two blocks.
    let sectors: Vec<_> = profile.lines.iter().map(|line| line.sectors).collect();
    assert_eq!(sectors, [4 * 2 * 12; 2], "{profile}");
    Ok(())
}

#[test]
fn the_manifest_names_a_kernel_s_cluster() {
    let manifest: serde_json::Value = serde_json::from_str(&gpu::MODULE.manifest()).unwrap();
    let cluster = |name: &str| {
        let mut kernels = manifest["kernels"].as_array().unwrap().iter();
        kernels.find(|kernel| kernel["name"] == name).unwrap().get("cluster").cloned()
    };
    assert_eq!(manifest["version"], 1);
    assert_eq!((cluster("softmax"), cluster("ordered_0")), (Some([4, 1, 1].into()), None));
}

#[test]
fn a_type_of_the_user_s_may_have_the_scratch_s_name() {
    let device = Device::sim(Target::Sm90);
    assert_eq!(output(&device, 1, |y| namesake::add::launch(&device, 1, y, (2, 3))).unwrap(), [5]);
}

#[cfg(feature = "nvptx")]
#[test]
fn ptxas_assembles_each_image_and_only_those_with_clusters_use_them() {
    let tools = std::path::PathBuf::from(std::env::var_os("TILEFOLD_TOOLS").unwrap_or_default());
    for image in gpu::MODULE.images().iter().filter(|image| image.target().is_nvidia()) {
        let (target, ptx, work) =
            (image.target(), image.listing().unwrap(), tempfile::tempdir().unwrap());
        std::fs::write(work.path().join("k.ptx"), ptx).unwrap();
        let mut ptxas = std::process::Command::new(tools.join("cuda/bin/ptxas"));
        ptxas.args([&format!("-arch={target}"), "-warn-lmem-usage", "-Werror", "k.ptx"]);
        let done = ptxas.current_dir(&work).output().expect("ptxas, which scripts/setup installs");
        assert!(done.status.success(), "{target}: {}", String::from_utf8_lossy(&done.stderr));

        let softmax = ptx.split(".entry ").find(|kernel| kernel.starts_with("softmax(")).unwrap();
        let counts = [".reqnctapercluster 4, 1, 1", "st.shared::cluster", "barrier.cluster.wait"]
            .map(|words| softmax.matches(words).count());
        assert_eq!(counts, if target.has_clusters() { [1, 2, 3] } else { [0; 3] }, "{softmax}");
    }
}
