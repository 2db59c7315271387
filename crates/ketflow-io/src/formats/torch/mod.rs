//! What `torch.save` writes: a zip file of a pickle and the storages that it refers to.

mod pickle;
mod tensor;

use std::collections::{HashMap, HashSet};

use ketflow_runtime::{Error, Result, excerpt};
use ketflow_tensor::{Buffer, DType, Lender, SparseTensor, Tensor, TensorView, element_count};

use self::pickle::{Id, Object, Pickle};
use self::tensor::{SparseParts, Strided};
use super::common::archive::Archive;
use super::common::{Packing, in_memory, raw_array, sparse_file, swap_bytes};
use crate::model::{Container, Header, Labels, Opened};
use crate::source::Source;

pub(super) const PICKLE: &str = "/data.pkl";
const MAX_PICKLE_BYTES: u64 = 64 << 20;
const MAX_KEY_BYTES: usize = 1024;
/// A pickle can repeat a long name or a whole list in two bytes, so all keys have a limit too.
const MAX_KEYS: usize = 1 << 21;
const MAX_BYTES_OF_KEYS: usize = 64 << 20;

struct Torch {
    archive: Archive,
    folder: String,
    big_endian: bool,
    pickle: Pickle,
    /// The keys of the tensors, in the order of the file.
    keys: Vec<String>,
    /// The tensors, and the lists that could be labels.
    objects: HashMap<String, Id>,
}

pub(super) fn open(source: &Source) -> Result<Box<dyn Container>> {
    if source.read_at_most(0, 1)?.starts_with(&[0x80]) {
        return Err(Error::format(
            "it is a bare pickle, as torch wrote before 1.6; load it and save it again with torch.save",
        ));
    }
    let archive = Archive::new(source)?;
    let folder = archive.members.keys().find_map(|name| name.strip_suffix(PICKLE));
    let folder =
        folder.ok_or_else(|| Error::format("not a torch file: it has no data.pkl"))?.to_owned();
    let stored = archive.member(&format!("{folder}{PICKLE}"))?;
    if stored.size > MAX_PICKLE_BYTES {
        return Err(Error::format(
            "its pickle is over the limit of 64 MiB; stack its items into tensors",
        ));
    }
    let stored = stored.open(false)?;
    let pickle = Pickle::parse(&stored.read(0, stored.len())?, tensor::is_allowed)?;
    let big_endian = match archive.member(&format!("{folder}/byteorder")) {
        Ok(order) => order.peek(3)?.read_at_most(0, 3)?.starts_with(b"big"),
        Err(_) => false,
    };
    let mut torch =
        Torch { archive, folder, big_endian, pickle, keys: Vec::new(), objects: HashMap::new() };
    torch.find_keys()?;
    Ok(Box::new(torch))
}

impl Torch {
    /// A key is the path through dicts, lists and tuples, joined by `/`.
    fn find_keys(&mut self) -> Result<()> {
        let pickle = &self.pickle;
        let mut seen = HashSet::new();
        let mut pending = vec![(String::new(), pickle.root)];
        let mut count = 0;
        let mut bytes = 0;
        while let Some((key, id)) = pending.pop() {
            let mut enter = |step: &str, id| {
                let (Object::Sequence(_) | Object::Dict(_) | Object::Call(..)) = pickle.get(id)
                else {
                    return Ok(());
                };
                let inner = if key.is_empty() { step.into() } else { format!("{key}/{step}") };
                count += 1;
                bytes += inner.len();
                if inner.len() > MAX_KEY_BYTES {
                    let cause =
                        "its dicts and lists are nested too deeply: a key is over 1024 bytes";
                    return Err(Error::format(cause));
                }
                if count > MAX_KEYS || bytes > MAX_BYTES_OF_KEYS {
                    return Err(Error::format(
                        "its keys are over the limit of 2^21, or of 64 MiB in all; stack its items into tensors",
                    ));
                }
                pending.push((inner, id));
                Ok(())
            };
            match pickle.get(id) {
                Object::Sequence(items) if seen.insert(id) => {
                    for (at, &item) in items.iter().enumerate().rev() {
                        enter(&at.to_string(), item)?;
                    }
                }
                Object::Dict(items) if seen.insert(id) => {
                    for (at, &[name, item]) in items.as_chunks().0.iter().enumerate().rev() {
                        match pickle.get(name) {
                            Object::Text(text) => enter(text, item)?,
                            Object::Int(int) => enter(&int.to_string(), item)?,
                            _ => enter(&format!("#{at}"), item)?,
                        }
                    }
                }
                _ if tensor::rebuilder(pickle, id).is_some() => self.keys.push(key.clone()),
                _ => {}
            }
            self.objects.insert(key, id);
        }
        Ok(())
    }

    fn strided(&self, id: Id) -> Result<Strided<'_>> {
        if let Some(dtype) = tensor::other_type(&self.pickle, id) {
            let dtype = excerpt(dtype);
            return Err(Error::format(format!(
                "it holds {dtype}; save it as float32 or another common type"
            )));
        }
        tensor::strided(&self.pickle, id)
            .ok_or_else(|| Error::format("it is no tensor, or its description is damaged"))
    }

    fn dense(&self, id: Id) -> Opened {
        let Strided { storage, dtype, offset, shape, strides, conjugate, negative } =
            self.strided(id)?;
        let storage =
            self.archive.member(&format!("{}/data/{storage}", self.folder))?.open(false)?;
        let size = dtype.size() as isize;
        let strides =
            Vec::from_iter(strides.iter().map(|&step| (step as isize).saturating_mul(size)));
        let layout = ketflow_tensor::Strided::at(0, dtype, &shape, &strides);
        let layout = layout.map_err(Error::format)?;
        let start = if layout.is_empty() { 0 } else { (offset as u64).saturating_mul(size as u64) };
        let values = storage.slice(start, layout.span().len() as u64)?;
        let row_major = layout.is_row_major();
        let column_major = layout.permute(&Vec::from_iter((0..shape.len()).rev()))?.is_row_major();
        if !conjugate && !negative && (row_major || column_major) {
            let packing = Packing { big_endian: self.big_endian, column_major: !row_major };
            return raw_array(&values, 0, Header::new(dtype, shape), packing);
        }
        let mut bytes = values.read(0, values.len())?;
        if self.big_endian {
            swap_bytes(dtype, &mut bytes);
        }
        flip_signs(dtype, &mut bytes, negative, negative != conjugate)?;
        Ok(in_memory(Loaded { dtype, shape, strides, bytes }))
    }

    fn sparse(&self, SparseParts { layout, arrays, shape }: &SparseParts) -> Result<SparseTensor> {
        let read = |&id: &Id| self.dense(id)?.tensor();
        let arrays = arrays.iter().map(read).collect::<Result<Vec<Tensor>>>()?;
        let views: Vec<_> = arrays.iter().map(Tensor::view).collect();
        match (&views[..], &shape[..]) {
            ([indices, values], _) => SparseTensor::from_coo(indices, values, shape),
            ([pointers, indices, values], &[rows, columns]) => {
                let by_rows = layout.ends_with('r');
                SparseTensor::from_compressed(pointers, indices, values, [rows, columns], by_rows)
            }
            _ => Err(Error::format(
                "it is compressed, with batch or dense axes; save tensor.to_sparse_coo()",
            )),
        }
    }
}

impl Container for Torch {
    fn keys(&self) -> Result<Vec<String>> {
        Ok(self.keys.clone())
    }

    fn has(&self, key: &str) -> Result<bool> {
        Ok(self.keys.iter().any(|known| known == key) || self.other_labels(key)?.is_some())
    }

    fn array(&self, key: &str) -> Opened {
        if self.keys.iter().filter(|known| *known == key).count() > 1 {
            return Err(Error::format("several tensors have this path; save them under others"));
        }
        match tensor::sparse(&self.pickle, self.objects[key]) {
            Some(parts) => sparse_file(self.sparse(&parts)),
            None => self.dense(self.objects[key]),
        }
    }

    fn other_labels(&self, key: &str) -> Result<Option<Labels>> {
        let items = self.objects.get(key).and_then(|&id| self.pickle.sequence(id));
        let Some(items @ [_, ..]) = items else { return Ok(None) };
        let ints: Option<Vec<_>> = items.iter().map(|&id| self.pickle.int(id)).collect();
        if let Some(ints) = ints {
            return Ok(Some(Labels::from_view(&TensorView::from_slice(&ints, &[ints.len()])?)));
        }
        let texts = items.iter().map(|&id| self.pickle.text(id));
        let Some(bytes) = texts.clone().map(|text| Some(text?.len() as u128)).sum() else {
            return Ok(None);
        };
        Labels::require_room_for_text(items.len(), bytes)?;
        Ok(Some(Labels::Text(texts.flatten().collect())))
    }

    fn describe(&self, key: &str) -> Result<String> {
        if let Some(parts) = tensor::sparse(&self.pickle, self.objects[key]) {
            return Ok(format!("sparse {:?}", parts.shape));
        }
        let Strided { dtype, shape, .. } = self.strided(self.objects[key])?;
        element_count(&shape).map_err(Error::format)?;
        Ok(Header::new(dtype, shape).describe())
    }
}

/// Negates the real parts, the imaginary parts or both.
fn flip_signs(dtype: DType, bytes: &mut [u8], real: bool, imaginary: bool) -> Result<()> {
    if real && !dtype.is_inexact() {
        return Err(Error::format("it is a negative view of integers; save tensor.resolve_neg()"));
    }
    let part = dtype.real().size();
    for value in bytes.chunks_exact_mut(dtype.size()) {
        for (part, flip) in value.chunks_exact_mut(part).zip([real, imaginary]) {
            part[part.len() - 1] ^= u8::from(flip) << 7;
        }
    }
    Ok(())
}

/// A view whose rows do not lie one after another in the file.
struct Loaded {
    dtype: DType,
    shape: Vec<usize>,
    strides: Vec<isize>,
    bytes: Buffer,
}

impl Lender for Loaded {
    fn view(&self) -> TensorView<'_> {
        TensorView::new(self.dtype, &self.shape, &self.strides, &self.bytes, 0)
            .expect("its whole reach was read")
    }
}
