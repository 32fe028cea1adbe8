//! Optional views, batches of matrices, and negative strides.

use crate::support::*;
use rand::prelude::*;
use tilefold::sim::Fault;
use tilefold::{Device, Error, Target};

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100))]
mod gpu {
    use tilefold::tile::{Batch, Layout, Strided};
    use tilefold::{distribution::Blocked, prelude::*};

    type Shape = Blocked<S<4, 32>, 32>;

    #[kernel(threads = 32, instances(copy_any = <Strided>, copy_aligned = <Aligned>))]
    pub fn copy<L: Layout>(x: Batch<View<u32, L>, 2>, y: Batch<ViewMut<u32, L>, 2>) {
        let [inner, outer, _] = block_index();
        let tile = x.matrix_at([outer, inner]).load::<Shape>([0, 0]);
        y.matrix_at([outer, inner]).store(&tile, [0, 0]);
    }

    /// Each way to reach the elements of a matrix of 3 x 5, and whether it passes for contiguous.
    #[kernel(threads = 15)]
    pub fn reach(x: View<u32>, y: ViewMut<[u32; 5]>) {
        let [row, col] = [thread_id() / 5, thread_id() % 5];
        let in_vectors = [x.row_view(row).at([col]), x.column_view(col).at([row])];
        let (got, is_contiguous) = (x.get([row, col]).unwrap_or(0), x.contiguous().is_some());
        let all = [x.at([row, col]), got, in_vectors[0], in_vectors[1], is_contiguous as u32];
        y.set([thread_id()], all);
    }

    /// Rotates `y`, after adding what is given. The barriers lie in branches and loops on the views.
    #[kernel(threads = 32)]
    pub fn rotate(
        bias: Option<View<u32, Fixed<1, 32>>>,
        terms: Option<Batch<View<u32>>>,
        y: ViewMut<u32>,
        count: Option<ViewMut<u32>>,
        last: u32,
        mut s: Shared<u32, S<32>>,
    ) {
        let t = thread_id();
        let mut sum = y.at([t]) + bias.map_or(0, |bias| bias.at([t]));
        if let Some(terms) = terms {
            for n in 0..terms.batch_shape()[0] {
                s[t] = sum + terms.matrix_at([n]).at([terms.rows() - 1, t]);
                sum = s[(t + 1) % 32];
            }
        }
        y.set([t], sum + last);
        if let Some(count) = count {
            count.atomic_add([0], 1);
        }
    }
}

/// The offset of each element of a strided array, in row-major order of its indices.
fn offsets(first: usize, shape: [usize; 4], strides: [usize; 4], flipped: &[isize]) -> Vec<usize> {
    (0..4).fold(vec![first], |offsets, axis| {
        let mut steps: Vec<_> = (0..shape[axis]).map(|i| i * strides[axis]).collect();
        if flipped.contains(&(axis as isize)) {
            steps.reverse();
        }
        offsets.iter().flat_map(|offset| steps.iter().map(move |step| offset + step)).collect()
    })
}

#[test]
fn copies_between_any_orders_of_axes_forwards_and_backwards() {
    const ROOM: usize = 1400;
    let mut random = random(1);
    for round in 0..24 {
        let (is_aligned, whole) = if round % 3 == 0 { (true, 4) } else { (false, 1) };
        let shape = [2, 3, 4, 32 / whole].map(|most| random.random_range(1..=most));
        let shape = [shape[0], shape[1], shape[2], shape[3] * whole];
        // Two rounds in three keep rows contiguous, which is when accesses are wide.
        let free = if round % 3 == 2 { 4 } else { 3 };
        let [from, to] = [(); 2].map(|()| {
            let (mut order, mut strides, mut next) = ([0, 1, 2, 3], [0; 4], 1);
            order[..free].shuffle(&mut random);
            for axis in order.into_iter().rev() {
                strides[axis] = next;
                next = next * shape[axis] + whole * random.random_range(0..2);
            }
            let flipped: Vec<isize> = (0..free as isize).filter(|_| random.random()).collect();
            (whole * random.random_range(0..4), strides, flipped)
        });
        let got = same_on_each(|device| {
            let x = device.upload(&Vec::from_iter(1..=ROOM as u32))?;
            output(device, ROOM, |y| {
                let x = x.tensor(&[ROOM])?.strided(from.0, &shape, &from.1)?.flipped(&from.2)?;
                let y = y.tensor_mut(&[ROOM])?.strided(to.0, &shape, &to.1)?.flipped(&to.2)?;
                let launch =
                    if is_aligned { gpu::copy_aligned::launch } else { gpu::copy_any::launch };
                launch(device, [shape[1], shape[0]], x, y)
            })
        });
        let mut expected = vec![0; ROOM];
        let [from, to] = [from, to].map(|side| offsets(side.0, shape, side.1, &side.2));
        to.into_iter().zip(from).for_each(|(to, from)| expected[to] = from as u32 + 1);
        assert_same(&got, &expected, &format!("round {round}"));
    }
}

#[test]
fn every_access_to_a_view_follows_negative_strides() {
    for (axes, down, across) in [(&[0][..], -5, 1), (&[-1], 5, -1), (&[1, -2], -5, -1)] {
        let got = same_on_each(|device| {
            let x = device.upload(&Vec::from_iter(0..15))?;
            output(device, 15, |y| {
                gpu::reach::launch(device, 1, x.tensor(&[3, 5])?.flipped(axes)?, y)
            })
        });
        for (i, got) in (0i32..).zip(got) {
            let x = (7 + (i / 5 - 1) * down + (i % 5 - 2) * across) as u32;
            assert_eq!(got, [x, x, x, x, u32::from(across == 1)], "{axes:?}");
        }
    }
}

#[test]
fn a_view_may_be_absent() {
    let values = |device: &Device, len| device.upload(&Vec::from_iter(0..len));
    let got = same_on_each(|device| {
        let (bias, terms, mut count) =
            (values(device, 32)?, values(device, 192)?, values(device, 1)?);
        let (terms, empty) = (terms.tensor(&[3, 2, 32])?, terms.tensor(&[192])?);
        let empty = empty.strided(0, &[0, 2, 32], &[64, 32, 1])?;
        let outputs = [
            output(device, 32, |y| gpu::rotate::launch(device, 1, None, None, y, None, 7))?,
            output(device, 32, |y| gpu::rotate::launch(device, 1, &bias, empty, y, &mut count, 0))?,
            output(device, 32, |y| gpu::rotate::launch(device, 1, None, Some(terms), y, None, 0))?,
        ];
        Ok((outputs, count.to_vec()?))
    });
    let rotated = (0..32).map(|t| (0..3).map(|n| 64 * n + 32 + (t + 3 - n) % 32).sum()).collect();
    assert_eq!(got, ([vec![7; 32], Vec::from_iter(0..32), rotated], vec![32]));
}

#[test]
fn refuses_what_a_layout_cannot_take() -> Outcome {
    let device = Device::sim(Target::Sm90).strict();
    let (x, mut y) = (device.zeros::<u32>(64)?, device.zeros::<u32>(64)?);
    let all = || x.tensor(&[64]).unwrap();
    assert_refused(all().flipped(&[1]), "of 1 axes has no axis 1");
    assert_refused(all().flipped(&[0, -1]), "names an axis twice");

    let mut copy =
        |x: tilefold::runtime::Flipped<'_, u32>| gpu::copy_aligned::launch(&device, 1, x, &mut y);
    assert_refused(copy(x.tensor(&[2, 32])?.flipped(&[1])?), "it is [2, 32] by [32, -1]");
    assert_refused(copy(all().strided(0, &[2, 2, 4], &[9, 4, 1])?.flipped(&[])?), "is `Aligned`");
    assert_refused(copy(x.tensor(&[1, 2, 2, 2, 8])?.flipped(&[])?), "at most 4 axes");

    let bias = all().strided(0, &[32], &[1])?.flipped(&[0])?;
    let refused = gpu::rotate::launch(&device, 1, bias, None, &mut y, None, 0);
    assert_refused(refused, "`bias` must be contiguous, but its strides are [-1]");
    assert_refused(
        gpu::rotate::launch(&device, 1, Some(all()), None, &mut y, None, 0),
        "must hold",
    );
    Ok(())
}

#[test]
fn reports_name_an_element_by_the_kernel_s_indices() -> Outcome {
    let device = Device::sim(Target::Sm90).strict();
    let (x, mut y) = (device.zeros::<u32>(48)?, device.zeros::<u32>(48)?);
    let mut report = |grid: [usize; 2], strides: &[usize]| {
        let shape = [2, 3, 2, 4];
        let x = x.tensor(&shape).unwrap().flipped(&[1, 3]).unwrap();
        let y = y.tensor_mut(&[48]).unwrap().strided(0, &shape, strides).unwrap();
        match gpu::copy_any::launch(&device, grid, x, y) {
            Err(Error::Fault { report, .. }) => (report.fault, report.element),
            other => panic!("{other:?}"),
        }
    };
    let dense = [24, 8, 4, 1];
    assert_eq!(report([2, 2], &dense), (Fault::UnreadElement, Some("x[0, 2, 0, 3]".into())));
    assert_eq!(report([3, 2], &[0, 8, 4, 1]), (Fault::GlobalRace, Some("y[0, 0, 0, 0]".into())));
    assert_eq!(report([4, 2], &dense).0, Fault::OutOfBounds);
    Ok(())
}

#[test]
fn the_manifest_lists_the_further_slots() {
    let manifest: serde_json::Value = serde_json::from_str(&gpu::MODULE.manifest()).unwrap();
    let rotate = manifest["kernels"].as_array().unwrap().last().unwrap();
    let described = rotate["arguments"].as_array().unwrap().iter().map(|argument| {
        let roles = argument["slots"].as_array().unwrap().iter().map(|slot| &slot["role"]);
        let words = [&argument["kind"]].into_iter().chain(roles);
        Vec::from_iter(words.map(|word| word.as_str().unwrap())).join(" ")
    });
    let expected = [
        "optional_view address present",
        "optional_batch address rows cols row_stride col_stride batch_len batch_stride present",
        "view address rows cols row_stride col_stride",
        "optional_view address rows cols row_stride col_stride present",
        "value value",
    ];
    assert_eq!(Vec::from_iter(described), expected);
    assert_eq!(manifest["version"], 1);
}
