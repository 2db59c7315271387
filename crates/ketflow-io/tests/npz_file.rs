//! What `NpzWriter` writes, `NpzFile` reads.

use ketflow_io::write::{AtomicFile, NpzWriter};
use ketflow_io::{Labels, NpzFile};
use ketflow_runtime::Result;
use ketflow_tensor::Tensor;

#[test]
fn members_come_back_as_they_were_written() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("saved.npz");
    let data = Tensor::from_slice(&[1.5, 2.5], &[2])?;
    let labels = Labels::Text(["a", "βγ"].into_iter().collect());
    AtomicFile::write(&path, |file| {
        let mut npz = NpzWriter::new(file.file(), "a comment")?;
        npz.describe_sparse(b"csr", &[2, 4])?;
        npz.add_tensor("data", &data)?;
        npz.add_labels("labels", file, &labels)?;
        npz.add_text("note", "|ψ⟩ 🙂")?;
        npz.add_text("empty", "")?;
        npz.finish()
    })?;

    let npz = NpzFile::open(&path)?;
    assert_eq!(npz.comment(), "a comment");
    assert!(npz.has("data") && !npz.has("absent"));
    assert_eq!(npz.tensor("data")?.values(), Some(&[1.5, 2.5][..]));
    assert_eq!(npz.tensor("shape")?.values(), Some(&[2i64, 4][..]));
    assert_eq!(npz.labels("labels")?, labels);
    assert_eq!(npz.labels("data")?, Labels::from_view(&data.view()));
    assert_eq!(npz.text("note")?, "|ψ⟩ 🙂");
    assert_eq!(npz.text("empty")?, "");
    assert_eq!(npz.text("format")?, "csr");

    let failures = [
        (npz.tensor("absent").err(), "absent"),
        (npz.tensor("note").err(), "note"),
        (npz.labels("note").err(), "note"),
        (npz.text("data").err(), "data"),
        (npz.text("labels").err(), "labels"),
    ];
    for (error, key) in failures {
        let message = error.expect("the member is of another kind").to_string();
        assert!(message.contains("saved.npz") && message.contains(key), "{message}");
    }
    Ok(())
}

#[test]
fn a_file_that_is_no_zip_is_named() -> Result<()> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("text.npz"), "1,2\n")?;
    for name in ["text.npz", "absent.npz"] {
        let error = NpzFile::open(folder.path().join(name)).err().expect("it is no npz file");
        assert!(error.to_string().contains(name), "{error}");
    }
    Ok(())
}
