//! Dense tensors against index arithmetic done one element at a time.

use ketflow_tensor::{DType, Layout, Tensor, TensorView};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn gather_follows_any_strides(
        axes in prop::collection::vec((1..14usize, prop_oneof![Just(1isize), -40..40isize]), 0..5),
        dtype in prop::sample::select(DType::ALL),
        cuts in (0.0..=1.0, 0.0..=1.0),
    ) {
        let size = dtype.size();
        let shape: Vec<_> = axes.iter().map(|axis| axis.0).collect();
        let strides: Vec<_> = axes.iter().map(|axis| axis.1 * size as isize).collect();
        let reach = TensorView::reach(dtype, &shape, &strides).unwrap();
        let bytes: Vec<u8> = (0..reach.len()).map(|i| (i * 7 + i / 251) as u8).collect();
        let view = TensorView::new(dtype, &shape, &strides, &bytes, -reach.start as usize).unwrap();
        let first = (cuts.0 * view.len() as f64) as usize;
        let count = (cuts.1 * (view.len() - first) as f64) as usize;

        let mut got = vec![0; count * size];
        view.gather(first, &mut got);

        for (number, got) in (first..).zip(got.chunks(size)) {
            let (mut rest, mut at) = (number, -reach.start);
            for (size, stride) in shape.iter().zip(&strides).rev() {
                at += (rest % size) as isize * stride;
                rest /= size;
            }
            prop_assert_eq!(got, &bytes[at as usize..][..size]);
        }
    }
}

#[test]
fn a_large_transpose_is_right_across_tasks() {
    let (rows, columns) = (1201, 1003);
    let values: Vec<u32> = (0..(rows * columns) as u32).collect();
    let turned = Tensor::from_slice(&values, &[rows, columns]).unwrap().permute(&[1, 0]).unwrap();
    for (at, &value) in turned.values::<u32>().unwrap().iter().enumerate() {
        assert_eq!(value as usize, at % rows * columns + at / rows);
    }
}

#[test]
fn columns_of_any_size_become_rows() {
    for dtype in [DType::U8, DType::I16, DType::F32, DType::F64, DType::C128] {
        let size = dtype.size();
        for [rows, middle, last] in
            [[3, 1, 70], [530, 1, 9], [130, 1, 65], [530, 1, 131], [140, 23, 3]]
        {
            let width = middle * last;
            let bytes: Vec<u8> =
                (0..rows * width * size).map(|i| (i * 7 + i / 251) as u8).collect();
            let stored = TensorView::row_major(dtype, &[last, middle, rows], &bytes, 0);
            let stride = width + 2;
            let mut got = vec![0; rows * stride * size];

            stored.permute(&[2, 1, 0]).unwrap().copy_rows_to(&mut got, stride).unwrap();

            for (at, got) in got.chunks(size).enumerate() {
                let column = at % stride;
                if column < width {
                    let from = (column % last * middle + column / last) * rows + at / stride;
                    assert_eq!(got, &bytes[from * size..][..size]);
                } else {
                    assert_eq!(got, &[0; 16][..size]);
                }
            }
        }
    }
}

#[test]
fn construction_is_checked() {
    let six = || Tensor::from_slice(&[0.0f32; 6], &[2, 3]).unwrap();
    assert!(Tensor::from_slice(&[0u8; 5], &[2, 3]).is_err());
    assert!(Tensor::for_overwrite(DType::U8, &[usize::MAX, 2, 0]).is_err());
    assert!(Tensor::for_overwrite(DType::U8, &[1; 65]).is_err());
    assert!(TensorView::new(DType::U8, &[3], &[2], &[0; 4], 0).is_err());
    assert!(TensorView::new(DType::U8, &[3], &[-1], &[0; 4], 1).is_err());
    assert!(six().reshape(&[4, 2]).is_err());
    assert!(six().permute(&[0, 0]).is_err());
    assert_eq!(six().reshape(&[3, 1, 2]).unwrap().shape(), [3, 1, 2]);
}

#[test]
fn layouts_are_permutations() {
    assert_eq!("nhwc -> NCHW".parse::<Layout>().unwrap().axes(), [0, 3, 1, 2]);
    for bad in ["NCHW", "NCHW->NHW", "NCC->NCC", "AB->AA", "->", "AB->BC", "é->é"] {
        assert!(bad.parse::<Layout>().is_err(), "{bad}");
    }
}

#[test]
fn removed_rows_leave_the_rest_in_order() {
    let mut tensor = Tensor::from_slice(&[0u8, 0, 1, 1, 2, 2, 3, 3, 4, 4], &[5, 2]).unwrap();
    tensor.remove_rows(&[0, 2, 4]);
    assert_eq!((tensor.shape(), tensor.bytes()), (&[2, 2][..], &[1, 1, 3, 3][..]));
}
