"""npz, torch, safetensors and HDF5, as their own libraries write them."""

import os
import pickle
import zipfile
from collections import Counter, defaultdict, deque
from functools import partial
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import ketflow as kf
import ketflow.dask


def hdf5(**options):
    def write(path, arrays):
        with h5py.File(path, "w", userblock_size=512 if options else None) as file:
            for key, array in arrays.items():
                file.create_dataset(key, data=array, **(options if array.size > 1 else {}))

    return write


WRITERS = {
    "stored.npz": lambda path, arrays: np.savez(path, **arrays),
    "deflated.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.pt": lambda path, arrays: torch.save({k: torch.tensor(v) for k, v in arrays.items()}, path),
    "a.safetensors": lambda path, arrays: safetensors.numpy.save_file(arrays, path),
    "plain.h5": hdf5(),
    "offset.h5": hdf5(track_times=True),
    "gzip.h5": hdf5(compression="gzip", compression_opts=1, shuffle=True, fletcher32=True),
    "lzf.hdf5": hdf5(compression="lzf"),
}


@pytest.fixture(params=WRITERS)
def stored(request, tmp_path):
    def stored(**arrays):
        WRITERS[request.param](tmp_path / request.param, arrays)
        return tmp_path / request.param

    return stored


def same(got, want):
    return got.dtype == want.dtype and np.array_equal(got, want)


def test_every_type_and_rank(stored):
    arrays = {kind: np.arange(24).reshape(2, 3, 4).astype(kind) for kind in "?bhilBHILefd"}
    arrays |= {"F": np.array([1 + 2j, -3j], "F"), "scalar": np.array(2.5), "none": np.ones((0, 3))}
    path = stored(**arrays)
    for key, array in arrays.items():
        assert same(kf.read(path, key=key), array), key


def test_many_batches_with_labels_under_another_key(stored):
    rows = np.random.default_rng(0).integers(4, size=(150_000, 8)).astype("f8")
    rows[7] = 0
    labels = np.arange(300_000, dtype="i4").reshape(-1, 2)
    states = kf.encode(stored(x=rows, y=labels), label="y", invalid="skip")
    assert np.array_equal(states, kf.encode(rows, invalid="skip"))
    assert same(states.labels, labels[states.rows])


def test_keys(stored, tmp_path):
    path = stored(x=np.eye(3), y=np.arange(2))
    for options, message in [
        ({}, 'several arrays; set `key` to one of "[xy]", "[xy]"'),
        ({"key": "z"}, 'no array "z"; its keys are'),
        ({"key": "x", "label": "z"}, 'no array "z"'),
        ({"label": "y"}, '3 rows, but array "y" has 2 labels'),
    ]:
        with pytest.raises(kf.FormatError, match=f"{path.name}: .*{message}"):
            kf.encode(path, **options)
    assert kf.read(path, key="x", label=0).shape == (3, 2)
    if path.name not in ("offset.h5", "gzip.h5", "lzf.hdf5"):
        assert same(kf.read(path.rename(tmp_path / "nameless"), key="x"), np.eye(3))


def test_text_labels(tmp_path):
    names, rows = ["cat", "Bär"], np.eye(2)
    np.savez(tmp_path / "a.npz", x=rows, y=names)
    np.savez(tmp_path / "b.npz", x=rows, y=np.char.encode(names))
    torch.save({"x": torch.eye(2), "y": names}, tmp_path / "a.pt")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["group/x"], file["y"] = rows, names
    for path in tmp_path.iterdir():
        assert kf.encode(path, label="y").labels.tolist() == names


@pytest.mark.parametrize("call", [kf.read, kf.encode, kf.Loader, partial(kf.read, columns=[0])])
@pytest.mark.parametrize("place", [2000, 1_200_000, -3000])
def test_a_changed_byte_in_a_zip_file_is_caught(tmp_path, call, place):
    np.savez(tmp_path / "a.npz", np.ones((100_000, 4)))
    torch.save(torch.ones(100_000, 4), tmp_path / "a.pt")
    for path in tmp_path.iterdir():
        assert np.array_equal(kf.read(path), np.ones((100_000, 4)))
        data = bytearray(path.read_bytes())
        data[place] ^= 1
        path.write_bytes(data)
        with pytest.raises(kf.FormatError, match=rf"{path.name}: .*CRC-32"):
            call(path)


@pytest.mark.parametrize(
    ("old", "new"), [(b"(100000", b"(000000"), (b"(100000", b"( 90000"), (b"<f8", b"<i8")]
)
def test_a_changed_header_in_an_npz_file_is_caught(tmp_path, old, new):
    np.savez(path := tmp_path / "a.npz", np.ones((100_000, 4)))
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(kf.FormatError, match="CRC-32"):
        kf.read(path)


def test_a_changed_byte_beside_a_torch_view_or_in_one_of_many_files_is_caught(tmp_path):
    for name in ("a.pt", "b.pt"):
        torch.save(torch.ones(200_000, 4)[:100_000], tmp_path / name)
    data = bytearray((tmp_path / "b.pt").read_bytes())
    data[3_000_000] ^= 1
    (tmp_path / "b.pt").write_bytes(data)
    for path in (tmp_path / "b.pt", tmp_path):
        with pytest.raises(kf.FormatError, match=r"b\.pt: .*CRC-32"):
            kf.read(path)


BASE = torch.arange(120.0).reshape(2, 3, 4, 5)
COMPLEX = torch.tensor([[1 + 2j, 3 - 4j]], dtype=torch.complex128)


@pytest.mark.parametrize(
    "tensor",
    [
        BASE[1],
        BASE.permute(3, 2, 1, 0),
        BASE.contiguous(memory_format=torch.channels_last),
        BASE[:, 1:, ::2, 3],
        BASE[0, 0, 0].expand(7, 5),
        BASE.bfloat16(),
        torch.nn.Parameter(BASE),
        COMPLEX.conj(),
        COMPLEX.conj().imag,
        torch._neg_view(COMPLEX),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("protocol", [2, 5])
def test_torch_views(tmp_path, tensor, protocol):
    torch.save(tensor, tmp_path / "a.pt", pickle_protocol=protocol)
    want = tensor.detach().resolve_conj().resolve_neg()
    assert same(
        kf.read(tmp_path / "a.pt"), want.to(torch.promote_types(want.dtype, torch.float32)).numpy()
    )


def test_torch_keys_are_paths(tmp_path):
    model, loop = torch.nn.Linear(2, 3), []
    loop.append(loop)
    saved = {"model": model.state_dict(), "pair": (BASE, torch.tensor([7, 8])), "lr": 0.1, 3: loop}
    torch.save(saved, tmp_path / "a.pth")
    assert same(kf.read(tmp_path / "a.pth", key="model/bias"), model.bias.detach().numpy())
    assert kf.encode(tmp_path / "a.pth", key="pair/0", label="pair/1").labels.tolist() == [7, 8]
    torch.save(saved["pair"], tmp_path / "a.pth")
    assert kf.encode(tmp_path / "a.pth", label=1).labels.tolist() == [7, 8]


@pytest.mark.parametrize("protocol", [2, 5])
def test_what_a_checkpoint_holds_beside_its_tensors(tmp_path, protocol):
    saved = {
        "x": BASE,
        "milestones": Counter({30: 1, "x": BASE + 1}),
        "state": defaultdict(list, x=BASE + 2),
        "recent": deque([BASE + 3], maxlen=9),
        "others": [bytearray(b"ab"), bytearray(), b"", frozenset([1]), range(3), slice(2)],
        "small": BASE.to(torch.float8_e4m3fn),
    }
    torch.save(saved, tmp_path / "a.pt", pickle_protocol=protocol)
    for more, key in enumerate(["x", "milestones/x", "state/x", "recent/0"]):
        assert same(kf.read(tmp_path / "a.pt", key=key), BASE.numpy() + more)
    with pytest.raises(kf.FormatError, match=r'"small": it holds "torch.float8_e4m3fn"'):
        kf.read(tmp_path / "a.pt", key="small")


def test_two_torch_tensors_with_one_path(tmp_path):
    torch.save({"a/b": torch.ones(1), "a": {"b": torch.zeros(1)}}, tmp_path / "a.pt")
    with pytest.raises(kf.FormatError, match="several tensors have this path"):
        kf.read(tmp_path / "a.pt", key="a/b")


def test_nothing_in_a_pickle_is_called(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "called"),)

    with zipfile.ZipFile(tmp_path / "a.pt", "w") as archive:
        archive.writestr("a/data.pkl", pickle.dumps(MakesAFolder()))
    with pytest.raises(kf.FormatError, match=r'mkdir", which ketflow never calls'):
        kf.read(tmp_path / "a.pt")
    assert not (tmp_path / "called").exists()


def test_the_old_torch_format_says_what_to_do(tmp_path):
    torch.save(BASE, tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(kf.FormatError, match="save it again"):
        kf.read(tmp_path / "a.pt")


def test_safetensors_bfloat16_and_metadata(tmp_path):
    safetensors.torch.save_file({"x": BASE.bfloat16()}, tmp_path / "a.safetensors", {"by": "me"})
    assert same(kf.read(tmp_path / "a.safetensors"), BASE.numpy())


def test_hdf5_fill_values_byte_order_and_links(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        file.create_dataset("g/x", (4, 3), ">f4", chunks=(3, 2), fillvalue=7)[0, 0] = 1
        file.create_dataset("unwritten", (2, 2), "i2", fillvalue=3)
        file["g/loop"] = file["g"]
        want = file["g/x"][:].astype("f4")
    assert same(kf.read(tmp_path / "a.h5", key="/g/x"), want)
    assert kf.read(tmp_path / "a.h5", key="unwritten").tolist() == [[3, 3], [3, 3]]
    with pytest.raises(kf.FormatError, match="set `key`"):
        kf.read(tmp_path / "a.h5")


def netcdf(path, stored, fillvalue=None, **attributes):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=stored, fillvalue=fillvalue).attrs.update(attributes)
    return path


@pytest.mark.parametrize(
    ("stored", "attributes", "want"),
    [
        (np.int16([[100, 200]]), {"scale_factor": 0.5, "add_offset": 10.0}, [[60, 110]]),
        (np.array([[1, 2]], ">i2"), {"scale_factor": np.float32([0.25])}, [[0.25, 0.5]]),
        (np.float32([[1, 2]]), {"add_offset": 273}, [[274, 275]]),
        (np.int8([[-56, 2]]), {"_Unsigned": "true", "_FillValue": np.int8(-1)}, [[200, 2]]),
        (np.int64([[2**53 + 1]]), {"_FillValue": -1}, [[2**53 + 1]]),
        (np.int16([[500]]), {"scale_factor": 0.5, "valid_range": [100.0, 300.0]}, [[250]]),
        (np.float32([[1, 2]]), {"_FillValue": np.nan, "units": "K"}, [[1, 2]]),
    ],
)
def test_packed_netcdf_values(tmp_path, stored, attributes, want):
    assert kf.read(netcdf(tmp_path / "a.nc", stored, **attributes)).tolist() == want


@pytest.mark.parametrize(
    ("kind", "missing", "attributes"),
    [
        ("i2", -9999, {"_FillValue": np.int16([-9999])}),
        ("f4", -999.9, {"missing_value": [1e20, -999.9]}),
        ("f8", -1, {"missing_value": "-1"}),
        ("i2", 101, {"valid_range": np.int16([0, 100])}),
        ("f4", -1, {"valid_min": 0}),
        ("i1", -1, {"_Unsigned": "true", "_FillValue": np.int8(-1)}),
        ("i2", -1, {"_FillValue": np.int16(-1), "scale_factor": 2.0, "add_offset": -3.0}),
        ("f4", 9.969209968386869e36, {"fillvalue": 9.969209968386869e36}),
    ],
)
def test_missing_netcdf_values(tmp_path, kind, missing, attributes):
    path = netcdf(tmp_path / "a.nc", np.array([[3, 3], [3, missing]], kind), **attributes)
    with pytest.raises(kf.FormatError, match=r"row 1 has a missing value.*`nulls`"):
        kf.read(path)
    assert kf.read(path, nulls="zero").tolist() == [[3, 3], [3, 0]]
    with h5py.File(path, "a") as file:
        file["features"] = np.eye(2)
    with pytest.raises(kf.FormatError, match="row 1 has a missing value"):
        kf.read(path, label="x", nulls="zero")


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"units": "days since 2000-01-01"}, "dates"),
        ({"scale_factor": [1.0, 2.0]}, "not one number"),
        ({"MATLAB_class": np.bytes_("char")}, 'MATLAB "char"'),
        ({"MATLAB_class": np.bytes_("double"), "MATLAB_empty": 1}, "empty"),
    ],
)
def test_hdf5_numbers_that_stand_for_something_else(tmp_path, attributes, message):
    with pytest.raises(kf.FormatError, match=message):
        kf.read(netcdf(tmp_path / "a.h5", np.uint16([[1, 2]]), **attributes))


@pytest.mark.parametrize(
    "attribute",
    [{"_Unsigned": "true"}, {"valid_range": [0, 100]}, {"units": "days since 2000-01-01"}],
)
def test_h5py_applies_no_attribute(tmp_path, attribute):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("t", data=np.int8([[1, -2]]))
        dataset.attrs["units"] = "days"
        assert kf.read(dataset).tolist() == [[1, -2]]
        dataset.attrs.update(attribute)
        with pytest.raises(ValueError, match=next(iter(attribute))):
            kf.read(dataset)


def test_an_h5py_dataset_is_not_taken_for_its_values(tmp_path):
    path = netcdf(tmp_path / "a.nc", [[1, 2]], scale_factor=0.5)
    with h5py.File(path) as file, pytest.raises(ValueError, match="scale_factor"):
        kf.read(file["x"])
    with h5py.File(netcdf(tmp_path / "a.nc", [[1.0, 2]], _FillValue=np.nan)) as file:
        assert kf.read(file["x"]).tolist() == [[1, 2]]


@pytest.mark.parametrize("inline", [False, True])
@pytest.mark.parametrize(
    "encode", [kf.encode, ketflow.dask.encode, lambda rows: kf.encode([[1]], label=rows[:, 0])]
)
def test_dask_does_not_hide_a_datasets_attributes(tmp_path, encode, inline):
    with h5py.File(netcdf(tmp_path / "a.nc", [[3, 4]], add_offset=0.5)) as file:
        lazy = da.from_array(file["x"], chunks=1, inline_array=inline)
        for rows in (lazy, lazy[:, ::-1].rechunk(2)):
            with pytest.raises(ValueError, match=r"add_offset.*dataset\.astype"):
                encode(rows)
        assert kf.read(da.from_array(file["x"].astype(float)) + 0.5).tolist() == [[3.5, 4.5]]
    with h5py.File(netcdf(tmp_path / "a.nc", [[3, 4]], units="m")) as file:
        assert kf.read(da.from_array(file["x"], inline_array=inline)).tolist() == [[3, 4]]


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}], ids=str)
@pytest.mark.parametrize("shape", [(3, 2), (1, 4), (4, 1), (2, 3, 4), (300_000, 2)], ids=str)
def test_matlab_arrays_keep_their_axes(tmp_path, options, shape):
    arrays = {"X": np.arange(np.prod(shape), dtype="f8").reshape(shape)}
    arrays["y"] = np.arange(shape[0], dtype="f8")[:, None]
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=512) as file:
        for key, array in arrays.items():
            stored = file.create_dataset(key, data=array.T, **options)
            stored.attrs["MATLAB_class"] = np.bytes_("double")
    assert same(kf.read(tmp_path / "a.h5", key="X"), arrays["X"])
    assert same(
        kf.encode(tmp_path / "a.h5", "amplitude", qubits=4, label="y", invalid="skip").labels[-1:],
        arrays["y"][-1:],
    )


def test_hdf5_that_points_at_other_files_is_never_read_as_zeros(tmp_path):
    np.arange(4.0).tofile(tmp_path / "raw")
    with h5py.File(tmp_path / "real.h5", "w") as file:
        file["x"] = np.arange(4.0)
    layout = h5py.VirtualLayout((4,), "f8")
    layout[:] = h5py.VirtualSource(tmp_path / "real.h5", "x", (4,))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("external", (4,), "f8", external=[(tmp_path / "raw", 0, 32)])
        file.create_virtual_dataset("virtual", layout)
    for key in ("external", "virtual"):
        with pytest.raises(kf.FormatError):
            kf.read(tmp_path / "a.h5", key=key)


def test_hdf5_layout_version_5():
    """h5py 3.16 wrote this with libver="latest"; TensorFlow holds the tests' own h5py back."""
    path = Path(__file__).with_name("layout_v5.h5")
    for key in ("fixed", "growing", "single", "annotated"):
        assert same(kf.read(path, key=key), np.arange(35, dtype="i2").reshape(5, 7))


@pytest.mark.parametrize("chunks", [(1, 30, 20), (300, 1, 1), (1, 7, 3), (170, 30, 20)])
@pytest.mark.parametrize("from_matlab", [False, True])
def test_hdf5_with_many_chunks(tmp_path, chunks, from_matlab):
    values = np.arange(300 * 30 * 20, dtype=">f8").reshape(300, 30, 20)
    values[170:] = 7
    with h5py.File(tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("x", values.shape, ">f8", chunks=chunks, fillvalue=7)
        stored[:170] = values[:170]
        if from_matlab:
            stored.attrs["MATLAB_class"] = np.bytes_("double")
    assert np.array_equal(kf.read(tmp_path / "a.h5"), values.T if from_matlab else values)
