"""From what users pass as data to DLPack capsules."""

import numbers
import operator
import sys
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from decimal import Decimal
from typing import Any

import numpy as np

from ketflow import _native
from ketflow._errors import RowError
from ketflow._tracing import untraced

NDArray = np.ndarray[Any, Any]

_VERSION = (1, 0)
_CUDA_MEMORY = (2, 13)
# These very types are in main memory, and have no mask, labels or attributes.
PLAIN_DATA = frozenset({np.ndarray, list, tuple, float, int})


def capsule_to_read(data: Any) -> object:
    """A capsule of the values of an array, a tensor or nested lists; a copy only if it must be."""
    if type(data) is not np.ndarray:
        if type(data) in PLAIN_DATA and (plain := _native.nested_numbers(data)) is not None:
            return plain.__dlpack__()
        if is_torch(data):
            return _capsule_of_torch(data)
        if _exports_itself(data):
            return capsule_of(data)
        if (stacked := stacked_tensors(data)) is not None:
            return stacked
        data = as_array(data)
    try:
        return data.__dlpack__(max_version=_VERSION)
    except BufferError:
        if (
            data.dtype.kind == "V" and data.dtype.name == "bfloat16"
        ):  # ml_dtypes' type, which NumPy cannot export
            return _native.Array.copy_of(capsule_of(data.view(np.uint16)), "bfloat16").__dlpack__()
        return _exportable(data).__dlpack__(max_version=_VERSION)


@untraced
def _capsule_of_torch(tensor: Any) -> object:
    refuse_gradients(tensor)
    torch = sys.modules["torch"]
    is_plain = type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout == torch.strided
    # torch exports a negative view with the wrong sign, and refuses a conjugate one.
    if is_plain and not tensor.is_conj() and not tensor.is_neg():
        return torch.to_dlpack(tensor)  # `__dlpack__` takes several times as long
    return capsule_of(tensor.detach().resolve_conj().resolve_neg())


@untraced
def capsule_of(tensor: Any) -> object:
    kind, ordinal = tensor.__dlpack_device__() if hasattr(tensor, "__dlpack_device__") else (1, 0)
    if kind not in _CUDA_MEMORY:
        return _export(tensor)
    if isinstance(array := getattr(tensor, "_amplitudes", None), _native.Array):
        return array  # unlike a capsule, it knows who else may be writing to it
    with _making_current(tensor, ordinal):
        return _export(tensor, stream=1)  # the legacy default stream


def on_host(values: Any) -> Any:
    """A copy in main memory of an array that is on a GPU, and anything else as it is."""
    if is_torch(values):
        return values.cpu()
    if is_on_a_gpu(values):
        return _native.Array.copy_of(capsule_of(values)).numpy()
    return values


def is_on_a_gpu(values: Any) -> bool:
    if not _exports_itself(values) or not hasattr(values, "__dlpack_device__"):
        return False
    return values.__dlpack_device__()[0] in _CUDA_MEMORY


def _making_current(tensor: Any, ordinal: int) -> Any:
    """torch and CuPy order only the work of their current device."""
    if is_torch(tensor):
        return sys.modules["torch"].cuda.device(ordinal)
    return tensor.device if type(tensor).__module__.startswith("cupy") else nullcontext()


def _export(tensor: Any, **keywords: int) -> object:
    try:
        return tensor.__dlpack__(max_version=_VERSION, **keywords)
    except TypeError:  # a producer from before DLPack 1.0
        return tensor.__dlpack__(**keywords)


def is_torch(data: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def is_jax_on_cpu(data: object) -> bool:
    """Whether it is a JAX array on one device, whose memory NumPy can share."""
    jax = sys.modules.get("jax")
    if jax is None or not isinstance(data, jax.Array):
        return False
    return getattr(getattr(data, "device", None), "platform", None) == "cpu"


def _exports_itself(data: Any) -> bool:
    if not hasattr(data, "__dlpack__") or isinstance(data, np.ndarray):
        return False
    # DLPack takes neither pyarrow's booleans and nulls, nor a JAX array on several devices.
    is_sharded = hasattr(data, "addressable_shards") and len(data.devices()) > 1
    return not is_sharded and not hasattr(data, "__arrow_c_array__")


def stacked_tensors(rows: Any) -> object:
    """A list of like torch tensors as a capsule, or else None. NumPy would go row by row."""
    if not isinstance(rows, (list, tuple)) or not rows or not is_torch(rows[0]):
        return None
    torch = sys.modules["torch"]
    try:
        stacked = torch.stack(rows)
    except (RuntimeError, TypeError):  # they differ in shape, device or layout, or are no tensors
        return None
    # torch's narrower types for mixed rows would round them, where NumPy's do not.
    is_wide = stacked.dtype in (torch.float64, torch.complex128)
    if is_wide or len(set(map(operator.attrgetter("dtype"), rows))) == 1:
        return _capsule_of_torch(stacked)
    return None


def refuse_gradients(tensor: Any) -> None:
    if tensor.requires_grad:
        raise ValueError(
            "the tensor requires gradients, which this call would cut off; use "
            "ketflow.torch.Encoder, Layer or kernel to keep them, or pass tensor.detach()"
        )


@untraced
def as_array(data: Any, dtype: type | None = None) -> NDArray:
    """`np.asarray`, unless that would drop a mask or the meaning of the stored numbers."""
    refuse_stored_form(data)
    try:
        array = np.asanyarray(data, dtype)
    except (ValueError, RuntimeError):
        if isinstance(data, list | tuple):
            _explain_rows(data)
        raise
    if "numpy.ma" in sys.modules and (np.ma.is_masked(array) or _has_masked_part(data)):
        raise ValueError("the array has masked values; choose what they are with .filled(value)")
    return np.asarray(array)


def _has_masked_part(data: Any) -> bool:
    if is_lazy(data):
        is_masked_array = isinstance(getattr(data, "_meta", None), np.ma.MaskedArray)
        return is_masked_array and np.ma.is_masked(data.compute())
    if not isinstance(data, list | tuple):
        return bool(np.ma.is_masked(data))
    # Among single numbers, NumPy makes a masked one NaN.
    if not data or isinstance(data[0], int | float):
        return False
    if all(kind is np.ndarray or issubclass(kind, np.generic) for kind in set(map(type, data))):
        return False
    return any(map(_has_masked_part, data))


def is_lazy(data: object) -> bool:
    return hasattr(data, "__dask_graph__")


def refuse_stored_form(data: Any) -> None:
    """h5py gives netCDF's and MATLAB's arrays as they are stored, and so can xarray."""
    _refuse_attributes(data, "np.asarray(array)")
    if is_lazy(data) and hasattr(data, "numblocks"):
        for source in _dask_sources(data):
            _refuse_attributes(source, "da.from_array(dataset.astype(float))")


def _dask_sources(array: Any) -> Iterator[Any]:
    """What `da.from_array` was given: a layer of its own, or an argument if it was inlined."""
    for name, layer in array.dask.layers.items():
        if str(name).startswith("original-"):
            yield from layer.values()
        yield from (argument for argument, _ in getattr(layer, "indices", ()))


def _refuse_attributes(data: Any, way_out: str) -> None:
    attributes = getattr(data, "attrs", None)
    if not isinstance(attributes, Mapping) or hasattr(data, "iloc"):
        return
    names = [
        "scale_factor",
        "add_offset",
        "_Unsigned",
        "MATLAB_class",
        "_FillValue",
        "missing_value",
    ]
    if type(data).__module__.startswith("h5py"):  # xarray keeps these on decoded values too
        names += ["valid_range", "valid_min", "valid_max"]
    if " since " in str(attributes.get("units")):
        names.append("units")
    for name in names:
        if name in attributes and np.any(attributes[name] == attributes[name]):  # NaN shows itself
            raise ValueError(
                f"the array has the attribute {name}, so its numbers may not be its values; "
                f"give the file's path and `key`, or {way_out} for the stored numbers"
            )


def refuse_rounding(values: Any) -> None:
    """Fail if NumPy's one type for Python's numbers, or its long double as float64, changes one."""
    if not isinstance(values, list | tuple | np.ndarray) and not _holds_objects(values):
        return
    array = np.asarray(values)
    if array.dtype.char in "gG":
        if not np.array_equal(array, _exportable(array), equal_nan=True):
            raise ValueError("float64 would round the long doubles; convert them first")
    elif array.dtype.kind == "O":
        if _are_numbers(array) and np.dtype(_common_type(array)).kind in "fc":
            _refuse_rounded(array)
    elif array.dtype.kind in "fc" and array is not values:
        large = np.abs(array) >= 2.0**53
        if large.any():
            _refuse_rounded(np.asarray(values, object)[large])


def _holds_objects(column: Any) -> bool:
    """Whether NumPy gets Python's objects from this Series or Arrow array."""
    dtype = column.dtype if hasattr(column, "dtype") else getattr(column, "type", None)
    return str(dtype).lower().startswith(("object", "decimal"))


def _refuse_rounded(objects: NDArray) -> None:
    for value in objects.flat:
        if isinstance(value, Decimal):
            # 0.1 is kept, since float64 prints it again.
            is_kept = value.is_nan() or value in (float(value), Decimal(repr(float(value))))
        else:
            is_kept = not isinstance(value, numbers.Integral) or int(value) == float(value)
        if not is_kept:
            raise ValueError(f"float64 would round {value}; give numbers of one type")


def _explain_rows(rows: list[Any] | tuple[Any, ...]) -> None:
    """Raise for the first row that keeps the rows from being one array."""
    for number, row in enumerate(rows):
        if is_torch(row):
            refuse_gradients(row)
        shape = as_array(row).shape
        if shape != (first := np.shape(rows[0])):
            raise RowError(f"row {number} has shape {shape}, and row 0 has {first}", number)


def _exportable(array: NDArray) -> NDArray:
    """A copy of an array whose byte order, strides or type DLPack cannot describe."""
    dtype = array.dtype
    if dtype.kind == "O":
        if (plain := _plain_objects(array)) is not None:
            return plain
        if _are_numbers(array):
            return np.array(array.tolist(), _common_type(array))
    if dtype.kind in "biu" or dtype.char in "efdFD":
        return array.astype(dtype.newbyteorder("="), order="C")
    if dtype.kind in "fc":
        return array.astype(np.complex128 if dtype.kind == "c" else np.float64)
    if dtype.type.__module__ == "ml_dtypes":
        raise TypeError(f"the data's type ({dtype}) is unsupported; convert it to float32")
    raise TypeError(f"the data must be numbers, not {_describe(array)}")


def _plain_objects(array: NDArray) -> NDArray | None:
    """Objects as int64 or float64, if all are Python's integers and floats."""
    if array.ndim == 0:
        return None
    # An array from a frame lies column by column, and is read fastest that way.
    by_column = array.flags.f_contiguous and not array.flags.c_contiguous
    plain = _native.object_numbers(array.T if by_column else np.ascontiguousarray(array))
    if plain is None:
        return None
    return plain.numpy().T if by_column else plain.numpy()


def _are_numbers(objects: NDArray) -> bool:
    return all(map(_is_number_type, set(map(type, objects.flat))))


def _is_number_type(kind: type) -> bool:
    # NumPy counts its durations among the integers, and its booleans among no numbers.
    return issubclass(kind, numbers.Number | np.bool_) and not issubclass(kind, np.timedelta64)


def _common_type(objects: NDArray) -> type:
    inferred = np.array(objects.tolist()).dtype
    if inferred.kind != "O":
        return inferred.type
    is_complex = any(isinstance(value, complex) for value in objects.flat)
    return np.complex128 if is_complex else np.float64


def _describe(array: NDArray) -> str:
    if array.dtype.kind != "O":
        return "text" if array.dtype.kind in "SUT" else str(array.dtype)
    index, value = next(
        item for item in np.ndenumerate(array) if not _is_number_type(type(item[1]))
    )
    return type(value).__name__ + (f" (at index {list(index)})" if index else "")
