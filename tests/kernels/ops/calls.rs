//! What a call reads, what it refuses, and its workspace.

use super::*;
use tilefold::TensorMut;

#[test]
fn aligned_input_is_read_once_and_16_bytes_at_a_time() -> Outcome {
    for shape in [[32, 32], [8, 512], [2, 4096]] {
        let bytes = 4 * (shape[0] * shape[1]) as u64;
        for which in 0..3 {
            let device = Device::sim(Target::Sm90);
            let mut x = device.zeros::<f32>(shape[0] * shape[1])?;
            match which {
                2 => more::SOFTMAX.in_place(x.tensor_mut(&shape)?)?,
                axis => drop(everywhere::SUM.over(x.tensor(&shape)?, &[axis]).to_buffer()?),
            }
            let did = device.statistics().unwrap();
            assert_eq!(
                (did.bytes_read, did.bytes_read_wide),
                (bytes, bytes),
                "{shape:?}, case {which}"
            );
            assert!(which < 2 || did.bytes_written_wide == bytes);
        }
    }
    Ok(())
}

#[test]
fn a_wrong_call_is_refused_and_leaves_the_output_alone() -> Outcome {
    let device = Device::sim(Target::Sm90);
    let (x, mut y, mut small) =
        (device.upload(&[1f32; 80_000])?, device.upload(&[7f32; 2])?, device.zeros::<u8>(16)?);
    let sum = |axes: &[isize]| everywhere::SUM.over(x.tensor(&[2, 40_000]).unwrap(), axes);
    assert_refused(sum(&[2]).run(&mut y), "there is no axis 2 in the shape [2, 40000]");
    assert_refused(sum(&[-3]).run(&mut y), "there is no axis -3");
    assert_refused(sum(&[1, -1]).run(&mut y), "axis 1 is named twice");
    assert_refused(
        sum(&[0]).run(&mut y),
        "the output has the shape [2], but this reduction gives [40000]",
    );
    assert_refused(sum(&[1]).run(y.tensor_mut(&[2, 1])?), "gives [2]");
    assert_refused(
        sum(&[1]).run(TensorMut::from(&mut y).strided(0, &[2], &[0])?),
        "must be contiguous",
    );
    assert_refused(
        sum(&[1]).workspace(&mut small).run(&mut y),
        "the workspace must have 400 contiguous bytes",
    );
    assert_refused(
        sum(&[1]).run(&mut Device::sim(Target::Sm90).zeros::<f32>(2)?),
        "different `Device`s",
    );
    // SAFETY: each call is refused before it writes.
    let inside =
        |len| unsafe { TensorMut::<f32>::from_raw(&device, Tensor::from(&x).address() + 4, len) };
    assert_refused(sum(&[1]).run(inside(2)), "the input and the output overlap");
    assert_refused(
        more::SOFTMAX.run(Tensor::from(&x).split_at(8)?.0, inside(8)),
        "the input and the output overlap",
    );
    assert_refused(more::SOFTMAX.run(&x, &mut y), "but the output has [2]");
    assert_refused(
        more::SOFTMAX.in_place(TensorMut::from(&mut y).strided(0, &[3, 2], &[0, 1])?),
        "not overlap",
    );
    let broadcast = Tensor::from(&x).strided(0, &[1 << 30, 2, 1 << 29], &[0, 1, 0])?;
    assert!(matches!(
        everywhere::SUM.over(broadcast, &[0, 1]).to_buffer(),
        Err(tilefold::Error::Invalid(_) | tilefold::Error::OutOfMemory { .. })
    ));
    let (mut halves, weight) = (device.zeros::<f16>(4)?, device.zeros::<f16>(3)?);
    assert_refused(
        more::RMS_NORM.with_epsilon(0.1).weight(&weight).in_place(&mut halves),
        "the weight must be a contiguous vector of 4",
    );
    assert_refused(more::RMS_NORM.with_epsilon(-1.0).in_place(&mut halves), "epsilon");
    assert_eq!((y.to_vec()?, device.statistics().unwrap().blocks), (vec![7.0; 2], 0));

    let mut workspace = device.zeros::<u8>(sum(&[1]).workspace_bytes()?)?;
    sum(&[1]).keep_dims().workspace(&mut workspace).run(y.tensor_mut(&[2, 1])?)?;
    assert_eq!(y.to_vec()?, [40_000.0; 2]);
    Ok(())
}

#[test]
fn an_operation_s_offsets_have_64_bits() {
    let stride = (1 << 31) + 64;
    let counts = same_on_each(|device| {
        // The host maps zeroed pages only when they are touched.
        let mut x = device.zeros::<i8>(2 * stride + 48)?;
        (0..3).try_for_each(|row| x.write(row * stride, &vec![1; 16 * (row + 1)]))?;
        let x = Tensor::from(&x).strided(0, &[3, 48], &[stride, 1])?;
        [&[1][..], &[0], &[0, 1]]
            .iter()
            .map(|axes| more::POSITIVES.over(x.clone(), axes).to_buffer()?.to_vec())
            .collect::<Outcome<Vec<_>>>()
    });
    assert_eq!(counts, [vec![16, 32, 48], [[3; 16], [2; 16], [1; 16]].concat(), vec![96]]);
}

#[test]
#[ignore = "it takes minutes in a release build: cargo test --release --test kernels -- --ignored"]
fn an_index_and_a_count_go_past_32_bits() -> Outcome {
    let (device, len) = ("auto".parse::<Device>()?, (1 << 32) + 1000);
    let mut x = device.zeros::<f16>(len)?;
    x.write(len - 7, &[f16::ONE])?;
    assert_eq!(everywhere::ARGMAX.all(&x).to_buffer()?.to_vec()?, [len as i64 - 7]);
    Ok(())
}

#[test]
fn a_workspace_may_hold_anything_and_serve_one_call_after_another() {
    let (x, shape) = (floats(5, 150_000), [3, 50_000]);
    on_images(|device| {
        let (x, mut sums) = (device.upload(&x)?, device.zeros::<f32>(3)?);
        let (tall, wide) = (|| x.tensor(&[50_000, 3]), || x.tensor(&shape));
        let expected = (
            everywhere::SUM.over(wide()?, &[1]).to_buffer()?.to_vec()?,
            everywhere::SUM.over(tall()?, &[0]).to_buffer()?.to_vec()?,
            output(device, x.len(), |y| more::SOFTMAX.run(wide()?, y.tensor_mut(&shape)?))?,
        );
        let bytes = everywhere::SUM.over(tall()?, &[0]).workspace_bytes()?;
        assert!(bytes > more::SOFTMAX.workspace_bytes(&shape));
        let garbage: Vec<u8> = random(6).random_iter().take(bytes).collect();
        let mut workspace = device.upload(&garbage)?;
        for _ in 0..2 {
            everywhere::SUM.over(wide()?, &[1]).workspace(&mut workspace).run(&mut sums)?;
            let rows = sums.to_vec()?;
            everywhere::SUM.over(tall()?, &[0]).workspace(&mut workspace).run(&mut sums)?;
            let softmax = more::SOFTMAX.with_workspace(&mut workspace);
            let softmax = output(device, x.len(), |y| softmax.run(wide()?, y.tensor_mut(&shape)?))?;
            assert_same(&(rows, sums.to_vec()?, softmax), &expected, "with a workspace");
        }
        Ok(())
    });
}

#[test]
fn a_wrong_workspace_of_a_norm_is_refused() -> Outcome {
    let device = Device::sim(Target::Sm90);
    let (mut x, mut small) = (device.zeros::<f32>(8192)?, device.zeros::<u8>(16)?);
    assert_eq!([4096, 8192].map(|cols| more::SOFTMAX.workspace_bytes(&[1, cols])), [0, 32]);
    let softmax = more::SOFTMAX.with_workspace(&mut small);
    assert_refused(softmax.in_place(&mut x), "the workspace must have 32 contiguous bytes");
    // SAFETY: the call is refused before it writes.
    let inside = unsafe { TensorMut::<u8>::from_raw(&device, Tensor::from(&x).address(), 32) };
    let softmax = more::SOFTMAX.with_workspace(inside);
    assert_refused(softmax.in_place(&mut x), "the workspace and the output overlap");
    let (mut y, weight) = (device.zeros::<f32>(4)?, device.zeros::<f32>(4)?);
    let softmax = more::SOFTMAX.with_workspace(&mut small).weight(&weight);
    assert_refused(softmax.in_place(&mut y), "softmax takes none");
    let broadcast = Tensor::from(&x).strided(0, &[(1 << 44) + 1], &[0])?;
    assert_refused(everywhere::SUM.all(broadcast).to_buffer(), "at most 2^44 elements");
    Ok(())
}

#[test]
fn a_workspace_for_a_batch_of_rows_serves_any_smaller_one() -> Outcome {
    let device = Device::sim(Target::Sm90);
    let (x, none) = (device.zeros::<f32>(1 << 24)?, &mut device.zeros::<u8>(0)?);
    let sum = |[rows, cols]: [usize; 2]| {
        everywhere::SUM.over(Tensor::from(&x).strided(0, &[rows, cols], &[0, 1]).unwrap(), &[1])
    };
    let random = &mut random(9);
    for _ in 0..300 {
        let large =
            [random.random_range(0..=14), random.random_range(13..=24)].map(|bits| 1 << bits);
        let small = [random.random_range(1..=large[0]), random.random_range(4097..=large[1])];
        let needed = sum(small).workspace_bytes()?;
        assert!(needed <= sum(large).workspace_bytes()?, "{small:?} within {large:?}");
        // A refusal names the real need, and spares the launch.
        let shared = [small[0].min(4095 / small[1].div_ceil(2048)).max(1), small[1].max(8193)];
        let refusal = sum(shared).workspace(&mut *none).run(&mut device.zeros::<f32>(shared[0])?);
        let refusal = refusal.unwrap_err().to_string();
        let real: usize = refusal.split(' ').find_map(|word| word.parse().ok()).unwrap();
        assert!(real <= sum(shared).workspace_bytes()?, "{shared:?}");
    }
    Ok(())
}
